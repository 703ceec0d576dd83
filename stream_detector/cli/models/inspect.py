"""The `inspect` command."""

import json
from pathlib import Path
from typing import Annotated

import typer

from stream_detector.settings.models.training import Inspection


def inspect(
    model: Annotated[Path, typer.Argument(help="Model file.", show_default=False)], inspection: Inspection
) -> None:
    """Show what a model expects, how it decides, and how it did on held-out history."""
    from stream_detector.model.model import Bundle
    from stream_detector_training.summary import as_json, as_lines, member_named

    loaded = Bundle.load(model)
    member = None if inspection.member is None else member_named(loaded, inspection.member)
    print(
        json.dumps(as_json(loaded, member), indent=2)
        if inspection.as_json
        else "\n".join(as_lines(loaded, member))
    )
