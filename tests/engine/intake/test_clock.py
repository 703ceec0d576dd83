from dataclasses import replace
from itertools import combinations, product

import numpy as np
import pytest

from stream_detector.engine.engine import Engine
from stream_detector.inputs.batch import NO_TIME
from tests.support.engine import run, statuses
from tests.support.models import make_batch, make_model, normal_rows

YEAR = 365 * 86400


@pytest.fixture(scope="module")
def model():
    return make_model(lookback=5)


def test_late_and_repeated_rows_are_counted_and_leave_the_window_alone(model):
    values = normal_rows(8)
    messy = run(model, make_batch(values[[0, 1, 3, 2, 3, 4, 5, 6]], [1, 2, 4, 3, 4, 5, 6, 7]))[0]
    clean = run(model, make_batch(values[[0, 1, 3, 4, 5, 6]], [1, 2, 4, 5, 6, 7]))[0]
    assert messy["status"][3:5].to_list() == ["late", "duplicate"]
    assert messy[[0, 1, 2, 5, 6, 7]].equals(clean)


def test_one_row_fewer_than_the_lookback_is_warming_but_has_a_score(model):
    scores = run(model, make_batch(normal_rows(5)))[0]
    assert scores["status"].to_list() == ["warming"] * 4 + ["scored"]
    assert scores["lstm_error"].is_null().to_list() == [True] * 4 + [False]
    assert scores["score"].null_count() == 0


def test_different_rows_in_one_second_are_all_scored_in_order(model):
    values = normal_rows(60)
    crowded, spaced = (run(model, make_batch(values, times))[0] for times in (np.arange(60) // 6, None))
    assert crowded.drop("time").equals(spaced.drop("time"))


@pytest.mark.parametrize(
    "times",
    [
        np.r_[np.arange(20), 73 * YEAR, np.arange(21, 50)],
        np.r_[np.arange(20), np.arange(30) - 56 * YEAR],
        np.r_[np.arange(20), np.arange(5, 35)],
    ],
    ids=["one row in 2099", "clock reset to 1970", "repeated hour"],
)
def test_a_wrong_clock_costs_at_most_a_lookback_and_no_other_stream(model, times):
    values, other = normal_rows(100), np.arange(50)
    both = run(model, make_batch(values, np.c_[times, other].ravel(), ["a", "b"] * 50))[0]
    assert 0 < both[::2]["score"].null_count() <= 5
    assert both[::2]["status"][-1] == "scored"
    assert both[1::2].equals(run(model, make_batch(values[1::2], other, "b"))[0])


def test_late_rows_that_do_not_advance_never_move_the_clock(model):
    assert statuses(model, [100, 9, 8, 7, 6, 5, 4, 3, 101])[1:] == ["late"] * 7 + ["warming"]


def test_no_window_spans_a_stoppage(model):
    values = normal_rows(20)
    scores = run(model, make_batch(values, np.r_[np.arange(10), np.arange(10) + 3 * 3600]))[0]
    assert scores["status"][10:15].to_list() == ["warming"] * 4 + ["scored"]
    assert scores["lstm_error"][10:].equals(run(model, make_batch(values[10:]))[0]["lstm_error"])


def test_alerts_in_a_repeated_hour_have_their_own_ids(model):
    values = np.tile(normal_rows(300), (2, 1))
    values[[*range(150, 160), *range(450, 460)], 0] += 30
    values[300:] += 0.01  # the same values would be rows that are sent again
    firing = [a for a in run(model, make_batch(values, np.arange(600) % 300))[1] if a.state == "firing"]
    assert len({alert.id for alert in firing}) == len(firing) == 2


@pytest.mark.parametrize(
    "spacings",
    [[0.01], [4], [120], [0.002] * 4 + [5], [0.002] * 49 + [50]],
    ids=lambda s: f"{len(s)}x{s[-1]}",
)
def test_a_stream_at_another_rate_or_in_bursts_is_scored(model, spacings):
    values = normal_rows(300)
    values[250:, 1] += 25
    scores, alerts = run(model, make_batch(values, np.resize(spacings, 300).cumsum()))
    usual, expected = run(model, make_batch(values))
    assert scores["score"].null_count() == 0
    assert set(scores["status"][60:]) == {"scored"}
    assert scores["alerting"][252:].all()
    if min(spacings) < 1:  # slower rows are filled in, which changes their scores
        assert [alert.source for alert in alerts] == [alert.source for alert in expected]
        assert scores["lstm_error"][60:].equals(usual["lstm_error"][60:])


def test_a_slow_stream_is_scored_as_if_the_rows_between_had_come(model):
    slow = 50 + normal_rows(100) % 1
    slow[60:, 3] += 20  # too far for a straight line
    filled = np.stack([np.interp(np.arange(397) / 4, np.arange(100), column) for column in slow.T], axis=1)
    filled[237:240, 3] = slow[59, 3]
    scores, alerts = run(model, make_batch(slow, np.arange(100) * 4))
    expected = run(model, make_batch(filled))[0][::4]
    np.testing.assert_allclose(scores["lstm_error"][10:], expected["lstm_error"][10:], rtol=1e-4)
    assert [alert.source.row for alert in alerts] == [62]  # the debounce counts the rows that came


@pytest.mark.parametrize("spacing", [0.01, 10])
def test_a_stop_is_a_gap_at_any_rate(model, spacing):
    spacings = np.full(6000, spacing, float)
    spacings[[2000, 4000]] = 3600
    seen = np.array(statuses(model, spacings.cumsum()))
    warming = seen == "warming"
    assert (np.flatnonzero(warming[20:] & ~warming[19:-1]) + 20).tolist() == [2000, 4000]


def test_rows_without_a_time_a_stream_or_a_value_are_named(model):
    values = normal_rows(4)
    values[2] = np.nan
    batch = make_batch(values, streams=["a", None, "a", "a"])
    scores = run(model, replace(batch, time=np.r_[NO_TIME, batch.time[1:]]))[0]
    assert scores["status"].to_list() == ["no_time", "no_stream", "no_values", "warming"]
    assert scores["time"][0] is None
    assert scores["stream"][1] is None


def test_without_times_rows_are_numbered_in_their_stream():
    scores = run(make_model(time_kind="none"), make_batch(np.full((4, 4), 50), streams=list("abab")))[0]
    assert scores["time"].to_list() == [1, 1, 2, 2]
    assert scores["score"].null_count() == 0


def test_no_two_patterns_of_on_and_off_signals_are_taken_for_duplicates():
    patterns = np.array(list(product([0.0, 1.0], repeat=6)))
    pairs = np.array([patterns[[i, j]] for i, j in combinations(range(len(patterns)), 2)]).reshape(-1, 6)
    assert "duplicate" not in statuses(make_model(6), np.arange(len(pairs)) // 2, pairs)


def test_late_rows_without_values_raise_no_sensor_fault(model):
    values, times = normal_rows(45), np.arange(45)
    values[30:42], times[30:42] = np.nan, 3
    scores, alerts = run(model, make_batch(values, times))
    assert (set(scores["status"][30:42]), alerts) == ({"late"}, [])


def test_faults_raised_by_rows_without_values_at_one_time_have_their_own_ids(model):
    values, engine = normal_rows(60), Engine(model)
    values[30:] = np.nan
    batch = make_batch(values, np.minimum(np.arange(60), 30))
    alerts = engine.process(batch[:45]).alerts
    for episode in list(engine.open_episodes()):
        engine.abandon("a", episode.episode)
    alerts += engine.process(batch[45:]).alerts
    assert len({alert.id for alert in alerts}) == len(alerts) == 8


def test_a_fault_raised_by_rows_without_values_is_not_closed_before_it_began(model):
    values, engine = normal_rows(60), Engine(model)
    values[30:] = np.nan
    assert {alert.time for alert in engine.process(make_batch(values)).alerts} == {"2026-03-01T00:00:39Z"}
    assert {alert.time for alert in engine.reset("a")} == {"2026-03-01T00:00:59Z"}
