import pytest
from confluent_kafka import TopicPartition

from stream_detector.errors import UserError
from stream_detector.kafka.client.clients import new_consumer, reach
from stream_detector.kafka.tools.check import check
from stream_detector.kafka.tools.examine import examine
from stream_detector.settings.kafka import Connection
from stream_detector.settings.messages import MessageFormat
from tests.support.brokers import read, send
from tests.support.messages import SHAPES, as_bytes, messages_of
from tests.support.models import make_model

SECONDS = 1_772_348_400


@pytest.fixture(scope="module")
def model():
    return make_model(["pressure", "temperature"], interval=60)


def readings(step=60, **changes):
    return [{"time": SECONDS + i * step, "pressure": 50, "temperature": 51, **changes} for i in range(10)]


def problems(model, messages, **settings):
    lines, usable, *_ = examine(model, MessageFormat(**settings), messages)
    return " ".join(text for heading, text in lines if heading == "Problem"), usable


def test_it_shows_the_mapping_and_leaves_kafka_as_it_was(model, embedded, capsys):
    embedded.create_topic("sensors", 1)
    rows = [("pump-7", SECONDS + 60 * i, {"pressure": 49 + i, "temperature": 50, "rpm": 1}) for i in range(3)]
    send(embedded, "sensors", [(None, as_bytes(value)) for _, value in SHAPES["telegraf"](rows)])
    connection = Connection(brokers=embedded.brokers)
    check(model, connection, ["sensors"], MessageFormat())
    assert capsys.readouterr().out.splitlines() == [
        "Topic sensors",
        "  Messages  3 read: 3 rows",
        '  Streams   1, from the key, or else "tags.host": "pump-7"',
        '  Time      from "timestamp": 2026-03-01T07:00:00Z to 2026-03-01T07:02:00Z',
        "  Rate      a row every 60 s; the model's interval is 60 s",
        "  Matched   2 of 2 sensors",
        '            "pressure"     49 to 51 (trained on 46 to 54), from "fields.pressure"',
        '            "temperature"  50 to 50 (trained on 46 to 54), from "fields.temperature"',
        '  Extra     "fields.rpm", "name" (not read)',
        "  Result    The messages fit the model.",
    ]
    assert list(reach(connection).topics) == ["sensors"]
    assert len(read(embedded, "sensors")) == 3
    with new_consumer(connection, {"group.id": "stream-detector"}) as consumer:
        assert consumer.committed([TopicPartition("sensors", 0)], 60)[0].offset < 0


def test_it_fails_when_nothing_would_be_scored(model, embedded, cli, tmp_path):
    embedded.create_topic("sensors", 1)
    send(embedded, "sensors", [(b"a", b'{"p": 1}')])
    model.save(tmp_path / "model")
    done = cli(
        "run", tmp_path / "model", "--brokers", embedded.brokers, "--topic", "sensors", "--check", ok=False
    )
    assert 'No message on "sensors"' in done.stderr
    assert "1 would be dead letters (no_sensors)" in done.stdout


@pytest.mark.parametrize(
    ("values", "said", "usable"),
    [
        (readings(temperature=124), '100% of "temperature" lies far outside its training range, at about 124', True),
        (readings(temperature="Bad"), '"temperature" is never a number', True),
        (readings(step=-60), "older than the one before", True),
        (readings(time=None), "10 rows have no time", False),
        ([{"pressure": 50, "Temperatur": 50}], "Sensors are missing", True),
        ([], "no message", False),
    ],
)  # fmt: skip
def test_each_misfit_is_named(model, values, said, usable):
    found = problems(model, messages_of(values))
    assert said in found[0]
    assert found[1] == usable


@pytest.mark.parametrize(("step", "said"), [(1, "much faster"), (600, "much more slowly")])
def test_another_rate_is_noted(model, step, said):
    assert said in dict(examine(model, MessageFormat(), messages_of(readings(step)))[0])["Note"]


def test_keyless_and_split_streams_are_named(model):
    assert problems(model, messages_of(readings(), keys=None))[1] is False
    spread = messages_of(readings(), None) + messages_of(readings(), None, partition=1)
    assert "several partitions" in problems(model, spread, stream_from="topic")[0]


def test_with_one_tag_a_message_a_tag_that_never_comes_is_missing(model):
    values = [{"ts": SECONDS + i, "tag": tag, "value": 50} for i in range(5) for tag in ("pressure", "TT-1")]
    lines, usable, *_ = examine(model, MessageFormat(tag_from="tag"), messages_of(values))
    assert usable
    assert ("Missing", '"temperature"') in lines
    assert ("Extra", "5 readings of tags that the model lacks") in lines
    assert problems(model, messages_of(values), tag_from="tag", field={"temperature": "TT-1"}) == ("", True)


def test_a_stopped_machine_is_no_problem_when_the_model_skips_it():
    model = make_model(["pressure", "temperature"], interval=60, where="pressure>10")
    rows = [*readings()[:5], *readings(pressure=0)[5:]]
    assert problems(model, messages_of(rows)) == ("", True)
    assert "--where" in problems(model, messages_of(rows[5:]))[0]


def test_one_tag_a_message_is_refused_for_a_model_that_cannot_assemble_rows():
    messages = messages_of([{"tag": "s0", "value": 50}])
    with pytest.raises(UserError, match="trained with --time"):
        examine(make_model(time_kind="none"), MessageFormat(tag_from="tag"), messages)
