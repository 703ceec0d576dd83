"""One small history, and ways to save it."""

from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl

from stream_detector.inputs.files.batches import joined
from stream_detector.inputs.files.reader import read_batches
from stream_detector.inputs.infer.history import read_history
from stream_detector.settings.columns import Columns
from stream_detector.settings.files import FileFormat

ROWS = 48
TIMES = [datetime(2024, 3, 9, 20) + timedelta(minutes=30 * (i // 2)) for i in range(ROWS)]
SENSORS = ("bearing temp", "pressure", "rpm")
PLANT = pl.DataFrame(
    {
        "time": TIMES,
        "machine": ["007", "pump, b"] * (ROWS // 2),
        "bearing temp": [round(-3.25 + i * 7 % 11 * 1.5, 2) for i in range(ROWS)],
        "pressure": [1234.5 + i * 5 % 13 for i in range(ROWS)],
        "rpm": [900 + i * 37 % 101 * 9 for i in range(ROWS)],
        "failed": [int(i % 17 == 5) for i in range(ROWS)],
    }
)
ROLES = {"stream": "machine", "label": "failed"}


def ticks(*parts):
    """Of a time in UTC."""
    time = parts[0] if isinstance(parts[0], datetime) else datetime(*parts)
    return (time.replace(tzinfo=UTC) - datetime(1970, 1, 1, tzinfo=UTC)) // timedelta(microseconds=1)


def as_csv(frame=PLANT, dates="%Y-%m-%d %H:%M:%S", **options):
    return frame.write_csv(datetime_format=dates, **options)


def write(folder, content, name="history.csv"):
    path = folder / name
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def history(*sources, events=None, **options):
    columns = {key: options.pop(key) for key in list(options) if key in Columns.model_fields}
    return read_history(sources, Columns(**columns), FileFormat(**options), events)


def later(schema, *sources, label=None, events=None, **options):
    """The rows that a command with this model reads."""
    return joined(read_batches(sources, schema, FileFormat(**options), label, events))


def assert_is_plant(rows):
    np.testing.assert_array_equal(rows.values, PLANT[SENSORS].to_numpy())
    assert rows.time.tolist() == [ticks(time) for time in TIMES]
    assert rows.stream_column().to_list() == PLANT["machine"].to_list()
    assert rows.label.tolist() == [bool(label) for label in PLANT["failed"]]
