"""Resets and new models: what no replay of the input would repeat."""

import gc
import weakref

import pytest

from stream_detector.engine.engine import Engine
from stream_detector.kafka.state import resets
from stream_detector.kafka.state.catalogue import Catalogue
from stream_detector.kafka.worker.periodic import PeriodicTasks
from stream_detector.model.model import Model
from stream_detector.settings.kafka import Membership
from tests.support.brokers import wait_for
from tests.support.models import make_model
from tests.support.workers import Rows, by_id, open_episodes, published, settling_model, with_threshold

ROWS = Rows(4, 600, faults=[(1, 150, 600), (2, 160, 600), (3, 500, 550)])


def alerts_with(model, change, at=200):
    """Those of one engine that is changed between two seconds."""
    engine = Engine(model)
    before = engine.process(ROWS.batch(0, at)).alerts
    return published([*before, *change(engine), *engine.process(ROWS.batch(at)).alerts])


def request_reset(plant):
    return resets.request_resets(plant.connection, Membership(group=plant.group), ["m1"])


def start_and_score(plant, **options):
    plant.send(ROWS.messages(0, 200))
    worker = plant.thread(**options)
    plant.catch_up()
    return worker


def test_reset_closes_the_episode_and_survives_a_crash(plant, cli, crash):
    first = start_and_score(plant)
    done = cli("reset", "--brokers", plant.broker.brokers, "--group", plant.group, "--stream", "m1")
    assert done.stdout == 'Reset "m1".\n'
    plant.send(ROWS.messages(200, 300))
    plant.catch_up()
    crash(first)
    plant.send(ROWS.messages(300))
    plant.thread()
    plant.catch_up()
    assert [alert.get("reason") for alert in plant.alerts(stream="m1")][:2] == [None, "reset"]
    assert by_id(plant.alerts()) == alerts_with(plant.model, lambda engine: engine.reset("m1"))


def test_reset_while_no_worker_runs_falls_between_the_same_two_rows(plant, crash, monkeypatch):
    monkeypatch.setattr(resets, "CONFIRM_SECONDS", 0.1)
    crash(plant.thread().wait_until_ready())
    plant.send(ROWS.messages(0, 200))
    assert request_reset(plant) == ["m1"]
    plant.send(ROWS.messages(200))
    plant.thread()
    plant.catch_up()
    assert by_id(plant.alerts()) == alerts_with(plant.model, lambda engine: engine.reset("m1"))


def test_reset_that_was_committed_and_not_published_is_published_by_the_successor(
    plant, crash_before_publishing, monkeypatch
):
    monkeypatch.setattr(resets, "CONFIRM_SECONDS", 0.1)
    crash_before_publishing(start_and_score(plant), lambda: request_reset(plant))
    plant.send(ROWS.messages(200))
    plant.thread()
    plant.catch_up()
    assert by_id(plant.alerts()) == alerts_with(plant.model, lambda engine: engine.reset("m1"))


def test_reset_names_a_group_that_never_ran(embedded, cli):
    embedded.create_topic("pumps.state")
    done = cli("reset", "--brokers", embedded.brokers, "--stream", "m1", ok=False)
    assert (
        'No worker has run in the group "stream-detector". Check --group. Groups here: "pumps".'
        in done.stderr
    )


@pytest.mark.parametrize("how", ["while it runs", "after a crash", "with a crash midway"])
def test_new_model_takes_over_at_the_same_row(plant, crash, crash_before_publishing, how):
    worker, new = start_and_score(plant), make_model(seed=1, lookback=3)
    if how == "after a crash":
        crash(worker)
    if how == "with a crash midway":
        crash_before_publishing(worker, lambda: new.save(plant.path))
    else:
        new.save(plant.path)
    if how == "while it runs":
        wait_for(lambda: worker.metric("model_info", model=new.id))
    plant.send(ROWS.messages(200))
    if how != "while it runs":
        plant.thread()
    plant.catch_up()
    assert len(plant.alerts(reason="model_changed")) == 2
    assert by_id(plant.alerts()) == alerts_with(plant.model, lambda engine: engine.swap(new))


def test_model_with_one_more_sensor_keeps_the_references_and_the_silent_episodes(broker, plant_on):
    plant = plant_on(broker, settling_model(3))
    worker, new = start_and_score(plant, silent_after="500ms"), settling_model(4)
    wait_for(lambda: len(plant.alerts(kind="silent")) == 4)
    new.save(plant.path)
    wait_for(lambda: len(plant.alerts(reason="model_changed")) == 2)
    assert worker.metric("open_episodes", kind="silent") == 4
    plant.send(ROWS.messages(200, 400))
    plant.catch_up()
    assert len(plant.alerts(kind="silent", reason="recovered")) == 4
    firing = {(alert["stream"], alert["model"]) for alert in open_episodes(plant.alerts(kind="anomaly"))}
    assert firing == {("m1", new.id), ("m2", new.id)}


def test_new_threshold_leaves_episodes_open_and_judges_them(plant):
    worker = start_and_score(plant)
    for factor, first, still_open in ((1.1, 200, 2), (1e6, 250, 0)):
        (model := with_threshold(plant.model, factor)).save(plant.path)
        wait_for(lambda: worker.metric("model_info", model=model.id))
        plant.send(ROWS.messages(first, first + 50))
        plant.catch_up()
        assert len(open_episodes(plant.alerts())) == still_open
    assert [alert.get("reason") for alert in plant.alerts(stream="m1")] == [None, "recovered"]


@pytest.mark.parametrize("change", ["model", "reset"])
def test_episode_published_just_before_a_crash_ends_when_the_successor_has_a_change_to_make(
    broker, plant_on, crash, monkeypatch, change
):
    plant, follow = plant_on(broker, partitions=1), Catalogue.follow
    monkeypatch.setattr(resets, "CONFIRM_SECONDS", 0.1)
    with monkeypatch.context() as patch:
        patch.setattr(PeriodicTasks, "run_due", lambda _: None)  # so no offset is committed
        # Nor is a reset seen.
        patch.setattr(Catalogue, "follow", lambda self, timeout=0: timeout and follow(self, timeout))
        first = plant.thread().wait_until_ready()
        if change == "reset":
            request_reset(plant)
        plant.send(ROWS.messages(0, 200))
        wait_for(lambda: len(plant.alerts()) == 2)
        crash(first)
    assert plant.commits()[0][0].offset < plant.alerts()[0]["source"]["offset"]
    if change == "model":
        make_model(seed=1).save(plant.path)
    plant.thread()
    wait_for(lambda: plant.alerts(stream="m1", state="resolved"))
    assert not open_episodes(plant.alerts(stream="m1"))


def test_retire_ends_a_streams_episodes_and_forgets_it_through_a_crash(plant, cli, crash):
    first = start_and_score(plant)
    flags = "--brokers", plant.broker.brokers, "--group", plant.group, "--stream", "m1", "--retire"
    assert cli("reset", *flags).stdout == 'Retired "m1".\n'
    plant.catch_up()
    crash(first)
    plant.send(ROWS.messages(200))
    plant.thread()
    plant.catch_up()
    assert [alert.get("reason") for alert in plant.alerts(stream="m1")][:2] == [None, "retired"]
    assert by_id(plant.alerts()) == alerts_with(plant.model, lambda engine: engine.retire(["m1"]))


def test_model_replaced_100_times_once_by_a_cut_file_leaves_no_old_model_behind(
    broker, plant_on, monkeypatch, caplog
):
    monkeypatch.setattr("stream_detector.kafka.worker.periodic._ROUND_SECONDS", 0)
    plant, loaded, load = plant_on(broker, partitions=1), weakref.WeakSet(), Model.load
    monkeypatch.setattr(Model, "load", lambda path: loaded.add(model := load(path)) or model)
    worker, manifest = plant.thread().wait_until_ready(), plant.model.manifest
    for number in range(100):
        model = Model(manifest.model_copy(update={"training": {"number": number}}), plant.model.arrays)
        if number == 50:
            plant.path.write_bytes(model.to_bytes()[:-100])
            wait_for(lambda: "cut short or altered. Use a good copy. Going on with the model" in caplog.text)
        else:
            model.save(plant.path)
            wait_for(lambda: worker.metric("model_info", model=model.id), pause=0.01)  # noqa: B023
        if number % 10 == 0:
            plant.send(ROWS.messages(number, number + 10))
            plant.catch_up()
    assert worker.metric("rows_total", status="scored") == 4 * (100 - 4)
    caplog.clear()
    gc.collect()
    assert len(loaded) <= 2
