"""Files that release 0.1.0 wrote. Every later release must open them, and score as that one did."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from stream_detector.engine.engine import Engine
from stream_detector.inputs.files.reader import read_frame
from stream_detector.model.model import Model
from tests.support.models import make_batch, normal_rows

KEPT = Path(__file__).parent / "0.1.0"
CASES = sorted(path.stem for path in KEPT.glob("*.parquet"))
PINNED = ("id", "episode", "kind", "state", "reason", "stream", "time", "model")


def opened(name):
    model, table = Model.load(KEPT / f"{name}.model"), pl.read_parquet(KEPT / f"{name}.parquet")
    gave = table.select(pl.col("^gave_.*$").name.map(lambda column: column.removeprefix("gave_")))
    alerts = [json.loads(line) for line in (KEPT / f"{name}.jsonl").read_text().splitlines()]
    return model, read_frame(table.drop("^gave_.*$"), model.schema), gave, alerts


def assert_the_same(results, gave, alerts):
    """Another processor may change a score's last digits."""
    found = results.frame()
    for column in ("score", "lstm_error", "pca_error"):
        np.testing.assert_allclose(found[column].to_numpy(), gave[column].to_numpy(), rtol=1e-4, atol=1e-7)
    assert found.select("status", "alerting").equals(gave.select("status", "alerting"))
    raised = [alert.model_dump(mode="json") for alert in results.alerts]
    assert [[alert.get(key) for key in PINNED] for alert in raised] == [
        [alert.get(key) for key in PINNED] for alert in alerts
    ]


@pytest.mark.parametrize("name", CASES)
def test_a_model_gives_the_scores_and_alerts_that_it_gave(name):
    model, batch, gave, alerts = opened(name)
    assert alerts
    assert_the_same(Engine(model).process(batch), gave, alerts)


@pytest.mark.parametrize("name", CASES)
def test_a_snapshot_goes_on_as_if_nothing_had_stopped(name):
    model, batch, gave, alerts = opened(name)
    engine, half = Engine.restore(model, (KEPT / f"{name}.snapshot").read_bytes()), len(batch) // 2
    later = [alert for alert in alerts if alert["source"]["row"] > half]
    assert_the_same(engine.process(batch[half:]), gave[half:], later)


@pytest.mark.parametrize("name", ["distance", "history", "records", "lstm", "tags"])
def test_a_sensor_that_bore_most_of_the_blame_still_comes_first(name):
    model, batch, _, alerts = opened(name)
    pairs = zip(Engine(model).process(batch).alerts, alerts, strict=True)
    firsts = [(now.sensors[0], then["sensors"][0]) for now, then in pairs if then["sensors"]]
    clear = [(now, then) for now, then in firsts if then["share"] > 0.4]
    assert clear
    for now, then in clear:
        assert (now.name, now.value, now.expected) == pytest.approx(
            (then["name"], then["value"], then["expected"])
        )


def test_a_model_and_a_snapshot_of_format_1_go_on_where_they_stopped():
    """The snapshot follows 100 rows of the stream "a", in an episode that began with a step in s2."""
    model = Model.load(KEPT / "small.model")
    engine = Engine.restore(model, (KEPT / "small.snapshot").read_bytes())
    results = engine.process(make_batch(normal_rows(200), range(100, 300)))
    assert set(results.frame()["status"]) == {"scored"}
    assert [(alert.model, alert.episode, alert.reason) for alert in results.alerts] == [
        ("aad3f3b5", "7c1127a90037351f", "recovered")
    ]
