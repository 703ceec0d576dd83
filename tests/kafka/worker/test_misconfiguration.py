"""A mistake in the setup is named, with its fix."""

import logging
import uuid

import pytest

from stream_detector.errors import UserError
from stream_detector.kafka import diagnosis
from tests.support.brokers import wait_for
from tests.support.models import make_model
from tests.support.workers import Rows

ROWS = Rows(4, 50)


def test_two_models_in_one_group_are_reported_once_it_is_no_rolling_change(
    apache, plant_on, caplog, monkeypatch
):
    caplog.set_level(logging.INFO, "stream_detector")
    plant = plant_on(apache)
    first = plant.thread()
    plant.path = plant.folder / "other.model"
    make_model(seed=1).save(plant.path)
    second = plant.thread()
    wait_for(lambda: first.metric("group_models") == second.metric("group_models") == 2)
    assert "as it does during a rolling change" in caplog.text
    assert "its own --group" not in caplog.text
    monkeypatch.setattr(diagnosis, "_ROLLING_SECONDS", 0.5)
    wait_for(lambda: "Give each model its own --group" in caplog.text)
    first.stop()
    wait_for(lambda: second.metric("group_models") == 1)


def test_keys_that_never_repeat_raise_no_silent_alert_and_are_named(plant, caplog):
    plant.send((str(uuid.UUID(int=number)), value) for number, (_, value) in enumerate(ROWS.messages()))
    plant.send(list(ROWS.messages())[::4])
    worker = plant.thread(silent_after="500ms")
    wait_for(lambda: worker.metric("short_lived_streams_total") == 200 and plant.alerts())
    assert [(alert["kind"], alert["stream"]) for alert in plant.alerts()] == [("silent", "m0")]
    [line] = [text for text in caplog.messages if "after a message or two" in text]
    assert "--stream-from" in line


def test_reading_uncommitted_input_is_refused_before_any_topic_is_made(apache, plant_on):
    plant = plant_on(apache)
    with pytest.raises(UserError, match=r"cannot change isolation\.level"):
        plant.thread({"isolation.level": "read_uncommitted"}).outcome.result(60)
    admin = apache.admin()
    assert plant.state_topic not in admin.list_topics(timeout=60).topics


def test_compacted_input_is_named(apache, plant_on, caplog):
    plant = plant_on(apache)
    apache.create_topic(topic := f"{plant.topic}-compacted", config={"cleanup.policy": "compact"})
    plant.thread(topic=topic).wait_until_ready()
    assert f"The topic {topic} is compacted" in caplog.text


def test_output_topic_that_takes_only_tiny_messages_is_refused_at_the_start(apache, plant_on):
    plant = plant_on(apache)
    apache.create_topic(plant.dead_letter_topic, config={"max.message.bytes": "1000"})
    with pytest.raises(UserError, match=r"dead-letters.* only 1,000 bytes\. Raise its max\.message\.bytes"):
        plant.thread().outcome.result(60)


@pytest.mark.parametrize(
    "line",
    [
        "sasl.password: hunter2==",
        "sasl.password hunter2==",
        "sasl.password:hunter2",
        "sasl.password=first half\nhunter2==",
        "security.protocol=SASL_SSL sasl.password=hunter2",
        "security.protocol=SASL_SSL hunter2",
    ],
)
def test_no_text_of_a_malformed_property_is_shown(embedded, cli, line):
    done = cli("watch", "--brokers", embedded.brokers, env={"STREAM_DETECTOR_KAFKA": line}, ok=False)
    assert "--kafka" in done.stderr
    assert "hunter2" not in done.stdout + done.stderr
