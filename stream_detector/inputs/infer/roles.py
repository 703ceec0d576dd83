"""Settles from the top of a history what each column is for."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from stream_detector.errors import UserError, listed, quoted
from stream_detector.inputs.batch import NO_TIME
from stream_detector.inputs.cells.names import fold, names_time, to_text
from stream_detector.inputs.cells.numbers import filled
from stream_detector.inputs.cells.times import to_ticks
from stream_detector.inputs.files.choices import Unsettled
from stream_detector.inputs.files.tables.table import Table
from stream_detector.inputs.files.time_column import find_time, holds_clock, holds_times
from stream_detector.model.file.schema import EACH_STREAM
from stream_detector.settings.columns import Columns
from stream_detector.settings.files import ORDERS, FileFormat


def named_columns(columns: Columns) -> list[str]:
    """The columns that options give a role other than sensor."""
    single = (columns.stream, columns.label, columns.reset_on, columns.tag, columns.value, columns.by)
    return [*columns.time, *filter(None, single), *columns.keep]


def settle_columns(table: Table, columns: Columns, fleet: Table) -> Columns:
    """With the table's own spelling of each name, and its time column if that is obvious.

    `fleet` also has the columns of other types of machine, which the options may name too.
    """
    if bool(columns.tag) != bool(columns.value):
        raise UserError("--tag and --value go together: give the column of names and that of readings.")
    single = {key: getattr(columns, key) for key in ("stream", "label", "reset_on", "tag", "value")}
    spelled: dict[str, object] = {key: fleet.find(name) for key, name in single.items() if name}
    time = sorted(_found(table, columns.time), key=lambda column: holds_clock(table.sample[column]))
    if len(time) > 2:
        raise UserError("--time takes one column, or two: a date and a time of day.")
    spelled |= {"time": tuple(time), "keep": _found(fleet, columns.keep)}
    if not columns.tag:  # otherwise they may name tags
        spelled |= {"ignore": _found(fleet, columns.ignore), "context": _found(fleet, columns.context)}
    if columns.by:
        each_stream = fold(columns.by) == EACH_STREAM and not table.get(columns.by)
        spelled["by"] = spelled.get("stream", EACH_STREAM) if each_stream else table.find(columns.by)
    columns = columns.model_copy(update=spelled)
    if not columns.time:
        taken = [name for name in named_columns(columns) if name not in columns.keep]
        columns = columns.model_copy(update={"time": find_time(table, [*taken, *columns.ignore])})
    roles = [*columns.time, *filter(None, (columns.stream, columns.label, columns.tag, columns.value))]
    roles += [columns.by] if columns.by and columns.by != columns.stream else []
    if len(set(roles)) < len(roles):
        raise UserError(f"{quoted(max(roles, key=roles.count))} is named for two roles; give it only one.")
    if columns.tag and not columns.time:
        raise UserError(f"With one tag a row, {table.name} needs a time; name its column with --time.")
    _check_one_table(table, columns)
    return columns


def _found(table: Table, names: Sequence[str]) -> tuple[str, ...]:
    """Options split names at commas, so a name that has one is put together again."""
    found, rest = [], list(names)
    while rest:
        count = next((n for n in range(len(rest), 1, -1) if table.get(",".join(rest[:n]))), 1)
        found.append(table.find(",".join(rest[:count])))
        rest = rest[count:]
    return tuple(found)


def sort_columns(table: Table, columns: Columns) -> tuple[list[str], dict[str, str]]:
    """The columns that may be sensors, and why each other column without a role is not."""
    possible, left_out = [], {}
    roles = [*named_columns(columns), table.get(columns.cause or "")]  # the cause may be in the log instead
    for column in table.columns:
        if column in columns.ignore:
            left_out[column] = "named in --ignore"
        elif column in roles:
            continue
        elif column in table.unnamed:
            if not filled(table.sample[column]).is_empty():
                left_out[column] = "it has no name"
        elif holds_times(table.sample[column]) or (names_time(column) and len(column) > 2):
            left_out[column] = "it holds times"
        elif columns.tag:
            left_out[column] = "not the tag, its time or its value"
        else:
            possible.append(column)
    return possible, left_out


def _check_one_table(table: Table, columns: Columns) -> None:
    """Readings beside a second time column belong to its times, not to the first's."""
    cells, names = table.sample, table.columns
    timed = [column for column in names if holds_times(cells[column])]
    for second in timed[1:] if columns.time else ():
        first, at = timed[0], names.index(second)
        before = names[at - 1]
        apart = before in table.unnamed and filled(cells[before]).is_empty()
        free = before not in timed and second not in columns.ignore
        paired = free and _drifts_from(cells[first], cells[second])
        if not (apart or paired or second in table.repeats):
            continue
        twin = table.repeats.get(second, first)
        if to_text(cells[second]).equals(to_text(cells[twin])):
            continue
        other = names[:at] if names.index(columns.time[0]) >= at else names[at:]
        other = [c for c in other if c not in table.unnamed and c not in columns.ignore]
        if set(other) - {*timed, *named_columns(columns)}:
            cause = f"{table.name} holds two tables side by side, with different times in {listed([twin, second])}."
            raise Unsettled(cause, [{"ignore": (*columns.ignore, *other)}], "save them apart")


def _drifts_from(first: pl.Series, second: pl.Series) -> bool:
    """Whether `second` is a timeline at a pace of its own, unlike a row's end or the date of the last service."""
    for order in ORDERS:
        times = np.array([to_ticks(cells, "date", FileFormat().ordered(order)) for cells in (first, second)])
        ours, theirs = times[:, (times != NO_TIME).all(axis=0)]
        pace = np.ptp(theirs) / max(np.ptp(ours), 1) if len(ours) else 0
        if len(np.unique(theirs)) > 0.9 * second.count() > 2 and 0.5 < pace < 2:
            return False
    return second.n_unique() > 0.9 * second.count() and not holds_clock(first) and not holds_clock(second)
