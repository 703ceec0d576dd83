import logging
import re
from pathlib import Path

import numpy as np
import pytest

from stream_detector.errors import UserError
from stream_detector.inputs.batch import NO_TIME
from stream_detector.inputs.messages import Decoder, Reason
from stream_detector.inputs.messages.decoded import (
    MAX_DEPTH,
    MAX_FIELDS,
    MAX_MESSAGE_BYTES,
    MAX_ROWS,
    MAX_STREAM_LENGTH,
)
from stream_detector.settings.messages import MessageFormat
from tests.support.messages import (
    PARTITION,
    SENT_MS,
    SHAPES,
    decode,
    messages_of,
    reasons,
    rows_of,
    schema_of,
)

SECONDS = 1_772_348_400
TICKS = SECONDS * 10**6
GOOD = {"time": "2026-03-01T07:00:00Z", "pressure": 4.1, "temperature": 71.5}


def values_of(decoded):
    return [row[3] for row in rows_of(decoded.batch)]


def streams_of(decoded):
    return decoded.batch.stream_column().to_list()


@pytest.mark.parametrize("shape", SHAPES)
def test_each_shape_gives_the_same_rows_with_no_setting(shape):
    rows = [
        (f"pump-{i % 3}", SECONDS + i, {"pressure": 4.1 + i / 7, "temperature": None if i == 5 else 71.5})
        for i in range(40)
    ]
    keys, values = zip(*SHAPES[shape](rows), strict=True)
    decoded = decode(values, keys=list(keys))
    assert not decoded.rejects
    assert sorted((row[1:4] for row in rows_of(decoded.batch)), key=lambda row: row[1]) == [
        (s, t * 10**6, list(r.values())) for s, t, r in rows
    ]


def test_no_messages_give_an_empty_batch():
    batch = decode([], schema_of(keep="lot", stream="machine")).batch
    assert (batch.values.shape, batch.extras.shape, len(batch)) == ((0, 2), (0, 1), 0)


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ("null", None), ('"NaN"', None), ("NaN", None), ('"Bad"', None), ('""', None), ("1e999", None),
        ("-Infinity", None), ('"inf"', None), ("[4.1]", None), ("{}", None), ("1" + "0" * 400, None), ("-200", None),
        ('"71.5"', 71.5), ('" 71,5 "', 71.5), ('"1.234"', 1.234), ("true", 1), ('"false"', 0), ("7", 7),
        ("1e308", 1e308), ("1" + "0" * 40, 1e40),
    ],
)  # fmt: skip
def test_a_reading_is_a_number_or_missing_and_leaves_its_neighbours_alone(written, read):
    odd = f'{{"time": 1772348400, "pressure": {written}, "temperature": 1}}'
    decoded = decode([GOOD, odd, {**GOOD, "pressure": "Bad"}], schema_of(file_format={"missing": "-200"}))
    assert values_of(decoded) == [[4.1, 71.5], [read, 1], [None, 71.5]]


def test_a_number_in_text_follows_the_decimal_mark_of_the_history():
    message = {"pressure": "1,234", "temperature": "1.234"}
    assert values_of(decode([message], schema_of(file_format={"decimal": "comma"}))) == [[1.234, 1.234]]
    assert values_of(decode([message])) == [[None, 1.234]]


def test_order_case_spaces_and_extra_fields_make_no_difference():
    other = {
        "x": [1, {"y": 2}],
        " TEMP_erature": 71.5,
        "Pressure": 4.1,
        "z": {"k": "v"},
        "Time": GOOD["time"],
    }
    first, second = rows_of(decode([GOOD, other]).batch)
    assert first[1:] == second[1:]


def test_an_absent_sensor_is_missing_and_is_named_in_the_log_once(caplog):
    with caplog.at_level(logging.WARNING):
        decoded = decode([GOOD, *[{"time": 1, "pressure": 1, "temperatur": 2}] * 200])
    assert values_of(decoded)[1] == [1, None]
    (line,) = caplog.messages
    assert '"temperature"' in line
    assert '"temperatur"' in line
    assert "--field temperature=" in line


def test_a_row_of_nulls_is_a_row_but_a_message_without_sensors_is_refused():
    decoded = decode([GOOD, {**GOOD, "pressure": None, "temperature": None}, {"time": GOOD["time"]}, {}])
    assert values_of(decoded) == [[4.1, 71.5], [None, None]]
    assert reasons(decoded) == {2: Reason.NO_SENSORS, 3: Reason.NO_SENSORS}


def test_bad_messages_are_named_and_the_rest_is_read():
    bad = [
        b"\xff\xfe",
        b"",
        b'{"pressure": 4',
        b"4.1",
        b"[]",
        b"null",
        b'{"pressure":1,"x":"\\ud800"}',
        b"\0\0\0\0\1x",
    ]
    decoded = decode([GOOD, *bad, None, GOOD])
    assert decoded.batch.position.tolist() == [0, 10]
    assert decoded.tombstones == 1
    assert list(reasons(decoded).values()) == ["not_json"] * 3 + ["wrong_shape"] * 3 + ["not_json"] * 2
    assert "--schema-registry" in decoded.rejects[-1].detail
    assert all(reject.detail.isprintable() for reject in decoded.rejects)


def test_a_byte_order_mark_is_skipped():
    assert values_of(decode(['\ufeff{"pressure": 1}'])) == [[1, None]]


def test_two_fields_of_one_name_are_refused_until_one_is_chosen():
    nested = {"motor": {"temperature": 71.5, "pressure": 4.1}, "room": {"temperature": 19.2}}
    (reject,) = decode([nested]).rejects
    assert reject.reason == Reason.AMBIGUOUS
    assert "--field temperature=" in reject.detail
    assert values_of(decode([nested], field={"Temperature": "motor.temperature"})) == [[4.1, 71.5]]
    assert values_of(decode([nested], schema_of(("room.temperature", "Motor Temperature")))) == [[19.2, 71.5]]


def test_an_inner_field_never_stands_in_for_an_absent_sensor():
    room = {"room": {"temperature": 19.2}}
    decoded = decode([{**GOOD, **room}, {"pressure": 4.1, **room}])
    assert values_of(decoded) == [[4.1, 71.5], [4.1, None]]


def test_sensors_whose_names_differ_only_in_case_stay_apart():
    assert values_of(decode([{"a": 1, "A": 2}, {"A": 2}], schema_of(("A", "a")))) == [[2, 1], [2, None]]


def test_a_mapping_for_a_column_that_the_model_lacks_is_refused():
    with pytest.raises(UserError, match='Closest: "pressure"'):
        Decoder(schema_of(), MessageFormat(field={"presure": "p"}))


def test_rows_from_reads_one_part_of_a_change_event_or_a_list():
    event = {"schema": {}, "payload": {"before": {**GOOD, "pressure": 0}, "after": GOOD}}
    decoded = decode([event, {"after": [GOOD, GOOD]}, GOOD], rows_from="after")
    assert [(row[0], row[3][0]) for row in rows_of(decoded.batch)] == [(0, 4.1), (1, 4.1), (1, 4.1)]
    assert reasons(decoded) == {2: Reason.WRONG_SHAPE}


def test_a_batch_keeps_its_good_rows_and_passes_over_other_measurements():
    cpu = {"name": "cpu", "fields": {"idle": 99}}
    decoded = decode(
        [{"metrics": [cpu, GOOD]}, [GOOD, 7, GOOD], {"metrics": [cpu]}, [{**GOOD, "time": "x"}, GOOD]]
    )
    assert decoded.batch.position.tolist() == [0, 1, 1, 3]
    assert reasons(decoded) == {1: Reason.WRONG_SHAPE, 2: Reason.NO_SENSORS, 3: Reason.BAD_TIME}


@pytest.mark.parametrize(
    ("written", "ticks"),
    [
        ("2026-03-01T08:00:00.250+01:00", TICKS + 250_000), ("2026-03-01T07:00:00.2500009Z", TICKS + 250_000),
        ("2026-03-01 07:00:00", TICKS), ("1 Mar 2026 07:00", TICKS), ("2300-01-01T00:00:00.000001Z", 10413792000000001),
        (SECONDS, TICKS), (SECONDS + 0.25, TICKS + 250_000), (SECONDS * 1000 + 1, TICKS + 1000),
        (TICKS * 1000 + 1999, TICKS + 1), (str(SECONDS), TICKS), (None, NO_TIME),
        ("2026-03-01 07.30", TICKS + 1800 * 10**6),
    ],
)  # fmt: skip
def test_a_time_is_read_the_same_alone_and_among_others(written, ticks):
    message = {**GOOD, "time": written}
    assert decode([message]).batch.time.tolist() == [ticks]
    assert decode([GOOD, message, {**GOOD, "time": 1.5}]).batch.time.tolist() == [TICKS, ticks, 1_500_000]


def test_times_follow_what_the_model_remembers_and_may_lie_in_two_fields():
    schema = schema_of(time="Date,Time", file_format={"day_first": True, "timezone": "Europe/Oslo"})
    messages = [
        {"pressure": 1, "date": "01/03/2026", "time": "08:00"},
        {"pressure": 1, "ts": "2026-03-01T08:00"},
        GOOD,
    ]
    assert decode(messages, schema).batch.time.tolist() == [TICKS] * 3


def test_an_unreadable_or_ambiguous_time_is_refused():
    decoded = decode(
        [
            {**GOOD, "time": "01/03/2026 08:00"},
            {**GOOD, "time": True},
            {"pressure": 1, "ts": 1, "timestamp": 2},
        ]
    )
    assert reasons(decoded) == {0: Reason.BAD_TIME, 1: Reason.BAD_TIME, 2: Reason.AMBIGUOUS}


def test_the_time_comes_from_kafka_when_asked_or_when_there_is_no_field():
    messages = [{**GOOD, "at": SECONDS + 1}, {"pressure": 1}]
    assert decode(messages).batch.time.tolist() == [TICKS, SENT_MS * 1000]
    assert decode(messages, time_from="kafka").batch.time.tolist() == [SENT_MS * 1000] * 2
    assert decode(messages, time_from="at").batch.time.tolist() == [TICKS + 10**6, NO_TIME]


def test_a_counter_is_never_taken_from_a_clock():
    schema = schema_of(time_kind="counter", time="cycle")
    assert decode([{**GOOD, "cycle": 12}, GOOD], schema).batch.time.tolist() == [12 * 10**6, NO_TIME]
    assert decode([GOOD], schema_of(time_kind="none")).batch.time.tolist() == [NO_TIME]
    with pytest.raises(UserError, match="counter"):
        Decoder(schema, MessageFormat(time_from="kafka"))


def test_the_stream_comes_from_the_key_a_field_or_the_topic():
    messages = [{**GOOD, "machine": 7, "site": {"name": "north"}}] * 2 + [GOOD]
    keys, schema = [b"k", None, b""], schema_of(stream="machine")
    assert streams_of(decode(messages, schema, keys)) == ["k", "7", None]
    assert streams_of(decode(messages, schema, keys, stream_from="key")) == ["k", None, None]
    assert streams_of(decode(messages, schema, keys, stream_from="topic")) == ["sensors"] * 3
    assert streams_of(decode(messages, schema, keys, stream_from="site.name,machine")) == [
        "north/7",
        "north/7",
        None,
    ]


def test_one_key_never_stands_for_the_several_machines_of_a_batch():
    batch = {"metrics": [{"tags": {"host": host}, "fields": {"pressure": 1}} for host in "ab"]}
    decoded = decode([batch, batch, batch["metrics"][:1]], keys=[None, "agent", "pump"])
    assert streams_of(decoded) == ["a", "b", "pump"]
    assert reasons(decoded) == {1: Reason.AMBIGUOUS}
    assert streams_of(decode([batch], keys="agent", stream_from="host")) == ["a", "b"]


def test_a_bare_nan_is_missing_and_the_same_letters_in_a_text_stay():
    messages = ['{"pressure": NaN, "temperature": 1, "id": "%s"}' % text for text in ("a", "NaN", "a NaN b")]  # noqa: UP031
    assert [row[3:5] for row in rows_of(decode(messages, schema_of(keep="id")).batch)] == [
        ([None, 1], (text,)) for text in ("a", "NaN", "a NaN b")
    ]


def test_a_model_of_one_tag_rows_reads_whole_rows_when_told_to():
    schema = schema_of(tag="tag", value="value")
    assert "--tag-from none" in decode([GOOD], schema).rejects[0].detail
    assert rows_of(decode([GOOD], schema, tag_from="none").batch)[0][3:] == ([4.1, 71.5], (), None)


def test_keys_in_an_envelope_or_in_binary_give_distinct_ids():
    keys = [
        {"schema": {"type": "string"}, "payload": "pump-7"},
        {"schema": {}, "payload": {"a": "x", "b": 2}},
        b"\xfe",
        b"\xff",
        b"{",
    ]
    assert streams_of(decode([GOOD] * 5, keys=keys)) == ["pump-7", "x/2", "\\xfe", "\\xff", "{"]


def test_kept_and_compared_columns_are_text_as_in_a_file():
    cells = [" A7 ", 7, 7.0, 1.5, True, 2**70, "", None]
    schema = schema_of(keep="id,pressure", where="kind==pump")
    extras = decode(
        [{**GOOD, "id": cell, "kind": "pump"} for cell in cells] + [{"temperature": 1}], schema
    ).batch.extras
    assert extras["id"].to_list() == ["A7", "7", "7", "1.5", "true", str(2**70), None, None, None]
    assert extras.row(0) == ("A7", "4.1", "pump")
    assert extras.row(-1) == (None, None, None)


@pytest.mark.parametrize(
    ("columns", "settings"), [({"tag": "Tag", "value": "Reading"}, {}), ({}, {"tag_from": "tag"})]
)
def test_one_tag_messages_give_tag_indexes(columns, settings):
    readings = [("Temperature", 71.5), ("PT-101", "4.1"), ("flow", 2), ("PT-101", "Bad"), (None, 1)]
    messages = [{"tag": tag, "value": value, "ts": SECONDS} for tag, value in readings] + [{"value": 1}]
    decoded = decode(messages, schema_of(**columns), field={"pressure": "PT-101"}, **settings)
    assert decoded.batch.tag.tolist() == [1, 0, -1, 0, -1]
    np.testing.assert_array_equal(decoded.batch.values, [[71.5], [4.1], [2], [np.nan], [1]])
    assert reasons(decoded) == {5: Reason.WRONG_SHAPE}


def nested(depth, start, end):
    return '{"pressure": 1, "x":' + start * (depth - 1) + "1" + end * (depth - 1) + "}"


@pytest.mark.parametrize("brackets", [("[", "]"), ('{"x":', "}")])
def test_nesting_is_limited(brackets):
    decoded = decode([nested(depth, *brackets) for depth in (MAX_DEPTH, MAX_DEPTH + 1, 200_000)])
    assert reasons(decoded) == {1: Reason.TOO_DEEP, 2: Reason.TOO_DEEP}


def test_size_rows_fields_and_names_are_limited():
    fits = b'{"pressure": 1}'.ljust(MAX_MESSAGE_BYTES)
    decoded = decode(
        [
            fits,
            fits + b" ",
            [{}] * (MAX_ROWS + 1),
            {**GOOD, "x" * 600: {"y" * 600: 1}},
            dict.fromkeys(range(MAX_FIELDS + 1)),
        ]
    )
    assert reasons(decoded) == dict.fromkeys([1, 2, 3, 4], Reason.TOO_LARGE)


def test_the_length_of_a_stream_id_is_limited():
    longest = "k" * MAX_STREAM_LENGTH
    decoded = decode(
        [GOOD, GOOD, {**GOOD, "machine": longest + "k"}],
        schema_of(stream="machine"),
        [longest, longest + "k", None],
    )
    assert streams_of(decoded) == [longest]
    assert reasons(decoded) == {1: Reason.KEY_TOO_LONG, 2: Reason.KEY_TOO_LONG}


def test_every_example_in_the_manual_gives_the_same_row_and_every_reason_is_listed():
    page = (Path(__file__).parents[3] / "docs" / "messages.md").read_text()
    examples = re.findall(r"```json\n(.*?)```", page, re.DOTALL)
    assert [row[2:4] for row in rows_of(decode(examples).batch)] == [(TICKS, [2.5, 64.5])] * 7
    assert all(f"| `{reason}` |" in page for reason in Reason)


def test_rows_keep_their_offsets_across_a_hole():
    messages = messages_of([GOOD] * 5)
    batch = Decoder(schema_of(), MessageFormat()).decode(PARTITION, messages[1:2] + messages[3:]).batch
    assert batch.position.tolist() == [1, 3, 4]
