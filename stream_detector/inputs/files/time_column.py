"""Settles, once for a file, which column is the time and how it is to be read."""

import re
from collections.abc import Collection, Iterable, Sequence

import numpy as np
import polars as pl

from stream_detector.arrays import Float64, Int64
from stream_detector.errors import UserError, listed, quoted
from stream_detector.inputs.batch import NO_TIME
from stream_detector.inputs.cells.names import hints_at_time, names_time, to_text
from stream_detector.inputs.cells.numbers import NOTHING, filled, is_text, to_numbers
from stream_detector.inputs.cells.times import (
    DAY,
    EXCEL_EPOCH,
    FIRST_EPOCH,
    clock_spelling,
    join_time,
    shapes_of,
    spelling_of,
    to_ticks,
)
from stream_detector.inputs.files.choices import Unsettled
from stream_detector.inputs.files.tables.header import is_time
from stream_detector.inputs.files.tables.table import Table
from stream_detector.model.file.schema import TimeKind
from stream_detector.settings.files import ORDERS, FileFormat, Order

_PACKED = {8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_PAST_MIDNIGHT = r"[1-9]\d?:\d\d|:[1-9]|:0[1-9]| 0?[1-9]\d?\.\d\d\b|T0?[1-9]|^\d{9}"
_FORMAT_FIX = "Give its strptime codes with --time-format, such as '%d.%m.%Y %H:%M'"


def time_cells(cells: pl.DataFrame, columns: Sequence[str]) -> pl.Series:
    return cells[columns[0]] if len(columns) == 1 else join_time(cells[columns[0]], cells[columns[1]])


def only_dates(cells: pl.Series) -> bool:
    """Whether no cell shows a time of day past midnight."""
    return not filled(cells).str.contains(_PAST_MIDNIGHT).any()


def holds_times(cells: pl.Series) -> bool:
    """Whether a column holds dates or times of day."""
    if cells.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return cells.dtype.is_temporal()
    some = [cell.strip() for cell in cells.drop_nulls().head(9) if cell.strip()]
    return 2 * sum(map(is_time, some)) > len(some)


def holds_clock(cells: pl.Series) -> bool:
    """Whether these are times of day. 10.03.24 is taken for one only if its neighbours are no dates."""
    if cells.dtype != pl.String:
        return cells.dtype in (pl.Time, pl.Duration)
    if cells.is_empty() or re.search(r"\d{4}-", cells[0] or ""):
        return False
    text = filled(cells)
    shapes = shapes_of(text.head(9))
    if not (shapes and all(map(clock_spelling, shapes))):
        return False
    if not any(spelling_of(shape, "day_first") for shape in shapes):
        return True
    return all((to_ticks(text, "date", FileFormat().ordered(o)) == NO_TIME).mean() > 0.1 for o in ORDERS)


def find_time(table: Table, taken: Collection[str] = ()) -> tuple[str, ...]:
    """The obvious time column, or date and time of day; none if there is none."""
    cells = table.sample
    free = [column for column in table.columns if column not in taken]
    timed = [column for column in free if holds_times(cells[column])]
    named = [column for column in free if column not in timed and _is_timeline(column, cells[column])]
    named.sort(key=lambda column: not _is_epoch(_numbers(cells[column])))  # a plausible time before a counter
    clocks = [column for column in timed if holds_clock(cells[column])]
    if len(timed) == 2 and not clocks:  # 10.05.15 beside 13.03.2024 is a time of day
        dotted = [column for column in timed if shapes_of(filled(cells[column])) == ["00.00.00"]]
        clocks = dotted if len(dotted) == 1 else []
    dates = [column for column in timed if column not in clocks]
    if not dates:
        return tuple((named or list(filter(names_time, clocks)))[:1])
    dates = [column for column in dates if names_time(column) and column not in table.repeats] or dates
    exact = [column for column in dates if not only_dates(cells[column])]
    date, *others = exact or dates
    if not all(cells[column].equals(cells[date]) for column in others):
        choices = [{"time": (column,)} for column in (date, *others)]
        raise Unsettled(f"{table.name} has dates in {listed([date, *others])}.", choices)
    if exact:
        return (date,)
    clocks = [column for column in clocks if cells[column].dtype != pl.Duration]
    if clocks:
        return date, min(clocks, key=lambda column: not hints_at_time(column))
    return (next((column for column in named if _is_epoch(_numbers(cells[column]))), date),)


def _numbers(cells: pl.Series) -> Float64:
    """Roughly: enough to tell their size and direction."""
    return to_numbers(cells, "comma").drop_nulls().drop_nans().to_numpy()


def _is_timeline(name: str, cells: pl.Series) -> bool:
    """Whether a column's name, and where that leaves doubt its numbers too, say that it is the time."""
    if not (hints_at_time(name) or name == "t"):
        return False
    numbers = _numbers(cells)
    if names_time(name) and len(name) > 2:
        return not filled(cells).is_empty()
    if len(numbers) < 2 or _is_epoch(numbers):
        return _is_epoch(numbers)
    steps = np.diff(numbers)  # Ts is as often a temperature
    return len(name) <= 2 and name.islower() and bool((steps >= 0).all() and steps.any())


def _is_epoch(numbers: Float64) -> bool:
    """Whether these are seconds to nanoseconds of the years 1979 to 2100."""
    typical = float(np.median(numbers)) if len(numbers) else 0
    return any(FIRST_EPOCH <= typical / 1000**power < 4.1e9 for power in range(4))


def settle_time(
    table: Table, columns: Sequence[str], given: FileFormat, remembered: FileFormat
) -> tuple[TimeKind, FileFormat]:
    """Options come first, then what the file itself shows, then what was settled for the history."""
    cells = time_cells(table.sample, columns)
    if cells.dtype in (pl.Datetime, pl.Date):
        return "date", given
    text = filled(cells)
    if given.time_format or text.is_empty():
        return "counter" if given.time_format == "counter" else "date", given
    if remembered.time_format not in (None, "counter"):
        same = given.but(time_format=remembered.time_format)
        if (to_ticks(text, "date", same) != NO_TIME).all():
            return "date", same
    if not is_text(text):
        return _settle_numbers(table.name, text, given, remembered)
    if holds_clock(cells):
        return "counter", given
    shapes = shapes_of(text)
    if given.order or not any(_needs_order(shape) for shape in shapes):
        return "date", given
    parts = (filled(time_cells(chunk, columns)) for chunk in table.chunks(columns))
    orders = _possible_orders(text, parts)
    if len(orders) == 1 or remembered.order in orders:
        return "date", given.ordered(orders[0] if len(orders) == 1 else remembered.order)
    cause = f"{table.name}: nothing shows the order of day, month and year in {quoted(text[0])}."
    raise Unsettled(cause, [{order: True} for order in orders])


def _settle_numbers(
    name: str, text: pl.Series, given: FileFormat, remembered: FileFormat
) -> tuple[TimeKind, FileFormat]:
    packed = _PACKED.get(len(text[0]))
    if remembered.time_format == "counter":
        return "counter", given
    if packed and text.str.contains(r"^(19|20)\d+$").all():
        dated = given.but(time_format=packed)
        if (to_ticks(text, "date", dated) != NO_TIME).all():
            return "date", dated
    numbers = np.sort(_numbers(text))
    if _is_epoch(numbers):
        return "date", given
    if numbers[0] > EXCEL_EPOCH + 7305 and numbers[-1] < EXCEL_EPOCH + 29220 and (numbers % 1).any():
        cause = f"{name}: the time {quoted(text[0])} may be a spreadsheet's day number."
        raise Unsettled(cause, [{"time_format": "excel"}, {"time_format": "counter"}])
    return "counter", given


def _needs_order(shape: str) -> bool:
    return spelling_of(shape, None) is None and spelling_of(shape, "day_first") is not None


def _possible_orders(sample: pl.Series, parts: Iterable[pl.Series]) -> list[Order]:
    """The orders that the file leaves open. It is read only as far as is needed."""
    spellings = {tuple(spelling_of(s, order) for s in shapes_of(sample)): order for order in reversed(ORDERS)}
    orders = [order for order in ORDERS if order in spellings.values()]
    midnights = dict.fromkeys(orders, 0)
    days = {order: np.empty(0, np.int64) for order in orders}
    text = sample.clear()
    for part in parts:
        text = pl.concat([text.tail(2), part])  # midnight may lie between two parts
        ticks = {order: to_ticks(text, "date", FileFormat().ordered(order)) for order in orders}
        unread = {order: (ticks[order] == NO_TIME).sum() for order in orders}
        orders = [order for order in orders if unread[order] == min(unread.values())]
        for order in orders:
            times = np.unique(ticks[order][ticks[order] != NO_TIME])
            midnights[order] += _runs_across_midnight(times)
            days[order] = np.union1d(days[order], times // DAY)
        if len(orders) == 1:
            return orders
    orders = [order for order in orders if midnights[order] == max(midnights[o] for o in orders)]
    yearly = [o for o in orders if len(days[o]) > 2 and np.median(np.diff(days[o])) >= 365]
    return [order for order in orders if order not in yearly] or orders


def _runs_across_midnight(times: Int64) -> int:
    """How often the day changes between rows that are no further apart than rows within a day."""
    steps, new_day = np.diff(times), np.diff(times // DAY) > 0
    return int((steps[new_day] <= min(2 * steps[~new_day].max(initial=0), DAY - 1)).sum())


def checked_ticks(name: str, cells: pl.Series, kind: TimeKind, file_format: FileFormat, done: int) -> Int64:
    """Refuses a time that is there and cannot be read. `done` rows of the file came before these."""
    ticks = to_ticks(cells, kind, file_format)
    unread = np.flatnonzero(ticks == NO_TIME)
    if len(unread):
        text = to_text(cells.gather(unread))
        for i in (~text.str.contains(NOTHING)).arg_true()[:1]:
            what = "a date" if kind == "date" else "a counter, as other times are"
            order = re.sub("(.+)_", r" with the \1 ", file_format.order or "")
            raise UserError(
                f"{name}: the time {quoted(text[i])} in row {done + unread[i] + 1} of the data is not "
                f"{what}{order}. {_FORMAT_FIX}, or correct it."
            )
    return ticks
