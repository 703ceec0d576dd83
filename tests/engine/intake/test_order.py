"""Rows out of order, and rows in parts."""

from dataclasses import replace

import numpy as np
import pytest

from stream_detector.engine.engine import Engine
from stream_detector.engine.intake import Intake
from stream_detector.engine.status import Status
from stream_detector.inputs.batch import File
from tests.support.engine import run, run_history, statuses
from tests.support.models import make_batch, make_model, normal_rows

N = 600
AT = np.arange(N)
ARRIVALS = {
    "shuffled": np.argsort(AT + np.random.default_rng(0).uniform(0, 6, N)),
    "widely shuffled": np.argsort(AT + np.random.default_rng(0).uniform(0, 15, N)),
    "newest first": np.lexsort((-AT, AT // 5)),
    "blocks swapped": np.argsort(AT // 6 ^ 1, kind="stable"),
}
JOBS = {"job": [f"j{i}" for i in AT]}


@pytest.fixture(scope="module")
def model():
    return make_model(keep="job")


@pytest.fixture(scope="module")
def batch():
    values = normal_rows(N)
    values[400:450, 2] += 25
    return make_batch(values, extras=JOBS)


@pytest.mark.parametrize("size", [1, N])
@pytest.mark.parametrize("name", ARRIVALS)
def test_once_a_stream_has_shown_disorder_its_order_does_not_matter(model, batch, name, size):
    scores, alerts = run_history(model, batch[ARRIVALS[name]], size)
    scores = scores[np.argsort(ARRIVALS[name])]
    in_time = np.flatnonzero(scores["status"] != "late")
    assert len(in_time) > N - 20
    expected, expected_alerts = run(model, batch[in_time])
    assert scores[in_time].equals(expected)
    assert alerts == expected_alerts != []  # with the source and the kept columns of their own rows


def test_rows_in_order_never_wait_whatever_is_lost_between_them(model, batch):
    kept = np.flatnonzero(np.random.default_rng(0).random(N) > 0.3)
    assert run(model, batch[kept])[0]["score"].null_count() == 0


def test_a_lost_row_is_waited_for_briefly_and_only_while_the_stream_is_disorderly():
    seen = statuses(make_model(), [0, 2, 1, 3, *range(5, 400), 401])
    assert seen[2:8] == ["late", "warming", "held", "held", "held", "scored"]
    assert "held" not in seen[8:]


def test_a_row_that_waited_in_one_file_is_released_under_its_own_origin(model, batch):
    engine = Engine(model)
    engine.process(batch[np.array([0, 2, 1, 4])])
    engine = Engine.restore(model, engine.snapshot())
    (released,) = engine.process(replace(batch[3:4], origin=File("next.csv"))).released
    assert (released.batch.origin, released.batch.position.tolist()) == (batch.origin, [5])
    assert released.frame().select("status", "job").rows() == [("warming", "j4")]


def test_training_sees_each_row_once_and_in_order(model, batch):
    rows, _ = Intake(model.schema, model.manifest.timing).take_history(batch[ARRIVALS["newest first"]])
    assert sorted(rows["index"]) == AT.tolist()
    assert np.diff(rows["time"][rows["status"] == Status.SCORED]).tolist() == [1_000_000] * (N - 5)


def test_readings_out_of_order_are_assembled_into_their_own_intervals():
    model, values = make_model(tag="tag", value="value"), normal_rows(N)
    batch = make_batch(values.reshape(-1, 1), AT.repeat(4), tag=np.tile(range(4), N))
    arrivals = np.argsort(AT.repeat(4) + np.random.default_rng(0).uniform(0, 5, 4 * N))
    found, expected = (
        run_history(model, rows, 100)[0].drop_nulls("pca_error").sort("time")
        for rows in (batch[arrivals], batch)
    )
    assert len(found) > N - 15
    assert found.select("time", "pca_error")[20:].rows() == [
        row
        for row in expected.select("time", "pca_error").rows()
        if found["time"][20] <= row[0] <= found["time"][-1]
    ]


def in_parts(batch, groups, delays=None):
    """A message for each group of sensors. `delays` are in rows, and change the order but not the times."""
    parts = batch[np.arange(len(batch)).repeat(len(groups))]
    held = np.array([np.isin(range(4), group) for group in groups])
    parts = replace(parts, values=np.where(np.tile(held, (len(batch), 1)), parts.values, np.nan))
    return parts[np.argsort((AT[:, None] + (delays or [0] * len(groups))).ravel(), kind="stable")]


@pytest.mark.parametrize(
    "groups",
    [[[0], [1], [2], [3]], [[0, 1], [1, 2, 3]], [[0], [], [1, 2, 3], [], []]],
    ids=["one sensor each", "a shared sensor", "foreign sensors too"],
)
def test_the_parts_of_a_row_give_the_scores_and_alerts_of_whole_rows_at_once(model, batch, groups):
    scores, alerts = run(model, in_parts(batch, groups), 7)
    expected, expected_alerts = run(model, batch)
    assert scores.drop_nulls("score").equals(expected)
    assert alerts == expected_alerts
    assert set(scores.filter(scores["score"].is_null())["status"][1:]) == {"merged"}


@pytest.mark.parametrize("delays", [[0, 0], [0, 2.5]], ids=["the larger part first", "one part lags"])
def test_parts_that_are_not_obvious_cost_a_few_rows(model, batch, delays):
    scores, alerts = run_history(model, in_parts(batch, [[0, 1, 2], [3]], delays))
    assert (scores["status"] == "scored").sum() > N - 12
    assert [alert.id for alert in alerts] == [alert.id for alert in run(model, batch)[1]]


@pytest.mark.parametrize("place", [0, 6, 12])
def test_messages_about_other_sensors_around_a_whole_row_raise_no_sensor_fault(model, batch, place):
    groups = [[0, 1, 2, 3] if at == place else [] for at in range(13)]
    scores, alerts = run(model, in_parts(batch, groups))
    expected, expected_alerts = run(model, batch)
    assert scores.drop_nulls("score").equals(expected)
    assert alerts == expected_alerts


def test_parts_a_few_milliseconds_apart_are_one_row(model, batch):
    parts = in_parts(batch, [[0], [1], [2], [3]])
    parts = replace(parts, time=parts.time + np.tile([0, 2000, 3000, 9000], N))
    assert run(model, parts)[1] == run(model, batch)[1]


def test_a_part_that_stops_coming_is_a_sensor_fault_and_the_rest_is_scored(model, batch):
    parts = in_parts(batch, [[0], [1], [2], [3]])
    scores, alerts = run_history(
        model, parts[np.flatnonzero((np.arange(4 * N) % 4 > 0) | (AT.repeat(4) < 100))]
    )
    assert scores["score"].count() == N - 1
    assert [(a.kind, a.sensors[0].name) for a in alerts if a.state == "firing"] == [
        ("sensor_fault", "s0"),
        ("anomaly", "s2"),
    ]


def test_where_judges_the_whole_row_whichever_part_holds_its_column(batch):
    model, parts = make_model(where=["on==1", "mode==auto", "s3>0"]), in_parts(batch, [[0, 1], [2, 3]])
    extras = {"on": ["1", None] * (N - 1) + ["0", None], "mode": [None, "auto"] * N}
    scores = run(model, replace(parts, extras=make_batch(parts.values, extras=extras).extras))[0]
    assert (scores["score"].count(), scores["status"][-1]) == (N - 1, "skipped")
