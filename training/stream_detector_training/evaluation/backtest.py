"""Runs history through the engine, and lines up the rows that may be judged."""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Final, Self

import numpy as np
import polars as pl

from stream_detector.arrays import Bool, Int64, UInt64
from stream_detector.engine.alerting.alerts import Alert
from stream_detector.engine.engine import Engine
from stream_detector.engine.history import process_history
from stream_detector.engine.results import Results
from stream_detector.engine.rows import Table
from stream_detector.engine.status import ADVICE, STATUS_NAMES, Status
from stream_detector.errors import UserError
from stream_detector.inputs.batch import Batch
from stream_detector.model.model import Bundle, Model
from stream_detector.parallel import cores
from stream_detector_training.evaluation.seen import fingerprints, recognise
from stream_detector_training.measures.causes import event_causes, given_causes
from stream_detector_training.measures.timeline import Timeline, on_timeline, timeline_of

Batches = Callable[[], Iterable[Batch]]
"""Reads the data from its beginning."""

_FROM_ENGINE: Final = [
    ("sequence", "i8"), ("time", "i8"), ("score", "f4"), ("lstm_error", "f4"), ("pca_error", "f4"),
    ("member", "i2"), ("status", "u1"), ("flags", "u1"), ("label", "?"), ("alerting", "?"),
]  # fmt: skip

_TINY: Final = 1e-12

SCORED_ROW = np.dtype(
    [
        ("number", "i8"),  # among all the rows read, from 0
        ("print", "u8"),
        ("stream", "i4"),  # index into `Backtest.names`; -1 without one
        ("turns_critical", "?"),  # a critical alert was sent at this row
        ("own_score", "f4"),  # as its member gave it
        *_FROM_ENGINE,
    ],
    align=True,
)


@dataclass(frozen=True)
class Backtest:
    """With several members, `model` is a stand-in whose threshold is 1, and each score is in its own thresholds."""

    bundle: Bundle
    model: Model
    horizon: int | None  # ticks; the one to judge by, which need not be the model's
    labelled: bool
    names: list[str]
    rows: Table  # SCORED_ROW, one for each row of the timeline
    timeline: Timeline
    firing: dict[int, Alert]  # by the `number` of the row that caused it; escalations too
    faulty: Int64  # the member of each sensor_fault alert
    rows_read: int
    left_out: dict[str, int]  # by reason: trained_on, before_since, or a status
    labels_lost: int  # on repeated rows, and on late ones that fill no hole
    causes: list[str | None]  # of each event, as the data gives it

    @property
    def sensor_faults(self) -> int:
        return len(self.faulty)

    @property
    def above(self) -> Bool:
        above: Bool = self.rows["score"] > np.float32(self.model.manifest.policy.threshold)
        return above

    def alert_at(self, row: int) -> Alert | None:
        """None where an episode was already open when the judged rows began."""
        return self.firing.get(int(self.rows["number"][row]))

    @property
    def is_joint(self) -> bool:
        """Whether it holds the rows of several members."""
        return not any(self.model is member for member in self.bundle.members)

    def by_member(self) -> list[Self]:
        """A backtest of each member that scored a row, on its own scale. The counts of rows left out are not split."""
        tests, cause_at = (
            [],
            dict(zip(self.rows["number"][self.timeline.events].tolist(), self.causes, strict=True)),
        )
        for at in np.unique(self.rows["member"][~np.isnan(self.rows["score"])]).tolist():
            member, rows = self.bundle.members[at], self.rows[self.rows["member"] == at]
            rows["score"] = rows["own_score"]
            horizon = (self.horizon == self.bundle.horizon and member.manifest.horizon) or self.horizon
            timeline = timeline_of(rows, horizon, member.schema.columns.records, "stream")
            causes = list(map(cause_at.get, rows["number"][timeline.events].tolist()))
            faults = self.faulty[self.faulty == at]
            tests.append(
                replace(
                    self, model=member, horizon=horizon, rows=rows, timeline=timeline, causes=causes, faulty=faults,
                    rows_read=len(rows), left_out={}, labels_lost=0,
                )
            )  # fmt: skip
        return tests


def backtest(
    model: Bundle, batches: Iterable[Batch], horizon: int | None, since: int | None = None
) -> Backtest:
    """Rows that the model was trained on, and those before `since` (ticks), only warm the state."""
    codes, parts, prints, labelled = dict[str, int](), [], deque[UInt64](), False
    firing, faults, done = dict[int, Alert](), list[int](), 0
    given: list[pl.DataFrame] = []

    def fingerprinted() -> Iterator[Batch]:
        for batch in batches:
            prints.append(fingerprints(batch))
            yield batch

    for results in process_history(Engine(model), fingerprinted(), threads=cores()):
        parts.append(_scored_rows(results, prints.popleft(), codes))
        for number, alert in zip(results.causes, results.alerts, strict=True):
            if alert.state == "firing" and alert.kind == "sensor_fault":
                faults.append(number)
            elif alert.state == "firing" and alert.kind in ("anomaly", "early_warning"):
                firing[number] = alert
        given.append(given_causes(results.batch, done))
        labelled, done = labelled or results.batch.label is not None, done + len(results.batch)
    rows = np.concatenate(parts or [np.empty(0, SCORED_ROW)])
    parts.clear()
    rows["turns_critical"] = np.isin(
        rows["number"], [n for n, a in firing.items() if a.severity == "critical"]
    )

    trained = recognise(model.arrays, rows["print"], rows["stream"])
    early = ~trained & (rows["time"] < since) if since is not None else np.zeros(done, np.bool_)
    unseen = ~trained & ~early
    placed = unseen & on_timeline(rows["status"]) & _in_scope(rows, model.schema.columns.records)
    left_out = Counter(trained_on=int(trained.sum()), before_since=int(early.sum()))
    unjudged = unseen & (~placed | (rows["status"] == Status.SKIPPED))
    left_out.update(dict(zip(STATUS_NAMES, np.bincount(rows["status"][unjudged]).tolist(), strict=False)))
    labelled_late = rows[rows["label"] & unseen & np.isin(rows["status"], [Status.LATE, Status.DUPLICATE])]
    if 2 * (late := int((rows["status"][unseen] == Status.LATE).sum())) > unseen.sum():
        raise UserError(
            f"{late:,} of {unseen.sum():,} rows got no score, so no verdict would hold. {ADVICE[Status.LATE]}"
        )
    if not (placed & ~np.isnan(rows["score"])).any():
        raise _nothing_to_judge(+left_out)
    faulty = rows["member"][faults][unseen[faults]].astype(np.int64)
    rows = rows[np.flatnonzero(placed)[np.lexsort((rows["sequence"][placed], rows["stream"][placed]))]]
    rows, found = _with_late_events(rows, labelled_late)
    left_out["late"] -= found
    timeline = timeline_of(rows, horizon, model.schema.columns.records, "stream")
    streams = pl.Series([None, *codes], dtype=pl.String).gather(rows["stream"] + 1)
    causes = event_causes(pl.concat(given), timeline, rows["label"], streams, rows["number"])
    rows["own_score"] = rows["score"]
    if model.routes:
        rows["score"] /= model.thresholds.clip(min=_TINY)[rows["member"]]
    return Backtest(
        model, _stand_in(model) if model.routes else model.members[0], horizon, labelled, list(codes), rows, timeline,
        firing, faulty, done, dict(+left_out), len(labelled_late) - found, causes,
    )  # fmt: skip


def _with_late_events(rows: Table, late: Table) -> tuple[Table, int]:
    """An event took place even if its row came too late for a score, so put it into the hole that it left.

    Also returns how many of the `late` rows have found such a place.
    """
    if not len(late):
        return rows, 0
    late = late[np.lexsort((late["time"], late["stream"]))]
    clock = Timeline.of(rows["stream"], rows["time"], rows["label"], None).begins.cumsum()
    arrival = _search(rows["stream"], rows["sequence"], late["stream"], late["sequence"]) - 1
    after = _search(clock, rows["time"], clock[arrival], late["time"]).clip(1, len(rows) - 1)
    before, following = rows[after - 1], rows[after]
    fills = (before["time"] < late["time"]) & (late["time"] < following["time"])
    fills &= (before["stream"] == late["stream"]) & (clock[after - 1] == clock[after])
    late["alerting"] = before["alerting"] & following["alerting"]
    return np.insert(rows, after[fills], late[fills]), int(fills.sum())


def _search(group: Int64, key: Int64, own_group: Int64, own_key: Int64) -> Int64:
    """As `searchsorted`, among keys that rise within each of the rising groups."""
    pair = np.dtype([("group", "i8"), ("key", "i8")])
    return np.rec.fromarrays([group, key], pair).searchsorted(np.rec.fromarrays([own_group, own_key], pair))


def _stand_in(model: Bundle) -> Model:
    """What is the same for all members, or the most of any: the time, the gap and the levels of alarm."""
    slowest = max(model.members, key=lambda member: member.manifest.timing.gap)
    policy = slowest.manifest.policy.at(1, 1)
    if any(member.manifest.policy.critical for member in model.members):
        policy = policy.critical_at(1)
    return slowest.but(policy=policy, horizon=model.horizon)


def _scored_rows(results: Results, prints: UInt64, codes: dict[str, int]) -> Table:
    batch = results.batch
    rows = np.empty(len(batch), SCORED_ROW)
    rows["number"], rows["print"] = results.number, prints
    rows["stream"] = np.array([*(codes.setdefault(name, len(codes)) for name in batch.names), -1])[
        batch.stream
    ]
    for name, _ in _FROM_ENGINE:
        rows[name] = getattr(results, name)
    return rows


def _in_scope(rows: Table, records: bool) -> Bool:
    """--where may leave out whole machines or records, and their events are none of the model's business."""
    covered: Bool = rows["status"] != Status.SKIPPED
    if records:
        return covered
    return np.isin(rows["stream"], rows["stream"][covered & on_timeline(rows["status"])])


def _nothing_to_judge(left_out: Counter[str]) -> UserError:
    match max(left_out, key=left_out.__getitem__, default=None):
        case "trained_on" if "before_since" not in left_out:
            return UserError(
                "The model was trained on these rows, so they cannot judge it. Give rows that it has not seen; "
                "`stream-detector inspect` shows how it did on held-out history."
            )
        case "trained_on" | "before_since":
            return UserError(
                "No row that the model has not seen is at or after --since. Give an earlier time."
            )
        case "no_member":
            return UserError(f"No row got a score. {ADVICE[Status.NO_MEMBER]}")
    return UserError("No row got a score. The status column of `stream-detector score` says why.")
