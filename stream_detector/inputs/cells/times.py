"""How a cell becomes a time. Each cell is judged alone, so no batch edge can change a row's time."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from itertools import repeat
from operator import sub
from typing import Any

import numpy as np
import polars as pl

from stream_detector.arrays import Float64, Int64
from stream_detector.inputs.batch import NO_TIME
from stream_detector.inputs.cells.names import FEW_CELLS, to_text
from stream_detector.inputs.cells.numbers import to_numbers
from stream_detector.model.file.schema import TimeKind
from stream_detector.settings.base import TICKS
from stream_detector.settings.files import FileFormat, Order

DAY = 86400 * TICKS
FIRST_EPOCH = 300_000_000  # seconds, in 1979; a smaller number is taken for a counter
EXCEL_EPOCH = 25569  # 1 January 1970 as a spreadsheet's day number
_EARLIEST, _LATEST = -30610224000 * TICKS, 253402128000 * TICKS  # the years 1000 to 9999

# These match a cell's shape, in which every digit is 0.
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = re.compile(
    rf"(?P<weekday>(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*(?=,? ))?(,? )?"
    rf"(0000|00?|{_MONTH})([-/. \u5e74]+)(00?|{_MONTH})([-/., \u6708]+)(0000|00?)(?!0)([.\u65e5]?)",
    re.IGNORECASE,
)
_CLOCK = re.compile(
    r"([T_ ,:-]*)00?([:.-])00((?:\2)00)?(?:([.,:])(0+))?( ?[ap]m)?(?:( ?(?:utc|gmt)?)(z|[-+]00(?::?00)?)?)",
    re.IGNORECASE,
)
_DAY_END = r"([ T])24(:00(:00)?)$"
_ZEROS = str.maketrans("123456789", "000000000")
_EPOCH = datetime.fromtimestamp(0, UTC)
_EXACT_SECONDS = 2**32  # up to here, a float of seconds still tells microseconds apart


def to_ticks(cells: pl.Series, kind: TimeKind, file_format: FileFormat) -> Int64:
    """Ticks since the epoch or of the counter; NO_TIME where a cell is empty or cannot be read."""
    if kind == "none":
        return np.full(len(cells), NO_TIME)
    if kind == "counter":
        return _counted(cells, file_format)
    if cells.dtype in (pl.Datetime, pl.Date):
        return _instants(cells, file_format.timezone)
    codes = file_format.time_format if "%" in (file_format.time_format or "") else None
    if cells.dtype.is_numeric() and not codes:
        return _numbered(cells, file_format)
    few = len(cells) < FEW_CELLS and not codes
    if few and NO_TIME not in (ticks := iso_ticks(cells.to_list(), file_format.timezone)):
        return ticks
    text = to_text(cells)
    order, zone = None if codes else file_format.order, file_format.timezone
    # Nearly always, the first cell's spelling is that of all.
    likely = codes or (spelling_of((text[0] or "").translate(_ZEROS), order) if len(text) else None)
    ticks = _parsed(text, likely, zone) if likely else np.full(len(text), NO_TIME)
    rest = np.flatnonzero(ticks == NO_TIME)
    if len(rest) == text.null_count():
        return ticks
    ticks[rest] = _each_spelling(text.gather(rest), order, zone)
    rest = np.flatnonzero(ticks == NO_TIME)
    if len(rest) and not (codes and re.fullmatch(r"(%\w)+", codes)):  # 20241301 is no epoch
        ticks[rest] = _numbered(text.gather(rest), file_format)
    rest = np.flatnonzero(ticks == NO_TIME)
    ticks[rest] = iso_ticks(text.gather(rest).to_list(), zone)
    return ticks


def iso_ticks(cells: Sequence[Any], zone: str | None) -> Int64:
    """Any form of ISO 8601, and NO_TIME for other cells. Having no fixed cost, it suits a small batch."""
    with suppress(TypeError, ValueError):  # nearly always, each has its offset
        texts = dict.fromkeys(cells) if cells[:1] == cells[1:2] else cells  # a row's tags share their time
        times = map(datetime.fromisoformat, texts)
        spans: Any = map(timedelta.total_seconds, map(sub, times, repeat(_EPOCH)))
        spans = spans if texts is cells else map(dict(zip(texts, spans, strict=True)).get, cells)
        seconds = np.fromiter(spans, np.float64, len(cells))
        past = seconds - np.floor(seconds / 900) * 900  # 18.30 is misread as just after a quarter hour
        if ((np.abs(seconds) < _EXACT_SECONDS) & ((past == 0) | (past >= 1))).all():
            return np.rint(seconds * TICKS).astype(np.int64)
    ticks, local, naive_epoch = [NO_TIME] * len(cells), [], _EPOCH.replace(tzinfo=None)
    for row, cell in enumerate(cells):
        try:
            time = datetime.fromisoformat(cell)
        except TypeError, ValueError:
            continue
        # Digits alone may be an epoch number, and Python takes the minutes of 18.30 for a part of a second.
        if (time.tzinfo or cell[4] == "-" or "T" in cell) and cell[13:14] != ".":
            ticks[row] = (time - (_EPOCH if time.tzinfo else naive_epoch)) // time.resolution
            if zone and not time.tzinfo:
                local.append(row)
    found = _in_calendar(np.array(ticks, np.int64))
    if local:
        found[local] = _instants(pl.Series(found[local]).cast(pl.Datetime("us")), zone)
    return found


def _each_spelling(text: pl.Series, order: Order | None, zone: str | None) -> Int64:
    text = text.str.replace(r"(:\d\d),(\d)", "$1.$2")
    ticks = np.full(len(text), NO_TIME)
    for spelling in filter(None, {spelling_of(shape, order) for shape in shapes_of(text)}):
        ticks = np.maximum(ticks, _parsed(text, spelling, zone))
    ends = text.str.contains(_DAY_END).arg_true().to_numpy()
    if len(ends):
        before = _each_spelling(text.gather(ends).str.replace(_DAY_END, "${1}23$2"), order, zone)
        ticks[ends] = np.where(before == NO_TIME, NO_TIME, before + 3600 * TICKS)
    return ticks


def join_time(date: pl.Series, clock: pl.Series) -> pl.Series:
    """One column from two. Spreadsheets give a date a midnight, and a time of day a date."""
    day = to_text(date).str.replace(r"[ T]0?0:00(:00(\.0+)?)?$", "")
    return day + " " + to_text(clock).str.replace(r"^\d{4}-\d\d-\d\d[ T]", "")


def shown_time(time: int, kind: TimeKind) -> str | int | float | None:
    """One time, as alerts and messages to the user spell it."""
    if time == NO_TIME:
        return None
    if kind != "date":
        return time / TICKS if time % TICKS else time // TICKS
    unit = "us" if time % 1000 else "ms" if time % TICKS else "s"
    return f"{np.datetime64(time, 'us').astype(f'M8[{unit}]')}Z"


def shapes_of(text: pl.Series) -> list[str]:
    shapes = text.drop_nulls().str.replace_many(list("123456789"), ["0"] * 9)
    return shapes.unique(maintain_order=True).to_list()


@lru_cache(maxsize=4096)
def spelling_of(shape: str, order: Order | None) -> str | None:
    """The strptime codes for a date of this shape; None if it is none, or if it needs another order."""
    date = _DATE.match(shape)
    if not date:
        return None
    weekday, comma, first, mark, second, next_mark, third, end = date.groups("")
    month = "%B" if second[0] != "0" or first[0] != "0" else "%m"
    year = "%Y" if "0000" in (first, third) else "%y"
    if first == "0000" or (order == "year_first" and year == "%y" and first == "00"):
        fields = year, month, "%d"
    elif len(third) == 1:
        return None
    elif first[0] != "0" or (order == "month_first" and month == "%m"):
        fields = month, "%d", year
    elif order in ("day_first", "month_first") or (month, year) == ("%B", "%Y"):
        fields = "%d", month, year
    else:
        return None
    codes = f"{'%A' if weekday else ''}{comma}{fields[0]}{mark}{fields[1]}{next_mark}{fields[2]}{end}"
    if date.end() == len(shape):
        return codes
    clock = clock_spelling(shape[date.end() :])
    return clock and codes + clock


def clock_spelling(shape: str) -> str | None:
    """The strptime codes for a time of day of this shape."""
    clock = _CLOCK.fullmatch(shape)
    if not clock:
        return None
    lead, mark, seconds, point, fraction, half, utc, offset = clock.groups("")
    fixed = len(fraction) in (3, 6, 9)
    if point and not (seconds and (point in ".," or fixed)):
        return None
    # The codes are as narrow as the shape allows, since polars parses those ten times faster.
    codes = f"{lead}{'%I' if half else '%H'}{mark}%M{seconds and mark + '%S'}"
    codes += f"{point}%{len(fraction)}f" if fixed else point and "%.f"
    zone = {0: "", 1: offset, 6: "%:z"}.get(len(offset), "%#z")
    return codes + (half and f"{half[:-2]}%p") + utc + zone


def _parsed(text: pl.Series, codes: str, zone: str | None) -> Int64:
    codes = codes.replace(".%f", "%.f").replace("%z", "%#z")  # Python's codes, as polars spells them
    if codes.endswith("%H"):  # polars wants minutes with an hour
        text, codes = text + ":00", codes + ":%M"
    try:
        times = text.str.to_datetime(codes, time_unit="us", strict=False, cache=False)
    except pl.exceptions.PolarsError:  # codes that name no whole time read no cell
        return np.full(len(text), NO_TIME)
    return _instants(times, None if codes.upper().endswith(("UTC", "GMT", "Z")) else zone)


def _instants(times: pl.Series, zone: str | None) -> Int64:
    """A local time that happens twice is the earlier; one that never happens keeps the old offset."""
    if zone and not getattr(times.dtype, "time_zone", None):

        def zoned(local: pl.Series) -> pl.Series:
            there = local.cast(pl.Datetime("us")).dt.replace_time_zone
            return there(zone, ambiguous="earliest", non_existent="null").dt.epoch("us")

        local = times.dt.epoch("us").clip(_EARLIEST - 2 * DAY, _LATEST + 2 * DAY)
        times = zoned(local)
        if times.null_count() > local.null_count():
            times = times.fill_null(zoned(local - DAY) + DAY)
        times = times.cast(pl.Datetime("us"))
    elif getattr(times.dtype, "time_unit", None) != "us":
        times = times.dt.epoch("us").cast(pl.Datetime("us"))
    return _in_calendar(times.to_numpy().view(np.int64))  # NaT is NO_TIME


def _numbered(cells: pl.Series, file_format: FileFormat) -> Int64:
    """Epoch seconds to nanoseconds, told apart by their size; or a spreadsheet's day numbers."""
    numbers = to_numbers(cells, file_format.decimal).to_numpy()
    size = np.abs(numbers)
    scale = np.select([size < 1e11, size < 1e14, size < 1e17], [1e6, 1e3, 1.0], 1e-3)
    ticks = _rounded(numbers * scale)
    if (size >= 2**53).any():  # nanoseconds have more digits than a float holds
        whole = cells.cast(pl.Int64, strict=False).fill_null(0).to_numpy()
        ticks = np.where(whole >= 10**17, whole // 1000, ticks)
    if file_format.time_format == "excel":
        days = np.flatnonzero(size < 1e6)
        local = _rounded(np.round((numbers[days] - EXCEL_EPOCH) * 86400, 3) * TICKS)
        ticks[days] = _instants(pl.Series(local).cast(pl.Datetime("us")), file_format.timezone)
    return _in_calendar(ticks)


def _counted(cells: pl.Series, file_format: FileFormat) -> Int64:
    """A plain number; or a time of day or a duration, in seconds."""
    if isinstance(cells.dtype, pl.Duration):
        return cells.dt.total_microseconds().fill_null(NO_TIME).to_numpy(writable=True)
    numbers = to_numbers(cells, file_format.decimal)
    if numbers.null_count() > cells.null_count():
        parts = to_text(cells).str.extract_groups(r"^(\d+):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?$")
        hours, minutes, seconds = parts.struct.unnest().cast(pl.Float64, strict=False)
        numbers = numbers.fill_null(hours * 3600 + minutes * 60 + seconds.fill_null(0))
    return _rounded(numbers.clip(-1e30, 1e30).to_numpy() * TICKS)


def _rounded(ticks: Float64) -> Int64:
    return np.where(np.abs(ticks) < 2**61, np.rint(ticks), NO_TIME).astype(np.int64)


def _in_calendar(ticks: Int64) -> Int64:
    return np.where((ticks >= _EARLIEST) & (ticks <= _LATEST), ticks, NO_TIME)
