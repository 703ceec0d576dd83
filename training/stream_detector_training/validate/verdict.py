"""What a model would have done on held-out history, in a few lines."""

import numpy as np

from stream_detector.arrays import Float32
from stream_detector.errors import counted
from stream_detector.model.model import Policy
from stream_detector_training.measures.intervals import ranking_intervals
from stream_detector_training.measures.ranking import Curve
from stream_detector_training.measures.warned import Outcome, by_chance
from stream_detector_training.measures.wording import duration, number, percent
from stream_detector_training.validate.held_out import RIVALS, HeldOut
from stream_detector_training.validate.policies import at_share, policy_at

_LUCK = 0.01  # stricter than the usual 5%, since the score was the best of several on these rows
_FAR_OUT = 5  # times the score of calm normal rows


def verdict(held: HeldOut, policy: Policy) -> list[str]:
    outcome, normal = held.outcome(policy, held.score), held.normal(held.score)
    above = float((normal > np.float32(policy.threshold)).mean())
    if not held.timeline.positive.any():
        return _unlabelled(held, policy, outcome, above)
    chance, verb = by_chance(held.timeline, outcome), "warned of" if held.manifest.horizon else "detected"
    lines = [
        f"On held-out history it {verb} {outcome.warned.sum():,} of {counted(len(outcome.warned), 'event')}"
        f"{_timing(held, outcome)}, with {_rate(held, int(outcome.false.sum()), 'false alarm')}, "
        f"and was alerting {percent(outcome.alerting_share)} of the time.",
        f"{'':<18}{'events':>8}{'false alarms':>14}{'average precision':>19}{'ROC AUC':>9}",
        _compared("this model", held, outcome, held.score),
    ]
    for name, score in held.rivals.items():
        if len(calm := held.normal(score)):
            theirs = held.outcome(policy_at(policy, at_share(calm, above), calm), score)
            lines.append(_compared(RIVALS[name], held, theirs, score))
    prevalence = float(held.timeline.positive[held.timeline.judged].mean())
    lines.append(_line("chance", chance.warned, chance.false_alarms, prevalence, 0.5))
    return lines + _against_chance(held, chance.p_value)


def _unlabelled(held: HeldOut, policy: Policy, outcome: Outcome, above: float) -> list[str]:
    lines = [
        f"On held-out history {percent(above)} of rows were above it, with {_rate(held, len(outcome.start), 'alert')}. "
        "Without labels there is no telling whether it would catch a failure."
    ]
    if not held.records and policy.threshold > _FAR_OUT * at_share(held.normal(held.score), 0.1):
        lines.append(
            "The history holds rows far from the rest, and the threshold lets such rows pass. If they are faults or "
            "stoppages, mark them with --label or --where, or allow more with --false-alarms."
        )
    return lines


def _against_chance(held: HeldOut, luck: float) -> list[str]:
    if luck <= _LUCK:
        return []
    low, high = ranking_intervals(held.timeline, held.score, 0).roc_auc
    if low - (high - low) / 4 > 0.5:  # three standard errors
        return [
            "The score ranks rows better than chance, but at this threshold luck could have caught as many events. "
            "Try a larger budget with `calibrate --false-alarms`."
        ]
    return ["This is no better than chance on the evidence of this history; do not rely on its alerts."]


def _timing(held: HeldOut, outcome: Outcome) -> str:
    if held.records or not len(outcome.lead):
        return ""
    lead, kind = float(np.median(outcome.lead)), held.manifest.inputs.time_kind
    if not lead:
        return ", typically at once"
    return f", typically {duration(abs(lead), kind)} {'ahead' if lead > 0 else 'after the start'}"


def _rate(held: HeldOut, count: int, noun: str) -> str:
    each = "" if held.records else " for each stream"
    if held.days:
        return f"{counted(count, noun)} ({number(count / held.days)} a day{each})"
    return f"{counted(count, noun)} ({number(1000 * count / len(held.rows))} in 1,000 rows)"


def _compared(name: str, held: HeldOut, outcome: Outcome, score: Float32) -> str:
    judged = held.timeline.judged
    curve = Curve.of(score[judged], held.timeline.positive[judged])
    return _line(
        name, float(outcome.warned.sum()), float(outcome.false.sum()), curve.average_precision, curve.roc_auc
    )


def _line(name: str, events: float, false: float, precision: float, auc: float) -> str:
    return (
        f"{name:<18}{number(round(events, 1)):>8}{number(round(false, 1)):>14}{precision:>19.3f}{auc:>9.3f}"
    )
