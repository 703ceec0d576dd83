"""JSON Lines: one object a line, nested or not."""

import json
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import polars as pl

from stream_detector.errors import UserError
from stream_detector.inputs.cells.names import fold, to_text
from stream_detector.inputs.files.tables import text as lines
from stream_detector.inputs.files.tables.table import (
    NO_NUMERIC,
    Numeric,
    Table,
    check_width,
    flattened,
    no_rows,
)
from stream_detector.settings.files import FileFormat


class JsonLines(Table):
    def __init__(self, path: Path, file_format: FileFormat, wanted: Collection[str], whole: bool) -> None:
        """A key may first appear on any line: read on until all of `wanted` are seen, or the `whole` file."""
        self._path, self._encoding = path, file_format.encoding
        keys: dict[str, None] = {}
        for part in self._parts(None if whole else lines.HEAD):
            folds = set(map(fold, keys))
            keys |= dict.fromkeys(key for key in _merged(part) if fold(key) not in folds)
            check_width(str(path), len(keys))
            if not whole and set(map(fold, wanted)) <= set(map(fold, keys)):
                break
        if not keys:
            raise no_rows(str(path))
        super().__init__(str(path), list(keys))
        self._keys = dict(zip(self.columns, keys, strict=True))
        self.sample = next(self.chunks(self.columns, size=lines.HEAD))

    def chunks(
        self, columns: Sequence[str], numeric: Numeric = NO_NUMERIC, size: int | None = None
    ) -> Iterator[pl.DataFrame]:
        for part in self._parts(size):
            found = _merged(part)
            found = {fold(key): cells for key, cells in found.items()} | found
            absent = pl.repeat(None, len(part), dtype=pl.String, eager=True)
            keys = {column: self._keys[column] for column in columns}
            yield pl.DataFrame({c: found.get(key, found.get(fold(key), absent)) for c, key in keys.items()})

    def _parts(self, size: int | None = None) -> Iterator[pl.DataFrame]:
        done = 0
        with lines.opened(self._path, self._encoding) as text:
            while block := lines.read_block(self._path, text, size or lines.BLOCK):
                if not block.isspace():
                    yield self._parsed(block, done)
                done += block.count("\n")

    def _parsed(self, block: str, done: int) -> pl.DataFrame:
        with suppress(pl.exceptions.PolarsError, pl.exceptions.PanicException):
            return flattened(pl.read_ndjson(block.encode(), infer_schema_length=None))
        # Polars takes no key of mixed types and no NaN as Python writes it, and does not name a bad line.
        rows = []
        for number, line in enumerate(block.split("\n"), done + 1):
            try:
                rows += [_leaves(json.loads(line))] if line.strip() else []
            except ValueError, AttributeError, RecursionError:
                raise UserError(
                    f"{self._path}: line {number} is not a JSON object; JSON Lines has one whole object a line."
                ) from None
        keys = dict.fromkeys(key for row in rows for key in row)
        check_width(str(self._path), len(keys))
        return pl.DataFrame({key: pl.Series([row.get(key) for row in rows], dtype=pl.String) for key in keys})


def _merged(part: pl.DataFrame) -> dict[str, pl.Series]:
    """Keys that differ only in case or spaces are one column, unless a line has both."""
    columns: dict[str, pl.Series] = {}
    spelled: dict[str, str] = {}
    for cells in part:
        key = spelled.setdefault(fold(cells.name), cells.name)
        if key in columns and not (columns[key].is_not_null() & cells.is_not_null()).any():
            columns[key] = to_text(columns[key]).fill_null(to_text(cells))
        else:
            columns[cells.name] = cells
    return columns


def _leaves(fields: dict[str, Any], prefix: str = "") -> dict[str, str]:
    leaves: dict[str, str] = {}
    for key, value in fields.items():
        if isinstance(value, dict):
            leaves |= _leaves(value, f"{prefix}{key}.")
        elif value is not None:
            leaves[prefix + key] = value if isinstance(value, str) else json.dumps(value)
    return leaves
