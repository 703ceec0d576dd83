"""A model remembers the machines that it knows, and says when it meets one that is unlike them all."""

import numpy as np
import polars as pl
import pytest

from stream_detector import Detector
from stream_detector.engine.engine import Engine
from stream_detector.inputs.files.reader import read_frame
from tests.support.behaviours import clock, wander
from tests.support.histories import alerts_of, failing, machine, plus, quick

OFFSETS = {"a": 0, "b": np.array([5, -8, 20, 12, -6, 4])}


def history():
    return pl.concat(machine(2000, seed, name, offset) for seed, (name, offset) in enumerate(OFFSETS.items()))


def later(name, offset, rows=400):
    return machine(rows, 7, name, offset).with_columns(pl.col("time").dt.offset_by("3d"))


@pytest.fixture(scope="module")
def fleet():
    return quick(history(), stream="machine")


@pytest.mark.parametrize("name", OFFSETS)
def test_a_known_machine_that_is_faulty_from_its_first_row_alerts(fleet, name):
    assert alerts_of(fleet, later(name, OFFSETS[name])) == []
    ((state, row, sensor),) = alerts_of(fleet, plus(later(name, OFFSETS[name]), "pressure", 10))
    assert (state, sensor) == ("firing", "pressure")
    assert row < 20


def test_a_known_machine_settles_again_once_it_is_reset(fleet):
    detector, repaired = Detector(fleet), plus(later("a", 0), "pressure", 10)
    detector.process(repaired[:100])
    detector.reset("a")
    assert detector.process(repaired[100:]).alerts == []


def test_rows_that_do_not_follow_the_history_are_another_machine_of_that_name(fleet):
    assert alerts_of(fleet, machine(400, 7, "a", OFFSETS["b"])) == []


def test_a_machine_whose_history_ends_in_an_event_is_not_remembered():
    ends = {"failed": failing(800), "running": failing(900, 1)}
    rows = pl.concat(frame.with_columns(machine=pl.lit(name)) for name, frame in ends.items())
    reference = quick(rows, stream="machine", label="failed", horizon=15).decision.features.reference
    assert (reference.recall(ends, np.full(2, 2**60)) >= 0).tolist() == [False, True]


def test_a_new_machine_far_outside_the_fleet_is_said_to_be_so_once(fleet):
    (alert,) = Detector(fleet).process(plus(later("new", 0, 2000), "temp", 90)).alerts
    assert (alert.kind, alert.state, alert.sensors[0].name) == ("unfamiliar", "firing", "temp")
    assert Detector(fleet).process(later("new", OFFSETS["b"] / 2)).alerts == []


def test_a_reset_accepts_an_unfamiliar_machine(fleet):
    detector, rows = Detector(fleet), plus(later("new", 0), "temp", 90)
    detector.process(rows[:100])
    assert [(alert.kind, alert.reason) for alert in detector.reset("new")] == [("unfamiliar", "reset")]
    assert detector.process(rows[100:]).alerts == []


@pytest.mark.parametrize(
    "change", [pl.all().exclude("flow"), [pl.all(), pl.col("speed").reverse().alias("oil")]]
)
def test_a_model_with_other_sensors_goes_on_alerting_on_a_live_fault(fleet, change):
    other, rows = (
        quick(history().select(change), stream="machine"),
        plus(later("new", 3, 700), "temp", 12, start=200),
    )
    engine = Engine(fleet)
    assert engine.process(read_frame(rows[:400], fleet.schema)).alerting[-1]
    engine.swap(other)
    results = engine.process(read_frame(rows.select(change)[400:], other.schema))
    assert [(alert.state, alert.sensors[0].name) for alert in results.alerts] == [("firing", "temp")]
    assert results.alerting[20:].all()


@pytest.mark.parametrize("sensor", ["pressure", "power"])
def test_a_known_machine_whose_sensor_reports_late_is_not_held_to_the_fleets_mean(fleet, sensor):
    frame = later("b", OFFSETS["b"])
    frame = frame[int(frame["speed"][:300].arg_max()) :].with_row_index("n")  # far from the usual load
    frame = frame.with_columns(pl.when(pl.col("n") >= 8).then(sensor))
    assert alerts_of(fleet, frame) == []


def counting(seed, name, days=0, step=3):
    """A count of errors that seldom rises."""
    errors = step * (np.random.default_rng(seed).random(2000) < 0.01).cumsum()
    frame = machine(2000, seed, name).with_columns(errors=errors)
    return frame.with_columns(pl.col("time").dt.offset_by(f"{days}d"))


def test_a_rare_count_that_stands_still_stays_normal_in_a_new_worker_and_under_a_new_model():
    old, new = (
        quick(pl.concat([counting(0, "a", step=step), counting(1, "b", step=0)]), stream="machine")
        for step in (3, 40)
    )
    batch, engine = read_frame(counting(2, "b", days=3, step=0), old.schema), Engine(old)
    assert engine.process(batch[:300]).alerts + engine.swap(new) + engine.process(batch[300:]).alerts == []


def turbine(seed, name, rows, days=0):
    """At full wind throughout, unless it is a history."""
    rng, gain = np.random.default_rng(seed), {"a": 1, "b": 1.02}[name]
    wind = 14 + wander(rng, rows, 0.9, 0.7) if days else (9 + wander(rng, rows, 0.97, 3)).clip(3, None)
    columns = {
        "time": clock(rows).dt.offset_by(f"{days}d"),
        "wind": wind + rng.normal(0, 0.05, rows),
        "rpm": 1.4 * wind.clip(max=11) + rng.normal(0, 0.1, rows),
        "power": 2000 * gain * (wind / 11).clip(max=1) ** 3 + rng.normal(0, 12, rows),
    }
    return pl.DataFrame(columns).with_columns(machine=pl.lit(name))


@pytest.fixture(scope="module")
def turbines():
    histories = (pl.concat([turbine(seed, "a", 3000), turbine(seed + 1, "b", 3000)]) for seed in (0, 2))
    return [quick(rows, stream="machine") for rows in histories]


@pytest.mark.parametrize("swapped_at", [None, 150])
def test_a_broken_curve_does_not_become_normal_when_a_known_machine_starts_or_gets_a_new_model(
    turbines, swapped_at
):
    old, new = turbines
    sags = pl.int_range(pl.len()).is_between(100 if swapped_at else 0, 399)
    rows = turbine(9, "b", 800, days=40).with_columns(pl.col("power") * (1 - 0.12 * sags))
    batch, engine = read_frame(rows, new.schema), Engine(old if swapped_at else new)
    if swapped_at:
        engine.process(batch[:swapped_at])
        engine.swap(new)
    alerting = engine.process(batch[swapped_at:]).alerting
    assert alerting[-520:-400].all()
    assert not alerting[-300:].any()


def test_a_machine_that_was_reset_after_the_history_settles_its_curves_under_a_new_model(turbines):
    old, new = turbines
    rows = turbine(9, "b", 800, days=40).with_columns(pl.col("power") * 0.88)
    batch, engine = read_frame(rows, new.schema), Engine(old)
    engine.process(batch[:100])
    engine.reset("b")
    for model, part in ((new, batch[100:300]), (old, batch[300:400])):
        engine.process(part)
        engine.swap(model)
    assert not engine.process(batch[400:]).alerting[150:].any()


def test_a_new_unit_that_reuses_a_name_and_its_cycles_keeps_its_own_curves_under_a_new_model():
    def counted(frame):
        return frame.with_columns(time=pl.int_range(pl.len()))

    histories = ([counted(turbine(seed + at, name, 3000)) for at, name in enumerate("ab")] for seed in (0, 2))
    old, new = (quick(pl.concat(rows), stream="machine") for rows in histories)
    rows = counted(turbine(9, "b", 1200, days=40)).with_columns(pl.col("power") * 0.88)
    batch, engine = read_frame(rows, new.schema), Engine(old)
    engine.process(batch[:400])
    engine.swap(new)
    assert not engine.process(batch[400:]).alerting.any()
