"""The plant's model. After a change to the plant or to training, rebuild the shipped one with

stream-detector demo --train --save-model stream_detector/demo/plant.model
"""

from pathlib import Path
from typing import Final

from stream_detector.demo.plant import TRAINING_SEED, history
from stream_detector.model.model import Model

SHIPPED: Final = Path(__file__).with_name("plant.model")
TRAINING_DAYS: Final = 14


def train_afresh() -> Model:
    """With default settings, on a run of the plant that nothing else uses.

    The held-out scores are dropped: only `calibrate` reads them, and they are nearly all of the file.
    """
    from stream_detector_training.train import train

    rows = history(TRAINING_DAYS, TRAINING_SEED)
    model = train(
        rows, time="time", stream="pump", label="failure", cause="cause", horizon="60m", where="speed_rpm>0"
    )
    (model,) = model.members
    return Model(model.manifest, {k: v for k, v in model.arrays.items() if not k.startswith("held_out/")})
