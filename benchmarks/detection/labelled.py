"""The protocols of the data sets that are trained with labels. Each yields its runs."""

from datetime import date, timedelta
from functools import partial

import numpy as np
import polars as pl

from benchmarks.detection.measures import Run, alerted, counts, ranked, read, scored, shifted
from stream_detector.demo.plant import history
from stream_detector_training.measures.intervals import share_interval
from stream_detector_training.measures.timeline import Timeline
from stream_detector_training.measures.warned import judge
from stream_detector_training.summary import as_json

NEARBY = (0, -1, 1, -2, 2)
"""A history that is cut by time is cut in five places, this many steps from the protocol's."""


def papermill(data):
    table = read(data / "papermill/sheet_breaks.csv.gz")

    def measure(name, share, train):
        cut, end = round(share * len(table)), round((share + 0.2) * len(table))
        model = train(table[:cut], time="time", month_first=True, label="y", ignore="x28,x61", horizon=2)
        scores, timeline = scored(model, table[cut:end]), shifted(table["y"][cut:end], 2)
        return {name: ranked("ROC AUC", scores, timeline) | alerted(scores, timeline)}

    for step in NEARBY:
        for share in (0.4, 0.6, 0.8):
            yield Run(name := f"{step}/{share}", partial(measure, name, share + 0.005 * step))


def disks(month, data):
    table = read(data / "disks/daily.csv.gz", try_parse_dates=True).sort("device", "date")
    streams, days = table["device"].rank("dense").to_numpy(), table["date"].cast(pl.Int64).to_numpy()

    def measure(name, cut, train):
        later = (table["date"] >= cut).to_numpy()
        model = train(table.filter(~later), time="date", stream="device", label="failure", horizon="14d")
        scores = {key: rows[later] for key, rows in scored(model, table).items() if key != "fired"}
        timeline = Timeline.of(streams[later], days[later], table["failure"].to_numpy()[later] > 0, 14)
        warned, verdict = judge(timeline, scores["alerting"]).warned, as_json(model).get("verdict")
        figures = ranked("average precision", scores, timeline) | alerted(scores, timeline)
        if verdict:
            said, came = verdict["intervals"]["warned_share"], share_interval(int(warned.sum()), len(warned))
            overlap = said[0] <= came.high and came.low <= said[1]
            figures |= counts(events_caught_in_the_verdict=verdict["warned_share"], intervals_overlap=overlap)
        return {name: figures}

    for step in NEARBY:
        yield Run(name := f"{step}/", partial(measure, name, date(2015, month, 1) + timedelta(3 * step)))


def bearings(data):
    def measure(train):
        model = train(
            data / "bearings/train.parquet", time="time", stream="bearing", label="failed", horizon=60
        )
        test = pl.read_parquet(data / "bearings/test.parquet").sort("bearing", "time")
        scores, timeline = scored(model, test), shifted(test["failed"], 60, test["bearing"])
        aside = (test["bearing"].rank("dense") % 3 == 0).to_numpy()
        figures = {
            part: ranked("average precision", scores, timeline.without(others))
            for part, others in {"development": aside, "aside": ~aside, "all": np.zeros_like(aside)}.items()
        }
        return figures | {"all": figures["all"] | alerted(scores, timeline)}

    yield Run("bearings", measure)


def turbofans(name, engines, data):
    def measure(train):
        table = read(data / f"cmapss/{name}.csv.gz")
        earlier, test = table.filter(pl.col("engine") <= engines), table.filter(pl.col("engine") > engines)
        scores = scored(train(earlier, time="cycle", stream="engine", label="failed", horizon=30), test)
        timeline = shifted(test["failed"], 30, test["engine"])
        return {name: ranked("average precision", scores, timeline) | alerted(scores, timeline)}

    yield Run(name, measure)


def plant(_):
    """The demo's simulated plant: two weeks to train on, and two more from another seed."""

    def measure(train):
        columns = {"time": "time", "stream": "pump", "label": "failure", "where": "speed_rpm>0"}
        test = history(14, 1).sort("pump", "time")
        scores = scored(train(history(14, 0).drop("cause"), horizon=60, **columns), test)
        timeline = shifted(test["failure"], 60, test["pump"]).without(test["speed_rpm"].to_numpy() <= 0)
        return {"plant": ranked("average precision", scores, timeline) | alerted(scores, timeline)}

    yield Run("plant", measure)


def cardfraud(data):
    table = pl.read_parquet(data / "cardfraud/transactions.parquet")

    def measure(name, cut, train):
        model, test = train(table[:cut], records=True, time="Time", label="Class"), table[cut:]
        timeline = Timeline.of_records(test["Class"].to_numpy() > 0)
        return {name: ranked("average precision", scored(model, test), timeline)}

    for step in NEARBY:
        yield Run(name := f"{step}/", partial(measure, name, 199_364 + 1400 * step))
