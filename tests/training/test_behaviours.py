"""Ordinary behaviours of machines raise no alert and hide no fault, with default settings."""

import numpy as np
import polars as pl
import pytest

from stream_detector import Detector, UserError, train
from stream_detector.engine.engine import Engine
from stream_detector.inputs.files.reader import read_frame
from stream_detector_training.summary import as_json
from tests.support.behaviours import BEHAVIOURS, DAY, clock, hot_bearing, outcome_of, pump, wander
from tests.support.histories import alerts_of, failing, machine, plus, quick, records, said


def trained_on(name, seed=0, **options):
    """With a network that takes no time to train. Also returns the rows after the history."""
    behaviour = BEHAVIOURS[name](np.random.default_rng(seed))
    history, later = behaviour.rows[: behaviour.split], behaviour.rows[behaviour.split :]
    return quick(history, ignore=(), **behaviour.options, **options), later


@pytest.mark.parametrize("name", BEHAVIOURS)
def test_the_planted_fault_and_little_else_alerts(name):
    """The benchmark runs these with the default network, and on other seeds."""
    outcome = outcome_of(
        BEHAVIOURS[name](np.random.default_rng(0)), lambda rows, **o: quick(rows, ignore=(), **o)
    )
    assert outcome.right, outcome


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("total", 'judged by their rate: "energy_kwh"'),
        ("daily_total", 'judged by their rate: "made_today"'),
        ("device_clock", 'Clocks, not used: "DeviceTime"'),
        ("angle", 'wrap round: "wind_dir", "nacelle_dir"'),
        ("switched", 'never blamed: "fan_on"'),
        ("heavy_tail", 'logarithm: "particles"'),
        ("coarse", 'no fault: "oil_temp"'),
        ("overhaul", '"vibration" stepped to a new level at 2025-03-17T00:10'),
    ],
)
def test_train_says_what_it_took_a_column_for(name, words):
    assert words in said(trained_on(name)[0])


def test_plain_sensors_are_taken_for_nothing_else():
    model = quick(machine(3000))
    assert model.channels.plain
    assert "--kind" not in said(model)
    assert "stepped" not in said(model)


@pytest.mark.parametrize("comes_and_goes", [False, True])
def test_a_level_after_the_last_event_is_a_step_only_if_it_was_not_seen_before_that_event(comes_and_goes):
    row = np.arange(3000)
    high = (row >= 2700) | (comes_and_goes & (row < 2400) & (row // 100 % 3 == 0))
    rows = pl.concat([failing(2400, every=600), machine(3000)[2400:].with_columns(failed=False)])
    model = quick(plus(rows, "temp", 20.0 * high), label="failed", horizon=20)
    assert ('"temp" stepped to a new level' in said(model)) != comes_and_goes


def test_a_meter_that_runs_fast_is_named_with_what_it_should_read():
    model, later = trained_on("total")
    extra = np.arange(100) * 1.5
    (alert, *_) = Detector(model).process(plus(later[:400], "energy_kwh", extra, start=300)).alerts
    assert alert.sensors[0].name == "energy_kwh"
    assert alert.sensors[0].value - alert.sensors[0].expected == pytest.approx(1.5, abs=0.3)


def test_a_total_counts_as_missing_only_where_it_was_not_read():
    model, later = trained_on("total")
    holed = pl.concat([later[:100], later[200:300].with_columns(energy_kwh=None), later[300:400]])
    missing = Engine(model).process(read_frame(holed, model.schema)).missing
    assert missing.tolist() == [100 * (name == "energy_kwh") for name in model.schema.sensors]


def test_a_total_is_shown_without_a_range():
    shown = {sensor["name"]: sensor for sensor in as_json(trained_on("total")[0])["sensors"]}
    total = shown.pop("energy_kwh")
    assert (total["low"], total["high"]) == (None, None)
    assert all(sensor["low"] < sensor["high"] for sensor in shown.values())


def test_an_angle_is_expected_as_an_angle():
    model, later = trained_on("angle")
    (*_, alert) = Detector(model).process(later).alerts
    assert abs((alert.sensors[0].value - alert.sensors[0].expected) % 180 - 90) == pytest.approx(60, abs=15)


def test_angles_that_turn_together_to_a_new_direction_are_no_fault():
    model, later = trained_on("angle")
    turned = later[:2000].with_columns((pl.col("wind_dir", "nacelle_dir") + 180) % 360)
    assert alerts_of(model, turned) == []


def test_a_direction_that_never_wrapped_is_an_angle_by_its_name():
    history = machine(500).with_columns(
        WindDir=200 + 10 * (pl.col("speed") - 100), dirt=pl.col("flow") * 3 - 100
    )
    assert [sensor.kind for sensor in quick(history).manifest.channels.sensors[-2:]] == ["angle", "level"]


def test_a_total_that_reads_zero_for_a_moment_is_no_fault():
    model, later = trained_on("total")
    wrong = pl.when(pl.int_range(1000) % 200 >= 198).then(0).otherwise("energy_kwh")
    assert alerts_of(model, later[:1000].with_columns(energy_kwh=wrong)) == []


def test_a_total_that_was_reset_while_small_still_shows_its_rate():
    model, later = trained_on("total")
    meter = later["energy_kwh"].to_numpy()[:400].copy()
    rise = (meter[-1] - meter[0]) / len(meter)
    meter[:2], meter[2:] = [rise / 10, 0], meter[2:] - meter[1]
    meter[300:] += rise * 10 * pl.int_range(100, eager=True).to_numpy()
    assert alerts_of(model, later[:300].with_columns(energy_kwh=meter[:300])) == []
    assert alerts_of(model, later[:400].with_columns(energy_kwh=meter)) != []


def test_a_context_that_is_sent_only_when_it_changes_holds_until_then():
    model, later = trained_on("grades")
    sparse = later.with_columns(pl.when(pl.col("grade").ne_missing(pl.col("grade").shift())).then("grade"))
    assert sparse["grade"].null_count() > len(later) / 2
    assert alerts_of(model, sparse) == alerts_of(model, later) != []


def test_an_overhaul_of_a_machine_with_its_own_reference_hides_no_fault():
    behaviour = BEHAVIOURS["overhaul"](np.random.default_rng(0))
    named = behaviour._replace(rows=behaviour.rows.with_columns(pump=pl.lit("a")), options={"stream": "pump"})
    assert outcome_of(named, quick).right


def test_kind_overrides_what_was_recognised():
    model, _ = trained_on("switched", kind=["FAN_ON=level", "flow=total"])
    kinds = dict(zip(model.schema.sensors, model.manifest.channels.sensors, strict=True))
    assert (kinds["fan_on"].kind, kinds["fan_on"].context, kinds["flow"].kind) == ("level", False, "total")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"kind": "flwo=total"}, 'flwo.*Closest: "flow"'),
        ({"kind": "flow=meter"}, "COLUMN=total"),
        ({"kind": "flow=total", "records": True}, "no rate"),
        ({"context": "wether"}, "wether"),
        ({"context": "speed,flow,power,temp,vibration,pressure"}, "no sensor is left"),
    ],
)
def test_a_wrong_kind_or_context_is_refused(options, words):
    with pytest.raises(UserError, match=words):
        quick(machine(300), **options)


def test_a_context_is_never_blamed_and_shapes_what_is_expected():
    model, later = trained_on("season")
    alerts = Detector(model).process(plus(later[:600], "ambient", 10, start=300)).alerts
    assert "ambient" not in {sensor.name for alert in alerts for sensor in alert.sensors}
    assert alerts[0].sensors[0].expected - alerts[0].sensors[0].value == pytest.approx(8, abs=2)


def test_a_whole_number_that_never_varied_may_flicker_but_not_leap():
    model, later = quick(machine(2000).with_columns(oil=20)), machine(1000, 1).with_columns(oil=20)
    assert alerts_of(model, plus(later, "oil", np.arange(800) // 7 % 2, start=200)) == []
    assert alerts_of(model, plus(later, "oil", 3, start=200))[0][::2] == ("firing", "oil")


def test_a_flag_that_was_never_raised_alerts_when_it_stays_up():
    model, later = quick(machine(2000).with_columns(trip=0)), machine(400, 1).with_columns(trip=0)
    assert alerts_of(model, plus(later, "trip", 1, start=200))[0][::2] == ("firing", "trip")


@pytest.mark.parametrize("name", ["daily_total", "warm_up", "warm_up_unfiltered", "angle", "grades", "curve"])
def test_neither_batches_nor_snapshots_change_a_score(name):
    model, later = trained_on(name)
    batch = read_frame(later[:420], model.schema)
    whole, engine, parts = Engine(model).process(batch).score, Engine(model), []
    for start, end in zip([0, 1, 2, 9, 150, 151, 300], [1, 2, 9, 150, 151, 300, 420], strict=True):
        parts.append(engine.process(batch[start:end]).score)
        engine = Engine.restore(model, engine.snapshot())
    np.testing.assert_array_equal(np.concatenate(parts), whole)


def test_a_record_off_a_tight_line_outscores_its_ends():
    rng = np.random.default_rng(0)
    history = records(3000, share=0).drop("odd").with_columns(b=pl.col("a") + rng.normal(0, 0.005, 3000))
    points = pl.DataFrame({"a": [3.0, -3.0, 0.0], "b": [3.0, -3.0, 0.4], "c": 0.0, "d": 0.0, "e": 0.0})
    scores = Detector(train(history, records=True)).process(points).scores
    assert scores["score"][2] > scores["score"][:2].max()
    assert scores["above"].to_list() == [False, False, True]


def test_a_record_between_clusters_outscores_those_in_them():
    rng = np.random.default_rng(0)
    centres = np.array([[0, 0, 0], [12, 0, 12], [0, 12, 12], [12, 12, 0]])
    history = pl.DataFrame(centres[rng.integers(4, size=4000)] + rng.normal(size=(4000, 3)), list("abc"))
    scores = Detector(train(history, records=True)).process(pl.concat([history[:500], history.mean()])).scores
    assert scores["score"].arg_max() == 500


@pytest.mark.parametrize("layout", ["resampled", "one tag a row"])
@pytest.mark.parametrize("lowest", [0, -180])
def test_an_angle_that_wraps_within_an_interval_is_averaged_as_an_angle(layout, lowest):
    rng = np.random.default_rng(0)
    rows = pl.DataFrame(pump(rng, clock(12_000, 1)))
    vane = lowest + 8 * rng.normal(size=12_000) + wander(rng, 12_000, 0.999, 10)
    vane[-400:] += 90
    rows, options = rows.with_columns(vane=(vane - lowest) % 360 + lowest), {"resample": "4m"}
    if layout == "one tag a row":
        rows, options = (
            rows.unpivot(index="time").sort("time"),
            options | {"tag": "variable", "value": "value"},
        )
    model = quick(rows[: len(rows) // 2], ignore=(), **options)
    assert 'wrap round: "vane"' in said(model)
    (alert,) = (a for a in Detector(model).process(rows[len(rows) // 2 :]).alerts if not a.escalated)
    assert alert.source.row > 0.93 * len(rows) / 2
    assert alert.sensors[0].name == "vane"


def _beside(rng, **columns):
    rows = pump(rng, clock(134 * DAY))
    return hot_bearing(rows | {name: make(rows) for name, make in columns.items()}, 14 * DAY)


def _overhauled(rng, before, by=4):
    rows = pump(rng, clock(40 * DAY))
    rows["bearing_temp"][: len(before)] += before
    return hot_bearing(rows, 28 * DAY, by=by)


VARIANTS = {
    "a stock that is used up": lambda rng: _beside(rng, left=lambda rows: 1e6 - rows["current"].cumsum()),
    "hours to the next service": lambda rng: _beside(
        rng, due=lambda rows: (2500 - np.arange(134 * DAY) / 6 % 2500).round()
    ),
    "the date in columns": lambda rng: _beside(
        rng,
        Month=lambda rows: rows["time"].dt.month(),
        day_of_year=lambda rows: rows["time"].dt.ordinal_day(),
    ),
    "steady wear, then an overhaul": lambda rng: _overhauled(rng, np.linspace(0, 8, 18 * DAY)),
    "quickening wear, then an overhaul": lambda rng: _overhauled(rng, 7 * np.linspace(0, 1, 20 * DAY) ** 3),
    "an overhaul that changes little": lambda rng: _overhauled(rng, np.full(16 * DAY, 2), by=2),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_variants_of_the_behaviours_hide_no_fault(name):
    outcome = outcome_of(
        VARIANTS[name](np.random.default_rng(0)), lambda rows, **o: quick(rows, ignore=(), **o)
    )
    assert outcome.right, outcome
