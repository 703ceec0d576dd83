"""The rows behind a chart."""

import json
from contextlib import closing

import numpy as np
import pytest

from stream_detector.console import rows as finding
from stream_detector.console.trace import ticks_of, trace
from stream_detector.engine.engine import Engine
from stream_detector.inputs.batch import Partition
from stream_detector.inputs.messages.decoder import Decoder
from stream_detector.kafka.client.reader import Reader
from stream_detector.settings.kafka import Connection
from stream_detector.settings.messages import MessageFormat
from tests.support.alerts import episodes_of
from tests.support.brokers import read, send
from tests.support.models import make_model, mixed
from tests.support.workers import Rows

PARTITION = Partition("sensors", 0)


@pytest.fixture
def found(embedded):
    """Sends a fault on m1 as `messages` spells it, and finds its rows again."""

    def find(model, messages, **settings):
        embedded.create_topic("sensors")
        send(embedded, "sensors", messages(Rows(3, 600, [(1, 300, 600)]).messages()))
        decoder = Decoder(model.schema, MessageFormat(**settings))
        [alert] = Engine(model).process(decoder.decode(PARTITION, read(embedded, "sensors")).batch).alerts
        with closing(Reader(Connection(brokers=embedded.brokers), "g")) as reader:
            rows = finding.StreamRows(reader, decoder, PARTITION, "m1")
            return alert, rows.around(alert.source.offset, until_now=True)

    return find


def in_a_field(messages):
    return (
        (str(n), json.dumps({"unit": key, **json.loads(value)})) for n, (key, value) in enumerate(messages)
    )


@pytest.mark.parametrize(
    ("time_kind", "messages", "settings"),
    [("date", list, {}), ("none", list, {}), ("date", in_a_field, {"stream_from": "unit"})],
)
def test_a_trace_has_the_alerts_own_figures_and_goes_on_until_now(found, time_kind, messages, settings):
    model = make_model(time_kind=time_kind)
    alert, (batches, skipped) = found(model, messages, **settings)
    [episode], sensor = episodes_of(alert.model_dump(mode="json")).all(), alert.sensors[0]
    traced = trace(model, episode, batches, [sensor.name])
    [at] = np.flatnonzero(traced.time == ticks_of(alert.time))
    assert (traced.exact, skipped, len(traced.time)) == (True, False, pytest.approx(600, abs=10))
    assert traced.score[at] == np.float32(alert.score)
    assert (traced.actual[at, 0], traced.expected[at, 0]) == pytest.approx(
        (sensor.value, sensor.expected), abs=1e-3
    )


def test_when_too_much_has_come_since_the_alert_the_middle_is_left_out(found, monkeypatch):
    for name, value in {"_ROWS": 50, "_BLOCK": 150, "_RUN": 150}.items():
        monkeypatch.setattr(finding, name, value)
    alert, (batches, skipped) = found(make_model(), list)
    offsets = np.concatenate([batch.position for batch in batches])
    assert (skipped, len(offsets), offsets[-1]) == (True, 150, 1798)
    assert alert.source.offset in offsets
    assert (np.diff(offsets) > 0).all()


def test_a_trace_is_that_of_the_member_which_alerted(found):
    model = mixed({"fan": make_model(["rpm", "s3"]), "pump": make_model()})
    alert, (batches, _) = found(model, list)
    [episode], sensor = episodes_of(alert.model_dump(mode="json")).all(), alert.sensors[0]
    traced = trace(model, episode, batches, [sensor.name])
    [at] = np.flatnonzero(traced.time == ticks_of(alert.time))
    assert (traced.exact, traced.member) == (True, 1)
    assert traced.expected[at, 0] == pytest.approx(sensor.expected, abs=1e-3)
