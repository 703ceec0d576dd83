"""What retraining learns, what it never takes for normal, and when it keeps the live model."""

from contextlib import suppress
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from stream_detector import Detector, train
from stream_detector.engine.engine import Engine
from stream_detector.model.model import Bundle
from stream_detector.settings.models.training import Alerting
from stream_detector_training.retraining import retrain as retraining
from stream_detector_training.retraining.retrain import Refusal
from stream_detector_training.validate.calibration import calibrate
from stream_detector_training.validate.held_out import HeldOut
from stream_detector_training.validate.verdict import held_out_verdict
from tests.support.histories import alerts_of, machine, plus, quick, records
from tests.support.retraining import (
    LEARNT,
    batch_of,
    fleet,
    lone,
    mark,
    retrained,
    ticks_of,
    together,
    warning,
)


def share_alerting(model, frame):
    return Detector(model).process(frame).scores["alerting"].mean()


def test_the_new_model_has_the_live_ones_settings_and_names_it_as_its_parent():
    rows = machine(2400).with_columns(grade=pl.lit("x"))
    live = quick(
        rows[:LEARNT], lookback=3, kind="temp=level", keep="grade", missing="-200", seed=7, debounce=2
    )
    live = calibrate(live, Alerting(false_alarms="0.2%"))
    new = retrained(live, rows)
    for key in ("settings", "autoencoder", "alerting"):
        assert new.manifest.training[key] == live.manifest.training[key]
    assert (new.schema, new.facts["parent"]) == (live.schema, live.id)
    assert new.period == (live.period[0], ticks_of(rows, -1) / 1e6)


def test_the_candidate_is_compared_on_later_rows_than_any_that_it_learnt_from(monkeypatch):
    (rows, live), calls, compare = warning(), [], retraining.compare

    def watched(old, new, *arguments, **options):
        calls.append((new, compare(old, new, *arguments, **options)))
        return calls[-1][1]

    monkeypatch.setattr(retraining, "compare", watched)
    new = retrained(live, rows[:4800])
    [(candidate, comparison)] = calls
    assert live.period[1] < candidate.period[1] < comparison.timeline.time.min() / 1e6 < new.period[1]
    assert new.manifest.decision.score == "risk"


def test_a_change_that_is_marked_false_becomes_normal_also_in_a_running_worker():
    machines, live = fleet()
    changed = [plus(rows, "pressure", 12, 1500) for rows in machines]
    engine, so_far, later = Engine(live), together(changed, 0, 2700), together(changed, 2700, 3300)
    assert engine.process(batch_of(live, so_far)).alerting[-3:].all()
    new = retrained(live, so_far, [mark(changed[0], 1500, None, "false", name) for name in "abc"])
    engine.swap(new)
    assert engine.process(batch_of(new, later)).alerting.mean() < 0.02
    assert share_alerting(new, later) < 0.02
    assert share_alerting(new, plus(later, "pressure", -12)) > 0.9
    said = []
    retrained(new, together(changed, 0, 3900), said=said)
    assert not any("Not learnt" in line for line in said)  # though the old level is still among the rows


def rinsed(rows):
    """For 6 rows, the flow is up and the temperature down."""
    for start in range(2400, 7200, 300):
        rows = plus(plus(rows, "flow", np.full(6, 25), start), "temp", np.full(6, -12), start)
    return rows


def rinse_marks(rows, live, verdicts):
    alerts = alerts_of(live, rows)
    assert [state for state, *_ in alerts] == ["firing", "resolved"] * len(verdicts)
    ends = zip(alerts[::2], alerts[1::2], verdicts, strict=True)
    return [mark(rows, start, stop, verdict) for (_, start, _), (_, stop, _), verdict in ends]


@pytest.fixture(scope="module")
def used_to_rinses():
    (healthy, live), said = lone(), []
    rows = rinsed(healthy)[:3600]
    new = retrained(live, rows, rinse_marks(rows, live, ["false"] * 4), said)
    return Bundle.from_bytes(new.to_bytes(), "model"), healthy[3600:], said


def test_a_rare_pattern_that_is_marked_false_again_and_again_stops_alerting(used_to_rinses):
    new, _, said = used_to_rinses
    assert alerts_of(new, rinsed(lone()[0])[3600:]) == []
    assert said[-1].startswith('False alarms keep coming back on "flow"')


@pytest.mark.parametrize(("sensor", "change"), [("flow", 25), ("flow", -25), ("temp", -20), ("pressure", 12)])
def test_other_faults_still_alert_and_name_their_own_sensor(used_to_rinses, sensor, change):
    new, later, _ = used_to_rinses
    (_, row, named), *_ = alerts_of(new, plus(later[:400], sensor, np.full(30, change), 300))
    assert (named, row // 30) == (sensor, 10)


@pytest.mark.parametrize("size", [0.5, 1])
def test_the_pattern_alerts_if_it_stays_however_the_rows_are_batched(used_to_rinses, size):
    new, later, _ = used_to_rinses
    batch = batch_of(new, plus(plus(later[:600], "flow", 25 * size, 300), "temp", -12 * size, 300))
    whole, engine = Engine(new).process(batch), Engine(new)
    assert whole.alerting[420:].all()
    scores = []
    for start in range(0, 600, 7):
        scores.append(engine.process(batch[start : start + 7]).score)
        engine = Engine.restore(new, engine.snapshot())
    np.testing.assert_array_equal(np.concatenate(scores), whole.score)


@pytest.mark.parametrize("verdicts", [["false"] * 2 + [None] * 2, ["false"] * 3 + ["real"]])
def test_a_pattern_that_was_seldom_false_or_too_often_real_is_not_let_pass(verdicts, monkeypatch):
    monkeypatch.setattr(retraining, "_refuse", lambda _: None)
    healthy, live = lone()
    rows = rinsed(healthy)[:3600]
    assert retrained(live, rows, rinse_marks(rows, live, verdicts)).manifest.decision.harmless is None


def test_one_blip_on_every_machine_is_no_pattern():
    machines, live = fleet()
    machines = [plus(rows, "pressure", np.full(15, 12), 2000) for rows in machines]
    marks = [mark(machines[0], 2000, 2060, "false", name) for name in "abc"]
    assert retrained(live, together(machines, 0, 3600), marks).manifest.decision.harmless is None


def test_one_episode_with_wild_values_in_it_is_no_pattern(monkeypatch):
    monkeypatch.setattr(retraining, "_refuse", lambda _: None)
    healthy, live = lone()
    rows = plus(healthy[:3600], "pressure", np.full(200, 8), 2000)
    rows = plus(plus(rows, "flow", [1e4], 2030), "temp", [1e4], 2110)
    assert retrained(live, rows, [mark(rows, 2000, 2240, "false")]).manifest.decision.harmless is None


def test_a_change_that_fires_anew_need_not_be_marked_again_but_another_machines_must():
    machines, live = fleet()
    changed = [plus(rows, "pressure", 12, 1500) for rows in machines]
    new = retrained(
        live, together(changed, 0, 2700), [mark(changed[0], 1500, 2600, "false", name) for name in "ab"]
    )
    shares = [share_alerting(new, rows[2700:3000]) for rows in changed]
    assert max(shares[:2]) < 0.02
    assert shares[2] > 0.9


def test_the_same_change_without_a_verdict_is_not_learnt():
    rows, live = lone()
    with pytest.raises(Refusal, match="episodes without a verdict"):
        retrained(live, plus(rows[:2400], "pressure", 12, LEARNT))


def test_an_episode_without_a_verdict_alerts_again_after_two_retrainings():
    (rows, live), fault = lone(), np.full(300, 9)
    rows = plus(rows, "pressure", fault, 1500)
    child = retrained(live, rows[:2400])
    grandchild = retrained(child, rows[:3600])
    for model in (child, grandchild):
        assert share_alerting(model, plus(rows[4000:4400], "pressure", fault, 100)[100:]) > 0.9
        assert model.sensors.high[-1] < 106


def test_a_doubted_episode_counts_in_the_verdict_but_does_not_raise_the_threshold():
    rows, live = lone()
    faulty = pl.concat([rows[:1900], plus(rows[1900:1960], "pressure", 30), rows[1960:3000]])
    new, calm = retrained(live, faulty), retrained(live, rows[:3000])
    held, policy = HeldOut.of(new), new.manifest.policy
    assert policy.threshold == pytest.approx(calm.manifest.policy.threshold, rel=0.2)
    assert (held.score > 4 * policy.threshold).sum() >= 60
    assert held_out_verdict(held, policy).outcome.alerting_share * held.held.sum() >= 60
    assert "may exceed the budget" in new.manifest.training["verdict"][-1]


def test_a_history_without_the_events_that_were_learnt_from_it_is_refused():
    rows, live = warning()
    unlogged = rows[:4800].with_columns(pl.col("failed").cast(pl.Int8) * (pl.int_range(pl.len()) >= 2400))
    with pytest.raises(Refusal, match=r"none of the events that it learnt from.*--events"):
        retrained(live, unlogged)
    only_late = rows[2400:4800].with_columns(
        pl.col("failed").cast(pl.Int8) * (pl.int_range(pl.len()) >= 2000)
    )
    with pytest.raises(Refusal, match=r"before those kept for the comparison hold none.*--events"):
        retrained(live, only_late)


def test_real_episodes_become_events_with_their_causes():
    (rows, _), (_, live) = lone(), warning()
    marks, rise = [], np.arange(30) / 3
    for count, end in enumerate(range(300, 4700, 200)):
        sensor = ("vibration", "pressure")[count % 2]
        rows = plus(rows, sensor, rise, end - 29)
        marks.append(mark(rows, end - 15, end, "real", cause=f"bad {sensor}"))
    new = retrained(live, rows[:4800], marks)
    assert new.manifest.decision.score == "risk"
    assert sorted(new.manifest.causes.names) == ["bad pressure", "bad vibration"]
    assert any("22 events" in note for note in new.manifest.training["notes"])


@pytest.mark.parametrize("several", [False, True], ids=["alone", "in a fleet"])
def test_a_slow_fault_that_spans_several_retrainings_still_alerts(several):
    """It grows by the sensor's noise in each period, and each retraining sees only the last two."""
    machines, live = fleet() if several else ([lone()[0]], lone()[1])
    worn = [plus(machines[0], "vibration", np.arange(6000) / LEARNT, LEARNT), *machines[1:]]
    engine, fixed, said, promoted = Engine(live), Engine(live), [], 0
    for end in range(2 * LEARNT, 7200, LEARNT):
        for each in (engine, fixed):
            each.process(batch_of(live, together(worn, end - LEARNT, end)))
        with suppress(Refusal):
            live, promoted = retrained(live, together(worn, end - 2 * LEARNT, end), said=said), promoted + 1
            engine.swap(live)
    last = batch_of(live, worn[0][6000:])
    assert engine.process(last).alerting.mean() >= 0.8 * fixed.process(last).alerting.mean() > 0.4
    assert share_alerting(live, worn[0][6000:]) > 0.4  # as does a worker that starts only now
    assert promoted >= (3 if several else 0)
    assert any('"vibration"' in line and "drifting" in line for line in said)


def test_rows_that_the_model_has_seen_are_nothing_new():
    rows, live = lone()
    with pytest.raises(Refusal, match="nothing new to learn from; give more rows"):
        retrained(live, rows[:LEARNT])


@pytest.mark.parametrize(("events", "reason"), [(0, "these rows hold none"), (2, "the rows hold 2 events")])
def test_a_learnt_risk_is_not_lost_for_want_of_events(events, reason):
    (failing, live), healthy = warning(), lone()[0].with_columns(failed=False)
    rows = pl.concat([failing[2400 : 2400 + 200 * events], healthy[2400 + 200 * events : 4000]])
    with pytest.raises(Refusal, match=reason):
        retrained(live, rows)


def test_a_candidate_that_warns_of_fewer_events_is_refused():
    rows, live = warning()
    failed, early = pl.col("failed"), pl.int_range(pl.len()) < 2400
    misdated = rows[2400:6000].with_columns(
        pl.when(early).then(failed.shift(100, fill_value=False)).otherwise(failed)
    )
    with pytest.raises(Refusal, match="The candidate caught"):
        retrained(live, misdated)


def test_a_sensor_that_no_longer_reports_is_named():
    rows, live = lone()
    with pytest.raises(Refusal, match='reading of "temp"'):
        retrained(live, rows[LEARNT:2400].with_columns(temp=pl.lit(None, pl.Float64)))


def test_records_and_rows_without_times_are_retrained():
    rows = records(3000).drop("odd")
    live = train(rows[:1500], records=True)
    assert retrained(live, rows).manifest.training["rows"] > 2900
    rows = machine(2400).drop("time")
    live = quick(rows[:LEARNT], time=None)
    assert retrained(live, rows).manifest.training["rows"] > 2300


@pytest.fixture(scope="module")
def two_types():
    machines, _ = fleet()
    pumps = [rows.with_columns(type=pl.lit("pump")) for rows in machines[:2]]
    fan = machines[2].with_columns(type=pl.lit("fan"), flow=pl.lit(None, pl.Float64))
    live = quick(together([*pumps, fan], 0, LEARNT), stream="machine", by="type", false_alarms="1/week/fleet")
    return pumps, fan, live


def test_a_candidate_that_would_leave_a_type_unwatched_is_refused_and_a_new_type_is_counted(two_types):
    pumps, fan, live = two_types
    blank = (pl.lit(None, pl.Float64).alias(name) for name in live.schema.sensors if name != "temp")
    oven, said = fan.with_columns(*blank, machine=pl.lit("o"), type=pl.lit("oven")), []
    with pytest.raises(Refusal, match='no member for "fan"'):
        retrained(live, together([*pumps, fan[:20], oven[:70]], 0, 2400), said=said)
    assert "Left out: 70 rows that no member fits" in said[1]


def test_a_model_with_members_keeps_them(two_types):
    pumps, fan, live = two_types
    new = retrained(live, together([*pumps, plus(fan, "temp", 15, 2200)], 0, 2400))
    assert [(m.manifest.name, m.schema.sensors) for m in new.members] == [
        (m.manifest.name, m.schema.sensors) for m in live.members
    ]
    assert new.facts["alerting"] == live.facts["alerting"]
    assert share_alerting(new, plus(fan, "temp", 15)[2400:2600]) > 0.9


@pytest.mark.parametrize("name", ["distance", "tags"])
def test_a_model_of_the_first_release_is_retrained_with_what_it_recorded(name):
    live = Bundle.load(Path(__file__).parents[2] / f"released/0.1.0/{name}.model")
    rows = together([machine(900, seed, f"m{seed}") for seed in (20, 21)], 0, 900)
    if name == "tags":
        rows = rows.unpivot(index=["time", "machine"], variable_name="tag").sort("time", "machine", "tag")
    new = retrained(live, rows)
    assert (new.schema, new.facts["parent"]) == (live.schema, live.id)
    assert new.manifest.training["autoencoder"]["units"] == [4, 2]
