"""Small made-up histories, and the quickest way to train on them."""

from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl

from stream_detector import Detector, train

SENSORS = ("speed", "flow", "power", "temp", "vibration", "pressure")
_FOLLOWS_LOAD = np.array([3, 2, 3, 1, 0, 0])


def machine(rows, seed=0, name="a", offset=0.0):
    """A row a minute. Each sensor has noise of 1, and the first four also follow a slowly changing load."""
    rng = np.random.default_rng(seed)
    load = pl.Series(np.append(0, rng.normal(0, np.sqrt(39), rows + 100))).ewm_mean(alpha=0.05, adjust=False)
    values = (
        100 + offset + load.to_numpy()[-rows:, None] * _FOLLOWS_LOAD + rng.normal(size=(rows, len(SENSORS)))
    )
    start = datetime(2026, 3, 1, tzinfo=UTC)
    time = pl.datetime_range(start, start + timedelta(minutes=rows - 1), "1m", eager=True)
    return pl.DataFrame(values, schema=SENSORS).with_columns(time=time, machine=pl.lit(name))


def plus(frame, sensor, change, start=0):
    """The frame with `change`, a number or one for each row from `start` on, added to a sensor."""
    values = frame[sensor].to_numpy().copy()
    values[start : start + len(change) if np.ndim(change) else None] += change
    return frame.with_columns(pl.Series(sensor, values))


def failing(rows, seed=0, every=200):
    """Vibration builds up over the 30 rows before each failure."""
    phase = np.arange(rows) % every
    frame = plus(machine(rows, seed), "vibration", (phase - (every - 31)).clip(0) / 6)
    return frame.with_columns(failed=pl.Series(phase == every - 1))


def cycling(phase, seed=0):
    """A machine that goes round: no straight line relates its sensors, and each looks the same backwards."""
    clean = np.stack([np.sin(phase), np.cos(phase), np.sin(phase) ** 2], axis=1)
    return pl.DataFrame(clean + np.random.default_rng(seed).normal(0, 0.05, clean.shape), schema=list("xyz"))


def cycle_faults():
    """Runs of 600 rows that are faulty from row 300, with every sensor still in its range."""
    rows = np.arange(600)
    healthy = cycling(0.3 * rows, seed=1)
    return {
        "runs backwards": cycling(-0.3 * abs(rows - 300), seed=1),
        "curve turns over": plus(healthy, "z", 1 - 2 * healthy["z"].to_numpy()[300:], start=300),
    }


def records(rows, seed=0, share=0.02):
    rng = np.random.default_rng(seed)
    odd = rng.random(rows) < share
    values = rng.normal(size=(rows, 5)) + odd[:, None] * [0, 0, 5, 0, -4]
    return pl.DataFrame(values, schema=list("abcde")).with_columns(odd=odd)


def quick(frame, **options):
    """The defaults, but for a network that takes no time to train."""
    columns = {"time": "time"} | ({} if "stream" in options else {"ignore": "machine"})
    return train(frame, **(columns | {"network": "dense", "units": 4, "epochs": 1} | options))


def alerts_of(model, frame):
    """Each alert but sensor faults and escalations: its state, its row from 0, and the sensor that it names first."""
    return [
        (alert.state, alert.source.row - 1, alert.sensors[0].name if alert.sensors else None)
        for alert in Detector(model).process(frame).alerts
        if alert.kind != "sensor_fault" and not alert.escalated
    ]


def said(model):
    return " ".join([*model.manifest.training["notes"], *model.manifest.training["verdict"]])
