"""Models with a member for each type of machine."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from stream_detector import Detector, Model
from stream_detector.engine.engine import Engine
from stream_detector.inputs.files.reader import read_frame
from tests.support.engine import ROUGH_COLUMNS, rough_batch, run, run_history, summary
from tests.support.models import START, make_model, mixed, normal_rows
from tests.support.workers import with_threshold

SENSORS = {"pump": ["flow", "heat", "hum"], "fan": ["rpm", "heat", "amps", "dust"], "oven": ["heat", "door"]}


def member(kind, seed=0, **options):
    return make_model(SENSORS[kind], seed=seed, stream="machine", reset_on="service", **options)


PUMP, FAN, OTHER = member("pump"), member("fan", 1), member("pump", 2)
MODEL = mixed({"pump": PUMP, "fan": FAN, "(other)": OTHER}, {"p1": "pump"}, ["fan", "(other)"])


def rows(stream, kind, first, end, says=None, fault=()):
    values = normal_rows(end, len(SENSORS[kind]), len(stream))
    values[slice(*fault) if fault else slice(0), 0] += 20
    return pl.DataFrame(values[first:], SENSORS[kind], orient="row").with_columns(
        machine=pl.lit(stream),
        time=pl.Series(START + np.arange(first, end) * 10**6).cast(pl.Datetime("us")),
        type=pl.lit(says, pl.String),
        service=pl.lit(None, pl.String),
    )


def batch_of(*frames, model=MODEL):
    return read_frame(pl.concat(frames, how="diagonal").sort("time", maintain_order=True), model.schema)


def members(*frames):
    return run(MODEL, batch_of(*frames))[0]["member"].rle().struct.unnest().select("value", "len").rows()


def test_each_member_scores_its_streams_as_it_would_alone():
    frames = rows("a", "pump", 0, 200, "pump", (90, 120)), rows("b", "fan", 0, 200, "fan", (100, 130))
    scores, alerts = run(MODEL, batch_of(*frames))
    for frame, alone, name in zip(frames, (PUMP, FAN), ("pump", "fan"), strict=True):
        own_scores, own_alerts = run(alone, batch_of(frame, model=alone))
        assert_frame_equal(scores.filter(member=name).drop("member"), own_scores, check_exact=True)
        found = [alert for alert in alerts if alert.member == name]
        assert len(found) == 2
        assert [(a.time, a.threshold, a.sensors) for a in found] == [
            (a.time, a.threshold, a.sensors) for a in own_alerts
        ]
    assert {alert.model for alert in alerts} == {MODEL.id}


@pytest.mark.parametrize(
    ("stream", "kind", "says", "wanted"),
    [
        ("new", "pump", " PUMP ", "pump"),
        ("p1", "pump", None, "pump"),
        ("new", "pump", None, "(other)"),
        ("new", "fan", None, "fan"),
        ("p1", "pump", "mixer", "(other)"),
        ("new", "oven", "oven", None),
        ("new", "oven", None, None),
    ],
)
def test_the_value_or_else_the_stream_or_else_the_sensors_choose_the_member(stream, kind, says, wanted):
    assert members(rows(stream, kind, 0, 30, says)) == [(wanted, 30)]


def test_a_row_that_no_member_fits_is_counted_and_raises_nothing():
    scores, alerts = run(MODEL, batch_of(rows("x", "oven", 0, 300)))
    assert set(scores["status"]) == {"no_member"}
    assert scores["threshold"].null_count() == 300
    assert scores["time"].null_count() == 0
    assert not alerts


def test_a_value_that_comes_only_now_and_then_holds_in_between():
    assert members(rows("a", "pump", 0, 1, "pump"), rows("a", "pump", 1, 30)) == [("pump", 30)]


def test_a_sensor_that_stops_is_a_fault_and_changes_no_member():
    scores, alerts = run(
        MODEL, batch_of(rows("a", "fan", 0, 30), rows("a", "fan", 30, 60).drop("rpm", "amps"))
    )
    assert set(scores["member"]) == {"fan"}
    assert {alert.sensors[0].name for alert in alerts if alert.kind == "sensor_fault"} == {"rpm", "amps"}


def test_a_stream_that_sends_another_types_sensors_changes_member_after_three_rows():
    assert members(rows("p1", "pump", 0, 30), rows("p1", "fan", 30, 60)) == [
        ("pump", 30),
        (None, 2),
        ("fan", 28),
    ]


def test_a_change_of_type_ends_the_episode_and_a_fault_that_lasts_fires_again_on_return():
    fault = (100, 300)
    before, after = rows("a", "pump", 0, 120, "pump", fault), rows("a", "pump", 140, 200, "pump", fault)
    _, alerts = run(MODEL, batch_of(before, rows("a", "fan", 120, 140, "fan"), after))
    assert [(a.state, a.reason, a.member) for a in alerts] == [
        ("firing", None, "pump"), ("resolved", "model_changed", "pump"), ("firing", None, "pump"),
    ]  # fmt: skip


def test_readings_of_one_tag_each_find_their_member():
    tagged = {name: member(name, tag="tag", value="value") for name in ("pump", "fan")}
    model, wide = mixed(tagged), rows("a", "fan", 0, 100, fault=(70, 100))
    long = wide.unpivot(SENSORS["fan"], index=["machine", "time", "service"], variable_name="tag")
    scores, alerts = run(model, batch_of(long, model=model))
    assert scores["member"].to_list() == [None] * 2 + ["fan"] * 398
    assert [alert.sensors[0].name for alert in alerts] == ["rpm"]


def test_each_record_finds_its_own_member():
    model = mixed({name: member(name, records=True) for name in ("pump", "fan")})
    batch = batch_of(*(rows("a", kind, 0, 3) for kind in SENSORS), model=model)
    assert run(model, batch)[0]["member"].to_list() == ["pump", "fan", None] * 3


@pytest.mark.parametrize("says", ["pump", None])
@pytest.mark.parametrize(("old", "new"), [(member("pump", 5), MODEL), (MODEL, member("pump", 5))])
def test_a_fault_outlasts_a_swap_between_one_member_and_several(old, new, says):
    engine, fault = Engine(old), (100, 300)
    alerts = engine.process(batch_of(rows("a", "pump", 0, 120, says, fault), model=old)).alerts
    alerts += engine.swap(new)
    alerts += engine.process(batch_of(rows("a", "pump", 120, 160, says, fault), model=new)).alerts
    assert summary(alerts) == [
        ("anomaly", "firing", None), ("anomaly", "resolved", "model_changed"), ("anomaly", "firing", None),
    ]  # fmt: skip


def test_new_thresholds_leave_every_members_episodes_open():
    engine = Engine(MODEL)
    engine.process(
        batch_of(rows("a", "pump", 0, 120, fault=(100, 120)), rows("b", "fan", 0, 120, fault=(100, 120)))
    )
    assert engine.swap(with_threshold(MODEL, 1.1)) == []
    assert sorted(episode.stream for episode in engine.open_episodes()) == ["a", "b"]
    assert summary(engine.reset("a") + engine.retire(["b"])) == [
        ("anomaly", "resolved", "reset"), ("anomaly", "resolved", "retired"),
    ]  # fmt: skip


def test_the_file_and_the_python_interface_keep_the_members(tmp_path):
    MODEL.with_facts(parent="abc").save(tmp_path / "m")
    loaded = Model.load(tmp_path / "m")
    assert (loaded.facts, loaded.routes) == ({"parent": "abc"}, MODEL.routes)
    scores, _ = Detector(loaded).process(rows("b", "fan", 0, 5).drop("type"))
    assert set(scores["member"]) == {"fan"}


@pytest.fixture(scope="module", params=range(2))
def rough(request):
    """Rough rows whose streams often change their value, lack one, or change their sensors."""
    rng, batch = np.random.default_rng(request.param), rough_batch(request.param, sensors=6)
    sensors = {"a": ["s0", "s1", "s2", "s3"], "b": ["s0", "s4", "s5"], "c": ["s0", "s1", "s2", "s3"]}
    chosen = {name: make_model(own, seed=len(own), **ROUGH_COLUMNS) for name, own in sensors.items()}
    spell = np.arange(len(batch)) // 150 + batch.stream
    batch.values[spell % 3 == 1, 1:4] = batch.values[spell % 3 != 1, 4:] = np.nan
    says = np.array(["a", "b", "new"], object)[spell % 3]
    says[(batch.stream % 2 == 0) | (rng.random(len(batch)) < 0.3)] = None
    batch = replace(batch, extras=batch.extras.with_columns(type=pl.Series(says.tolist(), dtype=pl.String)))
    model = mixed(chosen, {"m0": "a"}, ["b", "c"])
    scores, alerts = run(model, batch)
    assert set(scores["member"]) == {"a", "b", "c", None}
    assert "model_changed" in {alert.reason for alert in alerts}
    return model, batch, scores, alerts


@pytest.mark.parametrize("size", [1, 7])
def test_batch_size_changes_nothing(rough, size):
    model, batch, scores, alerts = rough
    in_parts = run(model, batch, size)
    assert_frame_equal(in_parts[0], scores, check_exact=True)
    assert in_parts[1] == alerts
    assert_frame_equal(
        run_history(model, batch, 11 * size)[0], run_history(model, batch)[0], check_exact=True
    )


def test_other_streams_change_nothing(rough):
    model, batch, scores, alerts = rough
    for code, name in enumerate(batch.names):
        own = np.flatnonzero(batch.stream == code)
        alone = run(model, batch[own])
        assert_frame_equal(alone[0], scores[own], check_exact=True)
        assert alone[1] == [alert for alert in alerts if alert.stream == name]


def test_snapshots_and_moves_change_nothing(rough):
    model, batch, scores, alerts = rough
    engine, seen = Engine(model), []
    for start in range(0, len(batch), 41):
        results = engine.process(batch[start : start + 41])
        assert_frame_equal(results.frame(), scores[start : start + 41], check_exact=True)
        moved = engine.split_off(batch.names[start % 2 :: 2]).snapshot()
        engine = Engine.restore(model, engine.snapshot())
        seen += results.alerts + engine.merge(Engine.restore(model, moved))
    assert seen == alerts


def test_eviction_falls_on_the_same_rows_at_any_batch_size(rough):
    model, batch, *_ = rough
    whole, in_parts = (run(model, batch[:300], size, Engine(model, max_streams=4)) for size in (None, 7))
    assert_frame_equal(in_parts[0], whole[0], check_exact=True)
    assert in_parts[1] == whole[1]
