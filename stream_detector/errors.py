"""The error that a user can cause, and the helpers that word it."""

import difflib
import json
from collections.abc import Sequence

_LISTED = 12


class UserError(Exception):
    """One sentence with the place and the fix. The command line shows it without a traceback."""


def quoted(text: object, limit: int = 120) -> str:
    """Quote a user's text so that it stays on one line and cannot steer a terminal."""
    whole = str(text)
    shown = json.dumps(whole if len(whole) <= limit else whole[:limit] + "...", ensure_ascii=False)
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in shown)


def listed(names: Sequence[str]) -> str:
    """Quote the first few names and count the rest."""
    shown = ", ".join(quoted(name) for name in names[:_LISTED])
    return shown if len(names) <= _LISTED else f"{shown} and {len(names) - _LISTED} more"


def no_column(place: str, wanted: str, columns: Sequence[str]) -> UserError:
    """The error for a column that is not there, with the closest name that is."""
    by_folded = {column.casefold(): column for column in columns}
    close = difflib.get_close_matches(wanted.casefold(), by_folded, n=1)
    hint = f" Closest: {quoted(by_folded[close[0]])}." if close else ""
    return UserError(f"{place} has no column {quoted(wanted)}.{hint} Columns: {listed(columns)}.")
