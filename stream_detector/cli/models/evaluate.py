import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from stream_detector.atomic import atomic_write, refuse_overwrite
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

    refuse_overwrite([judging.report], [model, *data, *filter(None, [log.events])])
    with atomic_write(judging.report) if judging.report else nullcontext() as file:
        summary, batches = evaluate(Bundle.load(model), data, judging, file_format, log.events)
        if file:
            file.write(
                render(summary, batches, model.name, [path.name for path in data]).encode(errors="replace")
            )
    if judging.as_json:
        print(msgspec.json.format(msgspec.json.encode(summary.as_json())).decode())
    else:
        show(summary)
    if judging.report:
        print(f"Wrote {judging.report}.", file=sys.stderr)
