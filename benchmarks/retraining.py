"""A fixed model against one that `retrain` renews after each period, on the same rows.

python -m benchmarks.retraining DATA [--only plant,wind,disks]

Each model runs in one engine from start to end, and a new one is swapped in as a worker does it. No person marks the
episodes: a script does, from the failure log, with only what is known at each retraining.
"""

import argparse
import time
from collections import defaultdict
from datetime import datetime, timedelta
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from benchmarks.detection.unlabelled import WEATHER
from stream_detector import train
from stream_detector.alerts.episodes import Episodes
from stream_detector.alerts.received import decode_alert, epoch_seconds
from stream_detector.demo import plant as simulated
from stream_detector.engine.engine import Engine
from stream_detector.inputs.files.batches import joined
from stream_detector.inputs.files.reader import read_batches
from stream_detector.retraining.verdicts import marks_of
from stream_detector.settings.base import TICKS
from stream_detector_training.comparing.compare import compare
from stream_detector_training.comparing.terminal import show
from stream_detector_training.retraining.references import always_recalling
from stream_detector_training.retraining.retrain import Listener, Refusal, retrain


class Case(NamedTuple):
    rows: pl.DataFrame  # with `time` in UTC, in order
    options: dict  # of `train`
    failures: list[tuple[str, float]]  # the stream, and seconds since the epoch
    cuts: list[datetime]  # the first training, each retraining, and the end
    window: timedelta  # of the rows that a retraining gets
    warning: timedelta  # an episode that is open this soon before a failure warned of it
    early: timedelta  # the script calls it real only if it began no sooner than this
    warm: bool = False  # the workers have been running since the first row


def plant(_):
    """A pump fails about once a day, so two days stand for a month."""
    start, day = simulated.START, timedelta(days=1)
    rows, running = simulated.history(20, seed=5), pl.col("speed_rpm") > 0
    changes = {  # a lower tank, and later softer mounts; each looks like one of the faults
        6.5: {"suction_bar": -0.4, "discharge_bar": -0.4},
        12.5: {"vibration_mms": 1.0},
    }
    for when, steps in changes.items():
        after = (pl.col("time") >= start + when * day) & running
        rows = rows.with_columns(pl.col(name) + after * step for name, step in steps.items())
    options = {
        "stream": "pump",
        "label": "failure",
        "cause": "cause",
        "horizon": "60m",
        "where": "speed_rpm>0",
    }
    cuts = [start + days * day for days in range(4, 21, 2)]
    failures = _failures(rows.filter(pl.col("failure") == 1), "pump")
    return Case(rows, options, failures, cuts, 6 * day, timedelta(hours=1), timedelta(hours=3))


def wind(data):
    """No labels. The first model is trained on the training file, and the later months are the test file's."""
    rows = pl.concat([pl.read_parquet(data / f"wind/{part}.parquet") for part in ("train", "test")])
    rows = rows.filter(pl.col("Amb_WindSpeed_Avg").is_between(4, 25), pl.col("Grd_Prod_Pwr_Avg") > 0)
    rows = rows.with_columns(pl.col("time").dt.replace_time_zone("UTC"))
    log = pl.read_csv(data / "wind/events.csv", try_parse_dates=True)
    cuts, week = [_month(2017, month) for month in range(6, 14)], timedelta(days=7)
    options = {"stream": "stream", "context": WEATHER}
    return Case(
        rows.sort("time"), options, _failures(log, "stream"), cuts, timedelta(days=395), week, 4 * week
    )


def disks(data):
    rows = pl.read_csv(data / "disks/daily.csv.gz", try_parse_dates=True).rename({"date": "time"})
    rows = rows.with_columns(pl.col("time").cast(pl.Datetime("us", "UTC"))).sort("time")
    options, fortnight = {"stream": "device", "label": "failure", "horizon": "14d"}, timedelta(days=14)
    failures = _failures(rows.filter(pl.col("failure") == 1), "device")
    cuts = [_month(2015, month) for month in (4, 5, 6, 7, 8, 12)]  # 2 failures are left after August
    return Case(rows, options, failures, cuts, timedelta(days=365), fortnight, 3 * fortnight, warm=True)


def _month(year, month):
    return simulated.START.replace(year=year + (month - 1) // 12, month=(month - 1) % 12 + 1)


def _failures(log, stream):
    return list(log.select(stream, pl.col("time").dt.epoch("s")).iter_rows())


class Worker:
    """One engine, and the episodes that it has published."""

    def __init__(self, model):
        self.engine, self.episodes, self.alerting = Engine(model), Episodes(), []

    def process(self, batch):
        results = self.engine.process(batch)
        self.alerting.append(results.alerting[~np.isnan(results.score)])
        self._publish(results.alerts)

    def swap(self, model):
        self._publish(self.engine.swap(model))

    def _publish(self, alerts):
        for alert in alerts:
            text = alert.model_dump_json().encode()
            self.episodes.add_alert(decode_alert(text), text, epoch_seconds(alert.time) or 0)

    def spans(self, case, now):
        """Each episode of the score, and until when a failure would make it a warning."""
        for episode in self.episodes.all():
            if episode.kind in ("anomaly", "early_warning") and episode.firings:
                end = (episode.end.happened if episode.end else now) + case.warning.total_seconds()
                yield episode, min(end, episode.started + case.early.total_seconds())

    def mark(self, case, now):
        for episode, until in self.spans(case, now):
            real = _failures_in(case, episode, min(until, now))
            if not self.episodes.answer(episode) and (real or until <= now):
                self.episodes.add_note(episode.note("real" if real else "false", "script"))

    def figures(self, case):
        first, last = (case.cuts[at].timestamp() for at in (0, -1))
        spans, grid = list(self.spans(case, last)), np.linspace(first, last, 10_000)
        warnings = [_failures_in(case, *span) for span in spans]
        false = [episode.started for (episode, _), real in zip(spans, warnings, strict=True) if not real]
        covered = defaultdict(lambda: np.zeros(len(grid), bool))  # when a failure would have been warned of
        for episode, until in spans:
            covered[episode.stream][slice(*grid.searchsorted([episode.started, until]))] = True
        luck = sum(covered[stream].mean() for stream, at in case.failures if first <= at < last)
        by_period = np.histogram(false, [cut.timestamp() for cut in case.cuts])[0].tolist()
        return (
            f"{len(set().union(*warnings))} warned of ({luck:.1f} by chance), {len(false)} false alarms "
            f"{by_period}, alerting {np.concatenate(self.alerting).mean():.1%} of the time"
        )


def _failures_in(case, episode, until):
    return {
        (name, at) for name, at in case.failures if name == episode.stream and episode.started < at <= until
    }


def run(name, case, verbose):
    def between(since, until):
        return case.rows.filter(pl.col("time").is_between(since, until, closed="left"))

    def batch(since, until):
        return joined(read_batches([between(since, until)], live.schema, label=case.options.get("label")))

    began = time.process_time()
    live = train(between(case.rows["time"].min(), case.cuts[0]), time="time", **case.options)
    fixed, renewed = Worker(live), Worker(live)
    for worker in (fixed, renewed) if case.warm else ():
        worker.engine.process(batch(case.rows["time"].min(), case.cuts[0]))
    for since, until in pairwise(case.cuts):
        for worker in (fixed, renewed):
            worker.process(batch(since, until))
        if until == case.cuts[-1]:
            break
        if verbose:
            print(*(f"{w.alerting[-1].mean():.1%}" for w in (fixed, renewed)), "of the time alerting")
        renewed.mark(case, until.timestamp())
        try:
            listener = Listener(print, show) if verbose else None
            new = retrain(live, batch(until - case.window, until), marks_of(renewed.episodes), listener)
        except Refusal as refusal:
            print(f"{name} {until:%Y-%m-%d}: kept. {refusal}", flush=True)
            continue
        print(f"{name} {until:%Y-%m-%d}: promoted. {_afterwards(live, new, batch, case, until)}", flush=True)
        renewed.swap(live := new)
    events = sum(case.cuts[0].timestamp() <= at < case.cuts[-1].timestamp() for _, at in case.failures)
    print(f"{name}, {events} failures, {time.process_time() - began:.0f} s of one core")
    print(f"  fixed:     {fixed.figures(case)}\n  retrained: {renewed.figures(case)}", flush=True)


def _afterwards(old, new, batch, case, now):
    """`compare` of a promoted model with its parent, on the rows up to the next retraining but one."""
    later = batch(now - case.window, [cut for cut in case.cuts if cut > now][:2][-1])
    since = round(now.timestamp() * TICKS)
    found = compare(always_recalling(old), always_recalling(new), lambda _: [later], old.horizon, since)
    warned = [int(side.verdict.outcome.warned.sum()) for side in (found.old, found.new)]
    counts = f", warned of {warned[0]} and {warned[1]} of {found.old.verdict.events}" * bool(
        found.old.verdict.events
    )
    clear = [
        f"{key} {each.old:.3g} and {each.new:.3g}"
        for key, each in found.differences.items()
        if found.better_at(key) in ("old", "new")
    ]
    return f"Better on later rows: {found.better}{counts}. Clear differences: {', '.join(clear) or 'none'}."


if __name__ == "__main__":
    cases = {case.__name__: case for case in (plant, wind, disks)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of the detection benchmark's data")
    parser.add_argument("--only", default=",".join(cases))
    parser.add_argument("--verbose", action="store_true", help="show what each retraining prints")
    arguments = parser.parse_args()
    for name in arguments.only.split(","):
        run(name, cases[name](arguments.data), arguments.verbose)
