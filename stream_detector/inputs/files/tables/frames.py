"""Tables whose columns have types: Parquet files, and polars and pandas frames."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from stream_detector.errors import UserError
from stream_detector.inputs.files.tables.table import NO_NUMERIC, Numeric, Table, flattened, no_rows

FRAME = "frame"
SAMPLE_ROWS = 1000
CHUNK_CELLS = 2_000_000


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
        with _undamaged(str(path)):
            self._scan = flattened(pl.scan_parquet(path, glob=False, hive_partitioning=False))
            self.sample = self._scan.head(SAMPLE_ROWS).collect()
        if self.sample.is_empty():
            raise no_rows(str(path))
        super().__init__(str(path), self.sample.columns)
        self.sample.columns = self.columns

    def chunks(self, columns: Sequence[str], numeric: Numeric = NO_NUMERIC) -> Iterator[pl.DataFrame]:
        scan = self._scan.select(pl.nth(at).alias(c) for at, c in enumerate(self.columns) if c in columns)
        with _undamaged(self.name):
            yield from filter(len, scan.collect_batches(chunk_size=CHUNK_CELLS // max(len(columns), 8)))


@contextmanager
def _undamaged(name: str) -> Iterator[None]:
    try:
        yield
    except pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError:
        raise UserError(f"{name} is damaged or is no Parquet file; export or copy it again.") from None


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
            usual = "time" if name is None and "time" not in frame.columns else ""
            named.insert(0, (str(name or usual), index))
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
