"""What `train` makes, says and refuses."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from stream_detector import Detector, Model, UserError, train
from stream_detector.model.network.network import Layer
from stream_detector_training.data import sample
from stream_detector_training.measures.timeline import timeline_of
from stream_detector_training.validate.held_out import HeldOut
from tests.support.histories import SENSORS, alerts_of, failing, machine, plus, quick, records, said

RECIPES = Path(__file__).parents[2] / "training/recipes"


@pytest.fixture(scope="module")
def trained(cli, tmp_path_factory):
    """One run of the command with the default network."""
    folder = tmp_path_factory.mktemp("train")
    failing(2000).drop("machine").write_csv(folder / "history.csv")
    flags = ("--time", "time", "--label", "failed", "--horizon", "15", "--epochs", "3")
    return folder, flags, cli("train", "history.csv", *flags, "--out", "a.model", cwd=folder)


def test_train_says_what_it_read_and_then_its_verdict(trained):
    *_, done = trained
    assert done.stdout.startswith("Read 2,000 rows from history.csv.")
    for words in (
        "15 rows = 15 minutes",
        "warned of 6 of 6 events",
        "a day",
        "LSTM error alone",
        "PCA error alone",
    ):
        assert words in done.stdout
    assert "no better than chance" not in done.stdout


def test_progress_is_all_that_goes_to_stderr(trained):
    lines = trained[-1].stderr.splitlines()
    assert "Training the autoencoder..." in lines
    assert all(line.endswith("...") for line in lines)


def test_the_same_seed_gives_the_same_bytes(trained):
    folder, *_ = trained
    again = train(folder / "history.csv", time="time", label="failed", horizon=15, epochs=3)
    assert again.to_bytes() == (folder / "a.model").read_bytes()


def test_another_seed_gives_another_network():
    first, second = (quick(machine(300), seed=seed).arrays["network/0/kernel"] for seed in (0, 1))
    assert not np.array_equal(first, second)


def test_the_model_warns_of_failures_that_it_has_not_seen(trained):
    alerts = alerts_of(Model.load(trained[0] / "a.model"), failing(1000, seed=5))
    warnings = [
        (row // 200, sensor) for state, row, sensor in alerts if state == "firing" and 169 < row % 200 < 199
    ]
    assert sorted(set(warnings)) == [(failure, "vibration") for failure in range(5)]


def test_inspect_describes_the_model(cli, trained):
    path = trained[0] / "a.model"
    text, facts = cli("inspect", path).stdout, json.loads(cli("inspect", path, "--json").stdout)
    for words in (
        Model.load(path).id,
        "warns 15 min ahead",
        "lstm 32 tanh, lstm 16 tanh",
        "vibration",
        "warned of",
    ):
        assert words in text
    assert [sensor["name"] for sensor in facts["sensors"]] == list(SENSORS)
    assert facts["sensors"][-1]["centre"] == pytest.approx(100, abs=0.1)
    assert facts["threshold"] == facts["policy"]["threshold"]


def test_calibrate_changes_only_the_policy(cli, trained, tmp_path):
    done = cli("calibrate", trained[0] / "a.model", "--false-alarms", "5%", "--out", tmp_path / "b.model")
    before, after = (Detector.load(path) for path in (trained[0] / "a.model", tmp_path / "b.model"))
    assert "a false-alarm budget of 5%" in done.stdout
    assert after.model.manifest.policy.threshold < before.model.manifest.policy.threshold
    assert (
        after.process(failing(500, 6)).scores["score"].equals(before.process(failing(500, 6)).scores["score"])
    )


def test_a_failed_train_keeps_the_old_model(cli, tmp_path):
    machine(20).write_csv(tmp_path / "short.csv")
    (tmp_path / "a.model").write_text("old")
    done = cli("train", "short.csv", "--time", "time", "--out", "a.model", cwd=tmp_path, ok=False)
    assert "too few rows" in done.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.model", "short.csv"]
    assert (tmp_path / "a.model").read_text() == "old"


def test_a_hundred_records_train_without_tensorflow(tmp_path):
    records(100).drop("odd").write_csv(tmp_path / "r.csv")
    code = "import sys, stream_detector as s; s.train('r.csv', records=True); assert 'tensorflow' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)


def test_the_pca_recipe_sweeps_components_and_reaches_its_recall(cli, tmp_path):
    records(3000).write_csv(tmp_path / "r.csv")
    cli(
        "train",
        "r.csv",
        "--label",
        "odd",
        "--config",
        RECIPES / "textbook-pca.yaml",
        "--out",
        "m",
        cwd=tmp_path,
    )
    detector, later = Detector.load(tmp_path / "m"), records(5000, seed=1)
    sweep, scores = detector.model.manifest.training["pca_sweep"], detector.process(later).scores
    assert sweep["chosen"] == sweep["components"][np.argmax(sweep["average_precision"])]
    assert scores["score"].equals(scores["pca_error"])
    assert scores["above"].filter(later["odd"]).mean() > 0.6


def test_with_score_lstm_the_networks_error_decides():
    scores = Detector(quick(machine(400), score="lstm")).process(machine(50, 1)).scores
    assert scores["score"][4:].equals(scores["lstm_error"][4:])
    assert scores["score"].null_count() == 0


@pytest.mark.parametrize(
    ("options", "first"),
    [
        ({"network": "conv", "dropout": 0.1}, Layer(kind="conv", units=8, activation="tanh", taps=3)),
        (
            {"network": "lstm", "dropout": 0.1, "dropout_kind": "gaussian"},
            Layer(kind="lstm", units=8, activation="tanh", sequences=False),
        ),
        (
            {"activation": "selu", "dropout": 0.05, "dropout_kind": "alpha"},
            Layer(kind="dense", units=8, activation="selu"),
        ),
    ],
)
def test_each_variant_learns_and_serves(options, first):
    model = quick(machine(600), units=8, lookback=3, epochs=12, learning_rate=0.02, **options)
    assert model.manifest.layers[0] == first
    # An error of 1 is no better than the mean.
    assert Detector(model).process(machine(600, 1)).scores["lstm_error"].mean() < 0.8


def test_training_stops_early_once_validation_stalls():
    loss = quick(machine(600), epochs=500).manifest.training["loss"]
    assert 3 < len(loss["validation"]) == len(loss["training"]) < 500


def test_divergence_is_named():
    with pytest.raises(UserError, match=r"diverged.*relu"):
        quick(machine(400), activation="relu", units="16,16,16", learning_rate=1e6)


def test_shuffled_labels_are_no_better_than_chance():
    history = failing(3000, every=100)
    for seed in range(3):
        shuffled = history.with_columns(pl.col("failed").shuffle(seed))
        assert "no better than chance" in said(quick(shuffled, label="failed", horizon=5))


def test_isolated_labels_without_a_horizon_detect_and_do_not_warn():
    assert "will not warn" in said(quick(failing(600), label="failed"))


def test_a_few_events_are_too_few_to_learn_from():
    model = quick(failing(600), label="failed", horizon="10m")
    assert model.manifest.decision.score == "distance"
    assert "too few events" in said(model)


@pytest.mark.parametrize("column", [pl.col("failed").cast(pl.Int8), (199 - pl.int_range(800) % 200) / 60])
def test_a_column_that_gives_the_label_away_is_named(column):
    history = machine(800).with_columns(failed=failing(800)["failed"]).with_columns(telltale=column)
    assert '. "telltale" gives the label away' in said(quick(history, label="failed", horizon=10))


def test_a_short_history_trains_and_says_what_it_can_vouch_for():
    assert "can vouch for" in said(quick(machine(300)))
    assert "rough model" in said(quick(machine(60)))


@pytest.mark.parametrize(("rows", "horizon"), [(60, 2), (300, 30)])
def test_a_history_with_one_event_and_few_rows_still_gets_a_verdict(rows, horizon):
    words = said(quick(failing(rows, every=rows), label="failed", horizon=horizon))
    assert "PCA error alone" in words
    assert "only 1 event" in words


def test_a_stray_date_is_not_the_end_of_the_history():
    history = machine(300)
    stray = history[100].with_columns(pl.col("time").dt.offset_by("70y"))
    model = quick(pl.concat([history[:100], stray, history[101:]]))
    assert model.manifest.training["history_end"] == history["time"][-1].timestamp()


def test_a_column_that_looks_like_a_forgotten_label_is_named():
    assert 'a rare 1 in "failed"' in said(quick(failing(600).with_columns(pl.col("failed").cast(pl.Int8))))


def test_many_missing_values_do_not_stop_training():
    holes = np.where(np.random.default_rng(0).random(1000) < 0.3, np.nan, 0)
    model = quick(plus(plus(machine(1000), "temp", holes), "flow", np.full(850, np.nan)))
    assert alerts_of(model, plus(machine(300, 1), "temp", 15, start=200))[-1][::2] == ("firing", "temp")


@pytest.mark.parametrize("streams", [1, 40])
def test_a_long_history_is_sampled_and_keeps_its_events(monkeypatch, streams):
    monkeypatch.setattr(sample, "MAX_ROWS", 4000)
    history = failing(20_000, every=2000).with_columns(machine=pl.int_range(20_000) * streams // 20_000)
    model = quick(history, stream="machine", label="failed", horizon=15)
    held = HeldOut.of(model)
    assert 3000 < len(held.rows) <= 4000
    timeline = timeline_of(held.rows, model.manifest.horizon, records=False)
    assert len(timeline.events) >= (10 if streams == 1 else 4)  # by luck alone, 2
    assert timeline.positive.sum() == 15 * len(timeline.events) > 0


@pytest.mark.parametrize(
    ("history", "options", "words"),
    [
        (machine(30), {}, "too few rows to train on: 30 usable"),
        (machine(300), {"where": "speed>1000"}, "--where leaves too few.*300 skipped"),
        (machine(300).with_columns(state=pl.lit("ON")), {"where": "state>0"}, '"state" holds "ON"'),
        (machine(300), {"lookback": 100}, "shorter --lookback"),
        (machine(300), {"horizon": 5}, "needs events"),
        (machine(300), {"min_recall": 0.8}, "needs a model trained with --label"),
        (machine(300), {"score": "risk"}, "too few events"),
        (machine(300), {"horizn": 2}, 'no option "horizn". Closest: "horizon"'),
        (machine(300), {"false_alarms": "1"}, "such as 1%"),
        (machine(300), {"false_alarms": "1%", "min_recall": 0.5}, "only one"),
        (machine(300).drop("time"), {"time": None, "false_alarms": "2/day"}, "column of dates"),
        (machine(300).with_columns(failed=0), {"label": "failed"}, "no events"),
        (failing(400), {"label": "failed", "horizon": 300}, "too few normal rows"),
        (failing(400), {"label": "failed", "horizon": "10s"}, "shorter than one row"),
        (failing(400), {"label": "failed", "horizon": "soon"}, "number of rows"),
        (failing(400), {"label": "failed", "horizon": 2, "records": True}, "Records have no order"),
        (machine(300).with_columns(machine=pl.int_range(300) // 2), {"stream": "machine"}, "too few windows"),
    ],
)
def test_what_cannot_be_trained_is_refused_with_the_cause(history, options, words):
    with pytest.raises(UserError, match=words):
        quick(history, **options)
