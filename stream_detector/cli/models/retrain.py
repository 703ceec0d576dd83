"""The `retrain` command."""

import shlex
import sys
from functools import partial
from pathlib import Path
from typing import Annotated, Final

import typer

from stream_detector.atomic import refuse_overwrite
from stream_detector.cli.models.train import progress_bar
from stream_detector.errors import UserError
from stream_detector.settings.files import EventLog, FileFormat, Period
from stream_detector.settings.messages import MessageFormat
from stream_detector.settings.models.retraining import Feedback
from stream_detector.settings.models.training import ModelOut

KEPT: Final = 3
"""The exit code when all went well, but the live model stays."""


def retrain(
    model: Annotated[Path, typer.Argument(help="The live model.", show_default=False)],
    output: ModelOut,
    feedback: Feedback,
    log: EventLog,
    period: Period,
    file_format: FileFormat,
    messages: MessageFormat,
    data: Annotated[
        list[Path] | None, typer.Argument(help="Files or folders to learn from.", show_default=False)
    ] = None,
) -> None:
    """Train a model again on recent rows and the operators' verdicts, and replace it only if it is no worse."""
    from stream_detector.model.model import Bundle
    from stream_detector.retraining import live_file
    from stream_detector.retraining.rows import Sources, read_rows
    from stream_detector.retraining.verdicts import read_verdicts
    from stream_detector_training.comparing.terminal import show
    from stream_detector_training.retraining.marks import with_repairs
    from stream_detector_training.retraining.retrain import Listener, Refusal, retrain
    from stream_detector_training.summary import findings

    out, files, say = output.out, data or [], partial(print, flush=True)
    if not files and not feedback.topic:
        raise UserError("Give files to learn from, or --brokers and --topic.")
    refuse_overwrite([out, live_file.previous_of(out)], [*files, *filter(None, [log.events])])
    with live_file.locked(out):
        before, live = live_file.contents(out), Bundle.load(model)
        marks, repairs = read_verdicts(feedback, live.schema, say)
        rows = read_rows(
            live, Sources(files, file_format, log.events, period, feedback, messages), marks, say
        )
        try:
            with progress_bar() as progress:
                listener = Listener(say, partial(show, listed=3), progress)
                new = retrain(live, with_repairs(rows, repairs), marks, listener)
        except Refusal as refusal:
            print(f"The model {live.id} stays. {refusal}", file=sys.stderr)
            raise typer.Exit(KEPT) from None
        kept = live_file.promote(new, out, before)
    passed = (
        "\nThat candidate was tested on the latest rows alone, and passed. The model that is saved was then "
        "trained on all rows, and has a threshold and a verdict of its own:"
    )
    print(passed, *findings(new, "verdict"), f"Saved the model {new.id} to {out}.", sep="\n")
    if kept:
        print(f"The one before is {kept}. To go back: stream-detector rollback {shlex.quote(str(out))}")
