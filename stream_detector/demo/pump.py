"""One simulated pump, from a repair to the end of the next, a row a minute.

The sensors follow the affinity laws, so load moves them together and far more than an early fault does.
Some faults are faint, some failures come without any sign, and some disturbances are harmless.
It restarts warm: the minutes of a start-up are left out.
"""

from typing import Final, NamedTuple

import numpy as np
import polars as pl

from stream_detector.arrays import Bool, Float64, Int64

DAY: Final = 1440  # rows


class Sensor(NamedTuple):
    noise: float  # standard deviation, in its unit
    spread: float  # of the offset from one pump to the next
    decimals: int


SENSORS: Final = {
    "speed_rpm": Sensor(4, 0, 0),
    "flow_m3h": Sensor(1.5, 3, 1),
    "suction_bar": Sensor(0.015, 0.04, 3),
    "discharge_bar": Sensor(0.04, 0.08, 3),
    "current_a": Sensor(0.5, 1, 2),
    "winding_temp_c": Sensor(0.3, 2, 2),
    "bearing_temp_c": Sensor(0.25, 1.5, 2),
    "vibration_mms": Sensor(0.1, 0.15, 2),
}

FAULTS: Final[dict[str, dict[str, float]]] = {
    "worn bearing": {"vibration_mms": 1.8, "bearing_temp_c": 9, "current_a": 1},
    "blocked strainer": {"suction_bar": -0.35, "flow_m3h": -12, "discharge_bar": -0.3, "vibration_mms": 0.4},
    "failing fan": {"winding_temp_c": 16, "bearing_temp_c": 2},
    "leaking seal": {"discharge_bar": -0.5, "flow_m3h": -6, "current_a": 2},
    "power cut": {},
}
"""What a typical fault of each kind has added to the sensors by the time the pump fails."""

_FAULT_SHARES = (0.3, 0.2, 0.2, 0.2, 0.1)


def pump_offsets(number: int) -> dict[str, float]:
    """What sets a pump apart. It is the same in every run of the plant."""
    rng = np.random.default_rng(number)
    return {name: rng.normal(0, sensor.spread) for name, sensor in SENSORS.items()}


def life(rng: np.random.Generator, offsets: dict[str, float], first: int) -> pl.DataFrame:
    """Rows from the minute `first` on. `cause` is set on the row at which the pump stops."""
    running, repair = 360 + int(rng.gamma(2, 420)), int(rng.integers(20, 60))
    minute = np.arange(first, first + running + repair)
    on = minute < first + running
    ambient = 20 - 4 * np.cos(2 * np.pi * (minute / DAY - 0.15))
    values = _healthy(rng, minute, on, ambient)

    cause = str(rng.choice(list(FAULTS), p=_FAULT_SHARES))
    progress = (1 - (first + running - minute) / rng.uniform(40, 180)).clip(0) * on
    growth = rng.lognormal(0, 0.5) * progress**2
    for name, effect in FAULTS[cause].items():
        values[name] += effect * growth
    for _ in range(rng.poisson(running / DAY)):  # a knock or a wash-down: one sensor moves and comes back
        name = str(rng.choice(list(SENSORS)[1:]))
        bump = np.exp(-(((minute - rng.choice(minute)) / rng.uniform(2, 12)) ** 2))
        values[name] += rng.normal(0, 5 * SENSORS[name].noise) * bump * on

    for name, sensor in SENSORS.items():
        drift = 0.7 * _wander(rng, len(minute), 90)
        error = offsets[name] + sensor.noise * (rng.normal(size=len(minute)) + drift)
        values[name] = (values[name] + error * (values[name] > 0)).round(sensor.decimals)
    stops = pl.col("minute") == first + running
    frame = pl.DataFrame({"minute": minute, **values})
    return frame.with_columns(failure=stops.cast(pl.Int8), cause=pl.when(stops).then(pl.lit(cause)))


def _healthy(rng: np.random.Generator, minute: Int64, on: Bool, ambient: Float64) -> dict[str, Float64]:
    n = len(minute)
    set_point = rng.uniform(0.7, 0.95, n)[(rng.random(n) < 1 / 150).cumsum()]
    demand = 0.04 * np.sin(2 * np.pi * (minute / DAY - 0.3)) + 0.01 * _wander(rng, n, 20)
    speed, valve = _lagged(set_point + demand, 4) * on, 1 + 0.03 * _wander(rng, n, 60)
    flow, power = 220 * speed * valve, speed**3 * (0.6 + 0.4 * valve)
    suction = 2.1 + 0.04 * _wander(rng, n, 240) - 0.5 * (flow / 220) ** 2
    return {
        "speed_rpm": 2950 * speed,
        "flow_m3h": flow,
        "suction_bar": suction,
        "discharge_bar": suction + speed**2 * (8 - 2 * valve**2),
        "current_a": (18 + 62 * power) * on,
        "winding_temp_c": ambient + _lagged(22 * on + 42 * power, 20),
        "bearing_temp_c": ambient + _lagged(14 * on + 24 * speed, 12),
        "vibration_mms": 0.6 * on + 1.8 * speed**2,
    }


def _lagged(values: Float64, rows: int) -> Float64:
    """A first-order lag, as of a mass that takes time to warm."""
    return pl.Series(values).ewm_mean(alpha=1 / rows, adjust=False).to_numpy()


def _wander(rng: np.random.Generator, n: int, rows: int) -> Float64:
    """Slow noise of unit variance."""
    return _lagged(np.append(0, rng.normal(0, np.sqrt(2 * rows - 1), n + 3 * rows)), rows)[-n:]
