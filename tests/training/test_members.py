"""`train --by`. Most cases are records, which need no network."""

import json

import numpy as np
import polars as pl
import pytest

from stream_detector import Detector, UserError, train
from stream_detector.settings.files import FileFormat
from stream_detector.settings.models.evaluation import Judging
from stream_detector.settings.models.training import Alerting, parse_budget
from stream_detector_training.evaluation.evaluate import evaluate
from stream_detector_training.report.page import render
from stream_detector_training.summary import as_json, as_lines
from stream_detector_training.validate.budgets import calibrate_bundle

PUMP, FAN, ODD = ["flow", "heat", "hum"], ["rpm", "heat", "amps", "dust"], '=<b>"ü", \\ {0}'


def machine(name, kind, sensors, count, first=0, events=()):
    rng = np.random.default_rng([first, *name.encode()])
    values, failed = (
        50 + rng.normal(size=(count, 1)) + rng.normal(size=(count, len(sensors))) / 3,
        np.zeros(count, int),
    )
    for event in events:
        values[event - 20 : event + 1, 0] += np.linspace(1, 8, 21)
        failed[event] = 1
    time = np.datetime64("2026-03-01", "us") + np.arange(first, first + count).astype("m8[m]")
    table = pl.DataFrame({"time": time, "machine": name, "type": kind, "failed": failed})
    return table.hstack(pl.DataFrame(values.round(3), sensors, orient="row"))


def together(*frames):
    return pl.concat(frames, how="diagonal")


def records(data, **options):
    return train(data, **{"records": True, "by": "type", "stream": "machine", "ignore": "failed"} | options)


def sensors_of(model):
    return {member.manifest.name: set(member.schema.sensors) for member in model.members}


def test_one_table_and_a_file_for_each_type_give_the_same_members(tmp_path):
    frames = machine("p", "pump", PUMP, 300), machine("f", ODD, FAN, 300)
    paths = [tmp_path / "pumps.csv", tmp_path / "fans.csv"]
    for frame, path in zip(frames, paths, strict=True):
        frame.write_csv(path)
    one, two = records(together(*frames)), records(paths)
    assert sensors_of(one) == sensors_of(two) == {"pump": set(PUMP), ODD: set(FAN)}
    assert one.thresholds[:2].tolist() == two.thresholds[:2].tolist()


def test_a_small_group_and_a_new_type_use_a_member_fitted_on_all_with_their_sensors():
    model = records(
        together(
            machine("a", "Pump", PUMP, 200), machine("b", "pump", PUMP, 100), machine("c", "mixer", PUMP, 40)
        )
    )
    assert {m.manifest.name: m.manifest.training["rows"] for m in model.members} == {
        "Pump": 300,
        "(other)": 340,
    }
    later = together(*(machine("new", kind, PUMP, 1) for kind in ("PUMP", "mixer", "mill")))
    assert Detector(model).process(later).scores["member"].to_list() == ["Pump", "(other)", "(other)"]


def test_a_numeric_code_matches_with_or_without_a_fraction():
    model = records(together(machine("a", "1.0", PUMP, 200), machine("b", "2", PUMP, 200)))
    for codes in ([1, 2], [1.0, 2.0], ["1", "2.0"]):
        later = together(*(machine("new", code, PUMP, 1) for code in codes))
        assert Detector(model).process(later).scores["member"].to_list() == ["1.0", "2"]


def test_a_type_that_is_too_small_and_unlike_the_rest_gets_no_member_and_a_note():
    model = records(together(machine("a", "pump", PUMP, 200), machine("b", "fan", FAN, 20)))
    assert list(sensors_of(model)) == ["pump"]
    assert any(line.startswith('No member is for "fan"') for line in as_lines(model))


@pytest.mark.parametrize("by", ["machine", "stream"])
def test_by_the_stream_gives_each_machine_a_member_and_new_ones_a_fallback(by):
    model = records(together(machine("a", "pump", PUMP, 200), machine("A", "pump", PUMP, 200)), by=by)
    later = together(*(machine(name, "pump", PUMP, 1) for name in ("A", "a", "new")))
    assert Detector(model).process(later).scores["member"].to_list() == ["A", "a", "(other)"]


def test_options_about_one_types_columns_are_dropped_for_the_others():
    pumps = machine("p", "pump", PUMP, 300).with_columns(grade=pl.Series(["x", "y", "y"] * 100))
    model = records([machine("f", "fan", FAN, 300), pumps], where="flow>0", context="grade", kind="rpm=level")
    assert [(m.schema.columns.where, m.schema.columns.context) for m in model.members] == [
        ((), ()),
        (("flow>0",), ("grade",)),
    ]
    assert set(Detector(model).process(machine("f", "fan", FAN, 5)).scores["status"]) == {"scored"}


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"by": "kind"}, 'no column "kind"'),
        ({"by": "time", "time": "time"}, "two roles"),
        ({"kind": "speed=total"}, 'no column "speed"'),
        ({"where": "flow>99"}, "too few usable rows for any member"),
    ],
)
def test_bad_options_are_refused(options, said):
    with pytest.raises(UserError, match=said):
        records(machine("p", "pump", PUMP, 300), **options)


def test_records_without_a_value_go_by_their_sensors_though_the_history_was_one_stream():
    pump, fan = machine("p", "pump", PUMP, 200), machine("f", "fan", FAN, 200)
    model = records(together(pump, fan).drop("machine"), stream=None)
    later = together(pump[:1], fan[:1]).drop("machine", "type")
    assert Detector(model).process(later).scores["member"].to_list() == ["pump", "fan"]


@pytest.mark.parametrize(("stream", "fix"), [("machine", "different ids"), (None, 'add --stream "type"')])
def test_two_types_that_run_at_once_under_one_id_are_refused(stream, fix):
    fan = machine("1", "fan", FAN, 400).with_columns(pl.col("time") + pl.duration(seconds=7))
    with pytest.raises(UserError, match=fix):
        train(together(machine("1", "pump", PUMP, 400), fan), by="type", stream=stream, label="failed")


def test_more_members_than_a_file_holds_are_refused_before_any_is_trained():
    rows = machine("p", "", PUMP, 101_000).with_columns(type=(pl.int_range(101_000) // 100).cast(pl.String))
    with pytest.raises(UserError, match="would give 1,011 members"):
        records(rows)


def plant(first):
    pumps = (machine(f"p{n}", "pump", PUMP, 900, first, range(200 + 10 * n, 900, 200)) for n in range(3))
    return together(*pumps, machine("f", ODD, FAN, 900, first))


@pytest.fixture(scope="module")
def model():
    options = {"label": "failed", "horizon": "20m", "false_alarms": "8/week/fleet", "epochs": 1, "units": 4}
    return train(plant(0), by="type", stream="machine", **options)


def weekly(model):
    return [7 * parse_budget(m.manifest.training["alerting"]["false_alarms"]).amount for m in model.members]


def test_members_share_a_fleets_budget_by_their_machines(model):
    assert weekly(model) == pytest.approx([6, 2], rel=0.05)
    assert weekly(calibrate_bundle(model, Alerting(debounce=2))) == weekly(model)
    assert weekly(calibrate_bundle(model, Alerting(false_alarms="7/week"))) == pytest.approx([7, 7])


def test_a_type_without_events_finds_anomalies(model):
    assert [bool(member.manifest.horizon) for member in model.members] == [True, False]
    described = json.loads(json.dumps(as_json(model)))
    assert [each["streams"] for each in described["members"]] == [["p0", "p1", "p2"], ["f"]]
    assert described["verdict"]["events"] == described["members"][0]["verdict"]["events"] > 0


def test_the_verdict_on_all_members_has_intervals_around_its_figures(model):
    described = as_json(model)
    verdict, own = described["verdict"], [member["verdict"] for member in described["members"]]
    assert verdict["false_alarms"] == own[0]["false_alarms"] + own[1]["alerts"]
    assert verdict["p_value"] == pytest.approx(own[0]["p_value"])
    assert verdict["better_than_chance"] == own[0]["better_than_chance"]
    for name in ("warned_share", "false_alarms_per_day"):
        low, high = verdict["intervals"][name]
        assert low <= verdict[name] <= high


def test_evaluate_judges_all_together_and_each_member_on_unseen_rows(model):
    data = together(plant(0), plant(900), machine("o", "oven", ["door"], 50, 900, [30]))
    summary, batches = evaluate(model, [data], Judging(), FileFormat(), None)
    figures = summary.as_json()
    assert figures["rows_left_out"] == {"trained_on": 3600, "no_member": 50}
    assert [(each["name"], each["events"]) for each in figures["members"]] == [("pump", 12), (ODD, 0)]
    assert figures["warned"] == figures["members"][0]["warned"] > 6
    assert figures["alerts"] == sum(each["alerts"] for each in figures["members"])
    page = render(summary, batches, "plant.model", ["rows"])
    assert "=&lt;b&gt;" in page
    assert ODD not in page
