"""Tables whose columns have types: Parquet files, and polars and pandas frames."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from stream_detector.errors import UserError
from stream_detector.inputs.files.tables.table import (
    CHUNK_CELLS,
    NO_NUMERIC,
    SAMPLE_ROWS,
    Numeric,
    Table,
    flattened,
    no_rows,
)

FRAME = "frame"


class InMemory(Table):
    def __init__(self, name: str, header: Sequence[str], cells: pl.DataFrame) -> None:
        super().__init__(name, header)
        self.cells = cells.clone()
        self.cells.columns = self.columns
        self.sample = self.cells if len(cells) <= SAMPLE_ROWS else self.cells.head(SAMPLE_ROWS)

    def chunks(self, columns: Sequence[str], numeric: Numeric = NO_NUMERIC) -> Iterator[pl.DataFrame]:
        return self.cells.iter_slices(CHUNK_CELLS // max(len(columns), 8))


class Parquet(Table):
    def __init__(self, path: Path) -> None:
        self.name = str(path)
        self._scan = pl.scan_parquet(path, glob=False, hive_partitioning=False)
        first = next(self._parts(self._scan.head(SAMPLE_ROWS), SAMPLE_ROWS), None)
        if first is None:
            raise no_rows(self.name)
        super().__init__(self.name, first.columns)
        self._renamed = dict(zip(first.columns, self.columns, strict=True))
        self.sample = first.rename(self._renamed)

    def chunks(self, columns: Sequence[str], numeric: Numeric = NO_NUMERIC) -> Iterator[pl.DataFrame]:
        stored = [old for old, new in self._renamed.items() if new in columns]
        tops = [
            top for top in self._scan.collect_schema() if any(f"{c}.".startswith(f"{top}.") for c in stored)
        ]
        for part in self._parts(
            self._scan.select(pl.selectors.by_name(tops)), CHUNK_CELLS // max(len(tops), 8)
        ):
            yield part.rename(self._renamed, strict=False)

    def _parts(self, scan: pl.LazyFrame, rows: int) -> Iterator[pl.DataFrame]:
        try:
            yield from (flattened(part) for part in scan.collect_batches(chunk_size=rows) if len(part))
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError):
            raise UserError(
                f"{self.name} is damaged or is no Parquet file; export or copy it again."
            ) from None


def open_frame(frame: Any) -> InMemory:
    if isinstance(frame, pl.LazyFrame):
        frame = frame.collect()
    if isinstance(frame, pl.DataFrame):
        cells = flattened(frame) if pl.Struct in frame.dtypes else frame
        return InMemory(FRAME, cells.columns, cells)
    if not (hasattr(frame, "iloc") and hasattr(frame, "columns")):
        raise UserError(f"Expected a pandas or polars DataFrame, not {type(frame).__name__}.")
    named = [(" ".join(map(str, n)) if isinstance(n, tuple) else str(n), c) for n, c in frame.items()]
    for level, name in enumerate(frame.index.names):
        index = frame.index.get_level_values(level)
        index = index.to_timestamp() if hasattr(index, "to_timestamp") else index  # of periods
        if name not in frame.columns and (name is not None or index.dtype.kind in "Mm"):
            named.insert(
                0, ("time" if name is None and "time" not in frame.columns else str(name or ""), index)
            )
    cells = pl.DataFrame([_from_pandas(column).alias(str(i)) for i, (_, column) in enumerate(named)])
    return InMemory(FRAME, [name for name, _ in named], cells)


def _from_pandas(column: Any) -> pl.Series:
    """Through numpy, as polars' own conversion needs pyarrow."""
    dtype = column.dtype
    if dtype.kind in "Mm":
        times = pl.Series(column.to_numpy(f"{dtype.kind}8[us]"))
        return times.dt.replace_time_zone("UTC") if getattr(column.array, "tz", None) else times
    if isinstance(dtype, np.dtype) and dtype.kind in "biuf":
        return pl.Series(column.to_numpy())
    if dtype.kind == "f":
        return pl.Series(column.to_numpy(np.float64, na_value=np.nan))
    cells = column.astype("string").to_numpy(object, na_value=None)
    return pl.Series(cells.tolist(), dtype=pl.String)
