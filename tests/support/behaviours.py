"""Ordinary behaviours of machines, each with one planted fault near its end.

What is right for each: few false alerts, few healthy rows alerting, and one or two episodes for the fault, of
which the first names its sensor.
"""

from datetime import datetime
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.signal import lfilter

from stream_detector import Detector

DAY = 144  # rows, at ten minutes


class Behaviour(NamedTuple):
    rows: pl.DataFrame
    split: int  # the first row after the history
    fault: int  # the first faulty row
    sensors: tuple[str, ...]  # the alert names one of these first
    options: dict = {}  # noqa: RUF012


class Outcome(NamedTuple):
    false_alerts: int
    healthy_alerting: float  # a share of the rows
    episodes: int  # of the fault
    named: bool  # the first of them names its sensor

    @property
    def right(self):
        return (
            self.false_alerts <= 3
            and self.healthy_alerting <= 0.02
            and 1 <= self.episodes <= 2
            and self.named
        )


def outcome_of(behaviour, train):
    rows, split = behaviour.rows.with_columns(pl.col(pl.Float64).round(2)), behaviour.split
    model, fault = train(rows[:split], time="time", **behaviour.options), behaviour.fault - split
    scores, alerts = Detector(model).process(rows[split:])
    fired = [alert for alert in alerts if alert.state == "firing" and not alert.escalated]
    true = [alert for alert in fired if alert.source.row > fault and alert.kind == "anomaly"]
    return Outcome(
        sum(alert.source.row <= fault for alert in fired),
        scores["alerting"][:fault].mean(),
        len(true),
        bool(true) and true[0].sensors[0].name in behaviour.sensors,
    )


def wander(rng, n, keep, deviation):
    steps = rng.normal(0, deviation * (1 - keep**2) ** 0.5, n)
    return lfilter([1], [1, -keep], np.append(0, steps[1:]))


def clock(n, minutes=10):
    return pl.Series(
        "time", np.datetime64(datetime(2025, 3, 3)) + np.arange(n) * np.timedelta64(minutes, "m")
    )


def pump(rng, time, load=None):
    n = len(time)
    load = 0.7 + wander(rng, n, 0.95, 0.08) if load is None else load
    return {
        "time": time,
        "current": 20 + 30 * load + rng.normal(0, 0.4, n),
        "flow": 100 * load + rng.normal(0, 1.5, n),
        "bearing_temp": 45 + 20 * load + rng.normal(0, 0.4, n),
        "vibration": 1.5 + load + rng.normal(0, 0.05, n),
    }


def hot_bearing(rows, split, last=DAY, by=4, **options):
    rows["bearing_temp"][-last:] += by
    return Behaviour(pl.DataFrame(rows), split, len(rows["time"]) - last, ("bearing_temp",), options)


def total(rng):
    """An energy meter stands beside the sensors."""
    rows = pump(rng, clock(134 * DAY))
    return hot_bearing(rows | {"energy_kwh": 81000 + (rows["current"] / 10).cumsum()}, 14 * DAY)


def daily_total(rng):
    """A meter counts whole units, and starts from zero each midnight."""
    rows = pump(rng, clock(60 * DAY))
    made = (rows["flow"] / 6).reshape(-1, DAY).cumsum(axis=1).ravel().round()
    return hot_bearing(rows | {"made_today": made}, 14 * DAY)


def device_clock(rng):
    """The device reports its own clock as a number, and one day that clock is reset."""
    rows = pump(rng, clock(60 * DAY))
    seconds = 1_740_960_001 + 600 * np.arange(60 * DAY) + rng.integers(0, 3, 60 * DAY)
    seconds[30 * DAY :] -= seconds[30 * DAY]
    return hot_bearing(rows | {"DeviceTime": seconds}, 14 * DAY)


def _daytime_pump(rng):
    time = clock(42 * 288, 5)
    on, load = time.dt.hour().is_between(6, 21).to_numpy(), 0.7 + wander(rng, len(time), 0.95, 0.05)
    rows, heat = pump(rng, time, load), 20 + lfilter([0.25], [1, -0.75], on * (25 + 20 * load))
    rows |= {name: rows[name] * on for name in ("current", "flow", "vibration")}
    return rows | {
        "rpm": on * rng.normal(1480, 3, len(time)),
        "bearing_temp": heat + rng.normal(0, 0.4, len(time)),
    }


def warm_up(rng):
    """It runs from 06:00 to 22:00 and takes an hour to warm."""
    return hot_bearing(_daytime_pump(rng), 21 * 288, last=432, where="rpm>100")


def warm_up_unfiltered(rng):
    """The same, and nobody thought of --where."""
    return hot_bearing(_daytime_pump(rng), 21 * 288, last=144)


def overhaul(rng):
    """A worn bearing was changed two thirds through the history. The fault is a slow return to the worn level."""
    rows = pump(rng, clock(48 * DAY))
    rows["vibration"][: 14 * DAY + 1] += 1
    rows["vibration"][34 * DAY :] += np.linspace(0, 2, 14 * DAY).clip(max=1)
    return Behaviour(pl.DataFrame(rows)[: 41 * DAY], 21 * DAY, 34 * DAY, ("vibration",))


def weekend(rng):
    """The line idles on Saturday and Sunday."""
    time = clock(53 * DAY)
    load = np.where(time.dt.weekday() >= 6, 0.1, 0.75 + wander(rng, len(time), 0.95, 0.06))
    return hot_bearing(pump(rng, time, load), 28 * DAY)


def two_weekends(rng):
    """The same, with a history of only a fortnight."""
    return weekend(rng)._replace(split=14 * DAY)


def weekly_stop(rng):
    """It stands at weekends, and so has warmed up only a few times."""
    time = clock(53 * DAY)
    on, rows = (time.dt.weekday() < 6).to_numpy(), pump(rng, time)
    rows |= {name: rows[name] * on for name in ("current", "flow", "vibration")}
    heat = 20 + lfilter([0.15], [1, -0.85], on * (rows["bearing_temp"] - 20))
    return hot_bearing(
        rows | {"bearing_temp": heat + rng.normal(0, 0.4, len(time))}, 28 * DAY, where="current>5"
    )


def angle(rng):
    """Wind direction and nacelle heading wrap at 360. The fault is a yaw error of 30 degrees."""
    n = 56 * DAY
    wind, speed = 270 + wander(rng, n, 0.99, 55), 8 + wander(rng, n, 0.95, 1.5)
    heading = wind + rng.normal(0, 3, n)
    wind[-DAY:] += 30
    rows = {
        "time": clock(n),
        "wind_dir": wind % 360,
        "nacelle_dir": heading % 360,
        "wind_speed": speed + rng.normal(0, 0.2, n),
        "power": 150 * speed + rng.normal(0, 30, n),
    }
    return Behaviour(pl.DataFrame(rows), 28 * DAY, n - DAY, ("wind_dir", "nacelle_dir"))


def two_rates(rng):
    """A row a minute on the day shift, and one in 15 minutes otherwise. The fault comes at night."""
    time = clock(14 * 1440 + 360, 1)
    time = time.filter(time.dt.hour().is_between(8, 15) | (time.dt.minute() % 15 == 0))
    return hot_bearing(pump(rng, time), len(time) // 2, last=20, by=15)


def grades(rng):
    """Three products run at different temperatures. The fault is the hottest one's heat while the coolest runs."""
    rows = pump(rng, clock(50 * DAY))
    grade = np.repeat(rng.choice(3, 50 * DAY // 48), 48)
    grade[-DAY - 48 :] = 0
    rows["bearing_temp"] += 3 * grade
    return hot_bearing(rows | {"grade": np.array(list("ABC"))[grade]}, 28 * DAY, by=6, context="grade")


def season(rng):
    """Trained in spring, it meets a summer hotter than any day that it saw."""
    n = 120 * DAY
    ambient = (
        8 + 20 * np.arange(n) / n + 4 * np.sin(np.arange(n) * 2 * np.pi / DAY) + wander(rng, n, 0.995, 2)
    )
    rows = pump(rng, clock(n)) | {"ambient": ambient}
    rows["bearing_temp"] += 0.8 * ambient
    return hot_bearing(rows, 30 * DAY, context="ambient")


def curve(rng):
    """Power follows a curve with a ceiling. The fault is a loss of 8% at full power."""
    n = 56 * DAY
    wind = (9 + wander(rng, n, 0.97, 3)).clip(3, None)
    wind[-DAY:] = 14 + wander(rng, DAY, 0.9, 0.7)
    power = 2000 * (wind / 11).clip(max=1) ** 3
    power[-DAY:] *= 0.92
    rows = {
        "time": clock(n),
        "wind_speed": wind + rng.normal(0, 0.05, n),
        "rotor_rpm": 1.4 * wind.clip(max=11) + rng.normal(0, 0.1, n),
        "power": power + rng.normal(0, 12, n),
    }
    return Behaviour(pl.DataFrame(rows), 28 * DAY, n - DAY, ("power",))


def coarse(rng):
    """A temperature is read in whole degrees, and creeps by half of one, so that it flickers."""
    rows = pump(rng, clock(40 * DAY))
    oil = 40.1 + rng.normal(0, 0.13, 40 * DAY) + 0.45 * (np.arange(40 * DAY) > 20 * DAY)
    return hot_bearing(rows | {"oil_temp": oil.round()}, 14 * DAY)


def rinse(rng):
    """About twice a day a rinse of half an hour raises the flow and cools the bearing."""
    rows = pump(rng, clock(60 * DAY))
    starts = np.isin(np.arange(60 * DAY), rng.integers(50, 100, 200).cumsum())
    rinsing = np.convolve(starts, np.ones(3))[: 60 * DAY]
    rows["flow"] += 40 * rinsing
    rows["bearing_temp"] -= 8 * rinsing
    return hot_bearing(rows, 21 * DAY)


def switched(rng):
    """A cooling fan reports whether it is on, and lowers the temperature while it is."""
    rows, fan = pump(rng, clock(50 * DAY)), wander(rng, 50 * DAY, 0.98, 1) > 1
    rows["bearing_temp"] -= 5 * fan
    return hot_bearing(rows | {"fan_on": fan.astype(int)}, 21 * DAY)


def heavy_tail(rng):
    """A count of particles is log-normal."""
    rows = pump(rng, clock(74 * DAY))
    return hot_bearing(rows | {"particles": rng.lognormal(3, 1.2, 74 * DAY)}, 14 * DAY)


BEHAVIOURS = {
    make.__name__: make
    for make in (
        total, daily_total, device_clock, warm_up, warm_up_unfiltered, overhaul, weekend, two_weekends, weekly_stop,
        angle, two_rates, grades, season, curve, coarse, rinse, switched, heavy_tail,
    )
}  # fmt: skip
