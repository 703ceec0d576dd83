"""The critical level, and the time left after each level's alerts, from held-out scores."""

from typing import Final

import numpy as np

from stream_detector.arrays import Int64
from stream_detector.model.model import Level, Policy, TimeLeft
from stream_detector.settings.base import TICKS
from stream_detector_training.measures.severities import Record
from stream_detector_training.validate.held_out import HeldOut
from stream_detector_training.validate.split import FEWEST_EVENTS

NEARLY_CERTAIN: Final = 0.95
"""The share of held-out critical alerts that must be right."""
FAR: Final = 4
"""Without events to learn from, critical is this many thresholds. A distance is a square: twice as far from normal."""

_PERCENTILES: Final = (0.1, 0.5, 0.9)
FEWEST_WAITS: Final = 9  # a new wait falls outside n earlier ones 2 times in n + 1, so fewer cannot span 80%


def with_levels(held: HeldOut, policy: Policy) -> Policy:
    """`policy`, which has only its warning level, with all else that held-out history supports."""
    policy = _with_critical(held, policy)
    if not held.manifest.horizon:
        return policy
    levels = [_with_time_left(held, policy, one) for one in held.records_of(policy)]
    return policy.model_copy(update={"levels": tuple(levels)})


def _with_critical(held: HeldOut, policy: Policy) -> Policy:
    """The lowest level whose alerts were nearly all right, in the higher half of the scores that warned of an event.

    Where every warning is right, critical thus still says that the event is nearer.
    """
    if len(held.timeline.events) < FEWEST_EVENTS and held.manifest.decision.score != "risk":
        return policy.critical_at(FAR * policy.threshold)
    warning = held.score[held.timeline.positive & (held.score > np.float32(policy.threshold))]
    for threshold in np.unique(np.quantile(warning, np.arange(10, 20) / 20)) if len(warning) else ():
        candidate = policy.critical_at(float(threshold))
        record = held.for_threshold.records_of(candidate)[-1]
        if len(record.waits) >= FEWEST_EVENTS and record.precision >= NEARLY_CERTAIN:
            return candidate
    return policy


def _with_time_left(held: HeldOut, policy: Policy, record: Record) -> Level:
    """Alerts that the backstop raised are timed apart from the others, where there are enough of them."""
    learnt = held.learnt[record.rows] > np.float32(policy.threshold)
    own, backstop, both = (
        _time_left(waits) for waits in (record.waits[learnt], record.waits[~learnt], record.waits)
    )
    # The backstop also answers to faults that the history lacks, so the others' times alone say nothing of it.
    return record.level.model_copy(
        update={"event_in": own or both, "backstop_event_in": backstop or (None if learnt.all() else both)}
    )


def _time_left(waits: Int64) -> TimeLeft | None:
    """Weibull's percentiles are those that a new wait is expected to fall below that often."""
    if len(waits) < FEWEST_WAITS:
        return None
    ends = np.quantile(waits / TICKS, _PERCENTILES, method="weibull").tolist()
    low, typical, high = (round(wait) if wait >= 100 else float(f"{wait:.3g}") for wait in ends)
    return TimeLeft(low=low, typical=typical, high=high)
