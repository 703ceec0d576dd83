from pathlib import Path
from typing import Annotated

import typer

from stream_detector.cli.models.judging import print_findings, report_writer
from stream_detector.settings.files import EventLog, FileFormat
from stream_detector.settings.models.evaluation import Judging


def evaluate(
    model: Annotated[Path, typer.Argument(help="Model file.")],
    data: Annotated[
        list[Path], typer.Argument(help="Files or folders with rows that the model has not seen.")
    ],
    judging: Judging,
    log: EventLog,
    file_format: FileFormat,
) -> None:
    """Show which events the model would have warned of, how early, and at how many false alarms."""
    from stream_detector.model.model import Bundle
    from stream_detector_training.evaluation.evaluate import evaluate
    from stream_detector_training.evaluation.terminal import show

    if judging.report:  # before the work, as it needs an extra
        from stream_detector_training.report.page import render

    with report_writer(judging, [model, *data, log.events]) as write:
        summary, batches = evaluate(Bundle.load(model), data, judging, file_format, log.events)
        if write:
            write(render(summary, batches, model.name, [path.name for path in data]))
    print_findings(judging, summary.as_json, lambda: show(summary))
