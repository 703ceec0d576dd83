"""python -m benchmarks.alerts DATA [--only NAME] [--models FOLDER]

Judges what alerts say: their severity, the time left, the cause and the first sensor. Each model is trained with
default settings, and judged on rows that it has not seen. docs/alert-quality.md has the figures.
"""

from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import Annotated

import numpy as np
import polars as pl
import typer

from benchmarks.detection import unlabelled
from benchmarks.detection.measures import read
from stream_detector.demo.plant import history
from stream_detector.demo.pump import FAULTS
from stream_detector.engine.engine import Engine
from stream_detector.inputs.files.reader import read_frame
from stream_detector.model.model import Model
from stream_detector.settings.base import TICKS
from stream_detector.settings.files import FileFormat
from stream_detector.settings.models.evaluation import Judging
from stream_detector.settings.models.training import Alerting
from stream_detector_training.evaluation import findings
from stream_detector_training.evaluation.evaluate import evaluate
from stream_detector_training.train import train
from stream_detector_training.validate.calibration import calibrate

PLANT = {"time": "time", "stream": "pump", "label": "failure", "where": "speed_rpm>0", "horizon": 60}
PUT_BACK = 30  # rows up to an alert in which a sensor is put back


def plant(data, trained):
    model, later = trained("plant", history(14, 0), cause="cause", **PLANT), history(42, 1)
    judged(model, later)
    first_sensors(model, history(14, 1), "pump")
    budgeted = calibrate(model, Alerting(false_alarms="3/week/fleet"))
    print("With a budget of 3/week/fleet:", *summary_of(budgeted, later).for_people())


def withheld(cause):
    """The history does not say which events had this cause, so the model cannot know it."""

    def run(data, trained):
        rows = history(14, 0).with_columns(pl.col("cause").replace(cause, None))
        counts = summary_of(
            trained(f"without {cause}", rows, cause="cause", **PLANT), history(42, 1)
        ).confusion.counts
        own = {named: count for (true, named), count in counts.items() if true == cause}
        print(f"The last alert named no cause in {own.get(None, 0)} of {sum(own.values())} events: {own}")

    return run


def turbofans(name, engines):
    def run(data, trained):
        table, early = read(data / f"cmapss/{name}.csv.gz"), pl.col("engine") <= engines
        model = trained(name, table.filter(early), time="cycle", stream="engine", label="failed", horizon=30)
        judged(model, table.filter(~early))

    return run


def other_histories(data, trained):
    """How often `event_in` holds with other runs of the plant, and with other engines held out."""
    runs = [("plant", history(14, 100 + s).drop("cause"), PLANT, history(28, 200 + s)) for s in range(5)]
    cycles = {"time": "cycle", "stream": "engine", "label": "failed", "horizon": 30}
    for name, splits in (("FD001", 5), ("FD002", 3)):
        table = read(data / f"cmapss/{name}.csv.gz")
        for split in range(splits):
            held = np.random.default_rng(split).permutation(table["engine"].unique().sort())
            later = pl.col("engine").is_in(held[: round(0.3 * len(held))].tolist())
            runs.append((name, table.filter(~later), cycles, table.filter(later)))
    found = {}
    for at, (name, rows, options, later) in enumerate(runs):
        found.setdefault(name, []).append(
            ranges_of(summary_of(trained(f"{name} {at}", rows, **options), later))
        )
    for name, each in found.items():
        shares, widths = np.array(each).T
        print(f"{name}: held in {shares.mean():.0%} {shares.round(2)}, and was {widths.mean():.1f} wide.")


def bearings(data, trained):
    options = {"time": "time", "stream": "bearing", "label": "failed", "horizon": 60}
    judged(trained("bearings", data / "bearings/train.parquet", **options), data / "bearings/test.parquet")


def disks(data, trained):
    table = read(data / "disks/daily.csv.gz", try_parse_dates=True).sort("device", "date")
    early = table.filter(pl.col("date") < date(2015, 4, 1))
    model = trained("disks", early, time="date", stream="device", label="failure", horizon="14d")
    judged(model, table)
    first_sensors(model, table, "device", since="2015-04-01")


def smd(data, _):
    series = {name: figures for run in unlabelled.smd(data) for name, figures in run.measure(train).items()}
    named, incidents = (sum(one[key]["score"] for one in series.values()) for key in ("named", "incidents"))
    print(f"The first sensor is a listed cause in {named:.0f} of {incidents:.0f} incidents.")


def summary_of(model, rows):
    return evaluate(model, [rows], Judging(), FileFormat(), None)[0]


def judged(model, rows):
    summary = summary_of(model, rows)
    print(findings.verdict(summary).headline, *findings.what_alerts_said(summary), sep="\n")
    if count := sum(len(one.ranges) for one in summary.severities):
        within, width = ranges_of(summary)
        print(f"event_in held in {within:.1%} of {count} alerts, and was {width:.1f} seconds or steps wide.")


def ranges_of(summary):
    """The share of right alerts whose event fell within `event_in`, and its mean width."""
    low, wait, high = np.vstack([one.ranges for one in summary.severities]).T
    return ((low <= wait) & (wait <= high)).mean(), (high - low).mean() / TICKS


def first_sensors(model, table, stream, since=""):
    """Score each alert's stream again for each sensor, with that one put back to its expected values."""
    best, alerts = 0, []
    for rows in table.partition_by(stream):
        batch = read_frame(rows, model.schema)
        results = Engine(model).process(batch, explain=True)
        engine, done = Engine(model), 0
        for row, alert in zip(results.causes, results.alerts, strict=True):
            if alert.expected_by and alert.time >= since:
                start = max(row + 1 - PUT_BACK, done)
                engine.process(batch[done:start])
                state, done = engine.snapshot(), start
                scores = [
                    Engine.restore(model, state).process(put_back(results, sensor, start, row + 1)).score[-1]
                    for sensor in range(len(model.schema.sensors))
                ]
                first = scores.pop(model.schema.sensors.index(alert.sensors[0].name))
                best += first < np.nanmin(scores)
                alerts.append(alert)
    zero = sum(alert.sensors[0].value == 0 for alert in alerts)
    negative = sum((sensor.expected or 0) < 0 for alert in alerts for sensor in alert.sensors)
    print(
        f"Putting back the first sensor lowered the score most in {best} of {len(alerts)} alerts "
        f"({best / len(alerts):.1%}). It reads 0 in {zero}, and {negative} expected values are negative."
    )


def put_back(results, sensor, start, stop):
    """These rows, with one sensor reading as expected. A total rises as expected."""
    part, model = results.batch[start:stop], results.model
    values, excess = (
        part.values.copy(),
        np.nan_to_num((results.actual - results.expected)[start:stop, sensor]),
    )
    if sensor in model.channels.totals:
        spacings = np.diff(results.batch.time, prepend=results.batch.time[0])[start:stop]
        excess = (excess * spacings / model.manifest.timing.interval).cumsum()
    values[:, sensor] -= excess
    return replace(part, values=values)


RUNS = {
    "plant": plant,
    **{f"without {cause}": withheld(cause) for cause, signs in FAULTS.items() if signs},
    "FD001": turbofans("FD001", 70),
    "FD002": turbofans("FD002", 182),
    "other histories": other_histories,
    "bearings": bearings,
    "disks": disks,
    "smd": smd,
}


def main(
    data: Annotated[Path, typer.Argument(help="Folder of the public data sets.")],
    only: Annotated[list[str] | None, typer.Option(help=f"One of {', '.join(RUNS)}. Repeatable.")] = None,
    models: Annotated[Path | None, typer.Option(help="Folder that keeps the models, to resume from.")] = None,
):
    def trained(name, rows, **options):
        path = models and models / f"{name}.model"
        if path and path.exists():
            return calibrate(Model.load(path), Alerting())
        model = train(rows, **options)
        if path:
            model.save(path)
        return model

    for name in only or RUNS:
        print(f"\n## {name}", flush=True)
        RUNS[name](data, trained)


if __name__ == "__main__":
    typer.run(main)
