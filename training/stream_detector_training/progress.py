"""How training tells its caller where it is."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""Called with a stage, how many of its steps are done, and how many there may be."""


def quietly(_stage: str, _done: int, _steps: int) -> None:
    """Show no progress."""
