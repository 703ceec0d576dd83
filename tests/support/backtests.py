"""Histories whose evaluation is known in advance."""

import sys

import numpy as np
import polars as pl

from stream_detector.model.model import Model
from stream_detector.settings.files import FileFormat
from stream_detector.settings.models.evaluation import Judging
from stream_detector_training.evaluation.evaluate import evaluate
from tests.support.models import START, normal_rows

SENSORS = ("s0", "s1", "s2", "s3")

_EXTRAS = dict.fromkeys(["tensorflow", "keras", "sklearn", "scipy", "pandas", "matplotlib", "jinja2"])
SERVING_ONLY = [
    sys.executable,
    "-c",
    f"import sys; sys.modules.update({_EXTRAS}); import stream_detector.__main__",
]
"""The command, as if no extra were installed."""


def history(
    rows=1200, machine="a", faults=((300, 310), (700, 710)), events=(310, 1000), sensors=SENSORS, seed=0
):
    """A row a second. By default: a fault 10 s before an event, a fault without one, and an event without one."""
    values, failed = normal_rows(rows, len(sensors), seed), np.zeros(rows, int)
    for start, stop in faults:
        values[start:stop, 1] += 30
    failed[list(events)] = 1
    time = pl.Series(START + np.arange(rows) * 10**6).cast(pl.Datetime("us", "UTC"))
    return pl.DataFrame(
        {
            "time": time,
            "machine": [machine] * rows,
            **dict(zip(sensors, values.T, strict=True)),
            "failed": failed,
        }
    )


def evaluated(model, *data, events=None, **options):
    """The summary, and the way to read the data again."""
    return evaluate(model, data, Judging(**options), FileFormat(), events)


def with_more(model, arrays=None, **training):
    return Model(model.manifest.model_copy(update={"training": training}), model.arrays | (arrays or {}))
