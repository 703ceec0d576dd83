import json
import signal
import subprocess
import sys
from typing import get_args

import pytest

from stream_detector.alerts import watch
from stream_detector.alerts.received import decode_alert
from stream_detector.engine.alerting.alerts import Alert, Kind, SensorShare
from tests.support import alerts as written
from tests.support.brokers import read, send, wait_for
from tests.support.metrics import silent


def alert(number, **fields):
    usual = {"episode": "e", "kind": "anomaly", "state": "firing", "stream": f"pump-{number}", "time": number}
    return Alert(**{"id": str(number), "score": 0.83, "threshold": 0.41, "model": "m", **usual, **fields})


def describe(alert):
    return watch.describe(decode_alert(alert.model_dump_json()))


def publish(broker, alerts):
    send(broker, "alerts", [(each.stream, each.model_dump_json()) for each in alerts], partition=0)


def test_an_alert_is_one_readable_line():
    sensors = [SensorShare(name="bearing_temp", value=84.2, expected=71.0, share=1)]
    warning = alert(
        7, kind="early_warning", time="08:34", expected_by="08:38", sensors=sensors, keep={"lot": "A"}
    )
    assert describe(warning).plain == (
        "08:34  FIRING    early warning  pump-7  score 0.83 > 0.41  expected by 08:38  "
        "bearing_temp 84.2 (expected 71)  lot=A"
    )
    assert describe(alert(7, state="resolved", reason="model_changed")).plain.endswith(
        "pump-7  model changed"
    )
    missing = [SensorShare(name="flow", value=None, expected=None, share=1)]
    assert describe(alert(7, kind="sensor_fault", score=None, sensors=missing)).plain.endswith(
        "pump-7  flow missing"
    )


def test_a_stream_id_cannot_steer_the_terminal():
    line = describe(alert(1, stream="\x1b[2J[red]\nx")).plain
    assert line.isprintable()
    assert "[red]" in line


def test_the_last_alerts_are_shown_once_each(cli, embedded):
    embedded.create_topic("alerts", 2)
    publish(embedded, map(alert, [1, 2, 3, 4, 4]))
    send(embedded, "alerts", [(None, b"not an alert")], partition=1)
    watch = ("watch", "--brokers", embedded.brokers, "--no-follow")
    done = cli(*watch, "--last", 3)
    assert [line.split()[3] for line in done.stdout.splitlines()] == ["pump-2", "pump-3", "pump-4"]
    assert "is not an alert" in done.stderr
    assert "Showing only the last 3" in done.stderr
    assert [line.split()[3] for line in cli(*watch, "--only", "pump-1").stdout.splitlines()] == ["pump-1"]


def test_new_alerts_are_shown_until_ctrl_c(embedded, tmp_path):
    embedded.create_topic("alerts", 1)
    publish(embedded, [alert(1)])
    shown = tmp_path / "shown"
    command = [sys.executable, "-m", "stream_detector", "watch", "--brokers", embedded.brokers, "--last", "0"]
    with shown.open("w") as file, subprocess.Popen(command, stdout=file, stderr=file) as process:
        try:
            wait_for(lambda: "Watching" in shown.read_text(), why=shown.read_text)
            publish(embedded, [alert(2)])
            wait_for(lambda: "pump-2" in shown.read_text(), why=shown.read_text)
        finally:
            process.send_signal(signal.SIGINT)
    assert process.returncode == 0
    assert "pump-1" not in shown.read_text()


def test_a_missing_topic_is_one_sentence(cli, embedded):
    embedded.create_topic("alerts", 1)
    done = cli("watch", "--brokers", embedded.brokers, "--alert-topic", "alert", ok=False)
    assert 'no topic "alert"' in done.stderr
    assert 'Closest: "alerts"' in done.stderr


@pytest.mark.parametrize("kind", get_args(Kind))
def test_every_kind_of_alert_is_shown_with_its_detail(kind):
    alert = silent("pump").model_copy(update={"kind": kind, "detail": "Merge the topics."})
    assert describe(alert).plain.endswith("pump  Merge the topics.")


def test_what_is_open_can_be_listed_marked_and_snoozed(cli, embedded):
    embedded.create_topic("alerts", 2)
    new_kind = written.firing("c", 1_772_400_000, kind="unfamiliar", novelty=3)
    worse = written.escalated("b", 1_772_323_300)
    first = [written.firing(name, 1_772_323_200) for name in "ab"]
    written.publish(embedded, "alerts", [*first, worse, written.resolved("a", 1_772_323_400), new_kind])
    brokers = ("--brokers", embedded.brokers)

    def as_json(*options):
        return list(map(json.loads, cli("watch", *brokers, "--json", *options).stdout.splitlines()))

    assert as_json("--open") == [worse, new_kind]
    assert as_json("--since", "2026-03-01T12:00", "--no-follow") == [new_kind]
    cli("mark", "b", "real", "--cause", "bent shaft", "--author", "day shift", *brokers)
    cli("snooze", "--stream", "pump-c", "--for", "4h", *brokers)
    assert 'no episode "z"' in cli("mark", "z", "seen", *brokers, ok=False).stderr
    critical, snoozed = cli("watch", *brokers, "--open").stdout.splitlines()
    assert "CRITICAL  early warning  pump-b  score 0.9 > 0.6  in about 25 min (9 min to 55 min)" in critical
    assert critical.endswith("  b  Real: bent shaft, by day shift")
    assert "unfamiliar" in snoozed
    assert "Snoozed until" in snoozed
    note = min((json.loads(m.value()) for m in read(embedded, "alerts.notes")), key=lambda note: note["at"])
    assert (note["stream"], note["time"], note["cause"]) == ("pump-b", "2026-03-01T00:00:00Z", "bent shaft")
