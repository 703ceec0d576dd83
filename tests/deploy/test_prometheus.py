"""A real Prometheus scrapes two running workers and `notify`, and answers every dashboard query and rule."""

import itertools
import json
import math
import re
import time
from contextlib import ExitStack
from types import SimpleNamespace

import numpy as np
import pytest

from stream_detector.model.model import Model
from tests.support.alerts import Webhook, service
from tests.support.brokers import wait_for
from tests.support.deployment import dashboards, interpolated, panels, rules, tool
from tests.support.metrics import AWKWARD_NAMES
from tests.support.models import make_model, normal_rows, with_critical
from tests.support.prometheus import alertmanager, prometheus
from tests.support.workers import Plant

CAP = 30
CROWD = [f"m{number}" for number in range(CAP + 20)]
FIRING = {
    "MachineAlert", "MachineAlertsOverflow", "StreamDetectorDeadLetters", "StreamDetectorModelRefused",
    "StreamDetectorOverBudget", "StreamDetectorDrift",
}  # fmt: skip


def messages(streams, seconds, fault=()):
    """Sensor s1 is far off during `fault`, and s3 is now and then absent."""
    for second in seconds:
        values = normal_rows(len(streams), seed=second) + np.array([0, 25 * (second in fault), 0, 0])
        for stream, row in zip(streams, values.tolist(), strict=True):
            sensors = {f"s{i}": value for i, value in enumerate(row[: 4 if second % 50 else 3])}
            yield stream, json.dumps({"time": 1_772_323_200 + second, **sensors})


def dated_model(seed):
    model = with_critical(make_model(horizon=60, seed=seed, policy={"budget": 1e-5}), 3)
    return Model(model.manifest.model_copy(update={"training": {"history_end": 1_772_323_200}}), model.arrays)


@pytest.fixture(scope="module")
def live(apache, tmp_path_factory):
    """A plant on a bad day. Partition 0 has a few failing streams, and partition 1 more than the cap."""
    tool("prometheus")
    folder = tmp_path_factory.mktemp("live")
    with ExitStack() as stack:
        plant = stack.enter_context(Plant(apache, folder, dated_model(0)))
        flags = "--workers=2", f"--metrics-streams={CAP}", "--silent-after=never"
        worker = plant.process(*flags, kafka={"heartbeat.interval.ms": "300", "session.timeout.ms": "60000"})
        port, received = stack.enter_context(alertmanager())
        hook = stack.enter_context(Webhook())
        topic = "--brokers", apache.brokers, "--alert-topic", plant.alert_topic
        notify = stack.enter_context(
            service(folder / "notify.log", "notify", *topic, "--to", hook.url, ready=False)
        )
        server = stack.enter_context(prometheus(folder, worker.port, notify.port, port))

        def scraped(condition):
            wait_for(lambda: worker.check() or server.query(condition), why=lambda: condition + worker.log())

        scraped("count(count by (worker) (stream_detector_consumer_lag_messages)) == 2")
        scraped("stream_detector_notify_ready == 1")
        dated_model(1).save(plant.path)
        scraped('sum(stream_detector_model_loads_total{outcome="loaded"}) == 4')
        plant.path.write_bytes(b"cut short")
        plant.send(messages(["brief"], range(400), fault=range(200, 215)), 0)
        plant.send(messages(AWKWARD_NAMES, range(230), fault=range(200, 230)), 0)
        plant.send(messages(["sound"], range(200)), 0)
        plant.send([("m0", "not JSON"), ("m0", None)], 1)
        plant.send(messages(CROWD, range(200)), 1)
        seconds = itertools.count(200)

        def drifted():
            plant.send(messages(CROWD, itertools.islice(seconds, 4), fault=range(200, 10**6)), 1)
            return {name for name, rule in server.rules().items() if rule.get("alerts")} >= FIRING

        wait_for(drifted, why=lambda: [name for name, rule in server.rules().items() if rule.get("alerts")])
        yield SimpleNamespace(server=server, plant=plant, worker=worker, received=received)


def query_of(title):
    [panel] = [panel for panel in panels() if panel["title"] == title]
    return panel["targets"][0]["expr"]


def test_every_dashboard_query_returns_numbers(live):
    def answer(target):
        query, now = interpolated(target["expr"]), time.time()
        if target["instant"]:
            return [value for _, value in live.server.query(query)]
        found = live.server.ask("query_range", query=query, start=now - 300, end=now, step=1)["result"]
        return [float(value) for series in found for _, value in series["values"]]

    def empty():
        targets = [(panel["title"], target) for panel in panels() for target in panel["targets"]]
        return [(title, t["legendFormat"]) for title, t in targets if not any(map(math.isfinite, answer(t)))]

    wait_for(lambda: not empty(), timeout=30, why=empty)


def test_the_plant_dashboard_agrees_with_the_alert_topic(live):
    def value(title):
        return live.server.query(interpolated(query_of(title)))[0][1]

    failing = {alert["stream"] for alert in live.plant.alerts(kind="early_warning", state="firing")}
    assert failing == {"brief", *AWKWARD_NAMES, *CROWD}
    wait_for(lambda: value("Machines alerting") == len(failing) - 1)
    assert (value("Detector"), value("Streams")) == (2, len(failing) + 1)
    assert value("Alerts not listed") == len(CROWD) - CAP
    table = live.server.query(interpolated(query_of("Alerting now")))
    assert len(table) == len(AWKWARD_NAMES) + CAP
    assert {labels["sensor"] for labels, _ in table} == {"s1"}


def test_the_selector_offers_names_that_then_match_themselves_alone(live):
    [_, _, selector] = dashboards()[0]["templating"]["list"]
    series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", selector["query"]).groups()
    offered = set(live.server.ask(f"label/{label}/values", **{"match[]": interpolated(series)}))
    assert set(AWKWARD_NAMES) - offered == {"back`tick"}
    for names in [*([name] for name in offered.intersection(AWKWARD_NAMES)), AWKWARD_NAMES[:3]]:
        for title in ("Alerting now", "Highest scores"):
            found = live.server.query(interpolated(query_of(title), names))
            assert {labels["stream"] for labels, _ in found} == set(names)


def test_every_rule_reads_series_that_exist_and_fires_only_where_it_should(live):
    evaluated = live.server.rules()
    assert {name: rule["health"] for name, rule in evaluated.items()} == dict.fromkeys(rules(), "ok")
    assert {name for name, rule in evaluated.items() if rule.get("state") == "firing"} <= FIRING
    for rule in rules().values():
        for selector in re.findall(r"[\w:]*stream_detector_[\w:]+(?:\{[^}]*\})?", rule["expr"]):
            assert live.server.query(selector), selector


def test_machine_alerts_reach_alertmanager_however_brief_or_many(live):
    def sent(name):
        return [alert for alert in live.received if alert["labels"]["alertname"] == name]

    def blamed():
        return {a["labels"]["stream"]: a["annotations"]["sensors"].split()[0] for a in sent("MachineAlert")}

    wait_for(lambda: blamed().keys() >= {"brief", *AWKWARD_NAMES} and len(blamed()) > CAP, why=blamed)
    assert set(blamed().values()) == {"s1"}
    assert live.server.query('min_over_time(stream_detector_stream_alert{stream="brief"}[30m]) == 0')
    wait_for(
        lambda: any("20 more streams" in a["annotations"]["summary"] for a in sent("MachineAlertsOverflow"))
    )


def test_a_detector_that_has_stopped_does_not_look_like_a_sound_plant(live):
    assert live.worker.stop() == 0
    names = "StreamDetectorDown", "StreamDetectorWorkerDown"
    wait_for(lambda: all(live.server.rules()[name]["alerts"] for name in names))
    assert live.server.query(interpolated(query_of("Detector")))[0][1] == 0
    assert live.server.query(interpolated(query_of("Machines alerting"))) == []
