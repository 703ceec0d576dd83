"""Finished runs on disk, so that a long benchmark can be stopped and resumed."""

import json
import sys
from pathlib import Path
from typing import Annotated
from urllib.parse import quote_plus

import typer

from stream_detector.atomic import atomic_write

Data = Annotated[Path, typer.Argument(help="Folder of the public data sets.")]
Keep = Annotated[Path | None, typer.Option(help="Folder that keeps finished runs, to resume from.")]


class Results:
    def __init__(self, folder):
        self._folder = folder
        if folder:
            folder.mkdir(parents=True, exist_ok=True)

    def get(self, name, measure, *arguments):
        path = self._folder and self._folder / f"{quote_plus(name)}.json"
        if path and path.exists():
            return json.loads(path.read_text())
        print(f"Running {name}", file=sys.stderr)
        result = measure(*arguments)
        if path:
            with atomic_write(path) as file:
                file.write(json.dumps(result).encode())
        return result
