import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from stream_detector.atomic import atomic_write, refuse_overwrite
from stream_detector.settings.base import ticks
from stream_detector.settings.files import FileFormat
from stream_detector.settings.models.scoring import Outputs


def score(
    model: Annotated[Path, typer.Argument(help="Model file.")],
    data: Annotated[list[Path], typer.Argument(help="Files or folders to score.")],
    outputs: Outputs,
    file_format: FileFormat,
) -> None:
    """Score files with the engine that the worker runs, and write the alerts that it would have sent."""
    from stream_detector.cli.models.scoring import write_scores
    from stream_detector.engine.retirement import default_retire_after
    from stream_detector.inputs.files.reader import read_batches
    from stream_detector.inputs.files.tables.sources import list_runs
    from stream_detector.model.model import Bundle

    refuse_overwrite([outputs.out, outputs.alerts], [model, *(path for _, path in list_runs(data))])
    loaded = Bundle.load(model)
    after = default_retire_after(loaded)
    if outputs.retire_after:
        after = None if outputs.retire_after == "never" else ticks(outputs.retire_after)
    with ExitStack() as files:
        scores = files.enter_context(atomic_write(outputs.out)) if outputs.out else sys.stdout.buffer
        alerts = files.enter_context(atomic_write(outputs.alerts)) if outputs.alerts else None
        tally = write_scores(loaded, read_batches(data, loaded.schema, file_format), after, scores, alerts)
    print(tally, file=sys.stderr)
