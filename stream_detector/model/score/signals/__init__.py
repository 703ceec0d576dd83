"""The signals that a score is measured in. Each module here defines one kind, and is found by being here."""

import pkgutil
from importlib import import_module
from typing import Annotated, Any

from pydantic import BeforeValidator, SerializeAsAny

from stream_detector.model.score.signals.base import Signal

for _module in pkgutil.iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")


def _of_its_kind(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    for kind in Signal.__subclasses__():
        if kind.model_fields["kind"].default == value.get("kind"):
            return kind.model_validate(value)
    raise ValueError("this release does not know that kind of signal")


AnySignal = Annotated[SerializeAsAny[Signal], BeforeValidator(_of_its_kind)]
