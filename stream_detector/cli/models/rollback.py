"""The `rollback` command."""

from pathlib import Path
from typing import Annotated

import typer


def rollback(model: Annotated[Path, typer.Argument(help="The live model.", show_default=False)]) -> None:
    """Go back to the model that `retrain` replaced."""
    from stream_detector.retraining.live_file import locked, roll_back, withdrawn_of

    with locked(model):
        previous, changed = roll_back(model)
    if changed:
        print(f"{model} is the model {previous.id} again. The one that it replaces is {withdrawn_of(model)}.")
    else:
        print(f"{model} is already the previous model, {previous.id}.")
