"""The alert policy: debounce, hysteresis, cooldown and escalation."""

from typing import Final

import numpy as np

from stream_detector.arrays import Bool, Float32, UInt8
from stream_detector.engine.rows import DOUBTED, FILLED_IN, RESET, Table
from stream_detector.engine.status import Status
from stream_detector.engine.streams import NO_SLOT
from stream_detector.model.jit import compiled
from stream_detector.model.model import Policy
from stream_detector.model.score.decision import GAP

EPISODE = np.dtype(
    [
        ("alerting", "?"), ("doubted", "?"), ("critical", "?"), ("critical_streak", "i4"),
        ("streak", "i8"), ("cooldown", "i8"),
    ],
    align=True,
)  # fmt: skip
"""A stream's state. `streak` counts the rows in a row that speak for changing `alerting`, and `critical_streak` those
above the critical level. `critical` says that the open episode has sent a critical alert.

DOUBTED rows may be old ones, so they end only an episode that began on such rows, which `doubted` marks.
"""

FIRES: Final = 1
RECOVERS: Final = 2
FIRES_CRITICAL: Final = 3
ESCALATES: Final = 4


def apply_policy(policy: Policy, rows: Table, score: Float32, episodes: Table) -> tuple[Bool, UInt8]:
    """For rows from `Intake` and their scores (NaN for none): whether the stream is alerting after each,
    and which of the changes above happens at it, if any. A reset or a skipped row also ends an episode.
    """
    critical = policy.critical.threshold if policy.critical else np.inf
    levels = np.float32(policy.threshold), np.float32(policy.release), np.float32(critical)
    return _apply(
        rows, score, episodes, *levels, policy.debounce, policy.clear, policy.linger, policy.cooldown
    )


@compiled
def _apply(
    rows: Table, score: Float32, episodes: Table, threshold: np.float32, release: np.float32,
    critical: np.float32, debounce: int, clear: int, linger: int, cooldown: int,
) -> tuple[Bool, UInt8]:  # fmt: skip
    alerting, change = np.empty(len(rows), np.bool_), np.zeros(len(rows), np.uint8)
    for i in range(len(rows)):
        row = rows[i]
        if row.slot == NO_SLOT:  # a record stands alone
            alerting[i] = score[i] > threshold
            change[i] = FIRES_CRITICAL if score[i] > critical else FIRES if alerting[i] else 0
            continue
        episode = episodes[row.slot]
        if row.notes & FILLED_IN:
            alerting[i] = episode.alerting
            continue
        if row.flags & RESET or row.status == Status.SKIPPED.value:
            episode.alerting, episode.streak, episode.critical_streak, episode.cooldown = False, 0, 0, 0
        elif row.flags & GAP:
            episode.streak, episode.critical_streak, episode.cooldown = 0, 0, 0
        doubted = row.notes & DOUBTED > 0
        if score[i] == score[i]:
            episode.critical_streak = min(episode.critical_streak + 1, debounce) if score[i] > critical else 0
        urgent = episode.critical_streak >= debounce
        if score[i] == score[i] and episode.alerting:
            episode.doubted &= doubted
            episode.streak = episode.streak + 1 if score[i] <= release and episode.doubted == doubted else 0
            if episode.streak >= clear + linger * (not episode.critical):
                episode.alerting, episode.streak, episode.cooldown, change[i] = False, 0, cooldown, RECOVERS
            elif urgent and not episode.critical:
                episode.critical, change[i] = True, ESCALATES
        elif score[i] == score[i]:
            episode.streak = episode.streak + 1 if score[i] > threshold else 0
            if episode.cooldown:
                episode.cooldown -= 1
            elif episode.streak >= debounce:
                episode.alerting, episode.doubted, episode.streak = True, doubted, 0
                episode.critical, change[i] = urgent, FIRES_CRITICAL if urgent else FIRES
        alerting[i] = episode.alerting
    return alerting, change
