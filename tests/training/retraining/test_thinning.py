"""A topic of any length is read in bounded memory."""

import tracemalloc

import numpy as np
import pytest

from stream_detector_training.retraining import thinning
from tests.support.models import make_batch, make_model

ROOM, PART = 20_000, 5000


@pytest.fixture(autouse=True)
def little_room(monkeypatch):
    monkeypatch.setattr(thinning, "MAX_ROWS", ROOM)


def batches(model, count, name=lambda _: "a"):
    for start in range(0, count, PART):
        batch = make_batch(np.zeros((PART, 4)), streams=name(start))
        batch.time[:] = np.arange(start, start + PART) * model.manifest.timing.interval
        yield batch


@pytest.mark.parametrize("name", [lambda _: "a", str], ids=["one machine", "ever new machines"])
def test_memory_does_not_grow_with_the_topic(name):
    model, peaks = make_model(), []
    for count in (100_000, 1_000_000):
        tracemalloc.start()
        rows, total = thinning.thin(batches(model, count, name), model, [])
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert (total, len(rows)) == (count, ROOM)
    assert peaks[1] < 1.2 * peaks[0]


def test_whole_stretches_are_kept_from_all_over_and_those_with_events_first():
    model = make_model()
    events = np.array([30_500, 90_500, 160_500]) * model.manifest.timing.interval
    rows, _ = thinning.thin(batches(model, 200_000), model, [("A", int(time)) for time in events])
    number = rows.time // model.manifest.timing.interval
    assert np.isin(events, rows.time).all()
    assert (np.diff(number) > 0).all()
    assert set(np.bincount(number // 1000)) == {0, 1000}
    assert np.ptp(number) > 100_000


def test_a_short_topic_is_kept_whole():
    model = make_model()
    rows, total = thinning.thin(batches(model, 10_000), model, [])
    assert len(rows) == total == 10_000
    assert thinning.thin([], model, []) == (None, 0)
