"""From what the user named (files, folders, frames) to tables."""

import os
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from stream_detector.errors import UserError
from stream_detector.inputs.batch import DEFAULT_STREAM
from stream_detector.inputs.files.tables.delimited import Delimited
from stream_detector.inputs.files.tables.frames import FRAME, Parquet, open_frame
from stream_detector.inputs.files.tables.json_lines import JsonLines
from stream_detector.inputs.files.tables.table import Table
from stream_detector.inputs.files.tables.text import COMPRESSIONS, is_utf8
from stream_detector.model.model import FORMAT
from stream_detector.settings.files import FileFormat

Source = Any
"""The path of a file or folder, or a pandas or polars frame."""

Run = tuple[str, Source]
"""A file or frame, after the name of its stream should it have no stream column."""

_PARQUET, _WORKBOOK, _JSON = (".parquet", ".pq"), (".xlsx", ".xlsm"), (".jsonl", ".ndjson", ".json")
_DATA = (".csv", ".tsv", ".jsonl", ".ndjson", *_PARQUET, *_WORKBOOK)
_MAYBE_DATA = (".txt", ".dat", ".tab", ".json", "")
ENDINGS = re.compile(f"({'|'.join(map(re.escape, filter(None, (*_DATA, *_MAYBE_DATA, *COMPRESSIONS))))})+$")
"""Matches the `.csv.gz` of `pump-1.csv.gz`."""
_UNREAD = re.compile(r"\.(xlsb?|ods|zst|7z|rar|tar|tgz|feather|arrow|h5|pdf)")


def list_runs(sources: Sequence[Source], without: Path | None = None) -> list[Run]:
    """Each file or frame, with a folder's files in the order of their names and `without` that one."""
    found: list[Source] = []
    for source in sources if isinstance(sources, list | tuple) else [sources]:
        found += _files(Path(source), without) if isinstance(source, str | os.PathLike) else [source]
    if not found:
        raise UserError("No data was given; name a file, a folder or a frame.")
    if len(found) == 1:
        return [(DEFAULT_STREAM, found[0])]
    paths = [os.path.abspath(source) for source in found if isinstance(source, Path)]  # noqa: PTH100
    if len(set(paths)) < len(paths):
        raise UserError(f"{max(paths, key=paths.count)} is given twice; name each file once.")
    top = os.path.commonpath([Path(path).parent for path in paths]) if paths else ""
    return [
        (Path(os.path.relpath(s, top)).as_posix() if isinstance(s, Path) else f"{FRAME} {i}", s)
        for i, s in enumerate(found, 1)
    ]


def _files(path: Path, without: Path | None) -> list[Path]:
    if path.is_file():
        return [path]
    if not path.exists():
        raise UserError(f"{path} does not exist; check the path.")
    if not path.is_dir():
        raise UserError(f"{path} is not a regular file; save it as one.")
    inside = [
        file
        for file in path.rglob("*.*")
        if file.is_file()
        and not any(part.startswith((".", "~$", "__MACOSX")) for part in file.relative_to(path).parts)
        and not (without and file.resolve() == without.resolve())
    ]
    for kinds in (_DATA, _MAYBE_DATA):  # beside CSV files, a .txt is more likely a note
        if files := [file for file in inside if _kind(file) in kinds]:
            return sorted(files, key=lambda file: re.sub(r"\d+", lambda n: n[0].zfill(20), str(file)))
    raise UserError(f"The folder {path} has no CSV, TSV, xlsx, Parquet or JSON Lines file.")


def _kind(path: Path) -> str:
    name = Path(path.name.lower())
    return (Path(name.stem) if name.suffix in COMPRESSIONS else name).suffix


def open_table(
    source: Source, file_format: FileFormat, wanted: Collection[str], whole: bool = False
) -> Table:
    """`wanted` names help to find the header. With `whole`, columns that start late are found too."""
    if not isinstance(source, Path):
        return open_frame(source)
    with source.open("rb") as file:
        if file.read(len(FORMAT.signature)) == FORMAT.signature:
            raise UserError(f"{source} is a model, not data; check the order of the arguments.")
    kind = _kind(source)
    if _UNREAD.fullmatch(kind):
        raise UserError(
            f"{source} is of a kind that is not read; save it as CSV, xlsx, Parquet or JSON Lines."
        )
    if kind in _PARQUET:
        return Parquet(source)
    if kind in _WORKBOOK:
        from stream_detector.inputs.files.tables.workbook import open_workbook

        return open_workbook(source, file_format, wanted)
    if kind in _JSON:
        return JsonLines(source, file_format, wanted, whole)
    return Delimited(source, file_format, wanted)


def open_again(source: Source, given: FileFormat, remembered: FileFormat, wanted: Collection[str]) -> Table:
    """A later file is read as the history was, unless it was saved in another way."""
    keys = ("separator", "header_row", "sheet")
    given = given.but(ragged_rows=given.ragged_rows or remembered.ragged_rows)
    if remembered.encoding and not given.encoding and isinstance(source, Path) and not is_utf8(source):
        given = given.but(encoding=remembered.encoding)
    alike = given.but(**{key: getattr(given, key) or getattr(remembered, key) for key in keys})
    if alike != given:
        with suppress(UserError):
            table = open_table(source, alike, wanted)
            if all(map(table.get, wanted)):
                return table
    return open_table(source, given, wanted)
