"""Thresholds in the user's terms hold on rows that the model has not seen."""

import numpy as np
import polars as pl
import pytest

from stream_detector import Detector, UserError, train
from stream_detector.settings.models.training import Alerting
from stream_detector_training.validate.calibration import calibrate
from tests.support.histories import alerts_of, failing, machine, plus, quick, records, said
from tests.support.models import make_model


@pytest.fixture(scope="module")
def model():
    return quick(machine(20_000))


def share_above(model, frame):
    return Detector(model).process(frame).scores["above"].mean()


@pytest.mark.parametrize("percent", [1, 5])
def test_a_share_holds_on_unseen_rows(model, percent):
    calibrated = calibrate(model, Alerting(false_alarms=f"{percent}%"))
    assert 100 * share_above(calibrated, machine(30_000, 1)) == pytest.approx(percent, rel=0.5)


def test_a_share_holds_on_unseen_records():
    trained = train(records(5000, share=0).drop("odd"), records=True, false_alarms="1%")
    assert share_above(trained, records(20_000, 1, share=0)) == pytest.approx(0.01, rel=0.3)


def test_a_rate_holds_on_unseen_days(model):
    alerts = alerts_of(calibrate(model, Alerting(false_alarms="2/day")), machine(30 * 1440, 2))
    assert sum(state == "firing" for state, *_ in alerts) / 30 == pytest.approx(2, rel=0.4)


def test_a_stricter_budget_never_lowers_the_threshold(model):
    for budgets in (["20%", "2%", "0.5%", "0.4%", "0.1%", "0.001%"], ["9/hour", "5/day", "1/week", "1/year"]):
        thresholds = [calibrate(model, Alerting(false_alarms=b)).manifest.policy.threshold for b in budgets]
        assert thresholds == sorted(thresholds)


def test_a_budget_that_the_history_cannot_confirm_is_said_to_be_so(model):
    assert "can vouch for" in said(calibrate(model, Alerting(false_alarms="1/month")))
    assert "can vouch for" not in said(calibrate(model, Alerting(false_alarms="1%")))


def test_calibrating_gives_the_model_that_training_would(model):
    assert calibrate(model, Alerting(false_alarms="2%")).id == quick(machine(20_000), false_alarms="2%").id


def test_what_calibrate_is_not_told_stays(model):
    policy = calibrate(model, Alerting(false_alarms="2%")).manifest.policy
    paced = calibrate(
        calibrate(model, Alerting(false_alarms="2%", clear=9)), Alerting(debounce=3)
    ).manifest.policy
    assert (paced.threshold, paced.clear, paced.debounce) == (policy.threshold, 9, 3)


def test_a_recall_holds_on_unseen_events():
    trained, later = quick(failing(4000), label="failed", horizon=20, min_recall=0.8), failing(6000, 3)
    above = Detector(trained).process(later).scores["above"].to_numpy()
    assert above[np.isin(np.arange(6000) % 200, range(179, 199))].mean() == pytest.approx(0.8, abs=0.08)


def test_a_recall_out_of_reach_saves_the_best_model_and_says_so():
    history = records(2000).with_columns(pl.col("odd").shuffle(0))
    trained = train(history, records=True, label="odd", min_recall=1)
    assert "cannot be reached" in said(trained)
    assert share_above(trained, records(2000, 1)) < 0.6


def test_a_model_without_held_out_scores_cannot_be_calibrated():
    with pytest.raises(UserError, match="train it again"):
        calibrate(make_model(), Alerting())


def test_the_default_budget_is_not_spent_on_rows_safer_than_the_average():
    history = records(4000).with_columns(pl.col("c") + 9 * pl.col("odd"))
    trained = train(history, records=True, label="odd", score="risk")
    assert trained.manifest.policy.threshold >= 0.99 * history["odd"].mean()
    assert calibrate(trained, Alerting(false_alarms="1%")).manifest.policy.threshold < history["odd"].mean()


def test_a_rate_that_would_keep_a_stream_alerting_stops_short_and_says_so(model):
    loose = calibrate(model, Alerting(false_alarms="20/hour"))
    assert "too large to use up" in said(loose)
    assert Detector(loose).process(machine(20_000, 1)).scores["alerting"].mean() < 0.08


def test_the_ends_of_right_warnings_do_not_count_as_a_healthy_stream_alerting():
    trained = quick(failing(8000), label="failed", horizon=15, false_alarms="2/day")
    alerting = Detector(trained).process(failing(2000, 1)).scores["alerting"].to_numpy().reshape(-1, 200)
    assert "too large to use up" not in said(trained)
    assert alerting[:, 192].mean() > 0.8  # seven rows before each event


def test_a_shorter_or_smoother_history_earns_a_higher_threshold(model):
    smooth = machine(300).with_columns(pl.col(pl.Float64).ewm_mean(alpha=0.05))
    thresholds = [each.manifest.policy.threshold for each in (model, quick(machine(300)), quick(smooth))]
    assert thresholds == sorted(set(thresholds))


def test_normal_rows_that_often_stray_do_not_use_up_the_budget_of_a_risk():
    def straying(rows, seed):
        strays = np.random.default_rng(seed).lognormal(2, 1, rows // 20) * (np.arange(rows // 20) % 10 == 3)
        return plus(failing(rows, seed), "flow", np.repeat(strays, 20))

    trained, later = quick(straying(6000, 0), label="failed", horizon=15), straying(4000, 1)
    alerting = Detector(trained).process(later).scores["alerting"].to_numpy().reshape(-1, 200)
    assert alerting[:, 184:199].any(axis=1).mean() > 0.8
    assert alerting[:, 130:165].mean() < 0.05
