"""The entry point: finds the command, runs it, and words its errors."""

import atexit
import gc
import io
import logging
import os
import signal
import sys
from collections.abc import Iterable
from importlib import import_module
from importlib.metadata import version
from typing import Any

import typer

from stream_detector.cli.options import as_command
from stream_detector.errors import UserError
from stream_detector.extras import naming_the_extra

_MODULES = (
    "demo",
    "models.train", "models.inspect", "models.score", "models.evaluate", "models.calibrate", "models.compare",
    "models.retrain", "models.rollback",
    "topics.replay", "topics.run",
    "alerts.watch", "alerts.notify", "alerts.console", "alerts.mark", "alerts.snooze",
    "topics.capture", "topics.merge", "topics.reset",
    "simulate",
)  # fmt: skip
COMMANDS = {module.rpartition(".")[2]: module for module in _MODULES}
"""Each is a function in the module of its name. Help lists them in this order."""


def _show_version(asked: bool) -> None:
    if asked:
        print(version("stream-detector"))
        raise typer.Exit


def _root(
    _: bool = typer.Option(False, "--version", metavar="", callback=_show_version, help="Show the version."),
) -> None:
    """Warns before machines fail: train on a CSV of history, then score live Kafka sensor topics."""


def function_of(command: str) -> Any:
    return getattr(import_module(f"stream_detector.cli.{COMMANDS[command]}"), command)


def build_app(names: Iterable[str] = COMMANDS) -> typer.Typer:
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode="markdown",
    )
    app.callback()(_root)
    for name in names:
        app.command(name)(as_command(function_of(name)))
    return app


def main() -> None:
    gc.set_threshold(200_000)  # imports make many objects and no garbage
    atexit.register(gc.freeze)  # nor is there any point in collecting them at the end
    if isinstance(sys.stdout, io.TextIOWrapper):  # on Windows, a pipe's own encoding lacks most letters
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", datefmt="%Y-%m-%dT%H:%M:%S%z")
    for package in ("stream_detector", "stream_detector_training"):
        logging.getLogger(package).setLevel(logging.INFO)
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # unwind, so no draft is left
    asked = tuple(name for name in sys.argv[1:2] if name in COMMANDS)
    try:
        with naming_the_extra():
            build_app(asked or COMMANDS)(prog_name="stream-detector")
    except UserError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        place = f"{os.fsdecode(error.filename)}: " if error.filename else ""
        sys.exit(f"Error: {place}{error.strerror or error}.")
