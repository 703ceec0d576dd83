"""The `compare` command."""

from pathlib import Path
from typing import Annotated

import typer

from stream_detector.cli.models.judging import print_findings, report_writer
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

    with report_writer(judging, [old, new, *data, log.events]) as write:
        found = compare_on_files(Bundle.load(old), Bundle.load(new), data, judging, file_format, log.events)
        if write:
            write(render(found, (old.name, new.name), [path.name for path in data]))
    print_findings(judging, found.as_json, lambda: show(found))
