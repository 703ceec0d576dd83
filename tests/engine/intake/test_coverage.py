"""A stream that is not watched says so."""

from dataclasses import replace

import numpy as np
import pytest

from stream_detector.engine.engine import Engine
from stream_detector.inputs.batch import NO_TIME
from tests.support.engine import run, summary
from tests.support.models import make_batch, make_model, normal_rows

FIRING, RECOVERED = ("unwatched", "firing", None), ("unwatched", "resolved", "recovered")
N, BAD = 400, slice(100, 300)


def broken(problem):
    values, times, on = normal_rows(N), np.arange(N), np.full(N, "1", object)
    match problem:
        case "no_values":
            values[: BAD.stop] = np.nan
        case "no_where_column":
            on[BAD] = None
        case "late":
            times[BAD] = -times[BAD]
        case "time_stands_still":
            values[BAD], times[BAD] = values[99], 99
        case "missing_sensors":
            values[: BAD.stop, :2] = np.nan
    batch = make_batch(values, times, extras={"on": on.tolist()})
    if problem == "no_time":
        batch.time[BAD] = NO_TIME
    return batch


@pytest.mark.parametrize(
    "problem", ["no_values", "no_time", "no_where_column", "late", "time_stands_still", "missing_sensors"]
)
def test_one_alert_names_the_problem_and_resolves_with_it(problem):
    model = make_model(where="on==1")
    alerts = run(model, broken(problem))[1]
    assert summary(alerts) == [FIRING, RECOVERED]
    assert (alerts[0].problem, alerts[0].stream, alerts[1].source.row) == (problem, "a", 301)
    assert run(model, broken(problem), 7)[1] == alerts


def test_a_machine_that_is_stopped_is_no_problem():
    assert run(make_model(where="s0>100"), make_batch(normal_rows(N)))[1] == []


def test_a_problem_that_outlasts_a_reset_fires_again():
    engine, batch = Engine(make_model(where="on==1")), broken("no_time")
    alerts = [*engine.process(batch[:150]).alerts, *engine.reset("a"), *engine.process(batch[150:]).alerts]
    assert summary(alerts) == [FIRING, ("unwatched", "resolved", "reset"), FIRING, RECOVERED]
    assert len({alert.id for alert in alerts}) == 4


def test_readings_of_other_tags_are_a_problem_only_when_there_are_no_others():
    model, tags = make_model(tag="tag", value="value"), np.tile([0, 1, 2, 3, *[-1] * 146], 150)
    batch = make_batch(normal_rows(len(tags), 1), np.arange(len(tags)) // 150, tag=tags)
    assert run(model, batch)[1] == []
    assert [a.problem for a in run(model, batch[np.flatnonzero(tags < 0)])[1]] == ["no_values"]


def test_readings_whose_clock_stands_still_are_a_problem():
    batch = make_batch(normal_rows(9000, 1), np.zeros(9000), tag=np.arange(9000) % 4)
    assert [a.problem for a in run(make_model(tag="tag", value="value"), batch)[1]] == ["time_stands_still"]


@pytest.mark.parametrize(("first", "several_topics"), [(2, False), (1, True)])
def test_sensors_on_two_topics_give_one_alert_that_names_the_cause(first, several_topics):
    model, values, alerts = make_model(where="s0>0"), normal_rows(N), []
    values[200:210, 0] = 0  # a stop, which ends other episodes
    for own in (np.arange(4) < first, np.arange(4) >= first):
        engine = Engine(model)
        engine.several_topics = several_topics
        alerts += (
            Engine.restore(model, engine.snapshot()).process(make_batch(np.where(own, values, np.nan))).alerts
        )
    assert summary(alerts) == [FIRING, FIRING]
    assert alerts[0].id == alerts[1].id
    assert '"s3"' in alerts[0].detail
    assert "several topics" in alerts[0].detail


def test_one_sensor_that_never_comes_is_a_sensor_fault():
    batch = make_batch(normal_rows(N))
    batch = replace(batch, values=np.where([True, True, True, False], batch.values, np.nan))
    assert summary(run(make_model(), batch)[1]) == [("sensor_fault", "firing", None)]
