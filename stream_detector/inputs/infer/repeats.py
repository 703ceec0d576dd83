"""Refuses a history whose rows share their times, if another column tells them apart."""

import re
from collections.abc import Iterator, Sequence
from itertools import combinations, permutations

import numpy as np
import polars as pl

from stream_detector.errors import listed, quoted
from stream_detector.inputs.cells.names import fold, to_text
from stream_detector.inputs.cells.numbers import is_text
from stream_detector.inputs.cells.times import shapes_of, spelling_of
from stream_detector.inputs.files.choices import Options, Unsettled
from stream_detector.inputs.files.tables.table import Table
from stream_detector.inputs.files.time_column import only_dates
from stream_detector.inputs.infer.account import History
from stream_detector.inputs.infer.roles import named_columns

_TAG_NAME = re.compile(r"field|tag|name|metric|variable|parameter|signal|channel")


def check_one_row_a_time(table: Table, history: History) -> None:
    """Such rows are several machines, one tag a row, or a day's rows with the time of day in a column of its own."""
    columns, steps = history.schema.columns, history.spacings
    if 3 * (steps == 0).sum() <= len(steps):
        return
    keys = [*columns.time, *filter(None, (columns.stream, columns.tag))]
    some_times = to_text(table.sample[keys[0]]).unique(maintain_order=True).head(200).implode()
    parts = (part.filter(to_text(part[keys[0]]).is_in(some_times)) for part in table.chunks(table.columns))
    cells = pl.concat(pl.DataFrame([to_text(column) for column in part]) for part in parts)
    if 3 * cells.n_unique(keys) >= 2 * len(cells):
        return
    free = [c for c in table.columns if c not in (*named_columns(columns), *columns.ignore, *table.unnamed)]
    cause = f"{table.name} has several rows for each time"
    if history.schema.time_kind == "date" and len(columns.time) == 1 and only_dates(cells[keys[0]]):
        for clock in (column for column in free if _runs_through_each_day(cells, keys, column)):
            date = spelling_of(shapes_of(cells[keys[0]])[0], history.schema.file_format.order)
            codes = iter(("%H", "%M", "%S"))
            hours = re.sub(r"\d\d?", lambda _: next(codes, ""), max(cells[clock].drop_nulls(), key=len))  # noqa: B023
            choices: list[Options] = [{"time": (keys[0], clock), "time_format": f"{date} {hours}"}]
            if not columns.stream and len(cells) > 5 * cells[clock].n_unique():
                choices.append({"stream": clock})
            otherwise = "write it as HH:MM and name it in --time, or --ignore it"
            raise Unsettled(f"{cause}, and {quoted(clock)} may hold the time of day.", choices, otherwise)
    texts = [c for c in free if is_text(cells[c]) and 1 < cells[c].n_unique() < 0.45 * len(cells)][:12]
    for names in [*combinations(texts, 1), *combinations(texts, 2), texts]:
        if 10 * cells.n_unique([*keys, *names]) > 9 * len(cells):
            values = [c for c in free if not is_text(cells[c]) and cells[c].count()]
            some = listed(cells[names[0]].drop_nulls().unique(maintain_order=True).head(3).to_list())
            choices = [c for c in _roles(names, values) if not any(getattr(columns, key) for key in c)]
            cause += f", told apart by {listed(names)} ({some}), which may name sensors or machines."
            raise Unsettled(cause, choices, "--ignore what names neither")


def _runs_through_each_day(cells: pl.DataFrame, keys: list[str], column: str) -> bool:
    """Whether its digits step one way within each day, and start again on the next."""
    digits = pl.col(column).str.replace_all(r"[^\d.]", "").cast(pl.Float64, strict=False)
    within = cells.select(digits.diff().over(keys).sign()).to_series().drop_nulls()
    across = cells.select(digits.diff().filter(pl.col(keys[0]) != pl.col(keys[0]).shift()).sign()).to_series()
    way = within.to_numpy().mean() if len(within) > 5 else 0
    return bool(abs(way) > 0.9 and 2 * (across == np.sign(way)).sum() <= len(across))


def _roles(names: Sequence[str], values: list[str]) -> Iterator[Options]:
    """Each way to take the columns as the tag and the stream, the likeliest first."""
    value = [column for column in values if "value" in fold(column)] or values
    for tag, *stream in permutations(sorted(names, key=lambda name: not _TAG_NAME.search(fold(name)))[:2]):
        if len(value) == 1:
            yield {"tag": tag, "value": value[0]} | ({"stream": stream[0]} if stream else {})
    yield from [{"stream": names[0]}] * (len(names) == 1)
