"""The request to stop a worker, which also ends its waits for a broker."""

import logging
import math
import signal
import time
from collections.abc import Callable

from stream_detector.errors import UserError
from stream_detector.kafka.client.throttled_log import ThrottledLog

log = logging.getLogger(__name__)

GRACE_SECONDS = 15.0
"""How long a worker that is asked to stop goes on waiting for the broker."""


class Shutdown:
    """`on_wait` is called at each turn of a wait, so that health checks can tell a wait from a stall."""

    def __init__(self, on_wait: Callable[[], None] = lambda: None) -> None:
        self._on_wait = on_wait
        self._give_up_at = math.inf
        self._warnings = ThrottledLog(log)

    @property
    def requested(self) -> bool:
        return self._give_up_at < math.inf

    def request(self) -> None:
        """Safe in a signal handler, and from another thread."""
        self._give_up_at = min(self._give_up_at, time.monotonic() + GRACE_SECONDS)

    def keep_waiting(self, what: str, cause: str = "") -> None:
        """Call it after each second or so of waiting in vain. It raises once the grace period is over."""
        if time.monotonic() > self._give_up_at:
            raise UserError(f"Stopped while waiting for {what}. The next start goes on from the last commit.")
        self._on_wait()
        self._warnings.warn(what, f"Paused: waiting for {what}. Nothing is dropped. {cause}".rstrip())


def on_stop_signal(stop: Callable[[], None]) -> None:
    """Call `stop` on SIGTERM or Ctrl-C."""

    def interrupted(*_: object) -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # a second Ctrl-C ends the process at once
        stop()

    signal.signal(signal.SIGTERM, lambda *_: stop())
    signal.signal(signal.SIGINT, interrupted)
