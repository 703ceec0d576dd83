"""A short run of benchmarks/network.py, with the demo's model."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks import network
from stream_detector.demo.model import SHIPPED
from stream_detector.engine.engine import Engine
from stream_detector.engine.status import Status
from stream_detector.model.model import Model
from stream_detector_training.evaluation.backtest import backtest
from stream_detector_training.measures.warned import judge


@pytest.fixture(scope="module")
def plant():
    model = Model.load(SHIPPED)
    rows = network.plant_rows(model, days=6, seed=201)
    return model, rows, network.figures(model, iter([rows]))


@pytest.mark.parametrize(
    "disturb",
    [network.shuffled, network.newest_first, network.resent, network.stamped_on_arrival, network.in_parts],
)
def test_rows_that_all_arrive_give_their_warnings_however_they_do(plant, disturb):
    model, rows, intact = plant
    found = network.figures(model, network.disturbed(rows, disturb, seed=1))
    assert found.warnings >= network.SHARES[disturb] * intact.warnings > 10
    assert found.false_alarms <= network.MORE_FALSE_ALARMS * intact.false_alarms
    assert found.sensor_faults == 0


@pytest.mark.parametrize("disturb", [network.dropouts, network.backfilled, network.slowed])
def test_a_feed_that_loses_rows_keeps_its_share_of_warnings(plant, disturb):
    model, rows, intact = plant
    found = network.figures(model, network.disturbed(rows, disturb, seed=1))
    assert found.warnings >= network.SHARES[disturb] * intact.warnings
    assert found.sensor_faults == 0


@pytest.mark.parametrize("disturb", [network.dropouts, network.slowed])
def test_a_feed_that_loses_rows_has_all_the_others_scored(plant, disturb):
    model, rows, _ = plant
    statuses = np.concatenate(
        [Engine(model).process(own).status for own in network.disturbed(rows, disturb, 1)]
    )
    assert statuses.max() <= Status.SKIPPED
    assert (statuses == Status.SCORED).mean() > 0.9


def test_evaluate_counts_the_episodes_that_score_writes_through_disorder_and_clocks_set_back(plant):
    model, rows, _ = plant
    hour, first = 60 * model.manifest.timing.interval, rows.time.min()
    rows = replace(rows, time=rows.time - (rows.time - first) // (5 * hour) * 2 * hour)
    batches, engine = list(network.disturbed(rows, network.shuffled, seed=1)), Engine(model)
    written = [a for batch in batches for a in engine.process(batch).alerts if a.state == "firing"]
    test = backtest(model, batches, model.manifest.horizon)
    counted = [test.alert_at(row) for row in judge(test.timeline, test.rows["alerting"]).start]
    written = [alert for alert in written if not alert.escalated]
    assert len(written) > 10
    assert counted == written
