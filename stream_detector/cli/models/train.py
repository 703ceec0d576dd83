"""The `train` command."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from stream_detector.atomic import atomic_write, refuse_overwrite
from stream_detector.settings.columns import Columns
from stream_detector.settings.files import EventLog, FileFormat, Period
from stream_detector.settings.models.training import Alerting, Autoencoder, ModelOut, Training


def train(
    data: Annotated[list[Path], typer.Argument(help="History files.", show_default=False)],
    output: ModelOut,
    columns: Columns,
    log: EventLog,
    period: Period,
    training: Training,
    alerting: Alerting,
    file_format: FileFormat,
    autoencoder: Autoencoder,
) -> None:
    """Train a model on sensor history, and say whether it would have warned in time."""
    from stream_detector.inputs.infer.history import read_history
    from stream_detector_training.members import train_bundle
    from stream_detector_training.summary import findings

    refuse_overwrite([output.out], [*data, *filter(None, [log.events])])
    with atomic_write(output.out) as file:
        history = read_history(data, columns, file_format, log.events, period)
        print("\n".join(history.describe()), flush=True)
        with progress_bar() as progress:
            model = train_bundle(
                history, training, autoencoder, alerting, progress, lambda note: print(note, flush=True)
            )
        file.write(model.to_bytes())
    print("", *findings(model, "verdict"), f"Saved the model {model.id} to {output.out}.", sep="\n")


@contextmanager
def progress_bar() -> Iterator[Callable[[str, int, int], None]]:
    """A bar on a terminal, and a line for each stage elsewhere."""
    from rich.console import Console
    from rich.progress import Progress

    console, stages = Console(stderr=True), set()
    bar = Progress(
        console=console, transient=True, disable=not console.is_terminal, redirect_stdout=sys.stdout.isatty()
    )
    task = bar.add_task("Preparing", total=None)

    def show(stage: str, done: int, steps: int) -> None:
        bar.update(task, description=stage, completed=done, total=steps)
        if bar.disable and stage not in stages:
            console.print(f"{stage}...", highlight=False)
        stages.add(stage)

    with bar:
        yield show
