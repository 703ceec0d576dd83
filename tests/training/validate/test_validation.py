"""Figures are out of sample."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier

from stream_detector.inputs.infer.history import read_history
from stream_detector.model.score.trees import DEPTH, Trees
from stream_detector.settings.columns import Columns
from stream_detector.settings.training import Autoencoder, Training
from stream_detector_training.data.preparing import prepare
from stream_detector_training.fit.autoencoder import Trainer
from stream_detector_training.fit.fitting import Plan
from stream_detector_training.fit.risk import LEARNERS, export_trees
from stream_detector_training.fit.scaler import fit_scaler
from stream_detector_training.measures.timeline import timeline_of
from stream_detector_training.progress import quietly
from stream_detector_training.validate import validation
from stream_detector_training.validate.split import FOLDS, Split
from tests.support.histories import failing, records

LOOKBACK, HORIZON = 5, 10
KINDS = {
    "history": (failing(1000, every=100).drop("machine"), Columns(time="time", label="failed")),
    "stream": (
        pl.concat(failing(100, seed, every=100).with_columns(machine=seed) for seed in range(10)),
        Columns(time="time", label="failed", stream="machine"),
    ),
    "none": (records(600, share=0.05), Columns(records=True, label="odd")),
}


def split_of(kind):
    frame, columns = KINDS[kind]
    prepared = prepare(read_history([frame], columns), Training(horizon=None if columns.records else HORIZON))
    sample = prepared.sample
    return sample, Split.of(
        sample, timeline_of(sample.rows, prepared.horizon, sample.records), LOOKBACK + HORIZON, 0
    )


def spoilt(sample, rows):
    """The sample with other values in these rows."""
    values, lines = sample.values.copy(), sample.rows["line"][rows]
    values[lines] += np.random.default_rng(0).normal(5, 3, values[lines].shape)
    return replace(sample, values=values)


@pytest.mark.parametrize("kind", KINDS)
def test_no_row_influences_the_scaler_or_models_behind_its_own_score(monkeypatch, kind):
    sample, split = split_of(kind)
    plan, fit, fitted = Plan(kind, 1 if sample.records else LOOKBACK, None, 0), validation.fit, []

    def watched(*arguments):
        result = fit(*arguments)
        parts = [result.sensors.to_arrays(), result.shared, *result.risks.values()]
        fitted.append(b"".join(array.tobytes() for part in parts for array in part.values()))
        return result

    monkeypatch.setattr(validation, "fit", watched)
    held, candidates = split.fold == 2, ["distance", "pca", *LEARNERS]
    before = validation.cross_fit(sample, split, plan, candidates, quietly)
    last = np.flatnonzero(held)[-1]
    after = validation.cross_fit(spoilt(sample, [last]), split, plan, candidates, quietly)
    validation.cross_fit(spoilt(sample, held), split, plan, candidates, quietly)

    assert [a == b for a, b in zip(fitted[:FOLDS], fitted[-FOLDS:], strict=True)] == [
        False,
        False,
        True,
        False,
        False,
    ]
    for name in candidates:  # and it is that fit which scores the fold
        np.testing.assert_array_equal(before[name][held][:-1], after[name][held][:-1])


def test_no_row_influences_the_network_behind_its_own_error():
    sample, split = split_of("history")
    trainer = Trainer(Autoencoder(network="dense", units=4, epochs=2), LOOKBACK, sample.values.shape[1], 0)
    before, after = (
        validation.cross_fit_errors(rows, split, trainer, LOOKBACK, quietly)[0]
        for rows in (sample, spoilt(sample, np.flatnonzero(split.fold == 2)[100:120]))
    )
    np.testing.assert_array_equal(before[split.fold == 2][:100], after[split.fold == 2][:100])
    assert (before[split.fold == 3] != after[split.fold == 3]).all()


def test_one_machine_is_held_out_in_blocks_a_lookback_and_a_horizon_apart():
    _, split = split_of("history")
    training, held = map(np.flatnonzero, split.hold_out([2]))
    assert (np.diff(held) == 1).all()
    assert abs(training[:, None] - held).min() == LOOKBACK + HORIZON + 1


def test_many_machines_are_held_out_whole():
    sample, split = split_of("stream")
    for fold in range(FOLDS):
        training, held = (set(sample.rows["slot"][rows]) for rows in split.hold_out([fold]))
        assert (len(training), len(held), training & held) == (8, 2, set())


def test_no_window_spans_rows_that_were_taken_out():
    sample, _ = split_of("history")
    part = sample.only(np.arange(len(sample.rows)) != 500)
    full = part.scaled(fit_scaler(part), LOOKBACK).windows.full
    assert np.flatnonzero(~full).tolist() == [0, 1, 2, 3, 500, 501, 502, 503]


def test_the_network_trains_only_on_windows_of_normal_rows(monkeypatch):
    sample, _ = split_of("history")
    scaled = sample.scaled(fit_scaler(sample), LOOKBACK)
    monkeypatch.setattr(
        Trainer, "fit_windows", lambda _, table, training, checking, progress: (training, checking)
    )
    trainer = Trainer(Autoencoder(network="dense"), LOOKBACK, sample.values.shape[1], 0)
    training, checking = (
        scaled.windows.ends.searchsorted(ends)[:, None] - np.arange(LOOKBACK) for ends in trainer.fit(scaled)
    )
    assert sample.normal[training].all()
    assert sample.normal[checking].all()
    assert not np.isin(training, checking).any()


def test_exported_trees_match_scikit_learn():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(2000, 7)).astype(np.float32)
    target, columns = rows[:, 1] * rows[:, 4] + rng.normal(0, 0.5, 2000) > 0.5, np.array([1, 4, 6])
    boosted = HistGradientBoostingClassifier(max_iter=20, max_depth=DEPTH).fit(rows[:, columns], target)
    learnt, fresh = export_trees(boosted, columns, 7), rng.normal(size=(500, 7)).astype(np.float32)
    trees = Trees(
        learnt.column.astype(np.uint16), learnt.cut.astype(np.float32), learnt.leaf.astype(np.float32)
    )
    np.testing.assert_allclose(
        learnt.bias + trees(fresh), boosted.decision_function(fresh[:, columns]), atol=1e-5
    )
