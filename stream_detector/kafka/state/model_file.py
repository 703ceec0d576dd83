"""Follows the model file, so that replacing it deploys a model."""

import logging
from pathlib import Path

import numpy as np
import polars as pl

from stream_detector.engine.engine import Engine
from stream_detector.errors import UserError
from stream_detector.inputs.batch import Batch, Partition
from stream_detector.inputs.messages import Decoder
from stream_detector.metrics.metrics import Metrics
from stream_detector.model.model import Bundle, Model
from stream_detector.settings.base import MAX_STREAMS
from stream_detector.settings.messages import MessageFormat
from stream_detector.settings.metrics import Monitoring

log = logging.getLogger(__name__)

_DECODERS = 4


class ModelFile:
    """`model` is the last good one. `max_streams` and `several_topics` are for the engine of each partition."""

    def __init__(self, path: Path, messages: MessageFormat, metrics: Metrics) -> None:
        self.max_streams, self.several_topics = MAX_STREAMS, False
        self._path = path
        self._messages = messages
        self._decoders: dict[str, Decoder] = {}
        self._metrics = metrics
        self._seen = self._stamp()
        self.model = self._load()
        metrics.model(self.model)

    def refresh(self) -> None:
        if (stamp := self._stamp()) == self._seen:
            return
        self._seen = stamp
        try:
            model = self._load()
        except UserError as error:
            log.warning("%s Going on with the model %s.", error, self.model.id)
            self._metrics.model_refused()
            return
        if model.id != self.model.id:
            log.info("The model %s replaces %s.", model.id, self.model.id)
            self.model = model
            self._metrics.model(model)

    def new_engine(self) -> Engine:
        engine = Engine(self.model)
        self.configure(engine)
        return engine

    def configure(self, engine: Engine) -> None:
        engine.max_streams, engine.several_topics = self.max_streams, self.several_topics

    def is_current(self, engine: Engine) -> bool:
        """False if the engine still has the model or the settings of an earlier deployment."""
        current = (self.model.id, self.max_streams, self.several_topics)
        return (engine.model.id, engine.max_streams, engine.several_topics) == current

    def decoder(self, model: Bundle) -> Decoder:
        """For this model or, in a replay, an earlier one."""
        if model.id not in self._decoders:
            if len(self._decoders) >= _DECODERS:
                self._decoders.clear()
            self._decoders[model.id] = Decoder(model.schema, self._messages)
        return self._decoders[model.id]

    def _load(self) -> Bundle:
        model = Bundle.load(self._path)
        self.decoder(model)
        for member in {member.manifest.decision.score: member for member in model.members}.values():
            _try_out(member)
        return model

    def _stamp(self) -> tuple[int, ...] | None:
        """It follows links, as a mounted volume is replaced by moving one."""
        try:
            stat = self._path.stat()
        except OSError:
            return None
        return stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


def _try_out(model: Model) -> None:
    """Score a few rows, so that the code is compiled or loaded before any message waits for it."""
    manifest, schema = model.manifest, model.schema
    count = manifest.lookback + 2
    rows, partition = np.arange(count), Partition("trial", 0)
    batch = Batch(
        origin=partition,
        position=rows,
        names=["trial"],
        stream=np.zeros(count, np.int32),
        time=rows * manifest.timing.interval,
        values=np.tile(model.sensors.centre.astype(np.float64), (count, 1)),
        extras=pl.DataFrame({name: [""] * count for name in schema.extras}),
    )
    engine, metrics = Engine(model), Metrics(Monitoring())
    metrics.assigned(partition, engine)
    metrics.rows(partition, engine.process(batch))
