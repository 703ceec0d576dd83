"""Turns the messages of one partition into a batch."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from operator import itemgetter
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
from msgspec import UNSET

from stream_detector.arrays import Int32, Int64
from stream_detector.errors import quoted
from stream_detector.inputs.batch import NO_STREAM, NO_TIME, Batch, Partition
from stream_detector.inputs.cells.numbers import mask_missing
from stream_detector.inputs.cells.times import join_time
from stream_detector.inputs.messages.columns import Numbers, to_texts, to_times
from stream_detector.inputs.messages.decoded import (
    MAX_MESSAGE_BYTES,
    MAX_STREAM_LENGTH,
    Decoded,
    Message,
    Reason,
    Refused,
    Reject,
)
from stream_detector.inputs.messages.documents import Cell
from stream_detector.inputs.messages.keys import key_ids, names_machine
from stream_detector.inputs.messages.mapping.layout import Rows
from stream_detector.inputs.messages.mapping.missing import MissingFields
from stream_detector.inputs.messages.mapping.plan import TAG, TIME, Plan
from stream_detector.inputs.messages.row_reader import Observer, RowReader, merged
from stream_detector.model.file.schema import Schema
from stream_detector.settings.base import TICKS
from stream_detector.settings.messages import MessageFormat

if TYPE_CHECKING:
    from stream_detector.inputs.messages.codecs.registry import Registry

_NO_EXTRAS = pl.DataFrame()
_TOO_LARGE = Refused(Reason.TOO_LARGE, f"It is larger than {MAX_MESSAGE_BYTES >> 20} MiB.")

Column = Sequence[Cell]


class Decoder:
    """What a message gives depends on that message alone, so reading it again after a crash gives the same.

    `observe` makes, for each topic, something to be shown rows with new fields. `to_column` makes each extra.
    """

    def __init__(
        self,
        schema: Schema,
        settings: MessageFormat,
        observe: Callable[[str, Plan], Observer] = MissingFields,
        to_column: Callable[[Column], pl.Series] = to_texts,
    ) -> None:
        self.plan = Plan(schema, settings)
        self._schema, self._extras, self._observe = schema, schema.extras, observe
        self._to_column = to_column
        self._readers: dict[str, RowReader] = {}
        self._numbers = Numbers(schema)
        self._agrees = lru_cache(10_000)(names_machine)
        self._registry: Registry | None = None
        if settings.schema_registry:
            from stream_detector.inputs.messages.codecs import registry

            self._registry = registry.Registry(settings.schema_registry, settings.registry)

    def decode(self, partition: Partition, messages: Sequence[Message]) -> Decoded:
        """Raises `RegistryUnavailable` if a schema is needed and cannot be fetched."""
        refusals: dict[int, Refused] = {}
        rows, tombstones = self._read(partition.topic, messages, refusals)
        one_each = np.array_equal(rows.message, np.arange(len(messages)))
        sources = messages if one_each else [messages[index] for index in rows.message.tolist()]
        columns: list[Column] = list(zip(*rows.labels, strict=True)) or [()] * len(self.plan.matcher.labels)

        bad_rows: dict[int, Refused] = {}
        ids = self._stream_ids(partition, sources, rows.message, columns[self.plan.stream], bad_rows)
        tag, machines = None, columns[TAG]
        if self.plan.one_tag:
            split = list(map(self.plan.split_tag, _ids(columns[TAG])))
            tag, machines = np.fromiter(map(itemgetter(0), split), np.int32), list(map(itemgetter(1), split))
        if any(machines):
            self._add_machines(ids, machines, tag)
        extras = zip(self._extras, map(self._to_column, columns[self.plan.extras]), strict=True)
        mask_missing(rows.values, self._schema.file_format)
        batch = Batch(
            origin=partition,
            position=_offsets(messages)[rows.message],
            names=ids,
            stream=_numbered(ids, bad_rows),
            time=self._times(sources, [*columns[self.plan.date], columns[TIME]], bad_rows),
            values=rows.values,
            extras=pl.DataFrame(dict(extras)) if self._extras else _NO_EXTRAS,
            tag=tag,
        )
        if bad_rows:
            batch = batch[np.delete(np.arange(len(batch)), list(bad_rows))]
            for row in sorted(bad_rows):
                refusals.setdefault(int(rows.message[row]), bad_rows[row])
        rejects = [Reject(index, why.reason, why.detail) for index, why in sorted(refusals.items())]
        return Decoded(batch, rejects, tombstones)

    def _read(
        self, topic: str, messages: Sequence[Message], refusals: dict[int, Refused]
    ) -> tuple[Rows, int]:
        """The rows, and the count of tombstones."""
        if topic not in self._readers:
            self._readers[topic] = RowReader(self.plan, self._numbers, self._observe(topic, self.plan))
        reader = self._readers[topic]
        values: list[Any] = [message.value() for message in messages]
        if not self._registry and all(values) and max(map(len, values), default=0) <= MAX_MESSAGE_BYTES:
            return reader.read(values, refusals), 0

        large = [index for index, value in enumerate(values) if value and len(value) > MAX_MESSAGE_BYTES]
        found: dict[int, Any] = dict(enumerate(values)) | dict.fromkeys(large, _TOO_LARGE)
        from_tables: list[Rows] = []
        if self._registry:
            contents = [value if type(value) is bytes else None for value in found.values()]
            found |= self._registry.as_json(
                messages, "value", contents, partial(reader.read_table, from_tables)
            )
        refusals.update((index, value) for index, value in found.items() if isinstance(value, Refused))
        indexes = [index for index, value in found.items() if type(value) is bytes]
        documents = [found[index] for index in indexes]
        unread: dict[int, Refused] = {}
        rows = reader.read(documents, unread)
        refusals.update((indexes[document], refusal) for document, refusal in unread.items())
        rows = rows._replace(message=np.array(indexes, np.int64)[rows.message])
        return merged([rows, *from_tables]), values.count(None)

    def _stream_ids(
        self, partition: Partition, sources: Sequence[Message], message: Int64, fields: list[Column],
        bad_rows: dict[int, Refused],
    ) -> list[str]:  # fmt: skip
        """Empty where a row has none. By default the key, unless it is a record and the row names its stream."""
        source = self.plan.stream_source
        if source == "field":
            return _joined_ids(fields)
        if source in ("topic", "tag-prefix"):
            return [partition.topic if source == "topic" else ""] * len(sources)
        ids, records = key_ids(sources, self._registry)
        several = bool((message[1:] == message[:-1]).any())
        if source == "any" and (several or records or not all(ids)):
            own = _joined_ids(fields)
            for row in records:
                ids[row] = "" if own[row] else ids[row]
            bad_rows |= _under_one_key(message, ids, own) if several else {}
            ids = [key or name for key, name in zip(ids, own, strict=True)]
        return ids

    def _add_machines(self, ids: list[str], machines: Column, tag: Int32 | None) -> None:
        """The front of a long tag names the stream, or tells apart the machines behind one gateway's key."""
        for row, (stream, machine) in enumerate(zip(ids, machines, strict=True)):
            named = isinstance(machine, str) and machine
            if not named or self._agrees(stream[:MAX_STREAM_LENGTH], named):
                continue
            if not stream:
                ids[row] = named
            elif tag is not None:  # among a machine's own tags, Room.temperature is not its temperature
                tag[row] = -1
            elif self.plan.stream_source == "any":
                ids[row] = f"{stream}/{named}"

    def _times(self, sources: Sequence[Message], fields: list[Column], bad_rows: dict[int, Refused]) -> Int64:
        kind = self._schema.time_kind
        if kind == "none":
            return np.full(len(sources), NO_TIME)
        cells = _joined_times(*fields) if len(fields) > 1 else fields[0]
        ticks = to_times(cells, self._schema)
        expected = "a number" if kind == "counter" else "ISO 8601, an epoch number or as in the history"
        for row in np.flatnonzero(ticks == NO_TIME).tolist():
            cell = cells[row]
            if cell is UNSET:
                has_one, milliseconds = sources[row].timestamp()
                if self.plan.kafka_time and has_one and 0 <= milliseconds < 2**47:
                    ticks[row] = milliseconds * (TICKS // 1000)
            elif cell not in (None, "") and self._schema.timed:
                detail = f"Its time, {quoted(cell, limit=60)}, is not {expected}. Check --time-from."
                bad_rows.setdefault(row, Refused(Reason.BAD_TIME, detail))
        return ticks


def _offsets(messages: Sequence[Message]) -> Int64:
    """They rise, and nearly always by one."""
    first, last = (messages[0].offset() or 0, messages[-1].offset() or 0) if messages else (0, -1)
    if last - first == len(messages) - 1:
        return np.arange(first, last + 1)
    return np.fromiter([message.offset() for message in messages], np.int64, len(messages))


def _numbered(ids: list[str], bad_rows: dict[int, Refused]) -> Int32:
    """Each row's index into `ids`, from which those that are too long are taken out."""
    stream = np.arange(len(ids), dtype=np.int32)
    if max(map(len, ids), default=0) > MAX_STREAM_LENGTH:
        detail = f"Its stream id is longer than {MAX_STREAM_LENGTH} characters. Check --stream-from."
        for row in [row for row, name in enumerate(ids) if len(name) > MAX_STREAM_LENGTH]:
            bad_rows[row], ids[row] = Refused(Reason.KEY_TOO_LONG, detail), ""
    if not all(ids):
        stream[[not name for name in ids]] = NO_STREAM
    return stream


def _ids(cells: Sequence[Any]) -> list[str]:
    with suppress(TypeError):  # nearly always, each is text
        return list(map(str.strip, cells))
    if set(map(type, cells)) <= {str, type(UNSET)}:
        return [cell.strip() if cell else "" for cell in cells]
    return to_texts(cells).fill_null("").to_list()


def _joined_ids(fields: list[Column]) -> list[str]:
    """Empty unless every field has a value."""
    parts = list(map(_ids, fields))
    if len(parts) == 1:
        return parts[0]
    return ["/".join(row) if all(row) else "" for row in zip(*parts, strict=True)]


def _under_one_key(message: Int64, keys: list[str], own: list[str]) -> dict[int, Refused]:
    """The rows of each keyed message whose rows name different streams."""
    first: dict[int, str] = {}
    indexes = message.tolist()
    named = zip(indexes, keys, own, strict=True)
    mixed = {index for index, key, name in named if key and name and first.setdefault(index, name) != name}
    detail = (
        "It has one key, but its rows name several streams. Give --stream-from FIELD or --stream-from key."
    )
    return {row: Refused(Reason.AMBIGUOUS, detail) for row, index in enumerate(indexes) if index in mixed}


def _joined_times(dates: Column, clocks: Column) -> Column:
    """A row with only one of the two fields has its whole time there."""
    both = join_time(to_texts(dates), to_texts(clocks))
    return [
        clock if date is UNSET else date if clock is UNSET else joined
        for date, clock, joined in zip(dates, clocks, both, strict=True)
    ]
