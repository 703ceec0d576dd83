"""What the worker would make of some messages, for `run --check`."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl
from confluent_kafka import Message

from stream_detector.arrays import Float64, Int32, Int64
from stream_detector.engine.intake import Intake, fails_where, unusual_rate
from stream_detector.engine.routing import NO_MEMBER, members_of_rows, rows_of_member
from stream_detector.engine.status import Status
from stream_detector.errors import listed, quoted
from stream_detector.inputs.batch import NO_STREAM, NO_TIME, Batch
from stream_detector.inputs.cells.times import FIRST_EPOCH, shown_time
from stream_detector.inputs.files.batches import joined
from stream_detector.inputs.messages import Decoded, Decoder, Reason
from stream_detector.inputs.messages.documents import dotted
from stream_detector.inputs.messages.mapping.plan import TAG, TIME, Plan
from stream_detector.inputs.messages.tree import Row
from stream_detector.kafka.client.fetch import by_partition
from stream_detector.model.model import Bundle, Model
from stream_detector.settings.base import TICKS
from stream_detector.settings.messages import MessageFormat

_FEW_STREAMS = 5  # so few may well each have sent only one message yet
_MEMBERS_IN_FULL = 8  # of more, only the problems are shown
_FAR_SHARE = 0.02  # of a sensor's values; fewer are spikes, which it is the worker's job to find

Line = tuple[str, str]
"""A heading and its text. The heading `Problem` starts a line that needs action."""

_FATAL = "Fatal"  # a Problem with which no warning would be of use


class Findings(NamedTuple):
    lines: list[Line]
    usable: bool
    sensors: int  # that have a number
    messages: int  # that give a row
    timed: bool  # the time is known to be right: it is in the messages, or Kafka's was asked for

    @property
    def fits(self) -> bool:
        return (
            self.usable
            and self.timed
            and not any(heading in ("Problem", "Note") for heading, _ in self.lines)
        )

    @property
    def merit(self) -> tuple[int, ...]:
        """Greater for options that read the same messages better."""
        headings = Counter(heading for heading, _ in self.lines)
        return self.sensors, self.usable, -headings["Problem"], -headings["Note"], self.timed, self.messages


def examine(model: Bundle, message_format: MessageFormat, messages: list[Message]) -> Findings:
    seen = _Seen()
    decoder = Decoder(model.schema, message_format, lambda *_: seen)
    parts = [decoder.decode(partition, group) for partition, group in by_partition(messages).items()]
    lines, sensors, admitted = list(_messages(model, len(messages), parts)), 0, False
    if batches := [part.batch for part in parts if len(part.batch)]:
        rows, plan = joined(batches), decoder.plan
        lines += _streams(model, plan, seen, rows, batches)
        members = members_of_rows(model, rows)
        present = np.unique(members[members != NO_MEMBER]).tolist()
        for at in present:
            member, own = model.members[at], rows_of_member(rows, members == at, model.sensors_of[at])
            found = list(_member(member, plan, seen, own, model.sensors_of[at]))
            if model.routes:
                found = _under_its_name(member, own, found, in_full=len(present) <= _MEMBERS_IN_FULL)
            lines += found
            heard = sum(not np.isnan(readings).all() for readings in _readings(member, own))
            admitted |= _admits_any(member, own) and 2 * heard >= len(member.schema.sensors)
        lines += _without_member(rows, members)
        lines += _unread(model, seen, rows)
        sensors = sum(not np.isnan(readings).all() for readings in _readings(model, rows))
    problems = [("Problem", text) for heading, text in lines if heading in ("Problem", _FATAL)]
    shown = [line for line in lines if line[0] not in ("Problem", _FATAL)]
    return Findings(
        shown + (problems or [("Result", "The messages fit the model.")]),
        admitted and _FATAL not in dict(lines),
        sensors,
        sum(len(np.unique(batch.position)) for batch in batches),
        TIME in seen.labels or not decoder.plan.kafka_time or bool(message_format.time_from),
    )


def _member(model: Model, plan: Plan, seen: _Seen, rows: Batch, sensors: Int64) -> Iterator[Line]:
    """How its own rows fit a member. `sensors` are its places among the whole model's."""
    yield from _times(model, plan, seen, rows)
    running = rows[np.flatnonzero(~fails_where(model.schema, rows))]
    if skipped := len(rows) - len(running):
        yield "Skipped" if len(running) else "Problem", f"{skipped:,} rows fail the model's --where."
    fields = {at: seen.sensors[place] for at, place in enumerate(sensors.tolist()) if place in seen.sensors}
    yield from _sensors(model, fields, running if len(running) else rows)
    wanted = enumerate(plan.matcher.labels[plan.extras], plan.extras.start)
    needed = [(column, label.column) for column, label in wanted if label.column in model.schema.extras]
    if absent := [name for column, name in needed if column not in seen.labels]:
        yield "Problem", f"No field is {listed(absent)}."


def _under_its_name(member: Model, rows: Batch, lines: list[Line], *, in_full: bool) -> list[Line]:
    name, streams = quoted(member.manifest.name), rows.stream_column().drop_nulls().unique().sort().to_list()
    urgent = ("Problem", _FATAL)
    return [
        ("Member", f"{name}: {len(rows):,} rows" + (f" of {listed(streams)}" if streams else "")),
        *(line for line in lines if in_full and line[0] not in urgent),
        *((heading, f"Member {name}: {text}") for heading, text in lines if heading in urgent),
    ]


def _without_member(rows: Batch, members: Int32) -> Iterator[Line]:
    """A stream's first readings may come before its sensors have shown which member it needs."""
    ids = rows.stream_column()
    if unfit := sorted(
        set(ids.filter(members == NO_MEMBER)) - set(ids.filter(members != NO_MEMBER)) - {None}
    ):
        heading = _FATAL if (members == NO_MEMBER).all() else "No member"
        yield (
            heading,
            f"No member fits the value or the sensors of {listed(unfit)}, which would not be scored.",
        )


def _readings(model: Bundle, rows: Batch) -> list[Float64]:
    """Each sensor's."""
    if rows.tag is None:
        return list(rows.values.T)
    return [rows.values[rows.tag == sensor, 0] for sensor in range(len(model.schema.sensors))]


def _admits_any(model: Model, rows: Batch) -> bool:
    """By the engine's own rules. A stopped machine may start, and an open interval will be completed."""
    intake = Intake(model.schema, model.manifest.timing)
    status = intake.take_history(rows)[0]["status"]
    admitted = np.isin(status, (Status.SCORED, Status.SKIPPED, Status.MERGED, Status.HELD))
    return bool(admitted.any() and not np.isnan(rows.values).all())


class _Seen:
    """The fields that each column came from, and those that are not read."""

    def __init__(self) -> None:
        self.sensors: dict[int, str] = {}
        self.labels: dict[int, str] = {}
        self.spare: dict[str, None] = {}

    def __call__(self, row: Row) -> None:
        for found, sources in ((self.sensors, row.sensors.items()), (self.labels, enumerate(row.labels))):
            found.update((column, dotted(path)) for column, (path, _) in sources if path)
        self.spare.update(dict.fromkeys(row.unread()))

    def fields(self, kind: slice) -> list[str]:
        return [name for column, name in sorted(self.labels.items()) if kind.start <= column < kind.stop]


def _messages(model: Bundle, count: int, parts: list[Decoded]) -> Iterator[Line]:
    rejects = [reject for part in parts for reject in part.rejects]
    rows, tombstones = sum(len(part.batch) for part in parts), sum(part.tombstones for part in parts)
    others = "".join(
        f", {n:,} {what}" for n, what in ((len(rejects), "refused"), (tombstones, "tombstones")) if n
    )
    yield "Messages", f"{count:,} read: {rows:,} rows{others}"
    if not rows and not rejects:
        yield "Problem", "There is no message to look at. Send some, and check again."
    details = {reject.reason: reject.detail for reject in rejects}
    for reason, n in Counter(reject.reason for reject in rejects).most_common():
        if model.routes and reason is Reason.NO_SENSORS:
            yield (
                "No member" if rows else "Problem",
                f"{n:,} hold no sensor of any member, and would not be scored.",
            )
            continue
        untried = r"(?<=\.) (Give|Check|Choose|Name|`run)(?!.*--schema-registry)[^\"]*$"  # `advise` tries the options
        yield "Problem", f"{n:,} would be dead letters ({reason}). {re.sub(untried, '', details[reason])}"


def _streams(model: Bundle, plan: Plan, seen: _Seen, rows: Batch, batches: list[Batch]) -> Iterator[Line]:
    ids, field = rows.stream_column(), listed(seen.fields(plan.stream))
    names = ids.drop_nulls().unique().sort().to_list()
    other = field or ("the front of the tags" if TAG in seen.labels else "")
    sources = {"any": f"the key, or else {other}" if other else "the key", "field": field}
    source = sources.get(plan.stream_source, f"the {plan.stream_source}")
    yield "Streams", f"{len(names):,}, from {source}: {listed(names)}" if names else "none"
    if model.schema.columns.records:
        return
    if nameless := ids.null_count():
        heading = _FATAL if 2 * nameless > len(ids) else "Problem"
        yield heading, f"{nameless:,} rows name no stream, by a key or a field, and would not be scored."
    homes = pl.concat([batch.stream_column().drop_nulls().unique() for batch in batches])
    if split := homes.filter(homes.is_duplicated()).unique().sort().to_list():
        fix = "Have the producer key each message by its stream; in Debezium, set message.key.columns."
        yield (
            "Problem",
            f"These streams lie in several partitions, which breaks their windows: {listed(split)}. {fix}",
        )
    known = rows.time[rows.time != NO_TIME]
    lasted = len(known) and np.ptp(known) > model.gap  # so that any machine would have come again
    messages = sum(len(np.unique(batch.position)) for batch in batches)
    if len(names) >= messages > _FEW_STREAMS and not _steps(rows).any():
        yield _FATAL if lasted else "Problem", "No stream id occurs twice, so it may not name the machine."


def _table(rows: Batch) -> pl.DataFrame:
    """The rows that have a stream and a time, with the count of their readings."""
    tag, readings = 0 if rows.tag is None else rows.tag, (~np.isnan(rows.values)).sum(axis=1)
    table = pl.DataFrame({"stream": rows.stream, "time": rows.time, "tag": tag, "readings": readings})
    return table.filter(pl.col("time") != NO_TIME, pl.col("stream") != NO_STREAM, pl.col("tag") >= 0)


def _steps(rows: Batch) -> Int64:
    """The ticks from each row of a stream, or reading of a tag, to the next."""
    return (
        _table(rows).select(pl.col("time").diff().over("stream", "tag")).to_series().drop_nulls().to_numpy()
    )


def _times(model: Model, plan: Plan, seen: _Seen, rows: Batch) -> Iterator[Line]:
    kind, known = model.schema.time_kind, rows.time[rows.time != NO_TIME]
    if kind == "none":
        yield "Time", "not read, as the model was trained without one"
    elif len(known):
        source = listed(seen.fields(plan.date) + seen.fields(slice(TIME, TAG))) or "Kafka's timestamps"
        yield (
            "Time",
            f"from {source}: {shown_time(int(known.min()), kind)} to {shown_time(int(known.max()), kind)}",
        )
    if not model.schema.timed:
        return
    if timeless := len(rows) - len(known):
        yield (
            _FATAL if timeless > len(known) else "Problem",
            f"{timeless:,} rows have no time and would not be scored.",
        )
    if kind == "date" and len(known) and np.median(known) < FIRST_EPOCH * TICKS:
        yield _FATAL, "The times lie before 1980, so that field is likely to be a counter."
    steps = _steps(rows)
    if (late := int((steps < 0).sum())) > len(steps) / 2:
        yield "Problem", f"{late:,} rows are older than the one before."
    counts = _table(rows).group_by("stream", "time", "tag").agg(pl.sum("readings"))["readings"].to_numpy()
    sensors = (~np.isnan(rows.values)).any(axis=0).sum()
    if len(counts) and (counts > sensors).mean() > 0.5:
        yield (
            "Problem" if TIME in seen.labels else "Note",
            "Most times come more than once in their stream, as when several machines share one id.",
        )
    elif len(counts) > 2 and 0 < 2 * np.median(counts) <= sensors and rows.tag is None:
        yield (
            "Problem",
            "Most rows hold only some of the sensors, as when each reading has a time of its own.",
        )
    yield from _rate(model, rows, steps[steps > 0])


def _rate(model: Model, rows: Batch, steps: Int64) -> Iterator[Line]:
    timing, unit = model.manifest.timing, " s" if model.schema.time_kind == "date" else ""
    expected = f"the model's interval is {timing.interval / TICKS:g}{unit}"
    if not len(steps):
        yield "Rate", f"unknown, as no stream's time advances in these messages; {expected}"
        return
    step, what = int(np.median(steps)), "row" if rows.tag is None else "reading of each tag"
    yield "Rate", f"a {what} every {step / TICKS:g}{unit}; {expected}"
    if rows.tag is None and not model.schema.columns.resample:
        if unusual := unusual_rate(timing, step):
            yield "Note", unusual
    elif step > max(timing.gap, timing.max_age):
        yield "Problem", "Readings come too slowly to fill a window. Train with --resample at this rate."


def _sensors(model: Model, fields: dict[int, str], rows: Batch) -> Iterator[Line]:
    """`fields` has the field that each sensor was found in."""
    names, readings = model.schema.sensors, _readings(model, rows)
    matched = set(fields) if rows.tag is None else set(rows.tag.tolist()) - {-1}
    yield "Matched", f"{len(matched)} of {len(names)} sensors"
    width = max((len(quoted(names[sensor])) for sensor in matched), default=0)
    for sensor in sorted(matched):
        field = fields[sensor] if rows.tag is None else names[sensor]
        yield from _values(model, sensor, readings[sensor], field, width)
    if missing := [name for sensor, name in enumerate(names) if sensor not in matched]:
        yield "Missing", listed(missing)
        yield "Problem", "Sensors are missing: no field or tag has their names."


def _unread(model: Bundle, seen: _Seen, rows: Batch) -> Iterator[Line]:
    by = model.schema.columns.by
    if by in model.schema.extras and not rows.extras[str(by)].count():
        yield "By", f"no field is {quoted(by)}, so each stream's id or else its sensors choose its member"
    if spare := [name for name in seen.spare if name not in (*seen.sensors.values(), *seen.labels.values())]:
        yield "Extra", f"{listed(spare)} (not read)"
    if rows.tag is not None and (others := int((rows.tag < 0).sum())):
        yield "Extra", f"{others:,} readings of tags that the model lacks"


def _values(model: Model, sensor: int, readings: Float64, field: str, width: int) -> Iterator[Line]:
    """Far outside is further from the training range than that range is wide."""
    name, values = model.schema.sensors[sensor], readings[~np.isnan(readings)]
    low, high = model.sensors.low[sensor], model.sensors.high[sensor]
    source = "" if field == name else f", from {quoted(field)}"
    now = f"{values.min():.5g} to {values.max():.5g}" if len(values) else "no numbers"
    usual = "a total" if sensor in model.channels.totals else f"trained on {low:.5g} to {high:.5g}"
    usual = "a clock, which is not used" if model.channels.spec.sensors[sensor].kind == "clock" else usual
    yield "", f"{quoted(name):{width}}  {now} ({usual}){source}"
    if not len(values):
        yield "Problem", f"{quoted(name)} is never a number, or is always marked as of bad quality."
        return
    margin = max(high - low, model.sensors.scale[sensor])
    far = values[(values < low - margin) | (values > high + margin)]
    if len(far) > _FAR_SHARE * len(values):
        typical = np.sort(far)[len(far) // 2]
        yield (
            "Problem",
            f"{len(far) / len(values):.0%} of {quoted(name)} lies far outside its training range, at about "
            f"{typical:.5g}. Check its unit, and that the machine is running.",
        )
