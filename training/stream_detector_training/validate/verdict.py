"""What a model would have done on held-out history: the verdict, and the lines that `train` prints for it."""

import numpy as np

from stream_detector.arrays import Float32
from stream_detector.errors import counted
from stream_detector.model.model import Policy
from stream_detector_training.measures.ranking import Curve
from stream_detector_training.measures.verdict import Verdict, reach_verdict, shared_clock
from stream_detector_training.measures.warned import Outcome
from stream_detector_training.measures.wording import duration, number, percent
from stream_detector_training.validate.held_out import RIVALS, HeldOut
from stream_detector_training.validate.levels import FEWEST_WAITS
from stream_detector_training.validate.policies import at_share, policy_at

_FAR_OUT = 5  # times the score of calm normal rows


def held_out_verdict(held: HeldOut, policy: Policy) -> Verdict:
    dated = held.manifest.inputs.time_kind == "date"
    return reach_verdict(
        held.timeline,
        held.alerting(policy, held.score),
        held.score,
        policy.threshold,
        labelled=bool(held.rows["label"].any()),
        days=held.days,
        calendar=shared_clock(held.timeline, held.rows["time"], dated),
        severities=held.records_of(policy),
        fleet=held.fleet,
    )


def verdict_lines(held: HeldOut, policy: Policy) -> list[str]:
    beyond_budget = (
        "These figures include the rows that were marked false or not learnt as normal. Those could not raise the "
        "threshold, so the alerts may exceed the budget."
    )
    reviewed_above = (held.score[held.reviewed] > np.float32(policy.threshold)).any()
    return _figures(held, policy) + [beyond_budget] * bool(reviewed_above)


def _figures(held: HeldOut, policy: Policy) -> list[str]:
    verdict = held_out_verdict(held, policy)
    caught = "warned of" if held.manifest.horizon else "detected"
    above = float((held.normal(held.score) > np.float32(policy.threshold)).mean())
    if not verdict.events:
        return (
            _without_events(held, policy, verdict, above)
            + _levels(held, policy, verdict)
            + verdict.cautions(caught)
        )
    outcome, chance = verdict.outcome, verdict.chance
    low, high = verdict.figures["warned_share"].interval
    rate, unit = _rate_unit(held)
    fewest, most = verdict.figures[f"false_alarms_{rate}"].interval
    lines = [
        f"On held-out history it {caught} {outcome.warned.sum():,} of {counted(verdict.events, 'event')}"
        f"{_timing(held, outcome)}, with {counted(int(outcome.false.sum()), 'false alarm')} "
        f"({number(verdict.figures[f'false_alarms_{rate}'].value)} {unit}), "
        f"and was alerting {percent(outcome.alerting_share)} of the time.",
        *verdict.for_people(),
        f"The 95% intervals are {percent(low)} to {percent(high)} of events, and {number(fewest)} to {number(most)} "
        f"false alarms {unit}.",
        f"{'':<18}{'events':>8}{'false alarms':>14}{'average precision':>19}{'ROC AUC':>9}",
        _compared("this model", held, outcome, held.score),
    ]
    for name, score in held.rivals.items():
        if len(calm := held.normal(score)):
            theirs = held.outcome(policy_at(policy, at_share(calm, above), calm), score)
            lines.append(_compared(RIVALS[name], held, theirs, score))
    base_rate = verdict.figures["average_precision"].chance
    lines.append(_line("chance", chance.warned, chance.false_alarms, base_rate, 0.5))
    judged = f"This is {verdict.against_chance(caught, 'records' if held.records else 'time')}"
    judged += "" if verdict.beats_chance else " Do not rely on these alerts."
    return [*lines, judged, *_levels(held, policy, verdict), *verdict.cautions(caught)]


def _levels(held: HeldOut, policy: Policy, verdict: Verdict) -> list[str]:
    said = "No alert will be critical, as no score made an event nearly certain on held-out history."
    if policy.critical:
        said = f"An alert is critical above {policy.critical.threshold:.4g}."
    if not verdict.events:
        return [said]
    if held.manifest.horizon and not policy.levels[0].event_in:
        said += f" Warnings will not give the time left: that takes {FEWEST_WAITS} right ones on held-out history."
    return [said, *verdict.by_severity(held.manifest.inputs.time_kind, ahead=bool(held.manifest.horizon))]


def _without_events(held: HeldOut, policy: Policy, verdict: Verdict, above: float) -> list[str]:
    rate, unit = _rate_unit(held)
    alerts, (fewest, most), _ = verdict.figures[f"alerts_{rate}"]
    why = "As no event lies among these rows," if verdict.labelled else "Without labels"
    lines = [
        f"On held-out history {percent(above)} of rows were above it, with "
        f"{counted(len(verdict.outcome.start), 'alert')} ({number(alerts)} {unit}; the 95% interval is "
        f"{number(fewest)} to {number(most)}). {why} there is no telling whether it would catch a failure.",
        *verdict.for_people(),
    ]
    if not held.records and policy.threshold > _FAR_OUT * at_share(held.normal(held.score), 0.1):
        lines.append(
            "The history holds rows far from the rest, and the threshold lets such rows pass. If they are faults or "
            "stoppages, mark them with --label or --where, or allow more with --false-alarms."
        )
    return lines


def _timing(held: HeldOut, outcome: Outcome) -> str:
    if held.records or not len(outcome.lead):
        return ""
    lead, kind = float(np.median(outcome.lead)), held.manifest.inputs.time_kind
    if not lead:
        return ", typically at once"
    return f", typically {duration(abs(lead), kind)} {'ahead' if lead > 0 else 'after the start'}"


def _rate_unit(held: HeldOut) -> tuple[str, str]:
    """The end of a rate's key among the figures, and its unit in words."""
    if not held.days:
        return "per_1000_rows", "in 1,000 rows"
    return "per_day", "a day" if held.records else "a day for each stream"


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
