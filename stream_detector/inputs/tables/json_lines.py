"""JSON Lines: one object a line, nested or not."""

import json
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from stream_detector.errors import UserError
from stream_detector.inputs.names import fold
from stream_detector.inputs.tables import text as lines
from stream_detector.inputs.tables.table import SAMPLE_ROWS, Table, check_width, flattened, no_rows
from stream_detector.settings.files import FileFormat


class JsonLines(Table):
    def __init__(self, path: Path, file_format: FileFormat, wanted: Collection[str], whole: bool) -> None:
        """A key may first appear on any line: read on until all of `wanted` are seen, or the `whole` file."""
        self._path, self._encoding = path, file_format.encoding
        keys: dict[str, str] = {}
        for part in self._parts():
            keys |= {fold(key): key for key in part.columns if fold(key) not in keys}
            check_width(str(path), len(keys))
            if not whole and all(fold(name) in keys for name in wanted):
                break
        if not keys:
            raise no_rows(str(path))
        super().__init__(str(path), list(keys.values()))
        self._folds = dict(zip(self.columns, keys, strict=True))
        self.sample = next(self.chunks(self.columns)).head(SAMPLE_ROWS)

    def chunks(self, columns: Sequence[str], numeric: Collection[str] = ()) -> Iterator[pl.DataFrame]:
        for part in self._parts():
            found: dict[str, pl.Series] = {}
            for cells in part:
                other = found.get(fold(cells.name))  # the same key in another case
                found[fold(cells.name)] = cells if other is None else other.fill_null(cells)
            absent = pl.repeat(None, len(part), dtype=pl.String, eager=True)
            yield pl.DataFrame({column: found.get(self._folds[column], absent) for column in columns})

    def _parts(self) -> Iterator[pl.DataFrame]:
        done = 0
        with lines.opened(self._path, self._encoding) as text:
            while block := lines.read_block(self._path, text, lines.BLOCK):
                if not block.isspace():
                    yield flattened(self._parsed(block, done))
                done += block.count("\n")

    def _parsed(self, block: str, done: int) -> pl.DataFrame:
        data = block.encode()
        try:
            return pl.read_ndjson(data, infer_schema_length=None)
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException):
            pass  # a key of mixed types, NaN as Python writes it, or a bad line
        rows = []
        for number, line in enumerate(block.split("\n"), done + 1):
            try:
                rows += [_leaves(json.loads(line))] if line.strip() else []
            except (ValueError, AttributeError, RecursionError):
                raise UserError(
                    f"{self._path}: line {number} is not a JSON object; JSON Lines has one whole object a line."
                ) from None
        keys = dict.fromkeys(key for row in rows for key in row)
        check_width(str(self._path), len(keys))
        return pl.DataFrame({key: pl.Series([row.get(key) for row in rows], dtype=pl.String) for key in keys})


def _leaves(fields: dict[str, Any], prefix: str = "") -> dict[str, str]:
    leaves = {}
    for key, value in fields.items():
        if isinstance(value, dict):
            leaves |= _leaves(value, f"{prefix}{key}.")
        elif value is not None:
            leaves[prefix + key] = value if isinstance(value, str) else json.dumps(value)
    return leaves
