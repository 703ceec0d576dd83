"""What every group of settings shares, and the value types that several use."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict

TICKS = 1_000_000
"""Times are whole ticks: this many to a second, or to one unit of a counter."""

MAX_STREAMS = 1_000_000
"""The default limit on the streams that are held."""

SECONDS = {"ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
_DURATION = re.compile(r"(\d{1,9}(?:\.\d+)?) ?(ms|s|min|m|h|d)")


class Settings(BaseModel):
    """A group of settings. Each field is a flag, a `STREAM_DETECTOR_*` variable and a YAML key.

    A command takes one or more groups, whose field names must differ. Give each field a `description`.
    """

    model_config = ConfigDict(
        frozen=True, extra="forbid", coerce_numbers_to_str=True, hide_input_in_errors=True, defer_build=True
    )


def ticks(duration: str) -> int:
    """The ticks in a duration such as `90s` or `2m`."""
    match = _DURATION.fullmatch(duration.strip())
    count = round(float(match[1]) * SECONDS[match[2]] * TICKS) if match else 0
    if not 0 < count < 2**60:
        raise ValueError("expected a duration such as 500ms, 90s, 2m, 1h or 7d")
    return count


def _checked_duration(text: str) -> str:
    ticks(text)
    return text


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _split_names(value: Any) -> Any:
    if isinstance(value, tuple):
        return value
    return [name.strip() for item in _as_list(value) for name in str(item).split(",") if name.strip()]


Duration = Annotated[str, AfterValidator(_checked_duration)]
"""Kept as the user wrote it; `ticks` gives its length."""

Repeated = Annotated[tuple[str, ...], BeforeValidator(_as_list)]
"""A flag that may be given several times."""

Names = Annotated[tuple[str, ...], BeforeValidator(_split_names)]
"""Names separated by commas, in a flag that may also be repeated. A tuple's names are taken whole."""
