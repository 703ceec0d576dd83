"""Changes to an engine that no row causes. They are stored, so that a replay can repeat them."""

from typing import Self

import msgspec

from stream_detector.engine.alerting.alerts import Alert
from stream_detector.engine.engine import Engine
from stream_detector.model.model import Bundle


class MovedStreams(msgspec.Struct, frozen=True):
    """Streams on their way from one partition to another."""

    snapshot: bytes
    model: bytes | None  # only if the receiver has another

    @classmethod
    def of(cls, engine: Engine, receivers_model_id: str) -> Self:
        return cls(
            engine.snapshot(), None if engine.model.id == receivers_model_id else engine.model.to_bytes()
        )


class Change(msgspec.Struct, frozen=True, omit_defaults=True):
    reset: list[str] = []
    retire: list[str] = []
    leave: list[str] = []
    arrive: list[MovedStreams] = []

    def apply(self, engine: Engine) -> list[Alert]:
        alerts = [alert for stream in self.reset for alert in engine.reset(stream)]
        if self.retire:
            alerts += engine.retire(self.retire)
        if self.leave:
            engine.split_off(self.leave)
        for moved in self.arrive:
            model = Bundle.from_bytes(moved.model, "a stored model") if moved.model else engine.model
            alerts += engine.merge(Engine.restore(model, moved.snapshot, "a moved stream's state"))
        return alerts
