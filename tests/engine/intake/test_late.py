"""Old rows change nothing, and a clock that was set back is followed."""

import numpy as np
import pytest

from tests.support.engine import run, summary
from tests.support.models import make_batch, make_model, normal_rows

FIRING, RECOVERED = ("anomaly", "firing", None), ("anomaly", "resolved", "recovered")


@pytest.fixture(scope="module")
def model():
    return make_model()


def faulty(n, start, end=None, seed=0):
    values = normal_rows(n, seed=seed)
    values[start:end, 2] += 25
    return values


@pytest.mark.parametrize("chunk", [50, 10_000], ids=["between live rows", "at once"])
@pytest.mark.parametrize("again", [3, 20, 220, 1440, 5000])
def test_rows_that_are_sent_again_change_nothing(model, again, chunk):
    batch = make_batch(faulty(5300, 4900, 4950))
    old = np.arange(5000 - again, 5000)
    arrival = np.r_[np.arange(5300), 4999.5 + np.arange(again) // chunk]
    order = np.argsort(arrival, kind="stable")
    scores, alerts = run(model, batch[np.r_[np.arange(5300), old][order]])
    expected, expected_alerts = run(model, batch)
    assert scores.drop_nulls("score").equals(expected)
    assert alerts == expected_alerts


def test_readings_that_are_sent_again_change_nothing():
    model = make_model(tag="tag", value="value")
    batch = make_batch(faulty(600, 300, 350).reshape(-1, 1), np.arange(2400) // 4, tag=np.arange(2400) % 4)
    assert run(model, batch[np.r_[:2000, 1120:2400]])[1] == run(model, batch)[1] != []


@pytest.mark.parametrize("offline", [8, 120, 1500])
@pytest.mark.parametrize("fault", ["now", "in the buffer"])
def test_an_uploaded_buffer_neither_opens_nor_closes_an_episode(model, offline, fault):
    back, n = 300 + offline, 600 + offline
    batch = make_batch(faulty(n, back + 10) if fault == "now" else faulty(n, 300, back))
    scores, alerts = run(model, batch[np.r_[:300, back : back + 40, 300:back, back + 40 : n]])
    assert summary(alerts) == ([FIRING] if fault == "now" else [])
    assert scores["score"].null_count() == offline


@pytest.mark.parametrize("start", [-100_000, -150, 20], ids=["long before", "just before", "overlapping"])
def test_older_healthy_rows_that_were_never_seen_do_not_end_a_fault(model, start):
    live = faulty(500, 200)
    values, times = (
        np.r_[live[:300], normal_rows(120, seed=1), live[300:]],
        np.r_[:300, start : start + 120, 300:500],
    )
    assert summary(run(model, make_batch(values, times))[1]) == [FIRING]


@pytest.mark.parametrize(("back", "cost"), [(10, 5), (60, 16), (700, 180), (3000, 750), (10**6, 5)])
def test_after_a_clock_is_set_back_a_fault_fires_and_resolves(model, back, cost):
    scores, alerts = run(model, make_batch(faulty(5000, 4800, 4850), np.r_[:4000, 4000 - back : 5000 - back]))
    assert scores["score"].null_count() <= cost
    assert summary(alerts) == [FIRING, RECOVERED]


def test_an_episode_from_before_a_clock_was_set_back_still_ends(model):
    alerts = run(model, make_batch(faulty(1000, 200, 320), np.r_[:300, -(10**9) : 700 - 10**9]))[1]
    assert summary(alerts) == [FIRING, RECOVERED]


@pytest.mark.parametrize("rows", [1, 100])
def test_a_clock_that_ran_a_day_ahead_and_is_corrected_costs_a_few_rows(model, rows):
    times = np.arange(600)
    times[300 : 300 + rows] += 86400
    assert run(model, make_batch(normal_rows(600), times))[0]["score"].null_count() < 5


def test_a_counter_that_starts_again_is_followed_at_once():
    model = make_model(time_kind="counter")
    assert run(model, make_batch(normal_rows(600), np.arange(600) % 300))[0]["score"].null_count() < 5
