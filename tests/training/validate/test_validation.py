"""Figures are out of sample, and where there is a calendar they come from models that saw only the past."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier

from stream_detector import Detector
from stream_detector.engine.rows import ROW
from stream_detector.inputs.infer.history import read_history
from stream_detector.model.score.trees import DEPTH, Trees
from stream_detector.settings.columns import Columns
from stream_detector.settings.models.training import Autoencoder, Training
from stream_detector_training.data.preparing import prepare
from stream_detector_training.fit.channels import fit_channels
from stream_detector_training.fit.fitting import Plan
from stream_detector_training.fit.network.autoencoder import TracedNetwork, Trainer
from stream_detector_training.fit.risk import experts_for, export_trees
from stream_detector_training.measures.timeline import timeline_of
from stream_detector_training.progress import quietly
from stream_detector_training.validate import validation
from stream_detector_training.validate.held_out import HeldOut
from stream_detector_training.validate.packing import pack_columns, unpack_columns
from stream_detector_training.validate.split import FOLDS, split, warmed
from tests.support.histories import failing, machine, quick, records, said

LOOKBACK, HORIZON = 5, 10


def fleet(count, rows, every):
    return pl.concat(
        failing(rows + 7 * seed, seed, every)[7 * seed :].with_columns(machine=seed) for seed in range(count)
    )


HISTORIES = {
    "one machine": (failing(1000, every=100).drop("machine"), Columns(time="time", label="failed")),
    "calendar": (fleet(6, 500, 100), Columns(time="time", label="failed", stream="machine")),
    "no clock": (fleet(12, 200, 100).drop("time"), Columns(label="failed", stream="machine")),
    "records": (records(600, share=0.05), Columns(records=True, label="odd")),
    "timed records": (
        records(600, share=0.05).with_row_index("n"),
        Columns(records=True, label="odd", time="n"),
    ),
}


def prepared_for(name):
    frame, columns = HISTORIES[name]
    history = read_history([frame], columns)
    found = prepare(history, Training(horizon=None if columns.records else HORIZON))
    timeline = timeline_of(found.sample.rows, found.horizon, columns.records)
    trainer = (
        None if columns.records else Trainer(Autoencoder(network="dense", units=4, epochs=1), LOOKBACK, 0)
    )
    plan = Plan(
        history.schema, found.timing, found.horizon, found.lookback, {}, bool(columns.stream), None, 0,
        experts_for(columns.records, events=100, machines=100), trainer,
    )  # fmt: skip
    return found.sample, split(found.sample, timeline, history.schema.time_kind, found.horizon, 0), plan


def spoilt(sample, rows):
    """The sample with other values in these rows."""
    values, lines = sample.values.copy(), sample.rows["line"][rows]
    values[lines] += np.random.default_rng(0).normal(5, 3, values[lines].shape)
    return replace(sample, values=values)


def fold_models(monkeypatch, sample, folds, plan):
    """What the held-out rows got, and the bytes of each fold's model and risks."""
    models, fit = [], validation.fit

    def watched(*arguments, **options):
        fitted = fit(*arguments, **options)
        risks = [array.tobytes() for expert in fitted.experts for array in expert.stored()[1].values()]
        models.append(b"".join([fitted.model.to_bytes(), *risks]))
        return fitted

    with monkeypatch.context() as patch:
        patch.setattr(validation, "fit", watched)
        return validation.cross_fit(sample, folds, plan, [], quietly), models


@pytest.mark.parametrize("name", ["one machine", "calendar", "timed records"])
def test_no_later_row_of_any_stream_influences_the_model_behind_a_score(monkeypatch, name):
    sample, folds, plan = prepared_for(name)
    time = sample.rows["time"]
    later = time >= time[folds.folds[1].held].min()
    before, models = fold_models(monkeypatch, sample, folds, plan)
    after, others = fold_models(monkeypatch, spoilt(sample, later), folds, plan)
    assert folds.way == "forward"
    assert [a == b for a, b in zip(models, others, strict=True)] == [True, True, False, False]
    assert before[~later].tobytes() == after[~later].tobytes()
    assert not np.isnan(before["odds"][folds.folds[0].held, 0]).any()
    assert all(time[fold.fit].max() < time[fold.held].min() for fold in folds.folds)


def test_no_later_label_decides_which_rows_a_fold_learns_from():
    sample, folds, _ = prepared_for("calendar")
    timeline, time = timeline_of(sample.rows, HORIZON * 60_000_000, False), sample.rows["time"]
    for fold in folds.folds:
        cut = time[fold.held].min()
        unknown = (time >= cut - HORIZON * 60_000_000) & ~sample.rows["label"]
        assert (time[timeline.events[timeline.target[fold.fit & timeline.positive]]] < cut).all()
        assert not (fold.fit & unknown & timeline.normal).any()


@pytest.mark.parametrize("name", ["no clock", "records"])
def test_without_a_calendar_no_row_influences_the_model_behind_its_own_score(monkeypatch, name):
    sample, folds, plan = prepared_for(name)
    _, models = fold_models(monkeypatch, sample, folds, plan)
    _, others = fold_models(monkeypatch, spoilt(sample, folds.folds[2].held), folds, plan)
    assert [a == b for a, b in zip(models, others, strict=True)] == [False, False, True, False]


def test_a_held_out_stream_does_not_settle_on_the_build_up_to_an_event():
    sample, row = SimpleNamespace(rows=np.zeros(1500, ROW), records=False), np.arange(1500)
    held = row >= 1100

    def first(*unfit):
        return warmed(sample, held, np.isin(row, np.r_[unfit])).argmax()

    assert first(slice(0, 50)) == first(slice(300, 400)) == 100
    assert first(slice(80, 160), slice(300, 400)) == 160
    assert first(slice(80, 1101)) == 100  # only a later label says that these rows lead to an event


def test_machines_that_share_no_clock_are_held_out_whole():
    sample, folds, _ = prepared_for("no clock")
    assert (folds.way, len(folds.folds)) == ("machines", FOLDS)
    for fold in folds.folds:
        training, held = (set(sample.rows["slot"][rows]) for rows in fold)
        assert (len(training), len(held), training & held) == (9, 3, set())


def test_machines_that_all_fail_together_at_the_end_are_held_out_whole():
    history = pl.concat(failing(200, seed).with_columns(machine=seed) for seed in range(8))
    assert "held out whole" in said(quick(history, stream="machine", label="failed", horizon=15))


def test_the_verdict_does_not_promise_what_only_hindsight_could_do():
    """Each period's failures show in another sensor, so the past never knows the next one's."""
    parts = [failing(600, seed, every=100) for seed in range(5)]
    sensors = ["vibration", "pressure", "temp", "flow", "power"]
    parts = [
        part.with_columns(**{name: pl.col(name) + rise for name, rise in rises.items()})
        for part, sensor in zip(parts, sensors, strict=True)
        for ramp in [(np.arange(600) % 100 - 69).clip(0) / 6]
        for rises in [{"vibration": -ramp} | {sensor: ramp * 0.5 - ramp * (sensor == "vibration")}]
    ]
    history = pl.concat(parts).with_columns(time=failing(3000)["time"])
    model = quick(history, label="failed", horizon=10, score="risk")
    held = HeldOut.of(model)
    in_hindsight = Detector(model).process(history).scores["above"].to_numpy()[held.timeline.positive]
    assert (
        held.score[held.timeline.positive] > model.manifest.policy.threshold
    ).mean() < in_hindsight.mean() - 0.2


def scaled(sample, plan):
    return fit_channels(sample, plan.schema, plan.timing, LOOKBACK, {})


def test_no_window_spans_rows_that_were_taken_out():
    sample, _, plan = prepared_for("one machine")
    full = scaled(sample.only(np.arange(len(sample.rows)) != 500), plan).windowed.windows.full
    assert np.flatnonzero(~full).tolist() == [0, 1, 2, 3, 500, 501, 502, 503]


def test_the_network_trains_only_on_windows_of_normal_rows(monkeypatch):
    sample, _, plan = prepared_for("one machine")
    rows = scaled(sample, plan)
    monkeypatch.setattr(
        TracedNetwork, "fit", lambda _, table, training, checking, *rest: (training, checking)
    )
    training, checking = (
        rows.windowed.windows.ends.searchsorted(ends)[:, None] - np.arange(LOOKBACK)
        for ends in plan.trainer.fit(rows)
    )
    assert sample.normal[training].all()
    assert sample.normal[checking].all()
    assert not np.isin(training, checking).any()


def test_exported_trees_match_scikit_learn():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(2000, 7)).astype(np.float32)
    target, columns = rows[:, 1] * rows[:, 4] + rng.normal(0, 0.5, 2000) > 0.5, np.array([1, 4, 6])
    boosted = HistGradientBoostingClassifier(max_iter=20, max_depth=DEPTH).fit(rows[:, columns], target)
    learnt, fresh = (
        export_trees(boosted, columns, np.zeros((2, 7))),
        rng.normal(size=(500, 7)).astype(np.float32),
    )
    trees = Trees(
        learnt.column.astype(np.uint16), learnt.cut.astype(np.float32), learnt.leaf.astype(np.float32)
    )
    np.testing.assert_allclose(
        learnt.bias + trees(fresh), boosted.decision_function(fresh[:, columns]), atol=1e-5
    )


def test_stops_that_come_only_later_teach_an_earlier_fold_no_warm_up():
    frame = machine(1000).drop("machine").with_row_index("n")
    frame = frame.filter((pl.col("n") < 720) | (pl.col("n") % 50 > 20)).drop("n")
    history = read_history([frame], Columns(time="time"))
    found = prepare(history, Training())
    sample = found.sample
    folds = split(sample, timeline_of(sample.rows, None, False), "date", None, 0).folds
    early, late = (
        fit_channels(sample.only(fold.fit), history.schema, found.timing, LOOKBACK, {}).channels.spec
        for fold in (folds[0], folds[-1]._replace(fit=np.ones(len(sample.rows), bool)))
    )
    assert not early.coldness
    assert late.coldness


@pytest.mark.parametrize("rows", [300, 200_000])
def test_held_out_scores_are_stored_in_few_bytes_and_keep_their_budget(rows):
    score = np.random.default_rng(0).lognormal(size=rows).astype(np.float32)
    time = np.arange(rows) * 60_000_000
    packed = pack_columns({"time": time}, {"score": score}, np.arange(rows) % 50 > 0)
    columns = unpack_columns(packed)
    assert sum(array.nbytes for array in packed.values()) < 2000 + rows
    assert (columns["time"] == time).all()
    for share in (0.01, 0.1):
        threshold = np.quantile(columns["score"], 1 - share, method="higher")
        assert ((columns["score"] > threshold) == (score > threshold)).all()
        assert 0.9 * share - 1 / rows <= (score > threshold).mean() <= share
