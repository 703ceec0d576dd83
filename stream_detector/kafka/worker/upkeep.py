"""What a worker does by the clock: commits, snapshots, a look at the model file, and silence."""

import math
import time

from stream_detector.engine.alerts import Alert
from stream_detector.kafka.state.checkpoints import Checkpoints
from stream_detector.kafka.state.claim import Claim
from stream_detector.kafka.state.store import Unanswered
from stream_detector.kafka.worker.silence import silent_seconds

_ROUND_SECONDS = 1.0
_SNAPSHOT_SECONDS = 1.0
"""After this much of a round, other snapshots wait for the next."""


class Upkeep:
    def __init__(self, checkpoints: Checkpoints, silent_after: str | None) -> None:
        self._checkpoints = checkpoints
        self._silent_after = silent_after
        self._last_round, self._last_urgent = time.monotonic(), -math.inf

    def tend(self) -> None:
        """Call it between batches. It returns at once unless something is due."""
        now, outbox = time.monotonic(), self._checkpoints.outbox
        if now > self._last_round + _ROUND_SECONDS:
            try:
                self._round(now)
            finally:
                self._last_round = time.monotonic()
        elif outbox.urgent and now > self._last_urgent + outbox.urgent_seconds:
            self._checkpoints.commit()
            self._last_urgent = time.monotonic()

    def _round(self, began: float) -> None:
        checkpoints = self._checkpoints
        for claim in checkpoints.claims.values():
            checkpoints.metrics.lag(claim.partition, max(checkpoints.last_seen(claim)[1] - claim.position, 0))
        if not checkpoints.commit():
            return
        checkpoints.model_file.refresh()
        for claim in sorted(checkpoints.claims.values(), key=lambda claim: claim.snapshot_time):
            if claim.replaying:
                continue
            silent, stop = self._silent(claim), checkpoints.next_stop(claim)
            snapshot = time.monotonic() < began + _SNAPSHOT_SECONDS and claim.snapshot_due(
                checkpoints.last_seen(claim)[0]
            )
            if silent or snapshot or (stop is not None and stop <= claim.position):
                checkpoints.settle(claim, silent, snapshot=snapshot)

    def _silent(self, claim: Claim) -> list[Alert]:
        now, patience = time.monotonic(), silent_seconds(claim.engine.model, self._silent_after)
        if claim.silence.needs_end(now, patience):
            try:
                claim.silence.set_end(now, self._checkpoints.store.watermarks(claim.partition)[1])
            except Unanswered:
                for each in self._checkpoints.claims.values():
                    each.silence.blind = True
                raise
        return claim.silence.fire(claim.position, patience)
