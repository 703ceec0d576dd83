"""Patterns that people have marked false again and again, such as a rinse or a curtailment.

Beyond the edge of normal, each view is measured from the nearest of zero and its harmless states. That holds only
for about as long as those false alarms lasted, so a fault that looks the same and stays still alerts:

    count = clip(count + (1 if distance > 1 else -1), 0, 2 * rows);  the states apply while count <= rows
"""

import numpy as np
from pydantic import Field

from stream_detector.arrays import Bool, Float32, Int32, UInt8
from stream_detector.model.file.container import Arrays, stored
from stream_detector.model.file.schema import Part
from stream_detector.model.jit import compiled
from stream_detector.model.score.distance import Distance
from stream_detector.model.score.reference import RESUMED, START


class HarmlessSpec(Part):
    states: tuple[int, ...] = Field(max_length=64)  # how many each view has
    rows: int = Field(ge=1, le=10**6)


class Harmless:
    def __init__(self, spec: HarmlessSpec, arrays: Arrays, distance: Distance) -> None:
        self._rows, self._distance = np.float32(spec.rows), distance
        self.states = [
            stored(arrays, f"harmless/{view.signal}", (count, len(block.channels)))
            for count, (view, block, _) in zip(spec.states, distance.views, strict=True)
        ]

    def excuse(
        self, distance: Float32, signals: Float32, slots: Int32, flags: UInt8, counts: Float32
    ) -> None:
        """Lower `distance` in place. `counts` has each stream's, and is updated."""
        if len(brief := np.flatnonzero(_far_and_brief(distance, slots, flags, counts, self._rows))):
            distance[brief] = self._distance.from_nearest(signals[brief], self.states)


@compiled
def _far_and_brief(distance: Float32, slots: Int32, flags: UInt8, counts: Float32, rows: np.float32) -> Bool:
    found = np.empty(len(distance), np.bool_)
    for i in range(len(distance)):
        count, far = 0 if flags[i] & (START | RESUMED) else counts[slots[i]], distance[i] > 1
        counts[slots[i]] = min(max(count + (1 if far else -1), 0), 2 * rows)
        found[i] = far and counts[slots[i]] <= rows
    return found
