"""Fitting PCA, and the sweep over how many components to keep."""

from typing import NamedTuple

import numpy as np
from pydantic import JsonValue
from sklearn.decomposition import PCA

from stream_detector.arrays import Bool, Float32
from stream_detector_training.measures.ranking import average_precision

_VARIANCE = 0.9
_SWEPT = 64


class FittedPca(NamedTuple):
    dropped: Float32  # (sensors, sensors - chosen) the axes that the error is measured along
    chosen: int
    sweep: dict[str, JsonValue]  # for the report


def fit_pca(normal: Float32, labelled: tuple[Float32, Bool] | None, components: int | None) -> FittedPca:
    """Rows are scaled. With labelled rows, keep the number of components that gives the best average precision."""
    sensors = normal.shape[1]
    # So that every axis exists.
    padded = np.vstack([normal, np.zeros((max(sensors - len(normal), 0), sensors))])
    with np.errstate(invalid="ignore"):
        pca = PCA(svd_solver="covariance_eigh").fit(padded)
    explained = np.append(0, np.nan_to_num(pca.explained_variance_ratio_).cumsum())
    counts = np.unique(np.linspace(min(1, sensors - 1), sensors - 1, _SWEPT).round().astype(int))
    sweep: dict[str, JsonValue] = {
        "components": counts.tolist(),
        "explained_variance": explained[counts].tolist(),
    }
    chosen = int(explained.searchsorted(_VARIANCE))
    if labelled:
        rows, positive = labelled
        errors = ((pca.components_[::-1] @ rows.T) ** 2).cumsum(axis=0)[::-1]
        precision = [average_precision(errors[count], positive) for count in counts]
        sweep["average_precision"], chosen = list(precision), int(counts[np.argmax(precision)])
    chosen = min(chosen if components is None else components, sensors - 1)
    return FittedPca(pca.components_[chosen:].T.astype(np.float32), chosen, sweep | {"chosen": chosen})
