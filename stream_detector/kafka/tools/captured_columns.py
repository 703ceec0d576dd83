"""What the columns that `capture` found are for, as far as their names say."""

import re
from collections.abc import Callable, Collection

import polars as pl

from stream_detector.inputs.cells.names import names_time
from stream_detector.inputs.cells.numbers import is_text
from stream_detector.inputs.files.choices import Options
from stream_detector.inputs.messages.documents import Path, loosely, names_value, wrappers
from stream_detector.inputs.messages.keys import names_machine
from stream_detector.inputs.messages.mapping.quality import find_marks
from stream_detector.inputs.messages.survey import STREAM, Survey
from stream_detector.settings.messages import MessageFormat

_TAG_NAME = re.compile(r"tag|(tag|resource|sensor|signal|metric)?name|id|nodeid|metric|.*alias|path|n")
_LONG_TAG = r"^(.+)[./\\:]([^./\\:]+)$"


def reading_roles(frame: pl.DataFrame, survey: Survey, settings: MessageFormat) -> Options:
    """The tag and the value, if a row is one reading; otherwise the marks, times and envelopes to ignore."""
    paths = {tuple(field[1:].split(".")): name for name, field in survey.columns.items() if name in frame}

    def named(given: str | None, usual: Callable[[str], object]) -> list[Path]:
        if given:
            return [
                path for path in paths if any(loosely(*path[n:]) == loosely(given) for n in range(len(path)))
            ]
        return [path for path in paths if usual(loosely(path[-1]))]

    marks = _marks(paths, settings)
    values = [path for path in named(settings.value_from, names_value) if path not in marks]
    tags = [
        path
        for path in named(settings.tag_from, _TAG_NAME.fullmatch)
        if settings.tag_from or is_text(frame[paths[path]])
    ]
    homes = {outer for value in values for outer in wrappers(value)}
    tags = [
        tag for tag in tags if settings.tag_from or any(tag[:-1] == home[: len(tag) - 1] for home in homes)
    ]
    if len(values) == 1 and tags:
        counts = {tag: frame[paths[tag]].n_unique() for tag in tags}
        repeating = [tag for tag in tags if counts[tag] < len(frame)]  # unlike the id of each reading
        tag = max(repeating or tags, key=lambda path: (loosely(path[-1]) == "tag", counts[path], len(path)))
        return {"tag": paths[tag], "value": paths[values[0]]}
    spare = [path for path in paths if ".".join(path) in survey.around or path in marks]
    spare += [path for path in paths if len(path) > 1 and names_time(path[-1]) and path not in spare]
    ignored = [paths[path] for path in spare if not is_text(frame[paths[path]])]
    return {"ignore": tuple(ignored)} if ignored else {}


def _marks(paths: Collection[Path], settings: MessageFormat) -> list[Path]:
    """Those that belong to a reading wrapped as a value."""
    values = [path for path in paths if names_value(path[-1])]
    marks = find_marks(list(paths), values, settings.quality_from)
    return [mark.path for mark in marks if set(mark.readings) - {mark.path}]


def with_short_tags(frame: pl.DataFrame, survey: Survey, settings: MessageFormat) -> pl.DataFrame:
    """Takes the machine off the front of long tags, if that is asked for or if the key names the same machine."""
    if not (len(frame) and (tag := reading_roles(frame, survey, settings).get("tag"))):
        return frame
    frame = frame.cast({tag: pl.String})
    machines, short = frame[tag].str.extract_groups(_LONG_TAG).struct.unnest()
    if settings.stream_from == ("tag-prefix",):
        return frame.with_columns(machines.alias(STREAM), short.fill_null(frame[tag]).alias(tag))
    pairs = pl.DataFrame({"stream": frame[STREAM], "machine": machines})
    agreeing = {
        f"{stream}\0{machine}"
        for stream, machine in pairs.drop_nulls().unique().rows()
        if names_machine(stream, machine)
    }
    agrees = (frame[STREAM] + "\0" + machines).is_in(list(agreeing)).fill_null(False)
    return frame.with_columns(short.zip_with(agrees, frame[tag]).alias(tag))
