"""What the intake would make of a sample, for tools that check one without scoring it."""

import numpy as np

from stream_detector.arrays import Bool
from stream_detector.inputs.batch import Batch
from stream_detector.inputs.cells.comparisons import FAILS, match
from stream_detector.model.file.schema import Schema
from stream_detector.model.file.timing import Timing


def fails_where(schema: Schema, batch: Batch) -> Bool:
    """(n,) the rows that --where rules out. With one tag a row, comparisons on sensors are left out."""
    fails = np.zeros(len(batch), np.bool_)
    for comparison in schema.columns.comparisons:
        if comparison.column not in schema.sensors:
            fails |= match(comparison, batch.extras[comparison.column], schema.file_format.decimal) == FAILS
        elif batch.tag is None:
            fails |= match(comparison, batch.values[:, schema.sensors.index(comparison.column)]) == FAILS
    return fails


def unusual_rate(timing: Timing, spacing: float) -> str | None:
    """Advice for a stream whose rows are typically `spacing` ticks apart, if that is far from the history's."""
    if spacing < timing.shortest:
        return "Rows come much faster than the history's. For fewer false alerts, train with --resample."
    if spacing > timing.gap:
        return "Rows come much more slowly than the history's. For earlier warnings, train at this rate."
    return None
