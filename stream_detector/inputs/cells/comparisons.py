"""How cells fare under a comparison of --where or --events-where."""

import operator

import numpy as np
import polars as pl

from stream_detector.arrays import Float64, UInt8
from stream_detector.errors import listed, quoted
from stream_detector.inputs.cells.numbers import to_numbers
from stream_detector.settings.columns import Comparison

MATCHES, UNKNOWN, FAILS = 0, 1, 128

_OPERATORS = {
    "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "==": operator.eq, "!=": operator.ne,
}  # fmt: skip


def holds(texts: pl.Series) -> str:
    """A sentence for someone whose comparison nothing met."""
    distinct = texts.drop_nulls().unique(maintain_order=True).to_list()
    return f"{quoted(texts.name)} holds {listed(distinct) or 'nothing'}."


def match(comparison: Comparison, column: Float64 | pl.Series, decimal: str | None = None) -> UInt8:
    """How each value of a sensor, or each text, fares under one comparison. Texts match in any case."""
    compare, value = _OPERATORS[comparison.operator], comparison.value
    if isinstance(value, str):
        value = {"true": 1.0, "false": 0.0}.get(value.lower(), value)
    if isinstance(column, pl.Series):
        text = column.str.strip_chars().str.to_lowercase()
        if isinstance(value, str):
            passes: pl.Series = compare(text, value.lower())
            return ((~passes).cast(pl.UInt8) * FAILS).fill_null(UNKNOWN).to_numpy()
        column = to_numbers(text.replace({"true": "1", "false": "0"}), decimal).to_numpy()
    passing = compare(column, np.nan if isinstance(value, str) else value)
    return np.where(np.isnan(column), UNKNOWN, np.where(passing, MATCHES, FAILS)).astype(np.uint8)
