"""A model, described for `inspect`. It needs none of training's libraries."""

from typing import Any

import msgspec

from stream_detector.errors import UserError, counted, listed, quoted
from stream_detector.model.file.sensors import NEVER
from stream_detector.model.model import FORMAT, Model
from stream_detector.model.network.network import Layer
from stream_detector.settings.sources import flag
from stream_detector_training.measures.wording import duration, number

_REFERENCES = {
    "stream": "each stream's first rows",
    "history": "the history's mean",
    "none": "the history's records",
}
_ALWAYS_IN_VERDICT = ("events", "warned", "warned_share", "false_alarms_per_day", "better_than_chance")


def findings(model: Model, kind: str) -> list[str]:
    """The "notes" or the "verdict" that training left in the model."""
    lines = model.manifest.training.get(kind)
    return (
        [str(line) if str(line).isprintable() else quoted(line) for line in lines]
        if isinstance(lines, list)
        else []
    )


def as_json(model: Model) -> dict[str, Any]:
    manifest = model.manifest.model_dump(mode="json", by_alias=True)
    manifest["policy"] |= manifest["policy"]["levels"][0]
    head = {
        "id": model.id,
        "format": FORMAT.version_of(model.to_bytes()),
        "threshold": model.manifest.policy.threshold,
    }
    return (
        head
        | {"parameters": _parameters(model), "sensors": _sensors(model), "verdict": _verdict(model)}
        | manifest
    )


def _verdict(model: Model) -> Any:
    """With the keys of `evaluate --json`, and null for what cannot be told. None without held-out rows."""
    # Imported here, as they load compiled code that the other callers do not need.
    from stream_detector_training.validate.held_out import HeldOut
    from stream_detector_training.validate.verdict import held_out_verdict

    try:
        figures = held_out_verdict(HeldOut.of(model), model.manifest.policy).as_json()
    except UserError:
        return None
    return msgspec.json.decode(
        msgspec.json.encode(dict.fromkeys(_ALWAYS_IN_VERDICT) | figures)
    )  # NaN to null


def as_lines(model: Model) -> list[str]:
    manifest, schema, policy = model.manifest, model.schema, model.manifest.policy
    columns = [
        flag(name)
        if value is True
        else f"{flag(name)} {listed(value if isinstance(value, tuple) else [value])}"
        for name, value in schema.columns
        if value
    ]
    score = manifest.decision.score
    facts = {
        "Model": f"{model.id}, format {FORMAT.version_of(model.to_bytes())}",
        "Columns": " ".join(columns) or "all are sensors",
        "Purpose": f"warns {duration(manifest.horizon, schema.time_kind)} ahead"
        if manifest.horizon
        else "finds anomalies",
        "Score": f"{score}, against {_REFERENCES[manifest.decision.reference]}",
        "Threshold": number(policy.threshold)
        + (f"; critical above {policy.critical.threshold:.4g}" if policy.critical else ""),
        "PCA": f"keeps {manifest.decision.features.components} of {counted(len(schema.sensors), 'component')}",
    }
    if not schema.columns.records:
        interval, gap = (
            duration(ticks, schema.time_kind) for ticks in (manifest.timing.interval, manifest.timing.gap)
        )
        facts |= {
            "Network": f"{', '.join(map(_layer, manifest.layers))}; {counted(_parameters(model), 'parameter')}",
            "Rows": f"lookback {manifest.lookback}; every {interval}; a gap is over {gap}",
            "Alerts": f"fire after {counted(policy.debounce, 'row')} above; resolve after {policy.clear} at or below "
            f"{number(policy.release)}; then a cooldown of {counted(policy.cooldown, 'row')}",
        }
    lines = [f"{name:<11}{fact}" for name, fact in facts.items()]
    return [*lines, "", *_sensor_table(model), "", *findings(model, "notes"), *findings(model, "verdict")]


def _layer(layer: Layer) -> str:
    return f"{layer.kind} {layer.units}" + ("" if layer.activation == "linear" else f" {layer.activation}")


def _parameters(model: Model) -> int:
    return sum(array.size for name, array in model.arrays.items() if name.startswith("network/"))


def _sensors(model: Model) -> list[dict[str, Any]]:
    known = model.sensors
    endless = [sensor.kind in ("total", "clock") for sensor in model.manifest.channels.sensors]
    return [
        {"name": name}
        | {part: float(getattr(known, part)[i]) for part in ("centre", "scale")}
        | {part: None if endless[i] else float(getattr(known, part)[i]) for part in ("low", "high")}
        | {
            part: None if limits[i] == NEVER else int(limits[i])
            for part, limits in (("stuck_after", known.still_limit), ("missing_after", known.absent_limit))
        }
        for i, name in enumerate(model.schema.sensors)
    ]


def _sensor_table(model: Model) -> list[str]:
    sensors = _sensors(model)
    table = [["sensor", *(part.replace("_", " ") for part in list(sensors[0])[1:])]]
    for sensor in sensors:
        name, *figures = sensor.values()
        table.append(
            [quoted(name)[1:-1], *("-" if figure is None else f"{figure:.6g}" for figure in figures)]
        )
    width = max(len(row[0]) for row in table)
    return [row[0].ljust(width) + "".join(cell.rjust(14) for cell in row[1:]) for row in table]
