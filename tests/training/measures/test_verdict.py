"""The one verdict of `train` and `evaluate`."""

import json
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from stream_detector import Model
from stream_detector_training.measures.timeline import Timeline
from stream_detector_training.measures.verdict import reach_verdict
from stream_detector_training.validate.held_out import HeldOut
from stream_detector_training.validate.verdict import held_out_verdict, verdict_lines
from tests.support.backtests import SERVING_ONLY

RELEASED = Path(__file__).parents[2] / "released/0.1.0"
ROWS = np.arange(6000)


def verdict_on(alerting, every=100):
    timeline = Timeline.of(np.zeros_like(ROWS), ROWS, ROWS % every == every - 1, horizon=5)
    score = alerting.astype(np.float32)
    return reach_verdict(timeline, alerting, score, 0.5, labelled=True, days=0, calendar=ROWS)


def test_warnings_that_stop_working_are_said_to_disagree():
    verdict = verdict_on((ROWS % 100 == 97) & (ROWS < 4000))
    assert "warned of 20 of 20, 20 of 20 and 0 of 20 events" in verdict.cautions("warned of")[0]
    assert verdict.as_json()["periods_disagree"]


def test_false_alarms_that_crowd_into_one_period_are_said_to_disagree():
    verdict = verdict_on((ROWS % 100 == 97) | ((ROWS % 100 == 40) & (ROWS > 4000)))
    assert "raised 0, 0 and 20 false alarms" in verdict.cautions("warned of")[0]


def test_periods_that_are_alike_rarely_disagree():
    rng = np.random.default_rng(0)
    assert sum(bool(verdict_on(rng.random(6000) < 0.05).cautions("")) for _ in range(20)) <= 2


@pytest.mark.parametrize(("every", "few"), [(1000, True), (100, False)])
def test_few_events_are_said_to_be_few(every, few):
    verdict = verdict_on(ROWS % every == every - 3, every)
    assert verdict.as_json()["few_events"] == few == ("only 6 events" in " ".join(verdict.cautions("")))


def test_an_event_counts_only_if_one_of_its_positive_rows_does():
    timeline = Timeline.of(np.zeros(12, int), np.arange(12), np.isin(np.arange(12), [3, 7, 11]), horizon=2)
    later = timeline.within(np.arange(12) >= 7)
    assert (later.events.tolist(), later.target.tolist()) == ([11], [-1] * 9 + [0, 0, -1])
    assert timeline.within(np.arange(12) >= 6).events.tolist() == [7, 11]


def test_rows_that_were_not_held_out_count_nowhere():
    model = Model.load(RELEASED / "risk.model")
    whole, policy = HeldOut.of(model), model.manifest.policy
    assert whole.held.all()
    late = whole.rows["slot"] > np.median(whole.rows["slot"])
    masked = HeldOut.of(Model(model.manifest, model.arrays | replace(whole, held=late).to_arrays()))
    rivals = {name: score[late] for name, score in masked.rivals.items()}  # as rounded for storing
    cut = HeldOut(model.manifest, whole.rows[late], masked.score[late], rivals, late[late], ~late[late])
    assert 0 < held_out_verdict(masked, policy).events < held_out_verdict(whole, policy).events
    assert verdict_lines(masked, policy) == verdict_lines(cut, policy)


@pytest.mark.parametrize("name", ["risk", "distance"])
def test_inspect_gives_the_verdict_of_a_released_model_without_training_libraries(name):
    path = RELEASED / f"{name}.model"
    done = subprocess.run([*SERVING_ONLY, "inspect", path, "--json"], capture_output=True, check=True)
    found = json.loads(done.stdout, parse_constant=pytest.fail)["verdict"]
    keys = {
        "events",
        "warned",
        "warned_share",
        "false_alarms_per_day",
        "alerting_share",
        "better_than_chance",
    }
    assert keys < found.keys()
    said = " ".join(Model.load(path).manifest.training["verdict"])
    if found["events"]:
        low, high = found["intervals"]["warned_share"]
        assert low <= found["warned_share"] <= high
        assert f"{found['warned']} of {found['events']} events" in said
    else:
        assert f"with {found['alerts']} alert" in said
