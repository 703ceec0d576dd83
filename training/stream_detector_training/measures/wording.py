"""Figures in a user's words. A figure that does not exist is a dash."""

import math

from stream_detector.inputs.cells.times import DAY
from stream_detector.model.file.schema import TimeKind
from stream_detector.settings.base import TICKS

NOTHING = "-"

_UNITS = ((2 * DAY, DAY, "days"), (DAY // 12, DAY // 24, "h"), (120 * TICKS, 60 * TICKS, "min"))


def number(value: float | None) -> str:
    """Three significant digits, or all of a large number's whole digits."""
    if value is None or math.isnan(value):
        return NOTHING
    return f"{value:,.0f}" if 99.5 <= abs(value) < 1e9 else f"{value:.3g}"


def percent(share: float | None) -> str:
    if share is None or math.isnan(share):
        return NOTHING
    if 0.995 <= share < 1:
        return f"{math.floor(1000 * share) / 10}%"  # never 100% for less than all
    return f"{share:.0%}" if share >= 0.0995 else f"{100 * share:.2g}%"


def time_unit(ticks: float, kind: TimeKind) -> tuple[int, str]:
    """The ticks in the unit that suits a duration of this size, and its name."""
    if kind != "date":
        return TICKS, "steps" if kind == "counter" else "rows"
    return next(((size, name) for least, size, name in _UNITS if abs(ticks) >= least), (TICKS, "s"))


def duration(ticks: float, kind: TimeKind) -> str:
    """
    >>> duration(240 * TICKS, "date"), duration(30 * TICKS, "counter"), duration(TICKS, "none")
    ('4 min', '30 steps', '1 row')
    """
    size, name = time_unit(ticks, kind)
    amount = number(round(ticks / size, 1) if abs(ticks) >= size else ticks / size)
    return f"{amount} {name[:-1] if amount == '1' and kind != 'date' else name}"
