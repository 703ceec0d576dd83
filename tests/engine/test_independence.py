"""A row's result depends only on the model and the earlier rows of its stream."""

from dataclasses import replace

import numpy as np
import pytest
from polars.testing import assert_frame_equal

from stream_detector.engine.engine import Engine
from tests.support.engine import ROUGH_COLUMNS, rough_batch, run, run_history
from tests.support.models import make_model

KINDS = {
    "rows": {},
    "lookback 1": {"lookback": 1},
    "lookback 12": {"lookback": 12, "horizon": 5},
    "slowed": {"interval": 0.25},
    "no time": {"time_kind": "none"},
    "resampled": {"resample": "2s", "interval": 2},
    "one tag": {"tag": "tag", "value": "value", "interval": 2},
    "records": {"records": True},
}


@pytest.fixture(params=[(kind, seed) for kind in KINDS for seed in range(2)], ids=str)
def case(request):
    kind, seed = request.param
    model, batch = make_model(seed=seed, **KINDS[kind], **ROUGH_COLUMNS), rough_batch(seed)
    if kind == "slowed":
        batch = replace(batch, time=batch.time * 2)
    if kind == "one tag":
        tags = np.random.default_rng(seed).integers(-1, 4, len(batch)).astype(np.int32)
        batch = replace(batch, tag=tags, values=batch.values[np.arange(len(batch)), tags][:, None])
    scores, alerts = run(model, batch)
    assert alerts
    assert "held" in scores["status"] or not seed or kind in ("no time", "records", "slowed")
    return model, batch, scores, alerts


@pytest.mark.parametrize("size", [1, 7, 500])
def test_batch_size_changes_nothing(case, size):
    model, batch, scores, alerts = case
    in_parts = run(model, batch, size)
    assert_frame_equal(in_parts[0], scores, check_exact=True)
    assert in_parts[1] == alerts


def test_batch_size_changes_nothing_in_the_scores_of_rows_that_waited(case):
    model, batch, _, alerts = case
    whole, in_parts = run_history(model, batch), run_history(model, batch, 7)
    assert_frame_equal(in_parts[0], whole[0], check_exact=True)
    assert in_parts[1] == whole[1] == alerts


def test_other_streams_change_nothing(case):
    model, batch, scores, alerts = case
    for code, name in enumerate(batch.names):
        own = np.flatnonzero(batch.stream == code)
        alone = run(model, batch[own])
        assert_frame_equal(alone[0], scores[own], check_exact=True)
        assert alone[1] == [alert for alert in alerts if alert.stream == name]


def test_later_rows_change_nothing(case):
    model, batch, scores, alerts = case
    early = run(model, batch[:431])
    assert_frame_equal(early[0], scores[:431], check_exact=True)
    assert early[1] == alerts[: len(early[1])]
    for row in (alert.source.row for alert in alerts[len(early[1]) :]):
        assert row > 431 or scores["status"][row - 1] in ("held", "merged")


def test_a_restart_from_a_snapshot_changes_nothing(case):
    model, batch, scores, alerts = case
    engine, seen = Engine(model), []
    for start in range(0, len(batch), 97):
        results = engine.process(batch[start : start + 97])
        assert_frame_equal(results.frame(), scores[start : start + 97], check_exact=True)
        seen += results.alerts
        engine = Engine.restore(model, engine.snapshot())
    assert seen == alerts


def test_every_row_has_a_score_or_a_reason_and_every_alert_its_own_id(case):
    _, batch, scores, alerts = case
    assert len(scores) == len(batch)
    assert (scores["score"].is_not_null() == scores["status"].is_in(["scored", "bridged", "warming"])).all()
    assert scores["score"].drop_nulls().is_finite().all()
    assert len({alert.id for alert in alerts}) == len(alerts)
    opened = set()
    for alert in alerts:
        assert (alert.episode in opened) == (alert.state == "resolved")
        opened ^= {alert.episode}


def test_threads_and_chunks_change_nothing():
    model, batch = make_model(59, **ROUGH_COLUMNS), rough_batch(3, sensors=59, n=6000)
    results = Engine(model).process(batch, threads=3)
    scores, alerts = run(model, batch, 250)
    assert_frame_equal(results.frame(), scores, check_exact=True)
    assert results.alerts == alerts


@pytest.mark.parametrize("size", [1, 7, 500])
def test_eviction_falls_on_the_same_rows_at_any_batch_size(size):
    model, batch = make_model(**ROUGH_COLUMNS), rough_batch(0, streams=21, n=1500)
    whole, in_parts = (run(model, batch, n, Engine(model, max_streams=20)) for n in (None, size))
    assert_frame_equal(in_parts[0], whole[0], check_exact=True)
    assert in_parts[1] == whole[1]
    assert "evicted" in {alert.reason for alert in whole[1]}


@pytest.mark.parametrize("kind", ["rows", "lookback 1", "resampled"])
def test_alerts_and_the_policy_agree_through_resets_swaps_evictions_and_restarts(kind):
    models = [make_model(seed=seed, **KINDS[kind], **ROUGH_COLUMNS) for seed in range(2)]
    batch, rng = rough_batch(7, streams=6, n=3000), np.random.default_rng(4)
    engine, alerts = Engine(models[0], max_streams=6), []
    for start in range(0, len(batch), 20):
        alerts += engine.process(batch[start : start + 20]).alerts
        match rng.integers(16):
            case 0:
                alerts += engine.reset(rng.choice(batch.names))
            case 1:
                alerts += engine.swap(models[rng.integers(2)])
            case 2:
                alerts += engine.process(replace(batch[:1], names=[f"stray {start}"])).alerts
            case 3:
                engine = Engine.restore(engine.model, engine.snapshot())
        resolved = {alert.episode for alert in alerts if alert.state == "resolved"}
        firing = [alert for alert in alerts if alert.episode not in resolved]
        held = [each.episode for each in engine.open_episodes()]
        assert sorted(alert.episode for alert in firing) == sorted(held)
        slots = engine.slots_of(engine.stream_names)
        alerting = set(engine.names_of(slots[engine.alerting(slots)]))
        assert {alert.stream for alert in firing if alert.kind == "anomaly"} == alerting
    assert {"recovered", "reset", "evicted", "model_changed"} <= {alert.reason for alert in alerts}
    assert len({alert.id for alert in alerts}) == len(alerts)
