import numpy as np
import pytest

from stream_detector.engine.engine import Engine
from stream_detector.errors import UserError
from tests.support.engine import summary
from tests.support.models import make_batch, make_model, normal_rows


def failing_engine(model, **limit):
    values = normal_rows(400)
    values[200:, 2] += 25
    engine, batch = Engine(model, **limit), make_batch(values)
    assert summary(engine.process(batch[:300]).alerts) == [("anomaly", "firing", None)]
    return engine, batch[300:]


def test_a_new_model_closes_episodes_keeps_the_window_and_finds_the_fault_again():
    old, new = make_model(), make_model(seed=1, lookback=4)
    engine, later = failing_engine(old)
    (closed,) = engine.swap(new)
    assert (closed.reason, closed.model) == ("model_changed", old.id)
    results = engine.process(later)
    assert results.frame()["status"][0] == "scored"
    assert [(alert.state, alert.model) for alert in results.alerts] == [("firing", new.id)]


def test_a_longer_lookback_warms_up_only_for_the_rows_that_it_lacks():
    engine, later = failing_engine(make_model())
    engine.swap(make_model(lookback=7))
    assert engine.process(later).frame()["status"][:3].to_list() == ["warming", "warming", "scored"]


def test_the_same_model_again_changes_nothing():
    engine, _ = failing_engine(make_model())
    before = engine.snapshot()
    assert engine.swap(make_model()) == []
    assert engine.snapshot() == before


def test_a_model_of_other_sensors_starts_from_nothing():
    engine, _ = failing_engine(make_model())
    assert summary(engine.swap(make_model(3))) == [("anomaly", "resolved", "model_changed")]
    assert engine.streams.slots == {}


def test_keys_that_appear_once_are_evicted_oldest_first_in_bounded_memory():
    engine, _ = failing_engine(make_model(), max_streams=1000)
    n = 50_000
    results = engine.process(make_batch(normal_rows(n), streams=[f"k{i}" for i in range(n)]))
    assert summary(results.alerts)[0] == ("anomaly", "resolved", "evicted")
    assert results.evicted[:3] == ["a", "k0", "k1"]
    assert len(results.evicted) + len(engine.streams.slots) == n + 1
    assert len(engine.streams.names) <= 1001
    assert not np.isnan(results.score).any()


def test_a_stream_of_the_reference_model_takes_under_four_kilobytes():
    engine = Engine(make_model(59))
    engine.process(make_batch(normal_rows(1000, 59), streams=[f"pump-{i}" for i in range(1000)]))
    assert len(engine.snapshot()) < 1000 * 4096


def test_a_batch_of_other_sensors_is_refused():
    with pytest.raises(ValueError, match="model's sensors"):
        Engine(make_model(4)).process(make_batch(normal_rows(5, 3)))


@pytest.mark.parametrize("tag", [None, [0] * 6], ids=["resampled", "one tag"])
def test_readings_are_never_assembled_into_records(tag):
    model = make_model(1, records=True, resample=None if tag else "2s")
    with pytest.raises(UserError, match="without --records"):
        Engine(model).process(make_batch(normal_rows(6, 1), streams=list("ababab"), tag=tag))


def test_an_engine_answers_for_its_streams():
    engine, later = failing_engine(make_model())
    engine.process(make_batch([[50, 51, 52, 53]], streams="b", first=7))
    slots = engine.slots_of(["a", "b", "unknown"])
    assert engine.names_of(slots) == [*engine.stream_names, None] == ["a", "b", None]
    assert engine.alerting()[slots].tolist() == [True, False, False]
    positions, times = engine.last_rows(slots[:2])
    assert (positions.tolist(), times[0]) == ([300, 7], later.time[0] - 1_000_000)
    assert engine.last_values(slots[1:2]).tolist() == [[50, 51, 52, 53]]
    assert [(episode.stream, episode.kind) for episode in engine.open_episodes()] == [("a", "anomaly")]
