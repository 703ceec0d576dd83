"""Notices a consumer that has stopped taking part in its group's rebalances."""

import math
import time


class Rejoining:
    """In the classic protocol two assignments follow a revocation: the rest of that round, and the next round.

    If partitions are added to a topic during a revocation, librdkafka skips the first. It then waits for it for good,
    and ignores every later rebalance, which holds up the whole group. Only a new consumer ends that.
    """

    def __init__(self, patience: float) -> None:
        self._patience = patience
        self._revoked, self._deadline = False, math.inf

    @property
    def stuck(self) -> bool:
        return time.monotonic() > self._deadline

    def revoked(self) -> None:
        self._revoked, self._deadline = True, math.inf

    def assigned(self) -> None:
        self._deadline = time.monotonic() + self._patience if self._revoked else math.inf
        self._revoked = False
