"""Each data set's protocol. It trains with `train` and scores with `Detector`, from empty state.

A protocol returns {measure: {scorer: figure}}. Only the columns, the horizon and `records` differ between them.
"""

import re
from collections import defaultdict
from functools import partial

import numpy as np
import polars as pl

from stream_detector import Detector
from stream_detector.demo.plant import history
from stream_detector.settings.training import Alerting
from stream_detector_training.measures.ranking import average_precision, precision_recall, roc_auc
from stream_detector_training.measures.timeline import Timeline
from stream_detector_training.measures.warned import judge
from stream_detector_training.validate.calibration import calibrate
from tests.support.histories import cycle_faults, cycling

ERRORS = ("lstm_error", "pca_error")
SCORERS = ("score", *ERRORS, "with_lstm", "chance")
BUDGETS = ("0.1%", "0.5%", "1%")
_LSTM_POWER = 0.2  # "with_lstm" is the score times this power of the LSTM error

read = partial(pl.read_csv, infer_schema_length=None)


def scored(model, frame):
    """Every scorer's value for each row, -inf where it has none, and the engine's other columns."""
    table = Detector(model).process(frame).scores
    scores = {name: table[name].fill_null(-np.inf).to_numpy() for name in ("score", *ERRORS)}
    if table["lstm_error"].count():
        scores["with_lstm"] = scores["score"] * table["lstm_error"].fill_null(1).to_numpy() ** _LSTM_POWER
    flags = {name: table[name].fill_null(False).to_numpy() for name in ("above", "alerting")}
    return scores | flags | {"chance": np.random.default_rng(len(frame)).random(len(frame))}


def ranked(measure, scores, timeline):
    positive = timeline.positive[timeline.judged]
    known = [name for name in SCORERS if np.isfinite(scores.get(name, np.nan)).any()]
    return {name: measure(scores[name][timeline.judged], positive) for name in known}


def mean(figures):
    return {name: float(np.mean([figure[name] for figure in figures])) for name in figures[0]}


def shifted(label, horizon=None, stream=None):
    """The curve shift, by rows."""
    stream = np.zeros(len(label), int) if stream is None else stream.to_numpy()
    return Timeline.of(stream, np.arange(len(label)), label.to_numpy() > 0, horizon)


def at_budget(model, budget):
    return calibrate(model, Alerting(false_alarms=budget))


def budgets(model, frame, timeline):
    """What each candidate for the default budget does on the test rows."""
    figures = {}
    for budget in BUDGETS:
        scores = scored(at_budget(model, budget), frame)
        outcome = judge(timeline, scores["alerting"])
        figures[f"events caught at {budget}"] = {"score": outcome.warned.mean()}
        figures[f"false alarms in 1,000 rows at {budget}"] = {
            "score": 1000 * outcome.false.sum() / len(frame)
        }
        figures[f"normal rows above at {budget}"] = {"score": scores["above"][timeline.normal].mean()}
    return figures


def averaged(runs):
    return {measure: mean([run[measure] for run in runs]) for measure in runs[0]}


def papermill(data, train):
    table, runs = read(data / "papermill/sheet_breaks.csv.gz"), []
    for share in (0.4, 0.6, 0.8):
        cut, end = round(share * len(table)), round((share + 0.2) * len(table))
        model = train(table[:cut], time="time", month_first=True, label="y", ignore="x28,x61", horizon=2)
        test = table[cut:end]
        timeline = shifted(test["y"], 2)
        runs.append(
            {"ROC AUC": ranked(roc_auc, scored(model, test), timeline)} | budgets(model, test, timeline)
        )
    return averaged(runs)


def cmapss(name, engines, data, train):
    table = read(data / f"cmapss/{name}.csv.gz")
    earlier, test = table.filter(pl.col("engine") <= engines), table.filter(pl.col("engine") > engines)
    model = train(earlier, time="cycle", stream="engine", label="failed", horizon=30)
    timeline = shifted(test["failed"], 30, test["engine"])
    return {"average precision": ranked(average_precision, scored(model, test), timeline)} | budgets(
        model, test, timeline
    )


def plant(_, train):
    """The demo's simulated plant: two weeks to train on, and two more from another seed."""
    columns = {"time": "time", "stream": "pump", "label": "failure", "where": "speed_rpm>0"}
    model, test = (
        train(history(14, 0).drop("cause"), horizon=60, **columns),
        history(14, 1).sort("pump", "time"),
    )
    timeline = shifted(test["failure"], 60, test["pump"].rank("dense")).without(
        test["speed_rpm"].to_numpy() <= 0
    )
    ranking = ranked(average_precision, scored(model, test), timeline)
    return {"average precision": ranking} | budgets(model, test, timeline)


def cycle(_, train):
    """A simulated machine that goes round, with two faults that only a network can see."""
    model = train(cycling(0.3 * np.arange(3000)))
    above = [scored(model, run)["above"][300:] for run in cycle_faults().values()]
    return {"faulty rows above": {"score": np.mean(above)}}


def cardfraud(data, train):
    table = pl.read_parquet(data / "cardfraud/transactions.parquet")
    model, test = train(table[:199_364], records=True, time="Time", label="Class"), table[199_364:]
    timeline = Timeline.of_records(test["Class"].to_numpy() > 0)
    return {"average precision": ranked(average_precision, scored(model, test), timeline)}


def records(data, train):
    runs = []
    for path in sorted(data.glob("records/*_train.csv.gz")):
        test = read(str(path).replace("_train.", "_test."))
        runs.append(
            ranked(average_precision, scored(train(path, records=True), test), shifted(test["label"]))
        )
    return {"average precision": mean(runs)}


def skab(data, train):
    """The score has the model's own threshold. The others have the 99th percentile of their training rows."""
    above, faulty = defaultdict(list), []
    for path in sorted(data.glob("skab/[ov]*/*.csv")):
        table = read(path, separator=";")
        scores = scored(train(table[:400], time="datetime", ignore="anomaly,changepoint"), table)
        faulty.append(table["anomaly"].to_numpy()[400:] > 0)
        above["score"].append(scores["above"][400:])
        for name in ERRORS:
            above[name].append(scores[name][400:] > np.quantile(scores[name][:400], 0.99))
    above, faulty = {name: np.concatenate(parts) for name, parts in above.items()}, np.concatenate(faulty)
    above["chance"] = np.random.default_rng(0).permutation(above["score"])
    return {
        "F1": {name: 2 / np.reciprocal(precision_recall(rows, faulty)).sum() for name, rows in above.items()},
        "false-alarm rate": {name: rows[~faulty].mean() for name, rows in above.items()},
    }


def tep(data, train):
    model = train(data / "tep/train.csv.gz", false_alarms="1%")
    normal, *faults = (scored(model, read(data / f"tep/test_{number:02}.csv.gz")) for number in range(22))
    limits = {name: np.quantile(normal[name], 0.99) for name in SCORERS}
    rates = [{name: (fault[name][160:] > limit).mean() for name, limit in limits.items()} for fault in faults]
    return {"detection rate": mean(rates), "normal rows above at 1%": {"score": normal["above"].mean()}}


def smd(data, train):
    runs, named = [], []
    for path in sorted(data.glob("smd/*_train.csv.gz")):
        model, test = train(path), read(str(path).replace("_train.", "_test."))
        scores, timeline = scored(model, test), shifted(test["label"])
        runs.append(
            {"average precision": ranked(average_precision, scores, timeline)}
            | budgets(model, test, timeline)
        )
        named += _first_sensors(model, test, path.with_name(path.name.replace("train.csv.gz", "causes.txt")))
    blame = {
        "first sensor is a cause": {"score": np.mean(named)},
        "incidents detected": {"score": len(named)},
    }
    return averaged(runs) | blame


def _first_sensors(model, test, causes):
    """For each incident during which an alert fired: whether the first one's first sensor is a listed cause."""
    alerts = Detector(model).process(test).alerts
    fired = [alert for alert in alerts if (alert.kind, alert.state) == ("anomaly", "firing")]
    for start, end, sensors in re.findall(r"(\d+)-(\d+):([\d,]+)", causes.read_text()):
        during = [alert for alert in fired if int(start) <= alert.source.row - 1 <= int(end)]
        if during:
            yield during[0].sensors[0].name.removeprefix("m") in sensors.split(",")


PROTOCOLS = {
    "papermill": papermill,
    "FD001": partial(cmapss, "FD001", 70),
    "FD002": partial(cmapss, "FD002", 182),
    "cardfraud": cardfraud,
    "records": records,
    "skab": skab,
    "tep": tep,
    "smd": smd,
    "plant": plant,
    "cycle": cycle,
}
