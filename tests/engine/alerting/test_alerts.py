import json

import numpy as np
import pytest

from stream_detector.engine.alerting.policy import EPISODE, FIRES, RECOVERS, apply_policy
from stream_detector.engine.engine import Engine
from stream_detector.engine.rows import ROW
from stream_detector.model.file.sensors import NEVER
from stream_detector.model.model import Model, Policy
from tests.support.engine import run, summary
from tests.support.models import CENTRE, make_batch, make_model, normal_rows

FIRING = ("anomaly", "firing", None)


def stepped(n=400, start=200, end=None, sensor=2, seed=0):
    values = normal_rows(n, seed=seed)
    values[start:end, sensor] += 25
    return values


def changes(scores, slots=None):
    rows = np.zeros(len(scores), ROW)
    rows["slot"] = slots or 1
    policy = Policy(levels=[{"threshold": 5, "release": 3}], debounce=2, clear=2, cooldown=4)
    change = apply_policy(policy, rows, np.array(scores, np.float32), np.zeros(3, EPISODE))[1]
    return {int(i): int(change[i]) for i in np.flatnonzero(change)}


def test_one_high_score_is_debounced():
    assert changes([9, 0, 9, 0, 9, 9]) == {5: FIRES}


def test_an_episode_ends_only_below_the_release():
    assert changes([9, 9, 4, 4, 4, 0, 4, 0, 0]) == {1: FIRES, 8: RECOVERS}


def test_cooldown_delays_a_second_fault_and_does_not_touch_another_stream():
    scores, slots = [9, 9, 0, 0, 9, 9, 9, 9, 9, 9, 9], [1, 1, 1, 1, 2, 2, 1, 1, 1, 1, 1]
    assert changes(scores, slots) == {1: FIRES, 3: RECOVERS, 5: FIRES, 10: FIRES}


def test_a_warning_says_when_what_and_which_sensor():
    model, values = make_model(horizon=240, keep="job"), stepped()
    scores, (alert,) = run(model, make_batch(values, extras={"job": [f"j{i}" for i in range(400)]}))
    row = alert.source.row - 1
    assert 200 <= row < 205
    published = json.loads(alert.model_dump_json())
    assert published["kind"] == "early_warning"
    assert published["time"] == f"2026-03-01T00:03:{row - 180}Z"
    assert published["expected_by"] == f"2026-03-01T00:07:{row - 180}Z"
    assert published["keep"] == {"job": f"j{row}"}
    assert "record" not in published
    assert published["model"] == model.id
    assert np.float32(alert.score) == scores["score"][row] > alert.threshold
    assert scores["alerting"].to_list() == [False] * row + [True] * (400 - row)
    first = alert.sensors[0]
    assert (first.name, first.value) == ("s2", values[row, 2])
    assert first.share > 0.6
    assert first.expected == pytest.approx(CENTRE, abs=6)


def test_a_skipped_row_closes_the_episode_and_clears_the_window():
    speed = ["120"] * 300 + ["0"] * 3 + ["120"] * 10
    scores, alerts = run(
        make_model(where="speed>100"), make_batch(stepped(313, end=300), extras={"speed": speed})
    )
    assert summary(alerts)[:2] == [FIRING, ("anomaly", "resolved", "skipped")]
    assert alerts[1].episode == alerts[0].episode
    assert scores["status"][300:308].to_list() == ["skipped"] * 3 + ["warming"] * 4 + ["scored"]


@pytest.mark.parametrize(
    ("where", "kept"),
    [
        ("type==pump", [1, 1, 0, 0]),
        ("type!='fan'", [1, 1, 0, 0]),
        ("on==true", [1, 1, 0, 0]),
        ("on=1", [1, 1, 0, 0]),
        ("s0>=52", [0, 1, 1, 0]),
        (["s0>=52", "type==pump"], [0, 1, 0, 0]),
    ],
)
def test_where_compares_text_flags_and_sensors(where, kept):
    values = normal_rows(4)
    values[:, 0] = [51, 52, 53, np.nan]
    extras = {"type": ["pump", "Pump", "fan", None], "on": ["true", "1.0", "False", "Bad"]}
    scores = run(make_model(where=where), make_batch(values, extras=extras))[0]
    assert (scores["status"] != "skipped").to_list() == [bool(k) for k in kept]


def test_where_reads_a_column_that_is_no_sensor_as_it_would_a_sensor():
    speed = ["120,5", "99,5", "1 200", "Bad"]
    scores = run(make_model(where="speed>100"), make_batch(normal_rows(4), extras={"speed": speed}))[0]
    assert (scores["status"] != "skipped").to_list() == [True, False, True, False]


def test_a_change_in_the_reset_column_closes_the_episode_and_starts_afresh():
    model, values = make_model(reset_on="service"), stepped(end=300)
    service = ["7"] * 250 + [None] * 50 + ["8"] * 100
    scores, alerts = run(model, make_batch(values, extras={"service": service}))
    assert summary(alerts) == [FIRING, ("anomaly", "resolved", "reset")]
    fresh = run(model, make_batch(values[300:], extras={"service": service[300:]}))[0]
    assert scores["score"][300:].equals(fresh["score"])


def test_a_reset_by_name_does_the_same():
    model, batch = (
        make_model(reset_on="service"),
        make_batch(stepped(end=300), extras={"service": ["7"] * 400}),
    )
    engine = Engine(model)
    engine.process(batch[:300])
    assert engine.reset("never seen") == []
    assert summary(engine.reset("a")) == [("anomaly", "resolved", "reset")]
    assert engine.process(batch[300:]).frame().equals(run(model, batch[300:])[0])


def test_a_brief_gap_in_a_sensor_is_bridged_and_counted():
    model, values = make_model(), normal_rows(100)
    held = values.copy()
    values[50:53, 1], held[50:53, 1] = np.nan, values[49, 1]
    results = Engine(model).process(make_batch(values))
    assert results.frame()["status"][49:54].to_list() == ["scored", *["bridged"] * 3, "scored"]
    assert (results.missing.tolist(), results.alerts) == ([0, 3, 0, 0], [])
    assert (results.score == Engine(model).process(make_batch(held)).score).all()


@pytest.mark.parametrize(("value", "fires_at"), [(np.nan, 110), (50.25, 121)], ids=["missing", "frozen"])
def test_a_lasting_fault_in_a_sensor_is_one_episode(value, fires_at):
    values = normal_rows(250)
    values[100:200, 1] = value
    alerts = [a for a in run(make_model(), make_batch(values))[1] if a.kind == "sensor_fault"]
    assert [(a.state, a.source.row, a.sensors[0].name) for a in alerts] == [
        ("firing", fires_at, "s1"),
        ("resolved", 201, "s1"),
    ]


def test_a_second_sensor_is_reported_while_the_first_is_still_faulty():
    values = normal_rows(200)
    values[50:, 0] = values[150:, 3] = np.nan
    alerts = run(make_model(), make_batch(values))[1]
    assert [a.sensors[0].name for a in alerts if a.kind == "sensor_fault"] == ["s0", "s3"]


def test_the_only_sensor_going_missing_is_a_fault_and_is_not_scored():
    values = normal_rows(100, 1)
    values[50:] = np.nan
    scores, alerts = run(make_model(1), make_batch(values))
    assert summary(alerts) == [("sensor_fault", "firing", None)]
    assert set(scores["status"][50:]) == {"no_values"}


def test_a_sensor_that_was_often_flat_may_stay_flat():
    model, values = make_model(), normal_rows(70_000)
    values[:, 1] = CENTRE
    arrays = {**model.arrays, "sensors/still_limit": np.full(4, NEVER, np.uint16)}
    assert "sensor_fault" not in {a.kind for a in run(Model(model.manifest, arrays), make_batch(values))[1]}


def test_identical_records_are_both_scored_and_their_alerts_differ():
    values = np.full((2, 4), CENTRE + 30)
    scores, alerts = run(make_model(records=True), make_batch(values, [5, 5], [None, None]))
    assert scores["status"].to_list() == ["scored", "scored"]
    assert summary(alerts) == [FIRING, FIRING]
    assert alerts[0].id != alerts[1].id
    assert alerts[0].record
