import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from stream_detector_training.measures.intervals import count_interval, ranking_intervals, share_interval
from stream_detector_training.measures.ranking import average_precision, precision_recall, roc_auc
from stream_detector_training.measures.timeline import Timeline
from stream_detector_training.measures.warned import by_chance, judge


def marks(text):
    return np.array([c != "." for c in text.replace("|", "")], bool)


def drawn(flags):
    return "".join("#" if flag else "." for flag in flags)


def timeline(text, horizon=2, time=None):
    """`E` is a labelled row and `|` starts another stream."""
    stream = np.repeat(np.arange(text.count("|") + 1), [len(part) for part in text.split("|")])
    return Timeline.of(
        stream, np.arange(len(stream)) if time is None else np.array(time), marks(text), horizon
    )


def test_curve_shift_marks_the_horizon_and_leaves_event_rows_out():
    line = timeline("....EE.E..")
    assert line.events.tolist() == [4, 7]
    assert drawn(line.positive) == "..##..#..."
    assert drawn(line.judged) == "####..#.##"
    assert drawn(line.normal) == "##......##"


def test_horizon_reaches_across_no_stream_stoppage_or_clock_reset():
    assert not timeline("...|E..").positive.any()
    assert drawn(timeline("...E", time=[0, 1, 100, 101]).positive) == "..#."
    assert drawn(timeline("...E", time=[7, 8, 0, 1]).positive) == "..#."


def test_labelled_rows_of_two_streams_are_two_events():
    assert len(timeline("..E|E..").events) == 2


def test_alert_at_the_time_of_the_event_is_no_warning():
    assert not judge(timeline("..E", time=[0, 1, 1]), marks(".##")).warned.any()


@pytest.mark.parametrize(
    ("alerting", "leads", "false"),
    [
        ("....#.......", [1], 0),
        (".####.......", [4], 0),
        (".##.........", [], 1),  # it stopped before the horizon
        (".....##.....", [], 0),  # too late, but not false
        ("############", [5], 0),  # one episode earns one event
        ("#..#..#..#.#", [2, 1], 3),
        ("............", [], 0),
    ],
)
def test_event_is_warned_of_by_an_alert_firing_within_its_horizon(alerting, leads, false):
    outcome = judge(timeline(".....E....E."), marks(alerting))
    assert outcome.lead.tolist() == leads
    assert outcome.warned.sum() == len(leads)
    assert outcome.false.sum() == false


def test_two_episodes_in_one_horizon_warn_once_from_the_first():
    outcome = judge(timeline("......E", horizon=5), marks("..#.#.."))
    assert (outcome.lead.tolist(), outcome.false.sum(), outcome.alerting_share) == ([4], 0, 2 / 6)


def test_without_a_horizon_an_alert_during_the_event_detects_it_with_a_delay():
    outcome = judge(timeline("..EEE...EE", horizon=None), marks("#...##...."))
    assert (outcome.warned.tolist(), outcome.lead.tolist(), outcome.false.sum()) == ([True, False], [-2], 1)


def test_neighbouring_records_are_separate_events_and_alarms():
    outcome = judge(Timeline.of_records(marks("EEE...")), marks("##.##."))
    assert (outcome.warned.tolist(), outcome.false.sum()) == ([True, True, False], 2)


def test_duration_leaves_out_stoppages():
    assert timeline("....|..", time=[0, 2, 1000, 1002, 0, 2]).duration(gap=6) == 12


def test_no_rows_give_no_events_and_no_figures():
    line = Timeline.of_records(marks(""))
    assert by_chance(line, judge(line, marks(""))) == (0, 0, 1)
    assert np.isnan([roc_auc(np.zeros(0), marks("")), average_precision(np.zeros(0), marks(""))]).all()


def random_line(rng, n=4000):
    return Timeline.of(np.zeros(n, int), np.arange(n), rng.random(n) < 0.005, 5)


def test_chance_is_rarely_beaten_by_random_alerts_and_always_by_right_ones():
    rng, p_values, gains = np.random.default_rng(0), [], []
    for _ in range(60):
        line = random_line(rng)
        outcome = judge(line, np.repeat(rng.random(1000) < 0.1, 4))
        chance = by_chance(line, outcome)
        p_values.append(chance.p_value)
        gains.append(outcome.warned.sum() - chance.warned)
    assert np.mean(np.array(p_values) <= 0.05) <= 0.1
    assert abs(np.mean(gains)) < 0.6
    assert by_chance(line, judge(line, line.positive)).p_value < 0.01


def test_right_alerts_beat_chance_although_the_events_come_at_a_steady_rate():
    line = timeline("|".join(["." * 30 + "E"] * 8), horizon=5)
    assert by_chance(line, judge(line, line.positive)).p_value < 0.01


def test_alarm_that_never_stops_does_not_beat_chance():
    line = timeline("." * 30 + "E", horizon=5)
    assert by_chance(line, judge(line, np.ones(31, bool))) == (1, 0, 1)


@pytest.mark.parametrize("seed", range(5))
def test_ranking_agrees_with_scikit_learn_with_ties_and_unscored_rows(seed):
    rng = np.random.default_rng(seed)
    positive = rng.random(500) < 0.1
    score = np.where(rng.random(500) < 0.1, np.nan, (rng.normal(size=500) + positive).round(1))
    lowest = np.nan_to_num(score, nan=-99)
    assert average_precision(score, positive) == pytest.approx(
        metrics.average_precision_score(positive, lowest)
    )
    assert roc_auc(score, positive) == pytest.approx(metrics.roc_auc_score(positive, lowest))
    expected = metrics.precision_score(positive, score > 1), metrics.recall_score(positive, score > 1)
    assert precision_recall(score > 1, positive) == pytest.approx(expected)


@pytest.mark.parametrize("count", [0, 1, 7, 20])
def test_intervals_of_shares_and_counts_agree_with_scipy(count):
    assert share_interval(count, 20) == pytest.approx(
        stats.binomtest(count, 20).proportion_ci(method="wilson"), abs=1e-4
    )
    exact = np.nan_to_num(stats.gamma.ppf([0.025, 0.975], [count, count + 1]))
    assert count_interval(count) == pytest.approx(exact, abs=0.03)


def test_bootstrap_interval_usually_holds_the_true_auc_although_an_events_rows_move_together():
    rng, held = np.random.default_rng(1), []
    for _ in range(30):
        line = random_line(rng, 8000)
        score = np.where(line.positive, 1 + rng.normal(size=100)[line.target], rng.normal(size=8000))
        low, high = ranking_intervals(line, score, 1.0).roc_auc
        held.append(low < stats.norm.cdf(1 / np.sqrt(2)) < high)
        assert high - low < 0.3
    assert np.mean(held) >= 0.8


def test_an_episode_goes_on_across_a_clock_that_was_set_back():
    outcome = judge(timeline(".....E", time=[7, 8, 9, 1, 2, 3]), marks(".####."))
    assert (outcome.start.tolist(), outcome.lead.tolist()) == ([1], [3])
