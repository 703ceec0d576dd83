"""Writing a file so that a failure leaves the old one, or none."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from stream_detector.errors import UserError


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Write beside `path`, and take its place only when the block ends without an error.

    Enter it before long work, so that a path that cannot be written fails at once.
    """
    if path.is_dir():
        raise UserError(f"Cannot write {path}: it is a folder. Name a file.")
    if path.exists() and not path.is_file():  # a pipe or a device cannot be replaced
        with path.open("wb") as device:
            yield device
        return
    target = path.resolve()
    draft = target.with_name(f".{target.name}.{secrets.token_hex(4)}.tmp")
    try:
        file = draft.open("xb")
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}.") from error
    try:
        with file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def refuse_overwrite(outputs: list[Path | None], inputs: list[Path]) -> None:
    """Refuse an output that is also an input or another output."""
    taken = {path.resolve() for path in inputs}
    for path in filter(None, outputs):
        if path.resolve() in taken:
            raise UserError(
                f"{path} is an input or another output, and writing would destroy it. Name another."
            )
        taken.add(path.resolve())
