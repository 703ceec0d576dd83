"""The `calibrate` command."""

from pathlib import Path
from typing import Annotated

import typer

from stream_detector.settings.models.training import Alerting, ModelOut


def calibrate(
    model: Annotated[Path, typer.Argument(help="Model file.", show_default=False)],
    output: ModelOut,
    alerting: Alerting,
) -> None:
    """Set a model's threshold for another budget or recall, without training again."""
    from stream_detector.model.model import Bundle
    from stream_detector_training.summary import findings
    from stream_detector_training.validate.budgets import calibrate_bundle

    calibrated = calibrate_bundle(Bundle.load(model), alerting)
    calibrated.save(output.out)
    print(*findings(calibrated, "verdict"), f"Saved the model {calibrated.id} to {output.out}.", sep="\n")
