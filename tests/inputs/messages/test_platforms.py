"""Payloads of IoT platforms are read by the general rules, or refused with advice that reads them."""

import pytest

from stream_detector.inputs.messages import Reason
from stream_detector.inputs.messages.survey import Survey
from stream_detector.kafka.tools.advice import advise
from stream_detector.kafka.tools.captured_columns import reading_roles
from stream_detector.kafka.tools.examine import examine
from stream_detector.settings.messages import MessageFormat
from tests.support.messages import PARTITION, SENT_MS, decode, iso, messages_of, reasons, rows_of, schema_of
from tests.support.models import make_model

T = 1_772_348_400
ROWS = [
    (f"p{i % 2}", T + 60 * (i // 2), {"pressure": 48 + i % 7 / 2, "temperature": 52 - i % 5 / 2})
    for i in range(24)
]


def edgex(machine, seconds, readings):
    """Each reading is stamped a moment before its event."""
    own = {"deviceName": machine, "profileName": "Pump"}
    listed = [
        {"id": f"{machine}-{seconds}-{n}", "origin": seconds * 10**9 - n * 41_000, **own}
        | {"resourceName": name, "valueType": "Float64", "value": f"{value:e}"}
        for n, (name, value) in enumerate(readings.items(), 1)
    ]
    return {"apiVersion": "v3", **own, "sourceName": "all", "origin": seconds * 10**9, "readings": listed}


def kura(machine, seconds, readings):
    """The position's time is that of the last GPS fix."""
    position = {"latitude": 46.37, "longitude": 13.07, "timestamp": (T - 9000) * 1000}
    return {"sentOn": seconds * 1000, "position": position, "metrics": {"assetName": machine, **readings}}


def things_network(machine, seconds, readings):
    """`timestamp` is the radio's counter of microseconds, which is as large as an epoch number."""
    counter = seconds * 10**6 % 2**32
    return {
        "end_device_ids": {"device_id": machine, "application_ids": {"application_id": "plant"}},
        "correlation_ids": [f"as:up:{seconds}"],
        "received_at": iso(seconds + 0.2),
        "uplink_message": {
            "f_port": 1,
            "frm_payload": "gkHe",
            "decoded_payload": readings,
            "rx_metadata": [{"gateway_ids": {"gateway_id": "gw"}, "timestamp": counter, "rssi": -35}],
            "settings": {"frequency": "868300000", "timestamp": counter},
            "received_at": iso(seconds),
        },
    }


def senml(machine, seconds, readings):
    first, *others = ({"n": name, "t": 5, "v": value} for name, value in readings.items())
    return [{"bn": f"{machine}:", "bt": seconds - 5, **first}, *others]


def iot_core(machine, seconds, readings):
    payload = {"/timer[1]/counter": {"code": 200, "data": 1}} | {
        f"/iolinkmaster/port[{port}]/iolinkdevice/{name}": {"code": 200, "data": value}
        for port, (name, value) in enumerate(readings.items(), 1)
    }
    data = {"eventno": str(seconds - T), "srcurl": "/timer[1]/counter/datachanged", "payload": payload}
    return {"code": "event", "cid": 4711, "adr": "/plant", "data": data}


PLATFORMS = {
    "edgex": edgex,
    "edgex request": lambda *row: {"apiVersion": "v3", "requestId": "r", "event": edgex(*row)},
    "kura": kura,
    "kura with types": lambda m, t, readings: kura(m, t, {n: {"double": v} for n, v in readings.items()}),
    "things network": things_network,
    "senml": senml,
}
RIGHT = [(machine, seconds * 10**6, list(readings.values())) for machine, seconds, readings in ROWS]


def read(values, keys=b"p0", schema=None, **settings):
    decoded = decode(values, schema, keys, **settings)
    assert not decoded.rejects
    return [row[1:4] for row in rows_of(decoded.batch)]


@pytest.mark.parametrize("platform", PLATFORMS)
def test_keyed_messages_give_their_rows_and_times_with_no_setting(platform):
    assert read([PLATFORMS[platform](*row) for row in ROWS], [row[0] for row in ROWS]) == RIGHT


@pytest.mark.parametrize("platform", PLATFORMS)
@pytest.mark.parametrize("key", [None, b"gateway"])
def test_without_the_machines_key_the_advice_tells_the_machines_apart(platform, key):
    model, values = make_model(list(ROWS[0][2]), interval=60), [PLATFORMS[platform](*row) for row in ROWS]
    messages = messages_of(values, key)
    options = advise(model, MessageFormat(), messages, examine(model, MessageFormat(), messages))
    found = read(values, key, model.schema, **options)
    assert [(stream.removeprefix("gateway/"), *rest) for stream, *rest in found] == RIGHT


@pytest.mark.parametrize(
    "times",
    [
        {"receivedAt": T + 9, "timestamp": T},
        {"receivedAt": T + 9, "t": T},
        {"receivedAt": T + 9, "header": {"timestamp": T}},
        {"sentAt": T + 9, "pressure": {"value": 1, "ts": T}},
        {"receivedAt": T + 9, "sentAt": T},
        {"origin": "plant 4", "sentOn": T},
    ],
)
def test_the_time_at_which_a_message_passed_is_the_last_resort(times):
    assert read([{"pressure": 1, **times}])[0][1] == T * 10**6


@pytest.mark.parametrize("origin", ["plant 4", "10.1.10.25:1883", 7])
def test_an_origin_that_is_a_place_is_no_time(origin):
    assert read([{"pressure": 1, "origin": origin}])[0][1] == SENT_MS * 1000


def test_capture_does_not_take_the_id_of_each_reading_for_its_tag():
    survey = Survey(MessageFormat())
    frame, _ = survey.read(PARTITION, messages_of([edgex(*row) for row in ROWS]))
    roles = reading_roles(frame, survey, MessageFormat())
    assert roles == {"tag": "readings.resourceName", "value": "readings.value"}


def test_fields_named_by_address_are_read_and_a_failed_one_is_missing():
    good, failed = iot_core(*ROWS[0]), iot_core(*ROWS[0])
    failed["data"]["payload"]["/iolinkmaster/port[1]/iolinkdevice/pressure"] = {"code": 503}
    assert [row[2] for row in read([good, failed])] == [[48, 52], [None, 52]]


def test_two_addresses_that_end_alike_are_refused_until_one_is_chosen():
    message = iot_core(*ROWS[0])
    message["data"]["payload"]["/processdatamaster/temperature"] = {"code": 200, "data": 39}
    assert reasons(decode([message])) == {0: Reason.AMBIGUOUS}
    field = {"temperature": "/iolinkmaster/port[2]/iolinkdevice/temperature"}
    assert read([message], field=field)[0][2] == [48, 52]


def test_keyless_addresses_are_advised_as_one_machine_with_the_temperature_that_fits():
    model, values = make_model(list(ROWS[0][2]), interval=60), [iot_core(*row) for row in ROWS]
    for message in values:
        message["data"]["payload"]["/processdatamaster/temperature"] = {"code": 200, "data": 390}
    messages = messages_of(values, None)
    options = advise(model, MessageFormat(), messages, examine(model, MessageFormat(), messages))
    found = read(values, None, model.schema, **options)
    assert [(row[0], row[2]) for row in found] == [("sensors", row[2]) for row in RIGHT]


def test_senmls_base_fields_hold_until_a_later_record_changes_them():
    pack = [
        {"bn": "urn:dev:a:", "bt": T, "bv": 100, "n": "pressure", "u": "Pa", "v": 1},
        {"n": "pressure", "t": -60, "v": 2},
        {"bn": "b", "bv": 0, "n": "temperature", "vb": True},
        {"bn": "b/pressure", "v": 3},
    ]
    assert read([pack], None) == [
        ("urn:dev:a", T * 10**6, [101, None]),
        ("urn:dev:a", (T - 60) * 10**6, [102, None]),
        ("b", T * 10**6, [3, 1]),
    ]


def test_a_senml_time_that_counts_back_from_now_is_refused_unless_kafkas_is_asked_for():
    pack = [{"n": "pressure", "t": -5, "v": 1}]
    assert reasons(decode([pack])) == {0: Reason.BAD_TIME}
    assert read([pack], time_from="kafka") == [("p0", SENT_MS * 1000, [1, None])]


def test_rows_with_sensors_named_like_base_fields_are_not_senml():
    assert read([[{"bt": 200, "v": 3, "t": T}]], schema=schema_of(("bt", "v"))) == [
        ("p0", T * 10**6, [200, 3])
    ]
