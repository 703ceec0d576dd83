import pytest

from stream_detector.errors import UserError, quoted
from stream_detector.settings.columns import Columns
from stream_detector.settings.files import FileFormat
from stream_detector.settings.kafka import Connection
from stream_detector.settings.sources import load_settings, validated


@pytest.fixture
def config(tmp_path):
    def write(text):
        (tmp_path / "settings.yaml").write_text(text)
        return tmp_path / "settings.yaml"

    return write


def test_a_flag_beats_a_variable_which_beats_the_file(config, monkeypatch):
    monkeypatch.setenv("STREAM_DETECTOR_STREAM", "variable")
    monkeypatch.setenv("STREAM_DETECTOR_LABEL", "variable")
    path = config(
        "stream: file\nlabel: file\nreset-on: file\nignore: [a, b]\nalert_topic: of another command"
    )
    (columns,) = load_settings([Columns], {"stream": "flag"}, path)
    assert (columns.stream, columns.label, columns.reset_on) == ("flag", "variable", "file")
    assert columns.ignore == ("a", "b")


def test_client_properties_are_merged_from_every_source(config, monkeypatch):
    monkeypatch.setenv("STREAM_DETECTOR_KAFKA", "sasl.password=a=b;c")
    (connection,) = load_settings(
        [Connection], {"kafka": ["x=2"]}, config("brokers: b:1\nkafka: {x: 1, y: 3}")
    )
    assert connection.kafka == {"x": "2", "y": "3", "sasl.password": "a=b;c"}


def test_values_in_the_file_are_taken_as_they_are_written(config):
    text = "brokers: b:1\nkafka: {sasl.password: 0123}\nstream: 1.10\nlabel: on\nkeep: [2026-13-45, 12:30]"
    columns, connection = load_settings([Columns, Connection], {}, config(f"{text}\nrecords: yes\ntag:"))
    assert connection.kafka == {"sasl.password": "0123"}
    assert columns == Columns(stream="1.10", label="on", keep=["2026-13-45", "12:30"], records=True)


@pytest.mark.parametrize("zone", ["Europe/Olso", "localtime", "Factory"])
def test_a_zone_that_times_cannot_be_converted_from_is_refused(zone):
    with pytest.raises(UserError, match="--timezone: expected a zone"):
        validated(FileFormat, {"timezone": zone})


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("lable: y", 'unknown option "lable". Closest: "label"'),
        ("- a", "name: value"),
        ("kafka:\n  sasl.password: hunter2: [", "not valid YAML at line 2"),
        ("brokers: b:1\nkafka: [hunter2]", "--kafka: expected KEY=VALUE"),
        ("label: y", "--brokers is required"),
        ("where: a>1 and b>2", "--where: > compares with one number"),
        ("resample: soon", "--resample: expected a duration"),
    ],
)
def test_a_wrong_setting_is_named_and_its_value_is_not_shown(config, text, said):
    with pytest.raises(UserError, match=said) as caught:
        load_settings([Columns, Connection], {}, config(text))
    assert "hunter2" not in str(caught.value)


def test_quoted_text_cannot_forge_a_line_or_steer_a_terminal():
    assert quoted('é"\n\x1b[2J\x9b\u202e') == '"é\\"\\n\\u001b[2J\\x9b\\u202e"'


def test_properties_may_hold_comments(monkeypatch):
    monkeypatch.setenv("STREAM_DETECTOR_KAFKA", "# Required, with key=value\nsasl.password=a#b\n\n  ! note")
    [connection] = load_settings([Connection], {"brokers": "127.0.0.1:1"}, None)
    assert connection.kafka == {"sasl.password": "a#b"}
