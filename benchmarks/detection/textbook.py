"""The two textbook results, with this project's components and the textbooks' leaky splits.

python -m benchmarks.detection.textbook DATA
"""

from pathlib import Path

import numpy as np
import polars as pl
import typer
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

from benchmarks.detection.results import Data, Keep, Results
from stream_detector.model.score.pca import Pca
from stream_detector.settings.models.training import Autoencoder, Training
from stream_detector.settings.sources import load_settings
from stream_detector_training.fit.pca import fit_pca
from stream_detector_training.measures.ranking import Curve, average_precision, roc_auc
from stream_detector_training.measures.timeline import Timeline
from stream_detector_training.progress import quietly

RECIPE = Path(__file__).parents[2] / "training/recipes/textbook-lstm.yaml"


def pca_on_cardfraud(data):
    """Scaled before the split, split at random, and fitted on the frauds too."""
    table = pl.read_parquet(data / "cardfraud/transactions.parquet")
    rows = StandardScaler().fit_transform(table.drop("Class").cast(pl.Float64).to_numpy())
    fraud = table["Class"].to_numpy() > 0
    train, test, train_fraud, test_fraud = train_test_split(
        rows, fraud, test_size=0.3, random_state=1, stratify=fraud
    )
    centre = train.mean(axis=0)
    fitted = fit_pca(train - centre, (train - centre, train_fraud), None)
    sweep = dict(zip(fitted.sweep["components"], fitted.sweep["average_precision"], strict=True))
    error = Pca(fitted.dropped).error((test - centre).astype(np.float32))
    curve = Curve.of((error - error.min()) / np.ptp(error), test_fraud)
    print(
        "PCA on cardfraud, training average precision:",
        ", ".join(f"{sweep[k]:.4f} at k={k}" for k in (26, 27, 28)),
    )
    print(f"  test {average_precision(error, test_fraud):.3f} at k={fitted.chosen}", end="; ")
    print(f"min-max threshold for recall 0.8: {curve.threshold[curve.recall >= 0.8][0]:.4f}")


def lstm_on_papermill(data, seed):
    """Overlapping windows, across stoppages, split at random 64/16/20. The score is the last step's error."""
    from stream_detector_training.fit.network.autoencoder import TracedNetwork

    table = pl.read_csv(data / "papermill/sheet_breaks.csv.gz", infer_schema_length=None)
    broke = table["y"].to_numpy() > 0
    timeline = Timeline.of(np.zeros(len(broke), int), np.arange(len(broke)), broke, horizon=2)
    rows = table.drop("time", "y", "x28", "x61").to_numpy()[timeline.judged]
    positive = timeline.positive[timeline.judged]
    training, autoencoder = load_settings([Training, Autoencoder], {}, RECIPE)
    rest, test = train_test_split(
        np.arange(training.lookback - 1, len(rows)), test_size=0.2, random_state=seed
    )
    fit, validation = (
        ends[~positive[ends]] for ends in train_test_split(rest, test_size=0.2, random_state=seed)
    )
    scaled = StandardScaler().fit(rows[fit]).transform(rows).astype(np.float32, order="C")
    trainer = TracedNetwork(autoencoder, training.lookback, rows.shape[1], seed)
    residuals = trainer.fit(scaled, fit, validation, quietly).network.run(scaled, test)[1]
    auc = roc_auc((residuals**2).mean(axis=1), positive[test])
    return {"roc_auc": auc, "parameters": trainer.keras_model.count_params()}


def main(data: Data, seeds: int = 5, keep: Keep = None):
    pca_on_cardfraud(data)
    results = Results(keep)
    runs = [results.get(f"textbook-lstm {seed}", lstm_on_papermill, data, seed) for seed in range(seeds)]
    aucs = [run["roc_auc"] for run in runs]
    if runs:
        print(
            f"LSTM on papermill, {runs[0]['parameters']:,} parameters: ROC AUC {np.mean(aucs):.3f}", end=", "
        )
        print(
            f"standard deviation {np.std(aucs, ddof=1):.3f}, by seed {np.round(aucs, 3).tolist()}; published 0.706"
        )


if __name__ == "__main__":
    typer.run(main)
