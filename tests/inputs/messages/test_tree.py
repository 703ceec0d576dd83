"""Rows and readings in lists, long tags, marks of quality, and the choice among several times."""

import pytest

from stream_detector.inputs.messages import Reason
from stream_detector.inputs.messages.decoded import MAX_ROWS
from tests.support.messages import GATEWAYS, SENT_MS, decode, reasons, rows_of, schema_of

T = 1_772_323_200
ROWS = [
    (f"pump-{i % 3}", T + i, {"pressure": None if i == 5 else 4.1 + i / 7, "temperature": 71.5})
    for i in range(20)
]


def read(message, key=b"pump-1", schema=None, **settings):
    """Each row's stream, seconds after T, and values."""
    decoded = decode([message], schema, key, **settings)
    assert not decoded.rejects
    return [(stream, time / 10**6 - T, values) for _, stream, time, values, *_ in rows_of(decoded.batch)]


def readings(*tags, **around):
    return {"ts": T, "values": [{"id": tag, "v": value} for value, tag in enumerate(tags, 1)], **around}


@pytest.mark.parametrize("shape", GATEWAYS)
def test_each_gateway_gives_the_same_rows_with_no_setting(shape):
    keys, values = zip(*GATEWAYS[shape](ROWS), strict=True)
    decoded = decode(values, schema_of(stream="machine"), list(keys))
    assert not decoded.rejects
    assert [row[1:4] for row in rows_of(decoded.batch)] == [
        (s, t * 10**6, list(r.values())) for s, t, r in ROWS
    ]


def test_a_row_takes_its_stream_and_time_from_the_nearest_place():
    machines = [{"machine": "a", "rows": [{"pressure": 1}, {"pressure": 2, "time": T + 2}], "ts": T + 1}]
    message = {"machine": "gateway", "time": T, "machines": [*machines, {"rows": [{"pressure": 3}]}]}
    found = read(message, None, schema_of(stream="machine"))
    assert found == [("a", 1, [1, None]), ("a", 2, [2, None]), ("gateway", 0, [3, None])]


def test_readings_of_several_times_make_a_row_for_each():
    series = [
        {"name": name, "points": [{"t": T + i, "v": i} for i in range(2)]}
        for name in ("pressure", "temperature")
    ]
    assert read({"series": series}) == [("pump-1", 0, [0, 0]), ("pump-1", 1, [1, 1])]


def test_a_tag_that_is_renamed_after_many_messages_is_named_in_the_log(caplog):
    decode([readings("pressure", "temperature")] * 50 + [readings("pressure", "temp")])
    assert "no field for 'temperature'" in caplog.text.replace('"', "'")


def test_a_list_beside_a_rows_own_sensors_is_passed_over():
    assert read({"time": T, "pressure": 1, "alarms": [{"temperature": 9}]}) == [("pump-1", 0, [1, None])]


def test_two_lists_with_the_same_sensors_are_refused():
    assert reasons(decode([{"a": [{"pressure": 1}], "b": [{"pressure": 2}]}])) == {0: Reason.AMBIGUOUS}


def test_the_objects_in_a_messages_lists_are_limited():
    many = {"rows": [{"pressure": 1}] * (MAX_ROWS // 2 + 1)}
    assert reasons(decode([{"all": [many, many]}])) == {0: Reason.TOO_LARGE}


@pytest.mark.parametrize(
    ("key", "settings", "streams"),
    [
        (None, {}, ["L1.Pump1", "L1.Pump2"]),
        ("gateway", {}, ["gateway/L1.Pump1", "gateway/L1.Pump2"]),
        ("pump-1", {}, ["pump-1", "pump-1/L1.Pump2"]),
        ("gateway", {"stream_from": "tag-prefix"}, ["L1.Pump1", "L1.Pump2"]),
    ],
)
def test_a_long_tag_gives_the_machine_and_the_sensor(key, settings, streams):
    message = readings("L1.Pump1.pressure", "L1.Pump2.pressure", "L1.Pump1.Temperature", "L1.Pump1.flow")
    assert read(message, key, **settings) == [(streams[0], 0, [1, 3]), (streams[1], 0, [2, None])]


def test_with_one_tag_a_row_another_machines_tag_is_never_the_keys_sensor():
    message = readings("temperature", "Room.temperature", "L1.Pump1.pressure")
    assert decode([message], keys="pump-1", tag_from="id").batch.tag.tolist() == [1, -1, 0]
    assert decode([message], schema_of(tag="tag", value="value"), "pump-1").batch.tag.tolist() == [1, -1, 0]


@pytest.mark.parametrize(
    ("mark", "bad"),
    [
        ({"q": False}, True), ({"q": True}, False), ({"quality": "Bad_NotConnected"}, True),
        ({"quality": "Good"}, False),
        ({"quality": 0}, True), ({"quality": 24}, True), ({"quality": 192}, False), ({"q": 1}, False),
        ({"StatusCode": 0}, False), ({"StatusCode": 0x80310000}, True), ({"status": -(2**31)}, True),
        ({"StatusCode": {"Code": 0x40000000, "Symbol": "Uncertain"}}, False), ({"isValid": False}, True),
        ({"properties": {"Quality": {"type": "Int32", "value": 0}}}, True), ({"status": False}, False),
        ({"qualityCode": "0"}, False), ({"qualityCode": 0}, True), ({"quality": "0"}, True),
        ({"success": False}, True), ({"isNull": True}, True), ({"is_null": False}, False),
    ],
)  # fmt: skip
def test_a_reading_that_is_marked_as_bad_is_missing_wherever_it_lies(mark, bad):
    value = None if bad else 0
    wrapped = {"ts": T, "pressure": {"value": 0, **mark}, "temperature": 2}
    beside = {"ts": T, "pressure": 0, "temperature": 2} | {
        f"pressure_{name}": cell for name, cell in mark.items()
    }
    listed = {"ts": T, "all": [{"n": "pressure", "v": 0, **mark}, {"n": "temperature", "v": 2}]}
    assert [read(message)[0][2] for message in (wrapped, beside, listed)] == [[value, 2]] * 3
    assert read({"ts": T, "tag": "pressure", "value": 0, **mark}, tag_from="tag")[0][2] == [value]
    assert read({"ts": T, "tag": "pressure", "x": 0, **mark}, tag_from="tag", value_from="x")[0][2] == [value]
    assert read(wrapped, quality_from="none")[0][2] == [0, 2]


def test_a_bad_mark_counts_after_many_good_ones():
    rows = [
        {"fields": {"Quality": q, "pressure": 0}, "timestamp": T}
        for q in ["OK (0x0)"] * 99 + ["x (0x808C0000)"]
    ]
    assert [row[3][0] for row in rows_of(decode(rows).batch)] == [0] * 99 + [None]


def test_a_rows_other_fields_are_not_taken_for_marks():
    row = {"time": T, "pressure": 1, "temperature": 2}
    assert read(row | {"q": 0, "status": "bad", "quality": 0, "air_quality": "bad"})[0][2] == [1, 2]
    assert read(row | {"quality": "bad"}, schema=schema_of(keep="quality"))[0][2] == [1, 2]
    assert read(row | {"health": 0}, quality_from="health")[0][2] == [None, None]


@pytest.mark.parametrize(
    "times",
    [
        {"time": 8123, "timestamp": T},
        {"time": "8123", "meta": {"createdAt": "2026-03-01T00:00:00Z"}},
        {"ts": 17, "timestamp": T * 1000},
        {"t": 21.5, "ts": T},
        {"ts": T, "service": {"time": T - 99}},
    ],
)
def test_of_several_times_the_plausible_one_is_taken(times):
    assert read({"pressure": 1, **times})[0][1] == 0


def test_the_code_of_a_failed_reading_is_no_reading():
    assert read({"ts": T, "values": {"pressure": 1}, "errors": {"temperature": 3002}})[0][2] == [1, None]


def test_opentelemetrys_gauges_are_read():
    points = [{"timeUnixNano": str(T * 10**9), "asDouble": 2.5}]
    metrics = [{"name": "pressure", "gauge": {"dataPoints": points}}]
    assert read({"resourceMetrics": [{"scopeMetrics": [{"metrics": metrics}]}]}) == [
        ("pump-1", 0, [2.5, None])
    ]


def test_text_around_whole_rows_names_no_machine():
    message = {"ts": T, "alarm": "L1.Pump2.pressure", "rows": [{"pressure": 1, "temperature": 2}]}
    assert read(message) == [("pump-1", 0, [1, 2])]


def test_a_small_t_is_no_time():
    assert read({"pressure": 1, "t": 21.5})[0][1] == pytest.approx(SENT_MS / 1000 - T)


def test_readings_with_times_of_their_own_give_their_row_the_latest():
    message = {"pressure": {"v": 1, "ts": T + 2}, "temperature": {"v": 2, "ts": T}}
    assert read(message) == [("pump-1", 2, [1, 2])]


@pytest.mark.parametrize("key", ['{"id": 17}', "Struct{id=17}", {"schema": {}, "payload": {"id": 17}}])
def test_a_key_that_is_a_record_yields_to_the_models_stream_column(key):
    row, schema = {"time": T, "pressure": 1, "machine": "a"}, schema_of(stream="machine")
    assert read(row, key, schema)[0][0] == "a"
    assert "17" in read(row, key, schema, stream_from="key")[0][0]


def test_connects_decimals_are_numbers():
    decimal = {"type": "bytes", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "3"}}
    variable = {"type": "struct", "name": "io.debezium.data.VariableScaleDecimal", "field": "temperature"}
    after = {"type": "struct", "field": "after", "fields": [decimal | {"field": "pressure"}, variable]}
    row = {"pressure": "AAnE", "temperature": {"scale": 1, "value": "/Xs="}, "time": T}
    message = {"schema": {"type": "struct", "fields": [after]}, "payload": {"after": row}}
    assert read(message) == [("pump-1", 0, [2.5, -64.5])]
