"""Units in cells, as in `2.4 kW`."""

import re

import polars as pl

_WITH_UNIT = (
    r"^\s*([-+\u2212]?[.,]?\d[\d.,']*(?:[eE][-+]?\d+)?)(\s*[%\p{So}]\S*|\s+[^\d\s]\S*)\s*$"  # not the id 12A
)
_POWERS = {
    "p": -12,
    "n": -9,
    "u": -6,
    "\u03bc": -6,
    "m": -3,
    "c": -2,
    "": 0,
    "h": 2,
    "k": 3,
    "M": 6,
    "G": 9,
    "T": 12,
}
_SI = re.compile(
    f"([{''.join(_POWERS)}]?)((?:Wh?|VAr?|var|V|Ah?|Pa|bar|Hz|J|Nm?|\u03a9|S|g|m|s|l|L|B)(?:/.+)?)"
)
_OTHERS = re.compile(r"(%|°[CF]?|K|rpm|psi[ag]?|pp[mb]|pH|dBA?|gpm|cfm|m3|t|min|h)(/.+)?")


def split_unit(text: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Each cell without its unit, and the unit or null."""
    amount, unit = text.str.extract_groups(_WITH_UNIT).struct.unnest()
    return amount.fill_null(text), unit.str.strip_chars().str.normalize("NFKC")


def usual_unit(text: pl.Series) -> str | None:
    """The commonest unit, if most cells with a digit have one."""
    units = split_unit(text)[1].drop_nulls()
    return str(units.mode().min()) if 2 * len(units) > text.str.contains(r"\d").sum() else None


def factor(unit: str, wanted: str) -> float | None:
    """From a cell's unit to its sensor's.

    A sensor without one takes a known unit as it stands. Not so `500 Timeout`, or `2.4 kW`, which may be among watts.
    """
    ours, theirs = _SI.fullmatch(unit), _SI.fullmatch(wanted)
    if ours and theirs and ours[2] == theirs[2]:
        return 10.0 ** (_POWERS[ours[1]] - _POWERS[theirs[1]])
    plain = (ours and not ours[1]) or _OTHERS.fullmatch(unit)
    return 1.0 if unit == wanted or (plain and not wanted) else None
