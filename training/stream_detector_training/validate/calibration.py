"""The threshold and the alert policy, from held-out scores and the user's budget."""

from typing import NamedTuple

import numpy as np
from pydantic import JsonValue

from stream_detector.arrays import Bool, Float32
from stream_detector.errors import UserError
from stream_detector.model.model import Level, Model, Policy
from stream_detector.settings.models.training import (
    DEFAULT_BUDGET,
    DEFAULT_WARNING_BUDGET,
    Alerting,
    parse_budget,
)
from stream_detector.settings.sources import validated
from stream_detector_training.fit.moments import PARTS
from stream_detector_training.measures.timeline import NEAR
from stream_detector_training.measures.warned import judge
from stream_detector_training.measures.wording import number, percent
from stream_detector_training.validate.backstop import SHARE as BACKSTOP_SHARE
from stream_detector_training.validate.held_out import LEARNT, HeldOut
from stream_detector_training.validate.levels import with_levels
from stream_detector_training.validate.policies import at_share, policy_at
from stream_detector_training.validate.verdict import verdict_lines

_ENOUGH = 3  # independent false alarms that the history must have room for, to confirm a budget
_ALIKE = 32  # neighbouring rows of a stream that count as one, since they score alike
_BEYOND_THE_EDGE = 1.15  # a distance. Under it, a row is within what its views have all seen of normal
_CAUTION = 16  # a short history worth n independent rows raises the threshold 1 + this / n times
_SENSIBLE = 0.05  # the most of the normal time that a budget in alerts may keep a stream alerting
_RARE = 0.2
_LOOSEST = 0.5  # the share of normal rows above the lowest threshold that is ever chosen


class Choice(NamedTuple):
    threshold: float
    caveat: str = ""


def calibrate(model: Model, alerting: Alerting) -> Model:
    """The same model with another threshold. What `alerting` leaves unsaid stays as it was."""
    held, alerting = HeldOut.of(model), merged(model.manifest.training.get("alerting"), alerting)
    check_aim(alerting, bool(held.timeline.positive.any()), held.days > 0)
    pace, calm = _pace(held, alerting), held.for_threshold
    aim, choice = _choose(calm, pace, alerting)
    policy = with_levels(held, policy_at(pace, choice.threshold, calm.normal(calm.score)))
    false_alarms = int(calm.outcome(policy, calm.score).false.sum())
    policy = policy.model_copy(update={"budget": max(false_alarms, 1) / int(held.held.sum())})
    lines = [f"The threshold is {number(policy.threshold)}, for {aim}. {choice.caveat}".strip()]
    found = {
        "alerting": alerting.model_dump(exclude_none=True),
        "verdict": lines + verdict_lines(held, policy),
    }
    return model.but(policy=policy, training=model.manifest.training | found)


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


def merged(before: JsonValue, now: Alerting) -> Alerting:
    kept = dict(before) if isinstance(before, dict) else {}
    if now.false_alarms or now.min_recall:
        kept |= {"false_alarms": None, "min_recall": None}
    return validated(Alerting, kept | now.model_dump(exclude_none=True))


def _choose(held: HeldOut, pace: Policy, alerting: Alerting) -> tuple[str, Choice]:
    """The aim in words, and the threshold for it."""
    if alerting.min_recall:
        return f"a recall of {alerting.min_recall:g}", _for_recall(held, alerting.min_recall)
    budget = alerting.false_alarms or (DEFAULT_WARNING_BUDGET if held.manifest.horizon else DEFAULT_BUDGET)
    amount, per_day, whole_fleet = parse_budget(budget)
    running = held.fleet.running if whole_fleet and held.fleet else None
    choice = _for_rate(held, pace, amount, running) if per_day else _for_share(held, amount)
    if not alerting.false_alarms and choice.threshold < (least := _ordinary(held)):
        choice = Choice(least, "It needs less than that.")
    return f"a false-alarm budget of {budget}{'' if per_day else ' of normal rows'}", choice


def _ordinary(held: HeldOut) -> float:
    """Unasked, never alert on a row that is safer than the average, or within the edge of normal."""
    if held.manifest.decision.score == "risk":
        average = float(held.timeline.positive.sum() / held.timeline.judged.sum())
        return average if average < _RARE else 0.0
    return _BEYOND_THE_EDGE if held.manifest.decision.score == "distance" else 0.0


def _pace(held: HeldOut, alerting: Alerting) -> Policy:
    """The policy's counts of rows. None by default outlasts the horizon, or it would swallow the next warning.

    A distance is smoothed, but a risk leaps from row to row while a slow fault passes the threshold. So its
    episodes linger for as long as the distance remembers.
    """
    horizon = held.manifest.horizon
    rows = max(horizon // held.manifest.timing.interval, 1) if horizon else 2**30
    cooldown = min(10, rows) if alerting.cooldown is None else alerting.cooldown
    clear, debounce = alerting.clear or min(5, rows), alerting.debounce or 1
    decision = held.manifest.decision
    memory = decision.distance.memory if decision.score == "risk" and horizon and not alerting.clear else None
    linger = max(min(int(memory.rows), rows) - clear, 0) if memory else 0
    unset = [Level(threshold=0, release=0)]
    return Policy(levels=unset, debounce=debounce, clear=clear, linger=linger, cooldown=cooldown)


def _for_share(held: HeldOut, share: float) -> Choice:
    threshold, independent, caveats = _cautious(held, share), _independent(held), []
    if independent * share < 0.8 * _ENOUGH:  # nearer than that, the two budgets would read alike
        caveats.append(_too_short(percent(min(_ENOUGH / independent, 1))))
    if LEARNT not in held.others and (held.normal(held.score) > threshold).mean() > 2 * share:
        caveats.append(
            "One stretch of the history scores far higher than the rest, and was taken for a fault."
        )
    return Choice(threshold, " ".join(caveats))


def _trusted(held: HeldOut, share: float) -> Float32:
    """The normal rows' scores. Streams without labels may hold a fault, so their worst stretch has no say."""
    normal = held.normal(held.score)
    if held.records or held.timeline.positive.any():
        return normal
    stretches = sorted(np.array_split(normal, PARTS), key=lambda part: at_share(part, share))
    return np.concatenate(stretches[:-1])


def _for_rate(held: HeldOut, pace: Policy, per_day: float, running: float | None) -> Choice:
    """Lower the threshold until the budget is first overspent. Far lower ones merge alerts, and only seem quiet.

    A fleet's budget is shared among the streams that are `running` at a time.
    """
    normal, allowed = held.normal(held.score), per_day / (running or 1) * held.days
    threshold, healthy = float(normal.max()), _healthy(held)
    for share in np.geomspace(1 / len(normal), _LOOSEST, 120):
        policy = policy_at(pace, at_share(normal, share), normal)
        alerting = held.alerting(policy, held.score)
        if judge(held.timeline, alerting).false.sum() > allowed:
            break
        if alerting[healthy].mean() > _SENSIBLE:
            return Choice(
                threshold,
                f"That budget is too large to use up: a healthy stream would alert over {percent(_SENSIBLE)} of the "
                "time, so the threshold goes no lower than this. For a quieter model, allow fewer false alarms.",
            )
        threshold = policy.threshold
    if allowed >= _ENOUGH:
        return Choice(threshold)
    threshold = max(threshold, _cautious(held, allowed / _independent(held)))
    least = _ENOUGH / held.days
    vouched = f"{number(7 * least * running)}/week/fleet" if running else f"{number(least)}/day"
    return Choice(threshold, _too_short(vouched))


def _healthy(held: HeldOut) -> Bool:
    """The normal rows that are far from any event, if there are such: a right warning begins early and ends late."""
    timeline, near = held.timeline, NEAR * (held.manifest.horizon or 0)
    far = timeline.normal & ~timeline.before_events(near) & ~timeline.after_events(near)
    return far if far.any() else timeline.normal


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
    return max(len(held.normal(held.score)) / (1 if held.records else _ALIKE), _ENOUGH / _LOOSEST)


def _cautious(held: HeldOut, share: float) -> float:
    """The score that this share of normal rows exceed. A risk leaves a part of the share to its backstop.

    Where the history is too short to confirm so small a share, one odd stretch would set it. Then it is what most
    stretches reach, with a margin that grows as the evidence shrinks.
    """
    normal, vouched = held.normal(held.score), min(_ENOUGH / _independent(held), _LOOSEST)
    if LEARNT in held.others:
        return at_share(held.normal(held.others[LEARNT]), share * (1 - BACKSTOP_SHARE))
    if share >= vouched or held.manifest.decision.score == "risk":
        return at_share(_trusted(held, share), share)
    stretches = np.array_split(normal, 1 if held.records else min(PARTS, len(normal)))
    usual = float(np.median([at_share(stretch, share) for stretch in stretches]))
    least = _ordinary(held) if share <= parse_budget(DEFAULT_WARNING_BUDGET).amount else 0.0
    worth = held.manifest.training.get("independent_rows")
    caution = 1 + _CAUTION / (worth if isinstance(worth, int) and worth > 0 else _independent(held))
    return float(max(at_share(_trusted(held, vouched), vouched), usual, least) * caution)
