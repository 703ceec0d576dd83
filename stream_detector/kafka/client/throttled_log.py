"""Warnings that a flood of bad input cannot turn into a flood of log lines."""

import logging
import time
from collections import Counter
from collections.abc import Hashable

QUIET_SECONDS = 60.0


class ThrottledLog:
    """Logs the first warning of each kind at once, then one a minute with a count. Keep the kinds few."""

    def __init__(self, log: logging.Logger) -> None:
        self._log = log
        self._quiet_until: dict[Hashable, float] = {}
        self._held: Counter[Hashable] = Counter()

    def warn(self, kind: Hashable, text: str, count: int = 1) -> None:
        now = time.monotonic()
        if now < self._quiet_until.get(kind, now):
            self._held[kind] += count
            return
        self._quiet_until[kind] = now + QUIET_SECONDS
        more = self._held.pop(kind, 0) + count - 1
        self._log.warning("%s%s", text, f" ({more:,} more like it)" if more else "")
