"""Reads a table's sensor columns as numbers. A file's decimal mark and units are settled from what it shows."""

import logging
from collections.abc import Iterable, Sequence
from typing import Any

import polars as pl

from stream_detector.arrays import Float64, Int32
from stream_detector.errors import quoted
from stream_detector.inputs.cells.numbers import (
    decimal_marks,
    mask_missing,
    plain_numbers,
    reads_either_way,
    to_readings,
)
from stream_detector.inputs.cells.units import usual_unit
from stream_detector.inputs.files.choices import Unsettled
from stream_detector.inputs.files.tables.table import NO_NUMERIC, Numeric, Table
from stream_detector.model.file.schema import Schema
from stream_detector.settings.files import FileFormat

_log = logging.getLogger(__name__)
_LOOKED_AT = 20_000  # cells


class Readings:
    """Reads each cell alone and as the model remembers, like a message's."""

    numeric = NO_NUMERIC

    def __init__(self, columns: Sequence[str], schema: Schema) -> None:
        self._columns, self._sensors = list(columns), schema.sensors
        self.format, self.units = schema.file_format, schema.units

    def read(self, cells: pl.DataFrame, tags: Int32 | None) -> Float64:
        """(rows, columns) in C order, NaN where missing. `tags` are each row's sensor, with one tag a row."""
        chosen = cells[self._columns]
        if set(chosen.dtypes) != {pl.Float64}:
            sensors = self._sensors if tags is None else [pl.Series([*self._sensors, ""]).gather(tags)]
            pairs: Iterable[tuple[pl.Series, Any]] = zip(chosen, sensors, strict=True)
            chosen = pl.DataFrame([c if c.dtype == pl.Float64 else self._numbers(c, s) for c, s in pairs])
        values: Float64 = chosen.to_numpy(order="c", writable=True)
        mask_missing(values, self.format)
        return values

    def _numbers(self, cells: pl.Series, sensor: str | pl.Series) -> pl.Series:
        return to_readings(cells, self.format.decimal, self._unit(sensor))

    def _unit(self, sensor: str | pl.Series) -> str | pl.Series:
        if isinstance(sensor, str):
            return self.units.get(sensor, "")
        return sensor.replace_strict(self.units, default="") if self.units else ""


class FileReadings(Readings):
    """Options come first, then what the file itself shows, then what was settled for the history.

    `units` gains the unit of each sensor that had none and shows one.
    """

    def __init__(
        self, table: Table, columns: Sequence[str], schema: Schema, given: FileFormat, units: dict[str, str]
    ) -> None:
        super().__init__(columns, schema)
        self._table, self._given, self._remembered = table, given.decimal, schema.file_format.decimal
        self._shown: dict[str, set[str]] = {}  # the marks that each column with a comma has shown
        self._warned: set[str] = set()
        self.format, self.units = given, units
        text = table.sample[self._columns].select(pl.col(pl.String))
        if not text.width:
            return
        self.format = given.but(decimal=given.decimal or self._mark_of_file(text))
        if self.format.decimal != "comma":
            self.numeric = Numeric(plain_numbers(text))
        elif table.semicolons:
            self.numeric = Numeric(plain_numbers(text, decimal_comma=True), decimal_comma=True)

    def _numbers(self, cells: pl.Series, sensor: str | pl.Series) -> pl.Series:
        if cells.dtype != pl.String:
            return super()._numbers(cells, sensor)
        mark, local = self._given or self._mark(cells), self._table.local and self.format.decimal != "point"
        if cells.str.contains(r"\d\s*[^\d\s.,eE]").any():
            for (name,), own in pl.DataFrame({"cell": cells, "sensor": sensor}).group_by("sensor"):
                if name not in self.units and (unit := usual_unit(own["cell"])):
                    self.units[name] = unit
        numbers = to_readings(cells, mark, self._unit(sensor), local=local)
        if numbers.null_count() > cells.null_count() and cells.name not in self._warned:
            unread = cells.filter(numbers.is_null())
            for cell in unread.filter(unread.str.contains(r"^\W*\d"))[:1] if numbers.count() else ():
                self._warned.add(cells.name)
                place = self._table.name, quoted(cells.name), quoted(cell, 40)
                _log.warning("%s: in %s, cells such as %s are no numbers, and count as missing.", *place)
        return numbers

    def _mark_of_file(self, cells: pl.DataFrame) -> str | None:
        """Looks through the file for a cell that shows the mark, if the first rows need one and show none."""
        shown = _marks(cells)
        doubt = None if len(shown) == 1 else self._doubtful(cells)
        for chunk in self._table.chunks(self._columns) if doubt and not shown else ():
            if shown := _marks(chunk.select(cells.columns)):
                break
        return shown.pop() if len(shown) == 1 else doubt and self._unshown(*doubt)

    def _doubtful(self, cells: pl.DataFrame) -> tuple[str, str] | None:
        """A cell such as 1,234; or such as 1.234 where it stands as thousands would, beside 987."""
        for column in cells:
            either, hundreds = reads_either_way(column, ","), r"^\s*-?[1-9]\d\d(\s|$)"
            if either.is_empty() and self._table.semicolons and column.str.contains(hundreds).any():
                either = reads_either_way(column, ".")
            if len(either) and not decimal_marks(column):
                return column.name, either[0]
        return None

    def _mark(self, cells: pl.Series) -> str | None:
        """A column's own mark outranks its file's."""
        shown = self._shown.setdefault(cells.name, set())
        if not shown:
            if not cells.str.contains(",", literal=True).any():
                return self.format.decimal
            shown |= decimal_marks(cells)
        if len(shown) == 1 or self.format.decimal:
            return next(iter(shown)) if len(shown) == 1 else self.format.decimal
        either = reads_either_way(cells, ",")
        return self._unshown(cells.name, either[0]) if len(either) else None

    def _unshown(self, column: str, cell: str) -> str:
        if self._remembered:
            return self._remembered
        cause = f"{self._table.name}: {quoted(cell)} in {quoted(column)} may be a fraction or thousands."
        raise Unsettled(cause, [{"decimal": "comma"}, {"decimal": "point"}])


def _marks(cells: pl.DataFrame) -> set[str]:
    spread = cells.gather_every(cells.height * cells.width // _LOOKED_AT + 1)
    return decimal_marks(pl.concat(column.cast(pl.String) for column in spread))
