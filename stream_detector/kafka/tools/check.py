"""Shows how a topic's latest messages map to a model. It joins no group, and writes nothing to Kafka."""

import logging
import time
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl
from confluent_kafka import Message

from stream_detector.arrays import Float64
from stream_detector.engine.intake import Intake, fails_where, unusual_rate
from stream_detector.engine.status import Status
from stream_detector.errors import UserError, listed, quoted
from stream_detector.inputs.batch import NO_STREAM, NO_TIME, Batch
from stream_detector.inputs.cells.times import shown_time
from stream_detector.inputs.files.batches import joined
from stream_detector.inputs.messages import Decoded, Decoder
from stream_detector.inputs.messages.documents import Fields, dotted
from stream_detector.inputs.messages.mapping.matching import Match
from stream_detector.inputs.messages.mapping.missing import advice, unused
from stream_detector.inputs.messages.mapping.plan import Plan
from stream_detector.kafka.client.fetch import by_partition
from stream_detector.kafka.client.tail import Tail
from stream_detector.model.model import Model
from stream_detector.settings.base import TICKS
from stream_detector.settings.kafka import Connection
from stream_detector.settings.messages import MessageFormat

log = logging.getLogger(__name__)

WAIT_SECONDS = 30.0

_LAST = 2000  # messages of each partition
_MOST = 100_000
_FAR_SHARE = 0.02  # of a sensor's values; fewer are spikes, which it is the worker's job to find

Line = tuple[str, str]
"""A heading and its text. The heading `Problem` starts a line that needs action."""


def check(model: Model, connection: Connection, topics: Sequence[str], message_format: MessageFormat) -> None:
    """Raises `UserError` if some topic would give no score."""
    unusable = []
    for topic in topics:
        lines, usable = examine(model, message_format, _latest(connection, topic))
        print(f"Topic {topic}")
        for heading, text in lines:
            print(f"  {heading:9} {text}")
        unusable += [] if usable else [topic]
    if unusable:
        raise UserError(f"No message on {listed(unusable)} would be scored. The problems above say why.")


def examine(model: Model, message_format: MessageFormat, messages: list[Message]) -> tuple[list[Line], bool]:
    """The findings, and whether any row could be scored."""
    seen = _Seen()
    decoder = Decoder(model.schema, message_format, lambda *_: seen)
    parts = [decoder.decode(partition, group) for partition, group in by_partition(messages).items()]
    lines = list(_messages(len(messages), parts))
    batches = [part.batch for part in parts if len(part.batch)]
    usable = False
    if batches:
        rows, plan = joined(batches), decoder.plan
        lines += _streams(model, plan, seen, rows, batches)
        lines += _times(model, plan, seen, rows)
        running = rows[np.flatnonzero(~fails_where(model.schema, rows))]
        if len(running) < len(rows):
            heading = "Skipped" if len(running) else "Problem"
            lines.append((heading, f"{len(rows) - len(running):,} rows fail the model's --where."))
        lines += _sensors(model, plan, seen, running if len(running) else rows)
        usable = _admits_any(model, rows)
    problems = [line for line in lines if line[0] == "Problem"]
    findings = [line for line in lines if line[0] != "Problem"]
    return findings + (problems or [("Result", "The messages fit the model.")]), usable


def _admits_any(model: Model, rows: Batch) -> bool:
    """By the engine's own rules. A stopped machine may start, and an open interval will be completed."""
    intake = Intake(model.schema, model.manifest.timing)
    status = intake.take_history(rows)[0]["status"]
    admitted = np.isin(status, (Status.SCORED, Status.SKIPPED, Status.MERGED))
    return bool(admitted.any() and not np.isnan(rows.values).all())


def _latest(connection: Connection, topic: str) -> list[Message]:
    messages: list[Message] = []
    with Tail(connection, [topic], _LAST) as tail:
        if tail.caught_up:
            log.info("The topic %s is empty. Waiting up to %.0f s for messages.", topic, WAIT_SECONDS)
        deadline = time.monotonic() + WAIT_SECONDS
        while not tail.caught_up and len(messages) < _MOST:
            messages += tail.read()
        while not messages and time.monotonic() < deadline:
            messages += tail.read(2)
    return messages


class _Seen:
    """The fields that each column came from, and those that are not read."""

    def __init__(self) -> None:
        self.sensors: dict[int, str] = {}
        self.labels: dict[int, str] = {}
        self.spare: dict[str, None] = {}

    def __call__(self, fields: Fields, match: Match) -> None:
        for found, paths in ((self.sensors, match.sensors), (self.labels, match.labels)):
            found.update((column, dotted(path)) for column, path in enumerate(paths) if path)
        self.spare.update(dict.fromkeys(unused(fields, match)))

    def fields(self, kind: slice) -> str:
        return listed(
            [name for column, name in sorted(self.labels.items()) if kind.start <= column < kind.stop]
        )


def _messages(count: int, parts: list[Decoded]) -> Iterator[Line]:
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
        yield "Problem", f"{n:,} would be dead letters ({reason}). {details[reason]}"


def _streams(model: Model, plan: Plan, seen: _Seen, rows: Batch, batches: list[Batch]) -> Iterator[Line]:
    ids, field = rows.stream_column(), seen.fields(plan.stream)
    names = ids.drop_nulls().unique().sort().to_list()
    sources = {"key or field": f"the key, or else {field}" if field else "the key", "field": field}
    source = sources.get(plan.stream_source, f"the {plan.stream_source}")
    yield "Streams", f"{len(names):,}, from {source}: {listed(names)}" if names else "none"
    if model.schema.columns.records:
        return
    if ids.null_count():
        fix = "Give messages a key, or give --stream-from FIELD, or --stream-from topic for one machine."
        yield "Problem", f"{ids.null_count():,} rows name no stream and would not be scored. {fix}"
    homes = pl.concat([batch.stream_column().drop_nulls().unique() for batch in batches])
    if split := homes.filter(homes.is_duplicated()).unique().sort().to_list():
        fix = "Have the producer key each message by its stream."
        yield (
            "Problem",
            f"These streams lie in several partitions, which breaks their windows: {listed(split)}. {fix}",
        )
    if len(names) > 100 and len(names) == ids.count():
        yield (
            "Problem",
            "No stream id occurs twice. If it does not name the machine, give --stream-from FIELD.",
        )


def _times(model: Model, plan: Plan, seen: _Seen, rows: Batch) -> Iterator[Line]:
    kind, timing, columns = model.schema.time_kind, model.manifest.timing, model.schema.columns
    if kind == "none":
        yield "Time", "not read, as the model was trained without one"
        return
    known = rows.time[rows.time != NO_TIME]
    if len(known):
        source = seen.fields(plan.time) or "Kafka's timestamps"
        yield (
            "Time",
            f"from {source}: {shown_time(int(known.min()), kind)} to {shown_time(int(known.max()), kind)}",
        )
    if columns.records:
        return
    if len(known) < len(rows):
        yield (
            "Problem",
            f"{len(rows) - len(known):,} rows have no time and would not be scored. Check --time-from.",
        )
    table = pl.DataFrame(
        {"stream": rows.stream, "time": rows.time, "tag": 0 if rows.tag is None else rows.tag}
    )
    timed = table.filter(pl.col("time") != NO_TIME, pl.col("stream") != NO_STREAM, pl.col("tag") >= 0)
    steps = timed.select(pl.col("time").diff().over("stream", "tag")).to_series().drop_nulls().to_numpy()
    if (late := int((steps < 0).sum())) > len(steps) / 10:
        yield "Problem", f"{late:,} rows are older than the one before. Check --stream-from."
    unit = " s" if kind == "date" else ""
    expected = f"the model's interval is {timing.interval / TICKS:g}{unit}"
    if not (steps > 0).any():
        yield "Rate", f"unknown, as no stream's time advances in these messages; {expected}"
        return
    step = float(np.median(steps[steps > 0]))
    yield (
        "Rate",
        f"a {'row' if rows.tag is None else 'reading of each tag'} every {step / TICKS:g}{unit}; {expected}",
    )
    if rows.tag is None and not columns.resample:
        if unusual := unusual_rate(timing, int(step)):
            yield "Note", unusual
    elif step > max(timing.gap, timing.max_age):
        yield "Problem", "Readings come too slowly to fill a window. Train with --resample at this rate."


def _sensors(model: Model, plan: Plan, seen: _Seen, rows: Batch) -> Iterator[Line]:
    names = model.schema.sensors
    if rows.tag is None:
        readings, matched = list(rows.values.T), set(seen.sensors)
    else:
        readings = [rows.values[rows.tag == sensor, 0] for sensor in range(len(names))]
        matched = set(rows.tag.tolist()) - {-1}
    yield "Matched", f"{len(matched)} of {len(names)} sensors"
    width = max((len(quoted(names[sensor])) for sensor in matched), default=0)
    for sensor in sorted(matched):
        field = seen.sensors[sensor] if rows.tag is None else names[sensor]
        yield from _values(model, sensor, readings[sensor], field, width)

    spare = list(seen.spare)
    if missing := [sensor for sensor in range(len(names)) if sensor not in matched]:
        yield "Missing", listed([names[sensor] for sensor in missing])
        if rows.tag is None:
            yield (
                "Problem",
                f"Sensors are missing. {advice([plan.matcher.sensors[s] for s in missing], spare)}",
            )
        else:
            yield "Problem", "Sensors are missing. If a tag has another name here, give --field SENSOR=TAG."
    wanted = enumerate(plan.labels(plan.extras), plan.extras.start)
    if absent := [label for column, label in wanted if column not in seen.labels]:
        yield "Problem", f"No field is {listed([label.column for label in absent])}. {advice(absent, spare)}"
    if spare:
        yield "Extra", f"{listed(spare)} (not read)"
    if rows.tag is not None and (others := int((rows.tag < 0).sum())):
        yield "Extra", f"{others:,} readings of tags that the model lacks"


def _values(model: Model, sensor: int, readings: Float64, field: str, width: int) -> Iterator[Line]:
    """Far outside is further from the training range than that range is wide."""
    name, values = model.schema.sensors[sensor], readings[~np.isnan(readings)]
    low, high = model.sensors.low[sensor], model.sensors.high[sensor]
    source = "" if field == name else f", from {quoted(field)}"
    now = f"{values.min():.5g} to {values.max():.5g}" if len(values) else "no numbers"
    yield "", f"{quoted(name):{width}}  {now} (trained on {low:.5g} to {high:.5g}){source}"
    if not len(values):
        yield "Problem", f"{quoted(name)} is never a number. Check the sensor, or --field."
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
