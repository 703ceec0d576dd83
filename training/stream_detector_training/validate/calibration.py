"""The threshold and the alert policy, from held-out scores and the user's budget."""

from typing import NamedTuple

import numpy as np
from pydantic import JsonValue
from scipy import stats

from stream_detector.arrays import Float32
from stream_detector.errors import UserError
from stream_detector.model.model import Model, Policy
from stream_detector.settings.sources import validated
from stream_detector.settings.training import DEFAULT_BUDGET, DEFAULT_WARNING_BUDGET, Alerting, parse_budget
from stream_detector_training.measures.wording import number, percent
from stream_detector_training.validate.held_out import HeldOut
from stream_detector_training.validate.policies import at_share, policy_at
from stream_detector_training.validate.verdict import verdict_lines

_ENOUGH = 3  # independent false alarms that the history must have room for, to confirm a budget
_ALIKE = 32  # neighbouring rows of a stream that count as one, since they score alike
_USUAL_SPREAD, _USUAL_WEIGHT = 0.67, 100
_STRETCHES = 5
_RARE = 0.2
_LOOSEST = 0.5  # the share of normal rows above the lowest threshold that is ever chosen


class Choice(NamedTuple):
    threshold: float
    caveat: str = ""


def calibrate(model: Model, alerting: Alerting) -> Model:
    """The same model with another threshold. What `alerting` leaves unsaid stays as it was."""
    held, alerting = HeldOut.of(model), _merged(model.manifest.training.get("alerting"), alerting)
    check_aim(alerting, bool(held.timeline.positive.any()), held.days > 0)
    pace = _pace(held, alerting)
    wanted, choice = _choose(held, pace, alerting)
    policy = policy_at(pace, choice.threshold, held.normal(held.score))
    false_alarms = int(held.outcome(policy, held.score).false.sum())
    policy = policy.model_copy(update={"budget": max(false_alarms, 1) / int(held.held.sum())})
    lines = [f"The threshold is {number(policy.threshold)}, for {wanted}. {choice.caveat}".strip()]
    found = {
        "alerting": alerting.model_dump(exclude_none=True),
        "verdict": lines + verdict_lines(held, policy),
    }
    update = {"policy": policy, "training": model.manifest.training | found}
    return Model(model.manifest.model_copy(update=update), model.arrays)


def check_aim(alerting: Alerting, labelled: bool, dated: bool) -> None:
    if alerting.min_recall and not labelled:
        raise UserError(
            "--min-recall needs a model trained with --label or --events; give --false-alarms instead."
        )
    if alerting.false_alarms and parse_budget(alerting.false_alarms).per_day and not dated:
        raise UserError(
            f"--false-alarms {alerting.false_alarms} needs a model trained with a --time column of dates; "
            "give a share such as 1% instead."
        )


def _merged(before: JsonValue, now: Alerting) -> Alerting:
    kept = dict(before) if isinstance(before, dict) else {}
    if now.false_alarms or now.min_recall:
        kept |= {"false_alarms": None, "min_recall": None}
    return validated(Alerting, kept | now.model_dump(exclude_none=True))


def _choose(held: HeldOut, pace: Policy, alerting: Alerting) -> tuple[str, Choice]:
    """The aim in words, and the threshold for it."""
    if alerting.min_recall:
        return f"a recall of {alerting.min_recall:g}", _for_recall(held, alerting.min_recall)
    budget = alerting.false_alarms or (DEFAULT_WARNING_BUDGET if held.manifest.horizon else DEFAULT_BUDGET)
    amount, per_day = parse_budget(budget)
    choice = _for_rate(held, pace, amount) if per_day else _for_share(held, amount)
    if not alerting.false_alarms and held.manifest.decision.score == "risk":
        average = float(held.timeline.positive[held.timeline.judged].mean())
        if choice.threshold < average < _RARE:  # unasked, never alert on a row that is safer than the average
            choice = Choice(average, "It needs less than that.")
    return f"a false-alarm budget of {budget}", choice


def _pace(held: HeldOut, alerting: Alerting) -> Policy:
    """The policy's counts of rows. None by default outlasts the horizon, or it would swallow the next warning."""
    horizon = held.manifest.horizon
    rows = max(horizon // held.manifest.timing.interval, 1) if horizon else 2**30
    cooldown = min(10, rows) if alerting.cooldown is None else alerting.cooldown
    clear, debounce = alerting.clear or min(5, rows), alerting.debounce or 1
    return Policy(threshold=0, release=0, debounce=debounce, clear=clear, cooldown=cooldown)


def _for_share(held: HeldOut, share: float) -> Choice:
    threshold, independent, caveats = at_share(_trusted(held, share), share), _independent(held), []
    if independent * share < _ENOUGH:
        threshold = max(threshold, _bound(held, share))
    if independent * share < 0.8 * _ENOUGH:  # nearer than that, the two budgets would read alike
        caveats.append(_too_short(percent(min(_ENOUGH / independent, 1))))
    if (held.normal(held.score) > threshold).mean() > 2 * share:
        caveats.append(
            "One stretch of the history scores far higher than the rest, and was taken for a fault."
        )
    return Choice(threshold, " ".join(caveats))


def _trusted(held: HeldOut, share: float) -> Float32:
    """The normal rows' scores. Streams without labels may hold a fault, so their worst stretch has no say."""
    normal = held.normal(held.score)
    if held.records or held.timeline.positive.any():
        return normal
    stretches = sorted(np.array_split(normal, _STRETCHES), key=lambda part: at_share(part, share))
    return np.concatenate(stretches[:-1])


def _for_rate(held: HeldOut, pace: Policy, per_day: float) -> Choice:
    """Lower the threshold until the budget is first overspent. Far lower ones merge alerts, and only seem quiet."""
    normal, allowed = held.normal(held.score), per_day * held.days
    threshold = float(normal.max())
    for share in np.geomspace(1 / len(normal), _LOOSEST, 120):
        policy = policy_at(pace, at_share(normal, share), normal)
        outcome = held.outcome(policy, held.score)
        if outcome.false.sum() > allowed or outcome.alerting_share > _LOOSEST:
            break
        threshold = policy.threshold
    if allowed >= _ENOUGH:
        return Choice(threshold)
    threshold = max(threshold, _bound(held, allowed / _independent(held)))
    return Choice(threshold, _too_short(f"{number(_ENOUGH / held.days)}/day"))


def _for_recall(held: HeldOut, recall: float) -> Choice:
    positive = np.sort(np.nan_to_num(held.score[held.timeline.positive], nan=-1))[::-1]
    needed = float(
        np.nextafter(positive[max(int(np.ceil(recall * len(positive) - 1e-9)) - 1, 0)], np.float32(-1))
    )
    lowest = at_share(held.normal(held.score), _LOOSEST)
    if needed >= lowest:
        return Choice(needed)
    return Choice(
        lowest,
        f"That recall cannot be reached without alerting on most normal rows; with {percent(_LOOSEST)} of them "
        f"above the threshold, it can vouch for a recall of {(positive > lowest).mean():.2f}.",
    )


def _too_short(vouched: str) -> str:
    return f"That is an estimate: the strictest budget that so short a history can vouch for is {vouched}."


def _independent(held: HeldOut) -> float:
    """How many independent rows the normal ones are worth."""
    return max(len(held.normal(held.score)) / (1 if held.records else _ALIKE), 5)


def _bound(held: HeldOut, share: float) -> float:
    """Beyond what was seen: Student's prediction bound on the log of the score. A risk has no such tail.

    A short history says little of the score's spread, so that leans on what is usual for so many sensors.
    """
    kind, count = held.manifest.decision.score, _independent(held)
    if kind == "risk":
        return 0.0
    middle, upper = np.log(np.quantile(held.normal(held.score), [0.5, 0.9]).astype(np.float64) + 1e-9)
    spread = (upper - middle) / stats.norm.ppf(0.9)
    if kind == "distance" and not held.records:
        usual = _USUAL_SPREAD / len(held.manifest.inputs.sensors) ** 0.45
        spread = np.average([min(spread, 2 * usual), usual], weights=[count, _USUAL_WEIGHT])
    return float(np.exp(middle + min(spread * stats.t.isf(min(share, 0.5), count - 1), np.log(1e3))))
