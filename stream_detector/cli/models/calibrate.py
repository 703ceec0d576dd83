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
    from stream_detector_training.measures.wording import number
    from stream_detector_training.summary import findings
    from stream_detector_training.validate.budgets import calibrate_bundle

    before = Bundle.load(model)
    calibrated = calibrate_bundle(before, alerting)
    calibrated.save(output.out)
    if not before.routes:
        print(f"The threshold was {number(before.members[0].manifest.policy.threshold)}.")
    print(*findings(calibrated, "verdict"), f"Saved the model {calibrated.id} to {output.out}.", sep="\n")
