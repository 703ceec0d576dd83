"""The error that a user can cause, and the helpers that word it."""

import difflib
import json
from collections.abc import Iterable, Sequence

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


def counted(count: float, noun: str) -> str:
    return f"{count:,.12g} {noun}{'' if count == 1 else 's'}"


def closest(wanted: str, names: Iterable[str]) -> str:
    """A sentence to append, with the name that is most like the wanted one; empty if none is like it."""
    by_folded = {name.casefold(): name for name in names}
    close = difflib.get_close_matches(wanted.casefold(), by_folded, n=1)
    return f" Closest: {quoted(by_folded[close[0]])}." if close else ""


def no_column(place: str, wanted: str, columns: Sequence[str]) -> UserError:
    """The error for a column that is not there, with the closest name that is."""
    hint = closest(wanted, columns)
    return UserError(f"{place} has no column {quoted(wanted)}.{hint} Columns: {listed(columns)}.")
