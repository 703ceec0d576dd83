"""A signal is one class, and one line in the recipe."""

import re
from pathlib import Path
from typing import Literal

import numpy as np

from stream_detector import Detector, Model
from stream_detector.arrays import Float32
from stream_detector.model.score.reference import START
from stream_detector.model.score.signals.base import Inputs, Signal
from stream_detector_training.fit import recipe
from tests.support.histories import machine, quick

PAGE = Path(__file__).parents[3] / "docs/architecture.md"


def test_the_manuals_example_trains_is_stored_and_scores(monkeypatch):
    names = {
        "np": np,
        "START": START,
        "Signal": Signal,
        "Inputs": Inputs,
        "Float32": Float32,
        "Literal": Literal,
    }
    exec(re.search(r"```python\n(class Peak.*?)```", PAGE.read_text(), re.DOTALL)[1], names)
    peak, usual, plain = names["Peak"](name="peak", fade=0.9), recipe.for_streams, quick(machine(400))
    monkeypatch.setattr(recipe, "for_streams", lambda *found: usual(*found).plus(peak, centred=True))
    model = Model.from_bytes(quick(machine(400)).to_bytes(), "the model")
    assert peak in model.manifest.decision.features.signals
    with_it, without = (Detector(each).process(machine(50, 1)).scores["score"] for each in (model, plain))
    assert with_it.is_finite().all()
    assert not with_it.equals(without)
