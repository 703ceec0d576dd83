"""Scores rows that all lie at hand, as in files, where a row that waited can have its score in its own line."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from stream_detector.engine.engine import Engine
from stream_detector.engine.results import Results
from stream_detector.inputs.batch import Batch


def process_history(
    engine: Engine, batches: Iterable[Batch], *, explain: bool = False, threads: int = 1
) -> Iterator[Results]:
    """Each batch's results, once none of its rows waits any more. Their batches have lost their values.

    As on a topic, only a later row releases one, so a row that still waits at the end gets no score.
    """
    pending = deque[Results]()
    for batch in batches:
        results = engine.process(batch, explain=explain, threads=threads)
        results.batch = replace(batch, values=np.empty((len(batch), 0)))  # many may be pending
        pending.append(results)
        while results.released:
            _write_back(results.released.pop(), pending)
        first = engine.first_waiting()
        while pending and (pending[0].number[-1:] < first).all():
            yield pending.popleft()
    yield from pending


def _write_back(released: Results, pending: deque[Results]) -> None:
    for results in pending:
        if len(results.number):
            at = released.number - results.number[0]
            lines = np.flatnonzero((at >= 0) & (at < len(results.number)))
            results.copy_lines(at[lines], released, lines)
