"""The engine's first stage, which needs no fitted model: puts rows in order and gives each a status."""

from stream_detector.engine.intake.intake import Intake
from stream_detector.engine.intake.rules import fails_where, unusual_rate

__all__ = ["Intake", "fails_where", "unusual_rate"]
