"""What a trained model with default settings makes of faults that other detectors get wrong."""

import numpy as np
import polars as pl
import pytest

from stream_detector import Detector, train
from stream_detector.engine.engine import Engine
from stream_detector.inputs.files.reader import read_frame
from tests.support.histories import SENSORS, alerts_of, cycle_faults, cycling, failing, machine, plus, quick

OFFSETS = {"a": 0, "b": np.array([5, -8, 20, 12, -6, 0]), "new": np.array([-30, 15, 9, -25, 14, 40])}


@pytest.fixture(scope="module")
def single():
    return quick(machine(4000))


@pytest.fixture(scope="module")
def fleet():
    return quick(
        pl.concat(machine(2500, i, name, OFFSETS[name]) for i, name in enumerate("ab")), stream="machine"
    )


@pytest.fixture(scope="module")
def labelled():
    model = quick(failing(4000), label="failed", horizon=15)
    assert model.manifest.decision.score == "risk"
    return model


@pytest.fixture(params=["single", "fleet", "labelled"])
def model(request):
    return request.getfixturevalue(request.param)


def scores_of(model, frame):
    return Detector(model).process(frame).scores


@pytest.mark.parametrize("sensor", ["temp", "pressure"])
def test_a_step_that_stays_is_one_alert_that_never_resolves(model, sensor):
    ((state, row, named),) = alerts_of(model, plus(machine(6000, 11), sensor, 10, start=200))
    assert (state, named) == ("firing", sensor)
    assert 200 <= row < 210


def test_a_step_resolves_soon_after_it_ends(model):
    fired, resolved = alerts_of(model, plus(machine(600, 11), "pressure", np.full(150, 12), start=200))
    assert (fired[0], resolved[0]) == ("firing", "resolved")
    assert 350 <= resolved[1] < 410


@pytest.mark.parametrize("seed", [12, 13, 14])
def test_a_ramp_over_thousands_of_rows_is_one_episode_that_no_level_absorbs(model, seed):
    frame = plus(machine(6000, seed), "pressure", np.linspace(0, 12, 5800), start=200)
    assert [alert[::2] for alert in alerts_of(model, frame)] == [("firing", "pressure")]
    assert scores_of(model, frame)["alerting"][-1000:].all()


def test_a_ramp_on_the_sensor_that_the_labels_taught_is_seldom_more_than_one_episode(labelled):
    frames = (
        plus(machine(6000, seed), "vibration", np.linspace(0, 12, 5800), start=200) for seed in range(6)
    )
    episodes = [sum(alert[0] == "firing" for alert in alerts_of(labelled, frame)) for frame in frames]
    assert np.median(episodes) == 1
    assert max(episodes) <= 3


def test_a_sensor_that_parts_from_the_others_alerts_within_its_range(single):
    frame = machine(400, 13)
    turned = plus(frame, "power", 2 * (100 - frame["power"].to_numpy()[200:]), start=200)
    assert scores_of(single, turned)["alerting"][200:].mean() > 0.5


def test_a_sensor_that_starts_to_shake_alerts(single):
    shaking = plus(machine(400, 13), "vibration", 2.5 * (-1) ** np.arange(200), start=200)
    assert alerts_of(single, shaking)[0][::2] == ("firing", "vibration")


def test_an_alert_expects_what_the_other_sensors_imply(single):
    frame = machine(400, 14)
    row = 100 + int(frame["speed"][100:].arg_max())
    (alert, *_) = Detector(single).process(plus(frame, "power", 40, start=row)).alerts
    assert frame["power"][row] > 105
    assert alert.sensors[0].expected == pytest.approx(frame["power"][row], abs=3)


@pytest.mark.parametrize("row", [0, 1, 20, 200])
@pytest.mark.parametrize("value", [1e308, -1e308, 1e4])
def test_a_huge_value_alerts_and_the_stream_recovers(model, value, row):
    scores = scores_of(model, plus(machine(500, 15), "flow", [value], start=row))
    assert np.isfinite(scores["score"].to_numpy()).all()
    assert not scores["alerting"][row + 100 :].any()
    settles_on_it = model.manifest.decision.reference == "stream" and row < 2 and value == 1e4
    assert scores["alerting"][row] or settles_on_it


def test_a_huge_value_in_the_history_does_not_blunt_the_model(single):
    spoilt = quick(plus(plus(machine(4000), "temp", [1e308], start=900), "temp", [1e4], start=2500))
    assert spoilt.manifest.policy.threshold == pytest.approx(single.manifest.policy.threshold, rel=0.1)
    assert alerts_of(spoilt, plus(machine(300, 11), "temp", 10, start=200))


def test_a_fault_in_an_unlabelled_history_does_not_hide_the_next():
    model = quick(plus(machine(4000), "pressure", np.full(40, 10), start=1000))
    assert alerts_of(model, plus(machine(300, 11), "pressure", 10, start=200))


@pytest.mark.parametrize("name", OFFSETS)
def test_no_machine_alerts_for_its_offset_and_each_does_for_a_fault(fleet, name):
    healthy = pl.concat(machine(500, seed, f"{name}{seed}", OFFSETS[name]) for seed in range(20, 40))
    assert scores_of(fleet, healthy)["above"].mean() < 0.005
    faulty = plus(machine(400, 21, name, OFFSETS[name]), "temp", 10, start=300)
    assert alerts_of(fleet, faulty)[-1][::2] == ("firing", "temp")


def test_a_sensor_that_reports_late_settles_on_its_own_level(fleet):
    frame = plus(machine(500, 22, "new", OFFSETS["new"]), "pressure", np.full(60, np.nan))
    assert scores_of(fleet, frame)["alerting"][150:].mean() < 0.05


def test_a_reset_machine_settles_at_its_new_level(single):
    detector, repaired = Detector(single), plus(machine(900, 23), "temp", 20, start=200)
    assert [alert.state for alert in detector.process(repaired[:300]).alerts if not alert.escalated] == [
        "firing"
    ]
    assert [alert.reason for alert in detector.reset("default")] == ["reset"]
    assert detector.process(repaired[300:700]).alerts == []
    assert detector.process(plus(repaired[700:], "flow", 15)).alerts[0].sensors[0].name == "flow"


def test_a_repaired_machine_restarts_without_the_old_fault():
    model = quick(machine(3000), where="speed>50")
    stopped = plus(
        plus(machine(500, 24), "temp", np.full(100, 15), start=200), "speed", np.full(20, -100), 300
    )
    assert [alert[:2] for alert in alerts_of(model, stopped)][1:] == [("resolved", 300)]


def test_a_step_that_outlasts_a_stop_fires_again():
    model = quick(machine(3000), where="speed>50")
    stopped = plus(plus(machine(500, 24), "temp", 15, start=200), "speed", np.full(20, -100), 300)
    assert [alert[0] for alert in alerts_of(model, stopped)] == ["firing", "resolved", "firing"]


def test_heat_that_followed_the_load_through_a_long_gap_does_not_raise_the_score():
    def heated(load, seed):
        noise = np.random.default_rng(seed).normal(size=(2, len(load))) / 50
        heat = pl.Series(load).ewm_mean(alpha=1 / 20, adjust=False)
        return pl.DataFrame({"time": np.arange(len(load)), "load": load + noise[0], "heat": heat + noise[1]})

    def loads(count, seed):
        return np.random.default_rng(seed).uniform(-1, 1, count).repeat(50)

    model = train(heated(loads(160, 0), 0), time="time", network="dense", epochs=1)
    assert "curves" in model.decision.features.blocks
    later = heated(np.concatenate([loads(4, 1), np.full(200, -0.4), np.full(400, 0.4)]), 1)
    intact, cut = (scores_of(model, rows)["score"] for rows in (later, pl.concat([later[:400], later[520:]])))
    assert (cut[-260:] - intact[-260:]).max() < model.manifest.policy.threshold / 10


def test_batches_never_change_a_score(model):
    frame = pl.concat(failing(300, seed).with_columns(machine=pl.lit(f"m{seed}")) for seed in range(3))
    frame = frame.sort("time", "machine") if model.schema.columns.stream else frame[:300]
    whole, batch = scores_of(model, frame)["score"].to_numpy(), read_frame(frame, model.schema)
    for size in (1, 7):
        engine = Engine(model)
        parts = [engine.process(batch[start : start + size]).score for start in range(0, len(batch), size)]
        np.testing.assert_array_equal(np.concatenate(parts), whole)


def test_a_new_model_keeps_a_settled_reference(fleet):
    wider = {"a": 0, "b": 50}
    other = quick(pl.concat(machine(1500, 5 + i, n, wider[n]) for i, n in enumerate(wider)), stream="machine")
    batch = read_frame(plus(machine(700, 25, "new", OFFSETS["new"]), "temp", 12, start=500), fleet.schema)
    engine = Engine(fleet)
    engine.process(batch[:300])
    engine.swap(other)
    assert engine.process(batch[300:500]).alerts == []
    engine.swap(fleet)
    assert engine.process(batch[500:]).alerts[0].sensors[0].name == "temp"


@pytest.mark.parametrize(("sensor", "change"), [("power", -100), ("temp", 50), ("vibration", -100)])
def test_a_gross_fault_of_a_kind_that_the_labels_lack_alerts_at_once(sensor, change):
    history = failing(4000, every=400)
    violent = plus(history, "temp", (np.arange(4000) % 400 - 354).clip(0))  # it builds up before the horizon
    model = quick(violent, label="failed", horizon=15, score="risk")
    ((state, row, named),) = alerts_of(model, plus(machine(600, 27), sensor, change, start=300))
    assert (state, named) == ("firing", sensor)
    assert 300 <= row <= 302


@pytest.mark.parametrize("dead", [["power"], ["power", "speed"]])
@pytest.mark.parametrize("frozen", [False, True])
def test_a_faulty_sensor_stops_counting(model, dead, frozen):
    frame = machine(3000, 28)
    start = 100 + int(frame["power"][100:600].arg_max())  # its last value is then far from most that follow
    for sensor in dead:
        rest = frame[sensor].to_numpy()[start:]
        frame = plus(frame, sensor, rest[0] - rest if frozen else np.nan, start)
        frame = frame.with_columns(pl.col(sensor).round(6))
    assert scores_of(model, frame)["above"][start + 100 :].mean() < 0.02
    assert alerts_of(model, plus(frame, "pressure", 20, start=2900))[-1][::2] == ("firing", "pressure")


def test_a_sensor_stuck_far_from_normal_keeps_alerting(model):
    frame = machine(600, 29)
    dropped = plus(frame, "power", -frame["power"].to_numpy()[200:], start=200)
    assert alerts_of(model, dropped) == [("firing", 200, "power")]


def test_a_frozen_sensor_is_a_fault_unless_it_was_often_flat():
    valve = (np.arange(2000) // 100 % 2).astype(float)
    model = quick(machine(2000).with_columns(valve=valve))
    frozen = machine(600, 26).with_columns(valve=0.0)
    frozen = plus(frozen, "vibration", 100 - frozen["vibration"].to_numpy()[200:300], start=200)
    faults = [alert for alert in Detector(model).process(frozen).alerts if alert.kind == "sensor_fault"]
    assert [(a.state, a.sensors[0].name) for a in faults] == [
        ("firing", "vibration"),
        ("resolved", "vibration"),
    ]


def test_sensors_that_never_vary_train_and_alert_when_they_do():
    still = machine(400).with_columns(pl.lit(5.0).alias(sensor) for sensor in SENSORS)
    model = quick(still)
    assert alerts_of(model, still) == []
    assert alerts_of(model, plus(still, "temp", 2, start=200)) == [("firing", 200, "temp")]


@pytest.fixture(scope="module")
def rhythmic():
    return train(cycling(0.3 * np.arange(3000)))


@pytest.mark.parametrize("fault", ["runs backwards", "curve turns over"])
def test_the_lstm_catches_what_no_straight_line_shows(rhythmic, fault):
    ((state, row, _),) = alerts_of(rhythmic, cycle_faults()[fault])
    assert state == "firing"
    assert 300 <= row < 320


def test_the_lstm_has_no_say_on_a_stream_that_settled_at_an_offset(rhythmic):
    detector, moved = Detector(rhythmic), plus(cycling(0.3 * np.arange(900), seed=1), "x", 5)
    detector.process(moved[:100])
    detector.reset("default")
    assert not detector.process(moved[100:]).scores["alerting"][100:].any()


def test_the_size_of_the_lstm_error_counts_only_where_it_reconstructs_closely(single, rhythmic):
    for model, counts in ((single, False), (rhythmic, True)):
        assert ("network size" in [view.signal for view in model.manifest.decision.distance.views]) == counts
