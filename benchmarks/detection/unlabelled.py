"""The protocols of the data sets that are trained without labels. Each yields its runs."""

import re
from functools import partial

import numpy as np
import polars as pl

from benchmarks.detection.measures import (
    SCORERS,
    Run,
    alerted,
    counts,
    mean_of,
    ranked,
    read,
    scored,
    shifted,
    sum_of,
)
from tests.support.behaviours import BEHAVIOURS, outcome_of
from tests.support.histories import cycle_faults, cycling

WEATHER = "Amb_Temp_Avg,Amb_WindSpeed_Avg,Amb_WindSpeed_Est_Avg,Amb_WindDir_Abs_Avg,Amb_WindDir_Relative_Avg"


def each(measure, things):
    """A run for each of {name: thing}. Every third is set aside."""
    for at, (name, thing) in enumerate(things.items()):
        name = f"aside {name}" if at % 3 == 2 else name
        yield Run(name, partial(lambda name, thing, train: {name: measure(thing, train)}, name, thing))


def telemetry(data):
    def measure(series, train):
        table = pl.read_parquet(data / f"telemetry/{series[0]}.parquet")
        scores = scored(train(table[: series[1]].drop("label")), table)
        return ranked("average precision", scores, shifted(table["label"]))

    return each(measure, {series[0]: series for series in read(data / "telemetry/index.csv").rows()})


def wells(data):
    def measure(table, train):
        state = table["state"].to_numpy()
        normal = np.flatnonzero(state == 0)
        first = normal[: int(0.6 * len(normal))]
        sensors = [c.name for c in table.drop("time", "stream", "well", "state") if not c.null_count()]
        above = scored(train(table[first].select("time", *sensors), time="time"), table)["above"]
        return counts(
            recordings_with_over_1_in_100_normal_rows_above=above[normal[len(first) :]].mean() > 0.01,
            faults_caught=above[state > 0].any(),
            faults=(state > 0).any(),
            recordings=1,
        )

    tables = pl.read_parquet(data / "wells/recordings.parquet").partition_by("stream")
    return each(measure, {t["stream"][0]: t for t in tables if int(0.6 * (t["state"] == 0).sum()) >= 100})


def wind(data):
    def measure(train):
        model = train(data / "wind/train.parquet", time="time", stream="stream", context=WEATHER)
        running = pl.col("Amb_WindSpeed_Avg").is_between(4, 25) & (pl.col("Grd_Prod_Pwr_Avg") > 0)
        figures = {}
        for table in pl.read_parquet(data / "wind/test.parquet").filter(running).partition_by("stream"):
            scores, turbine = scored(model, table), table["stream"][0]
            figures[f"aside {turbine}" if turbine == "T11" else turbine] = counts(
                alerts=len(scores["fired"]),
                that_blame_the_pitch=sum("Pitch" in alert.sensors[0].name for alert in scores["fired"]),
                days_alerting=scores["alerting"].sum() / 144,
                days=len(table) / 144,
            )
        return figures

    yield Run("wind", measure)


def records(data):
    def measure(path, train):
        test = read(str(path).replace("_train.", "_test."))
        return ranked("average precision", scored(train(path, records=True), test), shifted(test["label"]))

    return each(measure, {path.name: path for path in sorted(data.glob("records/*_train.csv.gz"))})


def skab(data):
    def measure(path, train):
        table = read(path, separator=";")
        scores = scored(train(table[:400], time="datetime", ignore="anomaly,changepoint"), table)
        above, faulty = scores["above"][400:], table["anomaly"].to_numpy()[400:] > 0
        return counts(true=(above & faulty).sum(), above=above.sum(), faulty=faulty.sum(), rows=len(above))

    return each(measure, {f"{p.parent.name}-{p.stem}": p for p in sorted(data.glob("skab/[ov]*/*.csv"))})


def pooled(series):
    true, above, faulty, rows = (figure["score"] for figure in sum_of(series).values())
    return {"F1": {"score": 2 * true / (above + faulty)}} | counts(
        normal_rows_above=(above - true) / (rows - faulty)
    )


def tep(data):
    def measure(train):
        model = train(data / "tep/train.csv.gz", false_alarms="1%")
        normal, *faults = (scored(model, read(data / f"tep/test_{number:02}.csv.gz")) for number in range(22))
        limits = {name: np.quantile(normal[name], 0.99) for name in SCORERS}
        return {
            f"aside {at}" if at % 4 == 2 else str(at): {
                "detection rate": {
                    name: (fault[name][160:] > limit).mean() for name, limit in limits.items()
                },
                "normal rows above, for 1%": {"score": normal["above"].mean()},
            }
            for at, fault in enumerate(faults)
        }

    yield Run("tep", measure)


def smd(data):
    def measure(path, train):
        test = read(str(path).replace("_train.", "_test."))
        scores, timeline = scored(train(path), test), shifted(test["label"])
        named = list(
            _first_sensors(scores["fired"], path.with_name(path.name.replace("train.csv.gz", "causes.txt")))
        )
        figures = ranked("average precision", scores, timeline) | alerted(scores, timeline)
        return figures | counts(named=sum(named), incidents=len(named))

    return each(measure, {path.name: path for path in sorted(data.glob("smd/*_train.csv.gz"))})


def with_causes(series):
    figures = mean_of(series)
    named, incidents = (figures.pop(name)["score"] for name in ("named", "incidents"))
    return figures | counts(first_sensor_is_a_listed_cause=named / max(incidents, 1e-9))


def _first_sensors(fired, causes):
    """For each incident during which an alert fired: whether the first one's first sensor is a listed cause."""
    for start, end, sensors in re.findall(r"(\d+)-(\d+):([\d,]+)", causes.read_text()):
        during = [alert for alert in fired if int(start) <= alert.source.row - 1 <= int(end)]
        if during:
            yield during[0].sensors[0].name.removeprefix("m") in sensors.split(",")


def cycle(_):
    """A simulated machine that goes round, with two faults that no straight line shows."""

    def measure(train):
        model = train(cycling(0.3 * np.arange(3000)))
        runs = cycle_faults().items()
        return {
            name: counts(faulty_rows_above=scored(model, run)["above"][300:].mean()) for name, run in runs
        }

    yield Run("cycle", measure)


def behaviours(_):
    """The score was developed on seeds 1 to 3."""

    def measure(name, make, seed, train):
        outcome = outcome_of(make(np.random.default_rng(seed)), train)
        return {name: counts(right=outcome.right, runs=1, **outcome._asdict())}

    for seed in (1, 2, 3, *range(1001, 1006)):
        for behaviour, make in BEHAVIOURS.items():
            name = f"{'aside ' * (seed > 1000)}{behaviour} {seed}"
            yield Run(name, partial(measure, name, make, seed))


def all_right(series):
    return {name: sum_of(series)[name] for name in ("right", "runs", "false alerts")}
