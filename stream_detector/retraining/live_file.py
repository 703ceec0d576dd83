"""Replacing the live model's file, and going back. At every moment the file is one whole model."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from stream_detector.atomic import atomic_write
from stream_detector.errors import UserError
from stream_detector.model.model import Bundle


def previous_of(path: Path) -> Path:
    return path.with_name(f"{path.name}.previous")


def withdrawn_of(path: Path) -> Path:
    return path.with_name(f"{path.name}.withdrawn")


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Refuses at once while another process holds the lock. SQLite's is portable, and ends with its process."""
    if path.exists() and not path.is_file():
        raise UserError(f"Cannot write {path}: it is not a file. Name a file.")
    target = path.resolve()
    try:
        with closing(sqlite3.connect(target.with_name(f".{target.name}.lock"), timeout=0.2)) as lock:
            lock.execute("PRAGMA journal_mode = OFF")
            lock.execute("BEGIN EXCLUSIVE")
            yield
    except sqlite3.Error as error:
        if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
            raise UserError(
                f"Another retrain or rollback is at work on {path}. Wait for it to end."
            ) from None
        raise UserError(
            f"Cannot write beside {path}; check that its folder exists and may be written to."
        ) from None


def contents(path: Path) -> bytes | None:
    return path.read_bytes() if path.exists() else None


def promote(model: Bundle, path: Path, expected: bytes | None) -> Path | None:
    """`expected` is what the file held when retraining began. Returns where that is kept."""
    data = model.to_bytes()
    Bundle.from_bytes(data, "The new model")  # as a worker will
    if contents(path) != expected:
        raise UserError(f"{path} was replaced while this ran, so it stays as it is. Run retrain again.")
    if expected is not None:
        _write(previous_of(path), expected)
    _write(path, data)
    return None if expected is None else previous_of(path)


def roll_back(path: Path) -> tuple[Bundle, bool]:
    """The previous model, and whether it was not live yet. So running this twice does no harm."""
    if not previous_of(path).exists():
        raise UserError(
            f"There is no {previous_of(path)} to go back to; retrain leaves one when it replaces a model."
        )
    previous, live = Bundle.load(previous_of(path)), contents(path)
    if live == previous.to_bytes():
        return previous, False
    if live is not None:
        _write(withdrawn_of(path), live)
    previous.save(path)
    return previous, True


def _write(path: Path, data: bytes) -> None:
    with atomic_write(path) as file:
        file.write(data)
