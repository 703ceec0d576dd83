"""Lets a worker wait out an outage, and still show life and hear a request to stop."""

import logging
import math
import time
from collections.abc import Callable

from stream_detector.errors import UserError
from stream_detector.kafka.client.notices import Notices

log = logging.getLogger(__name__)

GRACE_SECONDS = 15.0
"""How long a worker that is asked to stop goes on waiting for the broker."""


class Pulse:
    """`on_wait` is called at each turn of a wait."""

    def __init__(self, on_wait: Callable[[], None] = lambda: None) -> None:
        self._on_wait = on_wait
        self._give_up_at = math.inf
        self._notices = Notices(log)

    @property
    def stopping(self) -> bool:
        return self._give_up_at < math.inf

    def stop(self) -> None:
        """Safe in a signal handler, and from another thread."""
        self._give_up_at = min(self._give_up_at, time.monotonic() + GRACE_SECONDS)

    def waited_for(self, what: str, cause: str = "") -> None:
        """Call it after each second or so of waiting in vain."""
        if time.monotonic() > self._give_up_at:
            raise UserError(f"Stopped while waiting for {what}. The next start goes on from the last commit.")
        self._on_wait()
        self._notices.warn(what, f"Paused: waiting for {what}. Nothing is dropped. {cause}".rstrip())
