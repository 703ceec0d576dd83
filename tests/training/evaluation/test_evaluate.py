import json
import subprocess

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

from stream_detector.errors import UserError
from stream_detector.inputs.files.reader import read_frame
from stream_detector_training.evaluation import findings
from stream_detector_training.evaluation.seen import remember
from stream_detector_training.measures.wording import duration, number, percent
from tests.support.backtests import SERVING_ONLY, evaluated, history, with_more
from tests.support.models import make_model


@pytest.fixture(scope="module")
def model():
    return make_model(horizon=20, stream="machine", label="failed")


@pytest.fixture(scope="module")
def files(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("evaluate")
    model.save(folder / "m.model")
    history().write_csv(folder / "rows.csv")
    return folder / "m.model", folder / "rows.csv"


def figures(model, *data, **options):
    return evaluated(model, *data, **options)[0].as_json()


def trained_on(model, rows):
    return with_more(model, remember(model.schema, read_frame(rows, model.schema)))


def test_json_agrees_with_the_scores_and_alerts_of_score(cli, files, tmp_path):
    found = json.loads(cli("evaluate", *files, "--json").stdout)
    cli("score", *files, "--out", tmp_path / "scores.csv")
    scores, row = pl.read_csv(tmp_path / "scores.csv"), np.arange(1200)
    judged = ~np.isin(row, [310, 1000])
    positive = (((row >= 290) & (row < 310)) | ((row >= 980) & (row < 1000)))[judged]
    assert (found["events"], found["warned"], found["missed"], found["false_alarms"]) == (2, 1, 1, 1)
    assert found["median_lead"] == 310 - scores["alerting"].arg_true()[0]
    assert found["false_alarms_per_day"] == pytest.approx(86_400 / 1198)
    assert found["alerting_share"] == pytest.approx(scores["alerting"].filter(judged).mean())
    assert found["roc_auc"] == pytest.approx(roc_auc_score(positive, scores["score"].filter(judged)))
    assert found["average_precision"] == pytest.approx(
        average_precision_score(positive, scores["score"].filter(judged))
    )
    assert found["recall"] == pytest.approx(scores["above"].filter(judged).filter(positive).mean())
    assert found["each_event"][1] == {
        "stream": "a",
        "time": "2026-03-01T00:16:40Z",
        "warned": False,
        "lead": None,
    }
    assert found["intervals"]["warned_share"] == pytest.approx([0.0945, 0.9055], abs=1e-3)


def test_verdict_comes_first_and_needs_no_training_library(files):
    done = subprocess.run([*SERVING_ONLY, "evaluate", *files], capture_output=True, text=True, check=True)
    assert done.stdout.startswith("Warned of 1 of 2 events, typically ")
    assert "missed" in done.stdout


def test_rows_that_the_model_was_trained_on_only_warm_the_state(model):
    rows = history()
    summary, _ = evaluated(trained_on(model, rows[:600]), rows)
    assert summary.test.left_out == {"trained_on": 600}
    assert "600 rows that the model was trained on" in findings.notes(summary)[0]
    assert (summary.test.rows["score"] == evaluated(model, rows)[0].test.rows["score"][600:]).all()
    assert (summary.as_json()["events"], summary.as_json()["warned"]) == (1, 0)


def test_history_that_the_model_has_seen_whole_is_refused(model):
    with pytest.raises(UserError, match="was trained on these rows"):
        evaluated(trained_on(model, history()), history())


@pytest.mark.parametrize("since", ["2026-03-01T00:10:00Z", "2026-03-01 00:10", "2026-03-01T01:10:00+01:00"])
def test_rows_before_since_are_left_out(model, since):
    assert figures(model, history(), since=since)["rows_left_out"] == {"before_since": 600}


def test_since_counts_rows_where_there_is_no_time():
    found = figures(make_model(time_kind="none"), history().drop("time"), since=101)
    assert (found["rows_judged"], np.isnan(found["alerts_per_day"])) == (1100, True)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"since": "soon"}, "--since: cannot read"),
        ({"since": "2030-01-01"}, "Give an earlier time"),
        ({"label": "faild"}, 'Closest: "failed"'),
    ],
)
def test_bad_option_gets_one_sentence(model, options, said):
    with pytest.raises(UserError, match=said):
        evaluated(model, history(), **options)


@pytest.mark.parametrize("horizon", ["400", "400s"])
def test_longer_horizon_makes_an_early_alert_a_warning(model, horizon):
    found = figures(model, history(), horizon=horizon)
    assert (found["horizon"], found["warned"], found["false_alarms"]) == (400, 2, 0)


def test_without_labels_alerts_are_counted_and_not_judged(model):
    summary, _ = evaluated(model, history().drop("failed"))
    assert summary.as_json()["alerts"] == 2
    assert not {"events", "false_alarms", "roc_auc"} & summary.as_json().keys()
    assert findings.verdict(summary).headline.startswith("Raised 2 alerts")


def test_without_events_every_alert_is_false(model):
    found = figures(model, history(events=()))
    assert (found["events"], found["false_alarms"], found["better_than_chance"]) == (0, 2, None)


def test_a_log_that_lies_among_the_data_is_no_data_for_the_report_either(cli, files, tmp_path):
    (data := tmp_path / "data").mkdir()
    history().write_csv(data / "rows.csv")
    (data / "log.csv").write_text("time,machine\n2026-03-01T00:11:50Z,a\n")
    done = cli("evaluate", files[0], data, "--events", data / "log.csv", "--report", tmp_path / "report.html")
    assert done.stdout.startswith("Warned of 1 of 1 event")


def test_event_log_takes_the_place_of_the_models_label(model, tmp_path):
    (tmp_path / "log.csv").write_text("time,machine\n2026-03-01T00:11:50Z,a\n")
    found = figures(model, history(), events=tmp_path / "log.csv")
    assert (found["events"], found["warned"], found["false_alarms"]) == (1, 1, 1)


def test_verdict_tells_real_warnings_from_luck(model):
    faults = [(start, start + 10) for start in range(300, 3000, 300)]
    real = history(3100, faults=faults, events=[stop for _, stop in faults])
    shuffled = [real.with_columns(pl.col("failed").shuffle(seed)) for seed in range(20)]
    assert findings.verdict(evaluated(model, real)[0]).detail.startswith("Better than chance")
    details = [findings.verdict(evaluated(model, rows)[0]).detail for rows in shuffled]
    assert sum(detail.startswith("No better than chance") for detail in details) >= 18


def test_headline_gives_away_an_alarm_that_never_stops():
    model = make_model(horizon=20, label="failed", policy={"threshold": 1e-9, "release": 0, "debounce": 1})
    assert findings.verdict(evaluated(model, history())[0]).headline.endswith(
        "alerting for 100% of the time."
    )


def test_interleaving_streams_changes_no_figure(model):
    rows = pl.concat([history(), history(machine="b", seed=1)])
    assert repr(figures(model, rows)) == repr(figures(model, rows.sort("time", maintain_order=True)))


def test_rows_outside_where_neither_dilute_nor_count_against_the_model():
    model = make_model(horizon=20, stream="machine", label="failed", where="running>0")
    ours = history().with_columns(running=1 - pl.col("failed") - pl.int_range(1200).is_between(1100, 1199))
    other = history(machine="b").with_columns(running=pl.lit(0, pl.Int64))
    found = figures(model, pl.concat([ours, other]))
    assert (found["streams"], found["events"], found["warned"], found["rows_judged"]) == (1, 2, 1, 1098)
    assert found["rows_left_out"] == {"skipped": 1302}


def test_late_and_repeated_rows_are_counted_and_not_judged(model):
    rows = history()
    summary, _ = evaluated(model, pl.concat([rows[:500], rows[499], rows[310], rows[500:]]))
    assert (summary.test.left_out, summary.test.labels_lost) == ({"late": 1, "duplicate": 1}, 1)
    assert summary.as_json()["events"] == 2


@pytest.mark.parametrize("hole", [(305, 330), (310, 311), (308, 313)])
def test_an_event_counts_though_its_row_came_late(model, hole):
    rows, (start, end) = history(), hole
    intact = figures(model, rows)
    uploaded = pl.concat([rows[:start], rows[end:400], rows[start:end], rows[400:]])
    summary, _ = evaluated(model, pl.concat([uploaded, uploaded.with_columns(machine=pl.lit("b"))]))
    found = summary.as_json()
    for key in ("events", "warned", "false_alarms"):
        assert found[key] == 2 * intact[key]
    assert (summary.test.labels_lost, found["rows_left_out"].get("late", 0)) == (0, 2 * (end - start - 1))


def test_each_record_is_judged_alone():
    model, rows = make_model(records=True, time_kind="none"), history(faults=[(5, 9)], events=[5, 6, 7, 20])
    found = figures(model, rows, label="failed")
    assert [found[key] for key in ("events", "warned", "false_alarms", "precision", "recall")] == [
        4,
        3,
        1,
        0.75,
        0.75,
    ]
    with pytest.raises(UserError, match="Leave out --horizon"):
        evaluated(model, rows, horizon="2")


def test_figures_are_worded_without_false_precision():
    assert [percent(share) for share in (0, 0.0012, 0.0996, 0.9996, 1)] == [
        "0%",
        "0.12%",
        "10%",
        "99.9%",
        "100%",
    ]
    assert [number(value) for value in (0.5, 99.7, 1234.5, float("nan"))] == ["0.5", "100", "1,234", "-"]
    spans = [duration(seconds * 10**6, "date") for seconds in (0.25, 90, 240, 9000, 259_200)]
    assert spans == ["0.25 s", "90 s", "4 min", "2.5 h", "3 days"]


def test_rows_at_another_rate_are_judged():
    slow = make_model(horizon=1200, interval=120, stream="machine", label="failed")
    found = figures(slow, history())
    assert (found["rows_left_out"], found["warned"] > 0) == ({}, True)
