"""The reasons for which a candidate may not replace the live model. Each function gives one, or None."""

from dataclasses import replace
from typing import Final

import numpy as np

from stream_detector.errors import counted, listed
from stream_detector.inputs.batch import Batch
from stream_detector.model.model import Bundle
from stream_detector_training.comparing.comparison import Comparison
from stream_detector_training.comparing.planted import caught
from stream_detector_training.fit.recipe import SETTLING
from stream_detector_training.retraining.replay import Replay
from stream_detector_training.retraining.review import LASTING, Review
from stream_detector_training.validate.split import FEWEST_EVENTS

_TOLERATED: Final = 0.25  # the share of the live model's warnings, or of its open episodes, that may be lost


def worse(comparison: Comparison) -> str | None:
    """Stricter than `better`: events are so few that losing most of them may not be beyond doubt."""
    if _is_deaf(comparison):
        return _deaf(comparison)
    if events := comparison.differences.get("warned_beyond_chance"):
        old, new = (int(side.verdict.outcome.warned.sum()) for side in (comparison.old, comparison.new))
        if new < old and events.old - events.new > max(0.5, _tolerated(comparison) * events.old):
            total = counted(comparison.old.verdict.events, "event")
            return f"The candidate caught {new:,} of {total}, and the live model {old:,}."
    if comparison.better_at("average_precision") == "old":
        return "The candidate ranks the rows clearly worse than the live model."
    gains = comparison.better_at("warned_beyond_chance") == "new" or comparison.deaf == "old"
    if comparison.quieter == "old" and not gains:
        return "The candidate alerts clearly more than the live model, and catches no more for it."
    return None


def risk_lost(live: Bundle, candidate: Bundle, events: int) -> str | None:
    """A short comparison may hold no event, and so would not show this."""
    learnt = {member.manifest.name for member in live.members if member.manifest.decision.score == "risk"}
    for member in candidate.members:
        if member.manifest.name in learnt and member.manifest.decision.score != "risk":
            whose = f" for {listed([member.manifest.name])}" if member.manifest.name else ""
            return (
                f"The live model has learnt what comes before an event{whose}, and the candidate has not: the rows "
                f"hold {counted(events, 'event')}, and that takes {FEWEST_EVENTS} or more, spread over time. "
                "Give the earlier history too."
            )
    return None


def member_lost(live: Bundle, candidate: Bundle) -> str | None:
    """The comparison would not show this, as it pairs only the rows that both models score."""
    if not (live.routes and candidate.routes):
        return None
    before, now = (r.streams if live.schema.by_stream else r.values for r in (live.routes, candidate.routes))
    watched = {member.schema.sensors for member in candidate.members}
    lost = [
        group
        for group, at in before.items()
        if group not in now and live.members[at].schema.sensors not in watched
    ]
    if not lost:
        return None
    return f"The candidate has no member for {listed(lost)}. Give more of their rows; to do without, use `train`."


def gone_quiet(final: Bundle, review: Review, comparison: Comparison, batch: Batch) -> str | None:
    """The model that was fitted on all rows has none left to be judged on. But these two checks need none."""
    replay = Replay.of(final, batch)
    alerting = np.zeros(len(batch), np.bool_)
    alerting[replay.rows["number"]] = replay.rows["alerting"]
    # 1. It still alerts where the live model has done so for long, and nobody has said that this is false. A
    # machine that has lately been marked false for long raises the same alarm anew after each stop.
    rows, unanswered = review.replay.rows, review.replay.rows["alerting"] & ~review.cleared
    last = {
        str(name): slice(own.stop - SETTLING, own.stop)
        for name, own in review.replay.streams.items()
        if own.stop - own.start >= SETTLING
        and not final.schema.columns.records
        and (review.cleared[own] & ~rows["seen"][own]).sum() < LASTING
    }
    still_open = [
        name for name, own in last.items() if unanswered[own].all() and not rows["label"][own].any()
    ]
    silent = [name for name in still_open if not alerting[rows["number"][last[name]]].any()]
    if len(silent) > _TOLERATED * len(still_open):
        return (
            f"The candidate is silent on {listed(silent)}, where an episode is open. If that is a false alarm, "
            "mark it so."
        )
    # 2. It hears the planted faults.
    judged = comparison.new.rows.copy()
    judged["alerting"] = alerting[judged["number"]]
    heard = replace(
        comparison, new=comparison.new._replace(caught=caught(final, [batch], comparison.faults, judged))
    )
    return _deaf(heard) if _is_deaf(heard) else None


def _tolerated(comparison: Comparison) -> float:
    """A live model that alerts falsely for much of the time is set off by the least thing, so more may be lost."""
    return _TOLERATED * (2 if comparison.better_at("false_alerting_share") == "new" else 1)


def _is_deaf(comparison: Comparison) -> bool:
    old, new = (side.caught.sum() for side in (comparison.old, comparison.new))
    return comparison.deaf == "new" and bool(new < (0.75 - _tolerated(comparison)) * old)


def _deaf(comparison: Comparison) -> str:
    return (
        f"The candidate caught {comparison.new.caught.sum():,} of {counted(len(comparison.faults), 'planted fault')}, "
        f"and the live model {comparison.old.caught.sum():,}."
    )
