"""What the protocols share. Figures are {measure: {scorer: figure}}, and the first measure is the main one."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from stream_detector import Detector
from stream_detector_training.measures.ranking import average_precision, roc_auc
from stream_detector_training.measures.timeline import Timeline
from stream_detector_training.measures.warned import by_chance, judge

SCORERS = ("score", "lstm_error", "pca_error", "chance")
RANKINGS = {"average precision": average_precision, "ROC AUC": roc_auc}

read = partial(pl.read_csv, infer_schema_length=None)


class Run(NamedTuple):
    """One training and its test."""

    name: str
    measure: Callable  # from a function that trains, to {series: figures}


def scored(model, frame):
    """Every scorer's value for each row, -inf where it has none, and the engine's other findings."""
    table, alerts = Detector(model).process(frame)
    scores = {name: table[name].fill_null(-np.inf).to_numpy() for name in SCORERS[:-1]}
    flags = {name: table[name].fill_null(False).to_numpy() for name in ("above", "alerting")}
    fired = [a for a in alerts if a.state == "firing" and a.kind in ("anomaly", "early_warning")]
    fired = [alert for alert in fired if not alert.escalated]
    return scores | flags | {"chance": np.random.default_rng(len(frame)).random(len(frame)), "fired": fired}


def ranked(measure, scores, timeline):
    positive, judged = timeline.positive[timeline.judged], timeline.judged
    known = [name for name in SCORERS if np.isfinite(scores[name]).any()]
    return {measure: {name: RANKINGS[measure](scores[name][judged], positive) for name in known}}


def alerted(scores, timeline):
    """What the alerts did, at the model's own threshold."""
    outcome = judge(timeline, scores["alerting"] & timeline.judged)
    return {
        "events caught": {
            "score": outcome.warned.mean(),
            "chance": by_chance(timeline, outcome).warned / len(outcome.warned),
        },
        "false alarms in 1,000 rows": {"score": 1000 * outcome.false.sum() / timeline.judged.sum()},
        "normal rows above": {"score": scores["above"][timeline.normal].mean()},
    }


def shifted(label, horizon=None, stream=None):
    """The timeline of rows that are one step apart."""
    stream = np.zeros(len(label), int) if stream is None else stream.rank("dense").to_numpy()
    return Timeline.of(stream, np.arange(len(label)), label.to_numpy() > 0, horizon)


def counts(**figures):
    return {name.replace("_", " "): {"score": float(figure)} for name, figure in figures.items()}


def combined(how, runs):
    runs = list(runs)
    return {
        measure: {
            scorer: float(how([run[measure][scorer] for run in runs if scorer in run[measure]]))
            for scorer in scorers
        }
        for measure, scorers in runs[0].items()
    }


def mean_of(series):
    return combined(np.mean, series.values())


def sum_of(series):
    return combined(np.sum, series.values())


def over_cuts(series):
    """A series is named "cut/part". The mean over all, and the worst cut's main figure."""
    cuts = {name.split("/")[0] for name in series}
    each = [
        mean_of({name: run for name, run in series.items() if name.startswith(f"{cut}/")}) for cut in cuts
    ]
    (main, mean), *others = combined(np.mean, each).items()
    return {main: mean, f"{main}, worst cut": combined(np.min, each)[main], **dict(others)}
