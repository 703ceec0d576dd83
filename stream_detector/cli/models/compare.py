"""The `compare` command."""

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from stream_detector.atomic import atomic_write, refuse_overwrite
from stream_detector.settings.files import EventLog, FileFormat
from stream_detector.settings.models.evaluation import Judging


def compare(
    old: Annotated[Path, typer.Argument(help="The model in use.")],
    new: Annotated[Path, typer.Argument(help="The model that might replace it.")],
    data: Annotated[list[Path], typer.Argument(help="Files or folders with rows that neither has seen.")],
    judging: Judging,
    log: EventLog,
    file_format: FileFormat,
) -> None:
    """Say which of two models is better on the same rows, and which alerts only one of them raises."""
    from stream_detector.model.model import Bundle
    from stream_detector_training.comparing.compare import compare_on_files
    from stream_detector_training.comparing.terminal import show

    if judging.report:  # before the work, as it needs an extra
        from stream_detector_training.comparing.page import render

    refuse_overwrite([judging.report], [old, new, *data, *filter(None, [log.events])])
    with atomic_write(judging.report) if judging.report else nullcontext() as file:
        found = compare_on_files(Bundle.load(old), Bundle.load(new), data, judging, file_format, log.events)
        if file:
            file.write(
                render(found, (old.name, new.name), [path.name for path in data]).encode(errors="replace")
            )
    if judging.as_json:
        print(msgspec.json.format(msgspec.json.encode(found.as_json())).decode())
    else:
        show(found)
    if judging.report:
        print(f"Wrote {judging.report}.", file=sys.stderr)
