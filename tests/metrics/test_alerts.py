import numpy as np
import pytest

from stream_detector.engine.engine import Engine
from stream_detector.metrics.alerts import HOLD
from tests.support.metrics import FIRST, SECOND, Bench, silent
from tests.support.models import make_batch, make_model, normal_rows


@pytest.fixture(scope="module")
def model():
    return make_model(horizon=60)


def failing(stream, recovers=False):
    values = normal_rows(400 if recovers else 215)
    values[200:215, 2] += 25
    return make_batch(values, streams=stream)


def test_an_open_episode_is_listed_with_its_sensors_for_as_long_as_it_lasts(model):
    bench = Bench(model)
    (alert,) = bench.feed(failing("a")).alerts
    bench.now += 100 * HOLD
    assert bench.read("stream_alert", "kind", "topic", "stream") == {("early_warning", "sensors", "a"): 1}
    assert bench.read("stream_alert_share", "sensor") == {s.name: s.share for s in alert.sensors[:3]}
    assert bench.read("open_episodes", "kind")["early_warning"] == 1
    bench.metrics.alerts(FIRST, bench.engines[FIRST].reset("a"))
    assert bench.read("stream_alert", "stream") == bench.read("stream_alert_share", "sensor") == {}
    counts = {key: count for key, count in bench.read("alerts_total", "kind", "state").items() if count}
    assert counts == {("early_warning", "firing"): 1, ("early_warning", "resolved"): 1}


def test_an_episode_that_ends_between_scrapes_is_still_seen(model):
    bench = Bench(model)
    assert [alert.state for alert in bench.feed(failing("a", recovers=True)).alerts] == ["firing", "resolved"]
    bench.metrics.forget(FIRST)
    bench.now += HOLD
    assert bench.read("stream_alert", "stream") == {"a": 0}
    assert bench.read("open_episodes", "kind")["early_warning"] == 0
    bench.now += 1
    assert bench.read("stream_alert", "stream") == {}


@pytest.mark.parametrize("recovers", [False, True])
def test_past_the_cap_the_newest_are_named_and_the_rest_are_counted(model, recovers):
    bench = Bench(model, metrics_streams=2)
    for name in "abcde":
        bench.feed(failing(name, recovers))
    assert list(bench.read("stream_alert", "stream")) == ["e", "d"]
    assert bench.read("unlisted_alerts", "kind")["early_warning"] == 3
    bench.now += 2 * HOLD
    assert list(bench.read("stream_alert", "stream")) == ([] if recovers else ["e", "d"])
    assert bench.read("unlisted_alerts", "kind")["early_warning"] == (0 if recovers else 3)


def test_a_plant_gone_silent_does_not_crowd_out_a_warning(model):
    bench = Bench(model, metrics_streams=2)
    bench.feed(failing("a"))
    bench.metrics.alerts(FIRST, [silent(f"quiet-{i}") for i in range(50)])
    assert ("early_warning", "a") in bench.read("stream_alert", "kind", "stream")
    assert bench.read("unlisted_alerts", "kind")["silent"] == 48


def test_two_faulty_sensors_of_one_stream_are_one_series(model):
    bench, values = Bench(model), normal_rows(230)
    values[200:, :2] = np.nan
    bench.feed(make_batch(values))
    assert bench.read("stream_alert", "kind") == {"sensor_fault": 2}
    assert bench.read("stream_alert_share", "sensor") == {"s0": 1, "s1": 1}


def test_open_episodes_move_with_their_partition(model):
    before, after, batch = Bench(model), Bench(model), failing("a")
    batch.values[195:, 0] = np.nan
    before.feed(batch)
    before.metrics.forget(FIRST)
    before.now += 2 * HOLD
    assert before.read("stream_alert", "stream") == {}
    assert not any(before.read("open_episodes", "kind").values())

    engine = Engine.restore(model, before.engines[FIRST].snapshot())
    after.metrics.assigned(SECOND, engine, ["b"])
    listed = after.read("stream_alert", "kind", "stream")
    assert listed == {("early_warning", "a"): 1, ("sensor_fault", "a"): 1, ("silent", "b"): 1}
    assert after.read("streams", "state")["alerting"] == 1
    assert not any(after.read("alerts_total", "kind", "state").values())
    after.metrics.alerts(SECOND, [*engine.reset("a"), silent("b", "resolved")])
    assert after.read("stream_alert", "stream") == {}


def test_anomalous_records_are_listed_without_their_keys_and_leave_nothing_open():
    bench, values = Bench(make_model(records=True)), normal_rows(3)
    values[1:, 0] += 50
    assert len(bench.feed(make_batch(values, streams=["card-1", "card-2", "card-3"])).alerts) == 2
    assert bench.read("stream_alert", "kind", "stream") == {("anomaly", ""): 0}
    assert bench.read("open_episodes", "kind")["anomaly"] == 0
    assert "card-" not in bench.text()


def test_an_escalation_marks_its_stream_critical_and_is_no_second_episode(model):
    bench = Bench(model)
    (warning,) = bench.feed(failing("a")).alerts
    assert bench.read("stream_critical", "stream") == {}
    bench.metrics.alerts(FIRST, [warning.model_copy(update={"severity": "critical", "escalated": True})])
    assert bench.read("stream_critical", "stream") == bench.read("stream_alert", "stream") == {"a": 1}
    assert bench.read("alerts_total", "kind", "state")["early_warning", "firing"] == 1
    assert bench.read("critical_alerts_total", "kind")["early_warning"] == 1
    bench.metrics.alerts(FIRST, bench.engines[FIRST].reset("a"))
    bench.now += 2 * HOLD
    assert bench.read("stream_critical", "stream") == {}
