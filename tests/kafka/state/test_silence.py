import math
import time
from dataclasses import replace

import pytest

from stream_detector.engine.engine import Engine
from stream_detector.inputs.batch import Partition
from stream_detector.kafka.state.silence import Silence, silent_seconds
from tests.support.brokers import wait_for
from tests.support.models import make_batch, make_model, normal_rows
from tests.support.workers import Rows, by_id

PATIENCE = 60
PARTITION = Partition("in", 0)


class Watch:
    """A partition's engine and silence, with a clock that the test sets."""

    def __init__(self, max_streams=100):
        self.engine, self.position = Engine(make_model(), max_streams), 0
        self.silence = Silence(PARTITION, self.engine, {}, 0)
        self.silence.begin(0)

    def hear(self, now, *streams):
        batch = make_batch(
            normal_rows(len(streams), seed=now), [now] * len(streams), streams, first=self.position
        )
        self.position += len(streams)
        return told(self.silence.hear(self.engine.process(replace(batch, origin=PARTITION)), now))

    def look(self, now, unread=0):
        if self.silence.needs_end(now, PATIENCE):
            self.silence.set_end(now, self.position + unread)
        return told(self.silence.fire(self.position, PATIENCE))


def told(alerts):
    return [(alert.stream, alert.reason or alert.state) for alert in alerts]


def test_stream_that_stops_fires_once_and_resolves_when_it_speaks():
    watch = Watch()
    watch.hear(0, "a", "b")
    watch.hear(50, "b")
    assert watch.look(59) == []
    assert watch.look(61) == [("a", "firing")]
    assert watch.look(100) == []
    assert watch.hear(101, "b", "a", "a") == [("a", "recovered")]
    assert watch.look(170) == [("a", "firing"), ("b", "firing")]


def test_none_fires_while_the_worker_is_behind():
    watch = Watch()
    watch.hear(0, "a", "b")
    assert watch.look(500, unread=2) == []
    watch.hear(501, "c")
    assert watch.look(502) == []
    watch.hear(600, "b")
    assert watch.look(601) == [("a", "firing")]


def test_broker_outage_starts_the_clocks_again():
    watch = Watch()
    watch.hear(0, "a")
    watch.silence.outage = True
    assert watch.look(500) == watch.look(559) == []
    assert watch.look(561) == [("a", "firing")]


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
    watch.silence.begin(100)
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
    assert silent_seconds(make_model(**model), setting) == seconds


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
    plant.send([*rows[:3], *rows[3::3], rows[-2]])  # m1 is heard again after 2 s of backlog; m2 never
    plant.thread(silent_after="500ms")
    wait_for(lambda: len(plant.alerts(kind="silent")) >= 3)
    times = {alert["stream"]: alert["time"][-6:] for alert in plant.alerts()}
    assert times == {"m0": "03:19Z", "m1": "03:19Z", "m2": "00:00Z"}
    assert not plant.alerts(state="resolved")
