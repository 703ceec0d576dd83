"""What alerts say of their urgency, the time left, their cause and their sensors holds on unseen rows."""

import numpy as np
import polars as pl
import pytest

from stream_detector import Detector, UserError, train
from stream_detector.model.model import Model
from stream_detector.settings.models.training import Alerting
from stream_detector_training.report.page import render
from stream_detector_training.validate.calibration import calibrate
from tests.support.backtests import evaluated
from tests.support.histories import machine, plus, quick, records, said

CAUSES = {"<b>bearing": "vibration", "seal": "pressure"}


def wearing(lives, seed, causes=CAUSES):
    """Each life of 150 rows ends in a failure that builds up over 20 to 40 rows."""
    frame, rng, names = machine(150 * lives, seed), np.random.default_rng(seed), [None] * (150 * lives)
    for life in range(lives):
        name, rows, end = list(causes)[life % len(causes)], rng.integers(20, 41), 150 * (life + 1)
        frame, names[end - 1] = plus(frame, causes[name], np.linspace(0, 12, rows), end - rows), name
    return frame.with_columns(cause=pl.Series(names), failed=pl.Series(names).is_not_null())


def fired(model, frame):
    return [alert for alert in Detector(model).process(frame).alerts if alert.state == "firing"]


@pytest.fixture(scope="module")
def model():
    trained = quick(wearing(50, 0), label="failed", cause="cause", horizon=30)
    return Model.from_bytes(trained.to_bytes(), "model")


@pytest.fixture(scope="module")
def later(model):
    return evaluated(model, wearing(100, 1))


def test_critical_alerts_are_right_and_nearer(later):
    warning, critical = later[0].severities
    assert critical.alerts > 50
    assert critical.precision >= 0.9
    assert np.median(critical.waits) < np.median(warning.waits)


def test_the_range_holds_about_eight_times_in_ten(later):
    assert 0.65 <= later[0].as_json()["severities"]["warning"]["within_event_in"] <= 0.95


def test_the_last_alert_names_the_cause_and_the_report_keeps_it_as_text(later):
    assert later[0].confusion.right >= 85
    page = render(*later, "model", ["rows"])
    assert "&lt;b&gt;bearing" in page
    assert "<b>bearing" not in page


def test_a_fault_unlike_any_known_cause_gets_none(model):
    alerts = fired(model, plus(machine(300, 2), "temp", 40, start=200))
    assert alerts
    assert not any(alert.cause for alert in alerts)


def test_causes_that_look_alike_are_not_named():
    alike = wearing(40, 0, {"one": "vibration", "two": "vibration"})
    trained = quick(alike, label="failed", cause="cause", horizon=30)
    assert trained.causes is None
    assert "name no cause" in said(trained)


def test_a_cause_with_too_few_events_is_said_to_be_left_out():
    rows = wearing(40, 0)
    rows[-1, "cause"] = "lightning"
    assert 'caught to learn "lightning"' in said(quick(rows, label="failed", cause="cause", horizon=30))


def test_records_get_causes_too():
    def frame(seed):
        rows = records(3000, seed)
        turned = pl.col("odd") & (pl.int_range(pl.len()) % 2 == 0)
        why = pl.when(turned).then(pl.lit("low")).when("odd").then(pl.lit("high"))
        return rows.with_columns(c=pl.when(turned).then(-pl.col("c")).otherwise("c"), why=why)

    confusion = evaluated(train(frame(0), records=True, label="odd", cause="why"), frame(1))[0].confusion
    assert confusion.right >= 0.9 * confusion.counts.total()


def test_a_risk_is_blamed_on_the_sensor_that_raised_it(model):
    assert model.manifest.decision.score == "risk"
    alerts = [alert for alert in fired(model, wearing(10, 3)) if alert.cause and alert.severity == "critical"]
    assert len(alerts) >= 5
    assert [alert.sensors[0].name for alert in alerts] == [CAUSES[alert.cause.name] for alert in alerts]


def test_calibrating_sets_the_levels_anew_and_keeps_the_causes(model):
    loose = calibrate(model, Alerting(false_alarms="3%"))
    assert loose.manifest.causes == model.manifest.causes
    assert loose.manifest.policy.levels[0].event_in != model.manifest.policy.levels[0].event_in


def test_few_events_give_no_time_left():
    trained = quick(wearing(8, 0).drop("cause"), label="failed", horizon=30)
    assert not any(level.event_in or level.backstop_event_in for level in trained.manifest.policy.levels)
    assert "will not give the time left" in " ".join(trained.manifest.training["verdict"])


def test_a_total_is_shown_as_its_rise():
    def frame(rows, seed, extra=0):
        rises = np.random.default_rng(seed + 9).normal(5, 0.1, rows) + extra * (np.arange(rows) >= 200)
        return machine(rows, seed).with_columns(meter=1e6 + rises.cumsum())

    first = fired(quick(frame(2000, 0)), frame(300, 1, extra=3))[-1].sensors[0]
    assert (first.name, first.per) == ("meter", 60)
    assert (first.value, first.expected) == pytest.approx((8, 5), abs=0.4)


def test_a_fleets_budget_is_shared_among_its_machines():
    fleet = quick(pl.concat(machine(4000, seed, f"m{seed}") for seed in range(4)), stream="machine")
    shared, each = (calibrate(fleet, Alerting(false_alarms=b)) for b in ("56/week/fleet", "2/day"))
    assert shared.manifest.policy.threshold == pytest.approx(each.manifest.policy.threshold)
    assert "alerts a day across 4 machines" in said(shared)
    with pytest.raises((UserError, ValueError), match="3/week/fleet"):
        Alerting(false_alarms="1%/fleet")
