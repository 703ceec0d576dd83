import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from stream_detector.atomic import atomic_write, refuse_overwrite
from stream_detector.settings.files import FileFormat
from stream_detector.settings.scoring import Outputs


def score(
    model: Annotated[Path, typer.Argument(help="Model file.")],
    data: Annotated[list[Path], typer.Argument(help="Files or folders to score.")],
    outputs: Outputs,
    file_format: FileFormat,
) -> None:
    """Score files with the engine that the worker runs, and write the alerts that it would have sent."""
    from stream_detector.cli.backtest import backtest
    from stream_detector.inputs.files.tables.sources import list_runs
    from stream_detector.model.model import Model

    refuse_overwrite([outputs.out, outputs.alerts], [model, *(path for _, path in list_runs(data))])
    loaded = Model.load(model)
    with ExitStack() as files:
        scores = files.enter_context(atomic_write(outputs.out)) if outputs.out else sys.stdout.buffer
        alerts = files.enter_context(atomic_write(outputs.alerts)) if outputs.alerts else None
        tally = backtest(loaded, data, file_format, scores, alerts)
    print(tally, file=sys.stderr)
