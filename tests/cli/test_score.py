import io
import json
import shlex
import subprocess
import sys

import numpy as np
import polars as pl
import pytest

from tests.support.engine import run
from tests.support.models import make_batch, make_model, normal_rows

COLUMNS = ["stream", "time", "score", "threshold", "above", "alerting", "lstm_error", "pca_error", "status"]


def history(n=600, names=("a", "b")):
    values = normal_rows(n)
    values[500::2, 1] += 25
    batch = make_batch(values, np.arange(n) // 2, list(names) * (n // 2))
    frame = pl.DataFrame(values, ["s0", "s1", "s2", "s3"])
    return batch, frame.with_columns(
        time=pl.Series(batch.time).cast(pl.Datetime), machine=batch.stream_column()
    )


@pytest.fixture
def model(tmp_path):
    made = make_model(stream="machine", horizon=60)
    made.save(tmp_path / "m")
    history()[1].write_csv(tmp_path / "rows.csv")
    return made


def test_scores_and_alerts_are_the_engines(cli, model, tmp_path):
    done = cli("score", "m", "rows.csv", "--out", "scores.csv", "--alerts", "alerts.jsonl", cwd=tmp_path)
    scores, (alert,) = run(model, history()[0])
    written = pl.read_csv(tmp_path / "scores.csv", schema={**scores.schema, "time": pl.String})
    assert written.columns == COLUMNS
    assert written.drop("time").equals(scores.drop("time"))
    assert written["time"][2] == "2026-03-01T00:00:01Z"
    assert json.loads((tmp_path / "alerts.jsonl").read_text()) == json.loads(alert.model_dump_json())
    assert (done.stdout, done.stderr) == (
        "",
        "Rows: 592 scored, 8 warming.\nAlerts fired: 1 early_warning.\n",
    )


def test_a_newest_first_file_keeps_its_order_and_its_scores(cli, model, tmp_path):
    history()[1].reverse().select(reversed(history()[1].columns)).with_columns(extra=1).write_csv(
        tmp_path / "new.csv"
    )
    forward, backward = (
        cli("score", "m", name, cwd=tmp_path).stdout.splitlines() for name in ("rows.csv", "new.csv")
    )
    assert backward[1:] == forward[:0:-1]


def test_rows_out_of_order_have_their_scores_in_their_own_lines(cli, model, tmp_path):
    arrival = np.r_[:10, 12, 13, 10, 11, 14:200]  # the first swap is learnt from
    history()[1][arrival].write_csv(tmp_path / "1.csv")
    history()[1][np.r_[200:220, 222, 223]].write_csv(tmp_path / "2.csv")
    history()[1][np.r_[220, 221, 224:600]].write_csv(tmp_path / "3.csv")
    done = cli("score", "m", "1.csv", "2.csv", "3.csv", cwd=tmp_path)
    written = pl.read_csv(io.StringIO(done.stdout), schema_overrides={"score": pl.Float32})
    expected = run(model, history()[0][np.r_[:10, 12:600]])[0]
    assert written["score"][np.r_[:12, 14:220, 222, 223, 220, 221, 224:600]].equals(expected["score"])
    assert "2 late" in done.stderr


def test_a_stream_that_ended_long_before_the_others_is_retired(cli, model, tmp_path):
    rows = history(1000)[1].with_row_index()
    rows.filter((pl.col("machine") == "b") | (pl.col("index") < 600)).write_csv(tmp_path / "rows.csv")
    for options, reasons in [([], [None]), (["--retire-after", "3m"], [None, "retired"])]:
        cli("score", "m", "rows.csv", "--alerts", "alerts.jsonl", *options, cwd=tmp_path)
        lines = (tmp_path / "alerts.jsonl").read_text().splitlines()
        assert [json.loads(line).get("reason") for line in lines] == reasons


def test_ids_that_look_like_formulas_stay_text(cli, model, tmp_path):
    history(names=("=HYPERLINK(1)", "-7"))[1].write_csv(tmp_path / "rows.csv")
    done = cli("score", "m", "rows.csv", "--alerts", "alerts.jsonl", cwd=tmp_path)
    assert pl.read_csv(io.StringIO(done.stdout))["stream"][:2].to_list() == ["'=HYPERLINK(1)", "-7"]
    assert json.loads((tmp_path / "alerts.jsonl").read_text())["stream"] == "=HYPERLINK(1)"


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["m", "absent.csv"], "absent.csv"),
        (["absent", "rows.csv"], "Cannot read the model absent"),
        (["rows.csv", "m"], "rows.csv is not a stream-detector model"),
        (["cut", "rows.csv"], "cut is a damaged model"),
        (["m", "rows.csv", "renamed.csv"], 'has no column "s3". Closest: "s3b"'),
        (["m", "rows.csv", "--alerts", "rows.csv"], "would destroy it"),
        (["m", "."], "would destroy it"),
        (["m", "rows.csv", "--alerts", "no/folder"], "Cannot write no/folder"),
    ],
)
def test_a_failure_is_one_sentence_and_changes_no_file(cli, model, tmp_path, arguments, said):
    (tmp_path / "cut").write_bytes(model.to_bytes()[:-1])
    (tmp_path / "scores.csv").write_text("good")
    history()[1].rename({"s3": "s3b"}).write_csv(tmp_path / "renamed.csv")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    done = cli("score", *arguments, "--out", "scores.csv", cwd=tmp_path, ok=False)
    assert said in done.stderr
    assert done.stderr.count("\n") == 1
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_reader_that_stops_early_causes_no_error_and_costs_no_alert(model, tmp_path):
    history(20_000)[1].write_csv(tmp_path / "rows.csv")
    for options in ("", "--alerts alerts.jsonl"):
        command = f"{shlex.quote(sys.executable)} -m stream_detector score m rows.csv {options} | head -1"
        done = subprocess.run(command, shell=True, cwd=tmp_path, capture_output=True, text=True, check=True)
        assert (done.stdout, "Error" in done.stderr) == (",".join(COLUMNS) + "\n", False)
    assert json.loads((tmp_path / "alerts.jsonl").read_text().splitlines()[0])["state"] == "firing"
