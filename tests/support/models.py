"""Small models with random weights, and rows to go with them. No TensorFlow is needed."""

import numpy as np
import polars as pl

from stream_detector.engine.engine import Engine
from stream_detector.inputs.batch import Batch, File
from stream_detector.model.file.routes import Routes
from stream_detector.model.file.schema import Schema
from stream_detector.model.file.sensors import Sensors
from stream_detector.model.file.timing import Timing
from stream_detector.model.model import Manifest, MixedModel, Model, Policy
from stream_detector.model.network.network import Layer
from stream_detector.settings.base import TICKS
from stream_detector.settings.columns import Columns
from tests.support.decisions import plain_decision

START = 1_772_323_200 * TICKS  # 2026-03-01T00:00:00Z
CENTRE = 50.0
"""Normal values of every sensor are CENTRE plus standard normal noise. A step of 20 alerts."""


def lstm_layers(sensors, outer=32, inner=16):
    sizes = [(outer, True), (inner, False), (inner, True), (outer, True)]
    lstms = [
        Layer(kind="lstm", units=units, activation="tanh", sequences=goes_on) for units, goes_on in sizes
    ]
    return (*lstms, Layer(kind="dense", units=sensors))


def random_weights(layers, inputs, rng):
    arrays = {}
    for index, layer in enumerate(layers):
        units = layer.units * (4 if layer.kind == "lstm" else 1)
        taps = (layer.taps,) if layer.kind == "conv" else ()
        shapes = {"kernel": (*taps, inputs, units), "bias": (units,)}
        if layer.kind == "lstm":
            shapes["recurrent"] = (layer.units, units)
        for name, shape in shapes.items():
            spread = 0.5 / np.sqrt(inputs + layer.units)
            arrays[f"network/{index}/{name}"] = rng.normal(0, spread, shape).astype(np.float32)
        inputs = layer.units
    return arrays


def make_batch(values, times=None, streams="a", extras=None, tag=None, first=1):
    """`times` are seconds from START, one apart unless given. `streams` is one id, or one a row."""
    values = np.array(values, np.float64)
    n = len(values)
    ids = [streams] * n if isinstance(streams, str) else list(streams)
    codes = {name: code for code, name in enumerate(dict.fromkeys(i for i in ids if i is not None))}
    seconds = np.arange(n) if times is None else np.asarray(times)
    return Batch(
        origin=File("rows.csv"),
        position=np.arange(first, first + n),
        names=list(codes),
        stream=np.array([codes.get(name, -1) for name in ids], np.int32),
        time=START + np.round(seconds * TICKS).astype(np.int64),
        values=values,
        extras=pl.DataFrame(extras, schema=dict.fromkeys(extras, pl.String)) if extras else pl.DataFrame(),
        tag=None if tag is None else np.array(tag, np.int32),
    )


def normal_rows(n, sensors=4, seed=0):
    return CENTRE + np.random.default_rng(seed).normal(size=(n, sensors))


def make_model(
    sensors=4,
    *,
    lookback=5,
    horizon=None,
    time_kind="date",
    interval=1,
    layers=None,
    seed=0,
    policy=None,
    **columns,
):
    """`sensors` is a count (s0, s1, ...) or names; `interval` and `horizon` are seconds; the rest are `Columns`.

    The threshold lies well above normal rows. A sensor is stuck after 20 rows, and missing after 10.
    """
    names = tuple(f"s{i}" for i in range(sensors)) if isinstance(sensors, int) else tuple(sensors)
    count, rng, records = len(names), np.random.default_rng(seed), columns.get("records", False)
    layers = () if records else layers or lstm_layers(count)
    centre, ones = np.full(count, CENTRE), np.ones(count, np.uint16)
    scaler = Sensors(centre, np.ones(count), centre - 4, centre + 4, 20 * ones, 10 * ones).to_arrays()
    score, arrays = plain_decision(count, records, "reset_on" in columns, scaler)
    arrays |= random_weights(layers, count, rng)
    step = round(interval * TICKS)
    manifest = Manifest(
        inputs=Schema(sensors=names, columns=Columns(records=records), time_kind="none"),
        timing=Timing(interval=step, gap=max(3 * step, TICKS), shortest=step // 3, max_age=3 * step),
        lookback=1 if records else lookback,
        horizon=horizon and round(horizon * TICKS),
        layers=layers,
        **score,
        policy=Policy(levels=[{"threshold": 1e30, "release": 1e30}], debounce=2, clear=3, cooldown=5),
    )
    untimed = make_batch(normal_rows(3000, count, 99))
    probe = manifest.model_copy(update={"timing": Timing(interval=TICKS, gap=TICKS, shortest=0)})
    threshold = float(np.float32(2 * np.nanmax(Engine(Model(probe, arrays)).process(untimed).score)))
    chosen = {"threshold": threshold, "release": 0.75 * threshold, **(policy or {})}
    columns.setdefault("time", () if time_kind == "none" else "time")
    inputs = Schema(sensors=names, columns=Columns(**columns), time_kind=time_kind)
    update = {
        "inputs": inputs,
        "policy": manifest.policy.at(chosen.pop("threshold"), chosen.pop("release")).model_copy(
            update=chosen
        ),
    }
    return Model(manifest.model_copy(update=update), arrays)


def mixed(members, streams=None, fallbacks=None, by="type"):
    """`members` are models by name, and `streams` the history's with their members' names.

    By default, each member is a fallback.
    """
    names, first = list(members), next(iter(members.values())).schema
    sensors = tuple(dict.fromkeys(name for member in members.values() for name in member.schema.sensors))
    schema = first.model_copy(
        update={"sensors": sensors, "columns": first.columns.model_copy(update={"by": by})}
    )
    routes = Routes(
        values={} if schema.by_stream else {name.casefold(): at for at, name in enumerate(names)},
        streams={stream: names.index(name) for stream, name in (streams or {}).items()},
        fallbacks=tuple(map(names.index, names if fallbacks is None else fallbacks)),
    )
    return MixedModel(schema, [member.but(name=name) for name, member in members.items()], routes, {}, {})


def with_critical(model, times):
    """With a critical level at so many times its threshold."""
    policies = (member.manifest.policy for member in model.members)
    return with_policies(model, [policy.critical_at(times * policy.threshold) for policy in policies])


def with_policies(model, policies):
    return model.with_members(
        [m.but(policy=policy) for m, policy in zip(model.members, policies, strict=True)]
    )
