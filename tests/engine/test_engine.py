from dataclasses import replace

import numpy as np
import pytest

from stream_detector.engine.engine import Engine
from stream_detector.engine.snapshot import SNAPSHOT
from stream_detector.errors import UserError
from stream_detector.model.model import Model
from tests.support.engine import ROUGH_COLUMNS, rough_batch, run, summary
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


def test_a_model_of_other_sensors_keeps_the_streams_and_the_fault_fires_again():
    engine, later = failing_engine(make_model())
    assert summary(engine.swap(make_model(3))) == [("anomaly", "resolved", "model_changed")]
    assert engine.last_rows(engine.slots_of(["a"]))[0].tolist() == [300]
    alerts = engine.process(replace(later, values=later.values[:, :3])).alerts
    assert [(alert.state, alert.sensors[0].name) for alert in alerts] == [("firing", "s2")]


def with_threshold(model, factor):
    old = model.manifest.policy
    policy = old.at(old.threshold * factor, old.release * factor)
    return Model(model.manifest.model_copy(update={"policy": policy}), model.arrays)


@pytest.mark.parametrize(("factor", "then"), [(1.1, []), (1e6, [("anomaly", "resolved", "recovered")])])
def test_a_new_threshold_keeps_episodes_open_and_judges_them(factor, then):
    model = make_model()
    (engine, later), (unchanged, _) = failing_engine(model), failing_engine(model)
    (episode,) = engine.open_episodes()
    assert engine.swap(with_threshold(model, factor)) == []
    results = Engine.restore(engine.model, engine.snapshot()).process(later)
    assert summary(results.alerts) == then
    assert {alert.episode for alert in results.alerts} <= {episode.episode}
    assert (results.score == unchanged.process(later).score).all()


def test_a_hole_in_the_input_is_a_gap_and_the_fault_goes_on_alerting():
    engine, later = failing_engine(make_model())
    results = engine.process(later[10:])
    assert (results.alerts, results.frame()["status"][0], results.alerting.all()) == ([], "warming", True)


def test_a_stream_that_moves_to_another_engine_goes_on_as_if_it_had_not():
    model, batch = make_model(**ROUGH_COLUMNS), rough_batch(1, n=1500)
    scores, alerts = run(model, batch)
    first, second, seen = Engine(model), Engine(model), []
    for start in range(0, len(batch), 50):
        results = first.process(batch[start : start + 50])
        assert results.frame().equals(scores[start : start + 50])
        seen += results.alerts
        moved = first.split_off(batch.names[::-1])
        assert (list(first.stream_names), list(first.open_episodes())) == ([], [])
        assert second.merge(Engine.restore(model, moved.snapshot())) == []
        first, second = second, first
    assert seen == alerts


def test_a_stream_that_moves_to_another_model_or_is_there_already_ends_its_episode():
    for there, reason in [
        (Engine(make_model(seed=1)), "model_changed"),
        (failing_engine(make_model())[0], "evicted"),
    ]:
        engine, later = failing_engine(make_model())
        assert summary(there.merge(engine.split_off(["a"]))) == [("anomaly", "resolved", reason)]
        assert there.process(later).alerting[-1]


def test_an_abandoned_episode_fires_anew():
    engine, later = failing_engine(make_model())
    (before,) = engine.open_episodes()
    engine.abandon("a", before.episode)
    (alert,) = engine.process(later).alerts
    assert (alert.state, alert.episode != before.episode) == ("firing", True)


def test_a_snapshot_that_lacks_an_array_starts_it_from_zeros():
    engine, later = failing_engine(make_model())
    with SNAPSHOT.opened(engine.snapshot(), "") as (content, arrays):
        lacking = SNAPSHOT.pack(content, {name: array for name, array in arrays.items() if name != "still"})
    assert Engine.restore(engine.model, lacking).process(later).frame().equals(engine.process(later).frame())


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
    assert engine.alerting(slots).tolist() == [True, False, False]
    positions, times = engine.last_rows(slots[:2])
    assert (positions.tolist(), times[0]) == ([300, 7], later.time[0] - 1_000_000)
    assert engine.last_values(slots[1:2]).tolist() == [[50, 51, 52, 53]]
    assert [(episode.stream, episode.kind) for episode in engine.open_episodes()] == [("a", "anomaly")]
