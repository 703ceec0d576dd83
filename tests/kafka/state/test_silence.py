import math
import time
from dataclasses import replace

import numpy as np
import pytest

from stream_detector.engine.engine import Engine
from stream_detector.inputs.batch import Partition
from stream_detector.kafka.state.silence import Silence, timeouts
from tests.support.brokers import wait_for
from tests.support.models import make_batch, make_model, mixed, normal_rows
from tests.support.workers import Rows, by_id, open_episodes

PATIENCE = 60
PARTITION = Partition("in", 0)


class Watch:
    """A partition's engine and silence, with a clock that the test sets."""

    def __init__(self, max_streams=100, model=None):
        self.engine, self.position = Engine(model or make_model(), max_streams), 0
        self.silence = Silence(PARTITION, self.engine)
        self.silence.listen(0)

    def hear(self, now, *streams, rows=5):
        streams = [stream for stream in streams for _ in range(rows)]
        times = now + np.arange(len(streams)) % rows
        batch = make_batch(normal_rows(len(streams), seed=now), times, streams, first=self.position)
        self.position += len(streams)
        results = self.engine.process(replace(batch, origin=PARTITION))
        self.silence.note_arrival(results, now)
        return told(self.silence.resumed(results))

    def look(self, now):
        return told(self.silence.fire(now, PATIENCE)[0])


def told(alerts):
    return [(alert.stream, alert.reason or alert.state) for alert in alerts]


def test_stream_that_stops_fires_once_and_resolves_when_it_speaks():
    watch = Watch()
    watch.hear(0, "a", "b")
    watch.hear(50, "b")
    assert watch.look(59) == []
    assert watch.look(61) == [("a", "firing")]
    assert watch.look(100) == []
    assert watch.hear(101, "b", "a") == [("a", "recovered")]
    assert watch.look(170) == [("a", "firing"), ("b", "firing")]


def test_stream_that_never_settled_is_named_once_and_gets_no_alert():
    watch = Watch()
    watch.hear(0, "a", rows=1)
    assert watch.silence.fire(61, PATIENCE) == ([], ["a"])
    assert watch.silence.fire(62, PATIENCE) == ([], [])


def test_broker_outage_starts_the_clocks_again():
    watch = Watch()
    watch.hear(0, "a")
    watch.silence.listen(500)
    assert watch.look(500) == watch.look(559) == []
    assert watch.look(561) == [("a", "firing")]


def test_restarts_do_not_put_off_a_retirement_by_more_than_an_hour():
    watch, day = Watch(), 86_400
    watch.hear(0, "a")
    watch.hear(5 * day, "b")
    successor = Silence(PARTITION, watch.engine, {}, watch.silence.save_times())
    successor.listen(30 * day)
    successor.follow_engine(30 * day)
    assert successor.unheard_for(30 * day + 3599, 30 * day) == []
    assert successor.unheard_for(30 * day + 3601, 30 * day) == ["a"]


def test_slow_members_stream_is_reported_after_a_restart_though_a_quick_one_was_reported_first():
    member = make_model(stream="machine")
    model = mixed({"a": member, "b": member}, {"a": "a", "b": "b"}, by="machine")
    watch, patience = Watch(model=model), np.array([60, 600, np.inf])
    watch.hear(0, "a", "b")
    watch.silence.listen(1000)
    assert told(watch.silence.fire(1061, patience)[0]) == [("a", "firing")]
    assert told(watch.silence.fire(1601, patience)[0]) == [("b", "firing")]


def test_stream_is_reported_when_a_new_model_has_less_patience():
    watch = Watch()
    watch.hear(0, "a")
    watch.hear(500, "b")
    assert told(watch.silence.fire(601, 600)[0]) == [("a", "firing")]
    assert watch.look(602) == [("b", "firing")]


def test_evicted_stream_resolves_and_its_slot_is_watched_afresh():
    watch = Watch(max_streams=1)
    watch.hear(0, "a")
    watch.look(61)
    assert watch.hear(62, "b") == [("a", "evicted")]
    assert watch.look(100) == []
    assert watch.look(130) == [("b", "firing")]


def test_reset_ends_the_episode_of_a_machine_that_is_gone_for_good():
    watch = Watch()
    watch.hear(0, "a")
    watch.look(61)
    assert told(watch.silence.reset("a")) == [("a", "reset")]
    watch.silence.follow_engine(100)
    assert watch.look(1000) == watch.hear(1001, "a") == []
    assert watch.look(1100) == [("a", "firing")]


@pytest.mark.parametrize(
    ("model", "setting", "seconds"),
    [
        ({"interval": 1}, None, 60),
        ({"interval": 120}, None, 1200),
        ({"time_kind": "counter"}, None, math.inf),
        ({"time_kind": "counter"}, "2m", 120),
        ({}, "never", math.inf),
        ({"records": True}, "2m", math.inf),
    ],
)
def test_patience_follows_the_setting_or_the_models_interval(model, setting, seconds):
    assert timeouts(make_model(**model), setting, None).silent[0] == seconds


@pytest.mark.parametrize(
    ("model", "silent", "days"),
    [
        ({}, None, 30),
        ({"time_kind": "counter"}, None, 30),
        ({"interval": 7 * 86_400}, None, 210),
        ({}, "40d", 80),
    ],
)
def test_retirement_comes_after_30_days_or_later_for_slow_streams(model, silent, days):
    assert timeouts(make_model(**model), silent, None).retire == days * 86_400


@pytest.mark.parametrize("silent_after", ["300ms", "never"])
def test_stream_unheard_of_is_retired_and_stays_so_through_a_crash(plant, crash, silent_after):
    plant.send(Rows(3, 200, faults=[(0, 150, 200)]).messages())
    first = plant.thread(silent_after=silent_after, retire_after="1500ms")
    wait_for(lambda: first.metric("retired_streams_total") == 3)
    plant.catch_up()
    crash(first)
    second = plant.thread().wait_until_ready()
    assert second.metric("streams", state="alerting") + second.metric("streams", state="normal") == 0
    assert not open_episodes(plant.alerts())
    assert len(by_id(plant.alerts(reason="retired"))) == (1 if silent_after == "never" else 4)


def test_stream_that_left_long_ago_in_a_backlog_is_retired_by_the_times_in_the_rows(broker, plant_on):
    plant, rows = plant_on(broker, partitions=1), Rows(2, 1000, faults=[(0, 150, 1000)])
    plant.send([*rows.messages(0, 200), *list(rows.messages(200))[1::2]])
    plant.thread(silent_after="300ms", retire_after="10m")
    wait_for(lambda: plant.alerts(kind="anomaly", reason="retired"))
    assert {alert["stream"] for alert in plant.alerts(reason="retired")} == {"m0"}


@pytest.mark.parametrize("delivery", ["at-least-once", "exactly-once"])
def test_quiet_topic_fires_during_the_outage_and_resolves_after_it_across_crashes(
    apache, plant_on, crash, crash_before_publishing, delivery
):
    plant, rows = plant_on(apache, partitions=1), Rows(3, 20)
    first = plant.thread(silent_after="500ms", delivery=delivery).wait_until_ready()
    crash_before_publishing(first, lambda: plant.send(rows.messages(0, 10)))
    second = plant.thread(silent_after="500ms", delivery=delivery)
    wait_for(lambda: len(plant.alerts(state="firing")) == 3)
    wait_for(lambda: "unsent" not in plant.commits()[0][0].metadata)
    crash(second)
    third = plant.thread(silent_after="1h", delivery=delivery).wait_until_ready()
    assert third.metric("open_episodes", kind="silent") == 3
    plant.send(rows.messages(10))
    plant.catch_up()
    crash(third)
    assert plant.thread(silent_after="1h").wait_until_ready().metric("open_episodes", kind="silent") == 0
    firing, resolved = plant.alerts(state="firing"), plant.alerts(state="resolved", reason="recovered")
    assert len(firing) == len(resolved) == len(by_id(plant.alerts(kind="silent"))) / 2 == 3
    assert {alert["episode"] for alert in firing} == {alert["episode"] for alert in resolved}
    assert {(firing[0]["time"], resolved[0]["time"])} == {("2026-03-01T00:00:09Z", "2026-03-01T00:00:10Z")}


def test_slow_worker_reports_only_the_stream_that_really_stopped(broker, plant_on, monkeypatch):
    plant, process = plant_on(broker, partitions=1), Engine.process
    monkeypatch.setattr("stream_detector.kafka.client.fetch.BATCH", 9)
    monkeypatch.setattr(Engine, "process", lambda *arguments: time.sleep(0.1) or process(*arguments))
    rows = list(Rows(3, 200).messages())
    plant.send([*rows[:15], *rows[15::3], rows[-2]])  # m1 is heard again after 2 s of backlog; m2 never
    plant.thread(silent_after="500ms")
    wait_for(lambda: len(plant.alerts(kind="silent")) >= 3)
    times = {alert["stream"]: alert["time"][-6:] for alert in plant.alerts()}
    assert times == {"m0": "03:19Z", "m1": "03:19Z", "m2": "00:04Z"}
    assert not plant.alerts(state="resolved")


def test_each_member_has_its_own_patience_and_a_stream_without_one_is_never_silent():
    model = mixed({"quick": make_model(), "slow": make_model(interval=60)}, fallbacks=[])
    engine, streams = Engine(model), ["quick", "slow", "oven"] * 5
    silence, patience = Silence(Partition("in", 0), engine), timeouts(model, None, None).silent
    silence.listen(0)
    batch = make_batch(normal_rows(15), np.arange(15) // 3, streams, {"type": streams})
    silence.note_arrival(engine.process(batch), 0)
    found = [[alert.member for alert in silence.fire(now, patience)[0]] for now in (59, 61, 599, 601, 10**6)]
    assert found == [[], ["quick"], [], ["slow"], []]
