"""The text of a file, compressed or not, in blocks of whole lines."""

import bz2
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, TextIO

from stream_detector.errors import UserError

MAX_LINE = 1_000_000
HEAD = 200_000  # characters that are read to learn the layout
BLOCK = 8_000_000


def _unzipped(path: Path, _: str) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        files = [m for m in archive.infolist() if not m.is_dir() and not m.filename.startswith("__MACOSX")]
        if len(files) != 1 or files[0].flag_bits & 1:
            raise UserError(f"{path} is not one file without a password; unpack it and name the folder.")
        return archive.open(files[0])


COMPRESSIONS: dict[str, Callable[[Path, str], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _unzipped,
}


@contextmanager
def opened(path: Path, encoding: str | None) -> Iterator[TextIO]:
    """Every kind of line end reads as a line feed."""
    try:
        with io.TextIOWrapper(
            COMPRESSIONS.get(path.suffix.lower(), open)(path, "rb"), encoding or "utf-8-sig"
        ) as text:
            yield text
    except UnicodeError:
        raise UserError(
            f"{path} is not {encoding or 'UTF-8'} text. Name its encoding with --encoding, "
            "such as cp1252 or utf-16, or save it as UTF-8."
        ) from None
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, NotImplementedError) as error:
        reason = getattr(error, "strerror", None) or "it is damaged or cut short, so export or copy it again"
        raise UserError(f"Cannot read {path}: {reason}.") from None


def read_block(path: Path, text: TextIO, size: int) -> str:
    """About `size` characters, up to the end of a line. Empty at the end of the file."""
    block = text.read(size)
    rest = text.readline(MAX_LINE)
    if len(rest) == MAX_LINE:
        raise UserError(
            f"{path} has a line of more than {MAX_LINE:,} characters; save it with one row a line."
        )
    return block + rest


def is_utf8(path: Path) -> bool:
    try:
        with opened(path, None) as text:
            while text.read(BLOCK):
                pass
    except UserError:
        return False
    return True
