"""The Python interface: frames in, scores and alerts out."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import polars as pl

from stream_detector.engine.alerting.alerts import Alert
from stream_detector.engine.engine import Engine
from stream_detector.errors import UserError
from stream_detector.inputs.files.reader import read_frame
from stream_detector.model.model import Bundle
from stream_detector.parallel import cores


class Detection(NamedTuple):
    scores: Any
    """A row for each row of the frame, from the same library. A pandas frame keeps its index."""
    alerts: list[Alert]


class Detector:
    """Scores pandas or polars frames as the worker scores messages. A higher score is worse.

    It remembers each stream between calls, so rows may come one at a time or all at once.

        detector = Detector.load("plant.model")
        scores, alerts = detector.process(frame)
    """

    def __init__(self, model: Bundle) -> None:
        if not isinstance(model, Bundle):
            raise UserError("Detector takes a Model. For a model file, use Detector.load(path).")
        self.model = model
        self._engine = Engine(model)
        self._rows = 0

    @classmethod
    def load(cls, path: Path | str) -> Self:
        return cls(Bundle.load(path))

    def process(self, frame: Any) -> Detection:
        """`frame` has the history's columns, and each stream's rows oldest first."""
        batch = read_frame(frame, self.model.schema)
        results = self._engine.process(replace(batch, position=batch.position + self._rows), threads=cores())
        self._rows += len(batch)
        scores = results.frame()
        return Detection(scores if isinstance(frame, pl.DataFrame) else _like(frame, scores), results.alerts)

    def reset(self, stream: str | int) -> list[Alert]:
        """After maintenance: close the stream's episodes, and let its levels settle again."""
        return self._engine.reset(str(stream))


def _like(frame: Any, scores: pl.DataFrame) -> Any:
    """`to_pandas` would need pyarrow."""
    import pandas

    columns: dict[str, Any] = {column.name: column.to_numpy() for column in scores}
    if scores["time"].dtype == pl.Datetime:
        columns["time"] = pandas.DatetimeIndex(columns["time"], tz="UTC")
    above = scores["above"]
    columns["above"] = pandas.arrays.BooleanArray(
        above.fill_null(False).to_numpy(), above.is_null().to_numpy()
    )
    return pandas.DataFrame(columns, index=frame.index)
