"""What other thresholds would have done, through the same alert policy."""

from typing import NamedTuple

import numpy as np

from stream_detector.engine.alerting.policy import EPISODE, apply_policy
from stream_detector.engine.rows import ROW
from stream_detector_training.evaluation.summary import Summary
from stream_detector_training.measures.warned import Outcome, judge
from stream_detector_training.validate.policies import policy_at

_THRESHOLDS = 20
_MOST_ABOVE = 0.3
_NORMAL_ROWS = 50_000


class Setting(NamedTuple):
    threshold: float
    warned: int
    false_alarms: int


def sweep(summary: Summary) -> list[Setting]:
    """From the highest threshold down, as far as false alarms go on rising: after that, episodes only merge."""
    test, policy = summary.test, summary.test.model.manifest.policy
    rows, score = np.zeros(len(test.rows), ROW), np.ascontiguousarray(test.rows["score"])
    rows["status"], rows["flags"] = test.rows["status"], test.rows["flags"]
    if not test.model.schema.columns.records:
        rows["slot"] = test.rows["stream"] + 1
    ranked = np.sort(score[~np.isnan(score)])[::-1]
    now_above = max(int((ranked > policy.threshold).sum()), 1)
    normal = score[test.timeline.normal & ~np.isnan(score)]
    normal = normal[:: 1 + len(normal) // _NORMAL_ROWS]
    most = min(max(_MOST_ABOVE * len(ranked), 2 * now_above), len(ranked))
    settings = [_setting(policy.threshold, summary.outcome)]
    for above in np.unique(np.geomspace(max(now_above / 30, 1), max(most, 1), _THRESHOLDS).astype(int)):
        other = policy_at(policy, float(ranked.take(above, mode="clip")), normal)
        alerting, _ = apply_policy(other, rows, score, np.zeros(len(test.names) + 1, EPISODE))
        settings.append(_setting(other.threshold, judge(test.timeline, alerting)))
    settings.sort(reverse=True)
    peak = max(range(len(settings)), key=lambda i: settings[i].false_alarms)
    return [s for i, s in enumerate(settings) if i <= peak or s.threshold >= policy.threshold]


def _setting(threshold: float, outcome: Outcome) -> Setting:
    return Setting(threshold, int(outcome.warned.sum()), int(outcome.false.sum()))
