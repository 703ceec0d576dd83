"""Reads messages without a model: every field becomes a column, of fractions or of text."""

import logging
from collections.abc import Sequence
from itertools import chain

import polars as pl

from stream_detector.inputs.batch import NO_TIME, Partition
from stream_detector.inputs.messages.columns import to_texts
from stream_detector.inputs.messages.decoded import Message, Reject
from stream_detector.inputs.messages.decoder import Decoder
from stream_detector.inputs.messages.documents import Cell, Path, dotted, loosely
from stream_detector.inputs.messages.mapping.plan import TIME
from stream_detector.inputs.messages.tree import Row
from stream_detector.model.file.schema import MAX_SENSORS, Schema
from stream_detector.settings.columns import Columns
from stream_detector.settings.messages import MessageFormat

log = logging.getLogger(__name__)

STREAM, TIMESTAMP = "\0stream", "\0timestamp"
"""Two columns of every frame, under names that no field gets: each row's stream and time, as the worker reads them."""

_TELEGRAF = frozenset({"name", "tags", "fields", "timestamp"})


def _column(cells: Sequence[Cell]) -> pl.Series:
    kinds = set(map(type, cells))
    fractions = float in kinds and kinds <= {float, int, type(None)}
    return pl.Series(cells, dtype=pl.Float64, strict=False) if fractions else to_texts(cells)


class Survey:
    """Finds the fields as it goes, and names them so that a model trained on them matches them again."""

    def __init__(self, settings: MessageFormat) -> None:
        self.columns: dict[str, str] = {}  # the field of each column
        self.time_columns: list[str] = []  # none if Kafka's timestamps are the time
        self.around: set[str] = set()  # the fields that lie around a list of rows
        self._settings = settings.model_copy(update={"field": {}, "tag_from": None})
        self._renamed = {loosely(field): column for column, field in settings.field.items()}
        self._known: set[str] = set()
        self._decoder = self._new_decoder()

    def read(self, partition: Partition, messages: Sequence[Message]) -> tuple[pl.DataFrame, list[Reject]]:
        """The frame has the columns known so far. A row in which all are empty is left out."""
        count = len(self.columns)
        batch, rejects, _ = self._decoder.decode(partition, messages)
        if len(self.columns) > count:
            self._decoder = self._new_decoder()
            batch, rejects, _ = self._decoder.decode(partition, messages)
        if not self.columns:
            return pl.DataFrame(), rejects
        times = pl.Series(TIMESTAMP, batch.time).replace(NO_TIME, None).cast(pl.Datetime("us", "UTC"))
        frame = batch.extras.with_columns(batch.stream_column().alias(STREAM), times)
        return frame.filter(pl.any_horizontal(pl.nth(range(len(self.columns))).is_not_null())), rejects

    def _new_decoder(self) -> Decoder:
        columns = Columns.model_construct(keep=tuple(self.columns), records=True)  # so no time is refused
        schema = Schema.model_construct(sensors=(), columns=columns, time_kind="date")
        settings = self._settings.model_copy(update={"field": self.columns.copy()})
        return Decoder(schema, settings, lambda *_: self._observe, _column)

    def _observe(self, row: Row) -> None:
        plan = self._decoder.plan
        streams = [path for path, _ in row.labels[plan.stream]]
        self.around.update(dotted(path) for fields in row.scopes[1:] for path in fields)
        for path in chain(*reversed(row.scopes)):
            if loosely(*path) not in self._known and path not in streams and len(self.columns) < MAX_SENSORS:
                self._known.add(loosely(*path))
                self.columns[self._column_name(path, row)] = f".{dotted(path)}"
                if len(self.columns) == MAX_SENSORS:
                    log.warning("There are %d columns, so any further field is left out.", MAX_SENSORS)
        if not self.time_columns:
            by_field = {loosely(field): column for column, field in self.columns.items()}
            times = [loosely(*path) for path, _ in (*row.labels[plan.date], row.labels[TIME]) if path]
            self.time_columns = [by_field[field] for field in times if field in by_field]

    def _column_name(self, path: Path, row: Row) -> str:
        endings = (loosely(dotted(path[outer:])) for outer in range(len(path)))
        name = next((self._renamed[ending] for ending in endings if ending in self._renamed), None)
        if name is None and len(path) > 1 and {other[0] for other in chain(*row.scopes)} <= _TELEGRAF:
            name = dotted(path[1:])
        taken = set(map(loosely, self.columns))
        name = name if name and loosely(name) not in taken else dotted(path)
        while not loosely(name) or loosely(name) in taken:
            name += "2"
        return name.replace("\0", " ")
