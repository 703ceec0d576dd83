"""Warns before machines fail. `Detector` scores frames; `train` needs the train extra."""

from importlib import import_module
from typing import Any

__all__ = ["Alert", "Detector", "Model", "UserError", "train"]

_HOMES = {
    "Alert": "stream_detector.engine.alerting.alerts",
    "Detector": "stream_detector.engine.detector",
    "Model": "stream_detector.model.model",
    "UserError": "stream_detector.errors",
    "train": "stream_detector_training.train",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that a command pays only for what it needs."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
