"""A refusal to guess, with the options that would settle the matter."""

import logging
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from stream_detector.errors import UserError, quoted
from stream_detector.settings.sources import flag

Options = dict[str, Any]
"""Settings by the names of their fields."""


class Unsettled(UserError):
    """`otherwise` says what else the user can do."""

    def __init__(self, cause: str, choices: Sequence[Options], otherwise: str = "") -> None:
        self.cause, self.choices, self.otherwise = cause, choices, otherwise
        options = f"give {' or '.join(map(as_flags, choices))}" if choices else ""
        fix = "; or ".join(filter(None, (options, otherwise)))
        super().__init__(f"{cause} {fix[0].upper()}{fix[1:]}." if fix else cause)

    def working(self, attempt: Callable[[Options], object], given: Options) -> Iterator[Options]:
        """The choices, added to `given`, that `attempt` accepts. One that meets another doubt gains its choices."""
        for choice in self.choices:
            try:
                attempt(given | choice)
            except Unsettled as further:
                further.choices = [c for c in further.choices if not c.keys() & (given | choice).keys()]
                yield from further.working(attempt, given | choice)
            except UserError:
                continue
            else:
                yield given | choice


@contextmanager
def quiet_log() -> Iterator[None]:
    """For options that are only being tried, and for files that are read a second time."""
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)


def as_flags(options: Options) -> str:
    """As they are typed in a shell."""
    words = []
    for name, value in options.items():
        if isinstance(value, dict):
            words += [word for pair in value.items() for word in (flag(name), "=".join(pair))]
        elif value is True:
            words.append(flag(name))
        else:
            words += [flag(name), ",".join(value) if isinstance(value, tuple) else str(value)]
    return " ".join(shlex.quote(word) if word.isprintable() else quoted(word) for word in words)
