"""A model, described for `inspect`. It needs none of training's libraries."""

from typing import TYPE_CHECKING, Any

import msgspec

from stream_detector.errors import UserError, closest, counted, listed, quoted
from stream_detector.inputs.cells.times import shown_time
from stream_detector.model.file.sensors import NEVER
from stream_detector.model.model import FORMAT, Bundle, Model
from stream_detector.model.network.network import Layer
from stream_detector.settings.base import TICKS
from stream_detector.settings.sources import flag
from stream_detector_training.measures.wording import duration, number, percent

if TYPE_CHECKING:
    from stream_detector_training.measures.verdict import Verdict

DESCRIBED_IN_FULL = 8
"""Of more members, a table says all that is printed unasked."""

_REFERENCES = {
    "stream": "each stream's first rows",
    "history": "the history's mean",
    "none": "the history's records",
}
_ALWAYS_IN_VERDICT = ("events", "warned", "warned_share", "false_alarms_per_day", "better_than_chance")


def findings(model: Bundle, kind: str) -> list[str]:
    """The "notes" or the "verdict" that training left in the model."""
    if not model.routes:
        return _printable(model.members[0].manifest.training.get(kind))
    if kind == "notes":
        return _printable(model.facts.get(kind))
    lines = []
    for member in model.members if len(model.members) <= DESCRIBED_IN_FULL else ():
        lines += [
            f"Member {quoted(member.manifest.name)}:",
            *(f"  {line}" for line in findings(member, kind)),
        ]
    return [*lines, *[""] * bool(lines), *_member_table(model)]


def _printable(lines: Any) -> list[str]:
    if not isinstance(lines, list):
        return []
    return [str(line) if str(line).isprintable() else quoted(line) for line in lines]


def member_named(model: Bundle, name: str) -> Model:
    names = [member.manifest.name for member in model.members]
    if not model.routes:
        raise UserError("The model was trained without --by, so it has no members to choose from.")
    if name not in names:
        raise UserError(f"The model has no member {quoted(name)}.{closest(name, names)}")
    return model.members[names.index(name)]


def as_json(model: Bundle, member: Model | None = None) -> dict[str, Any]:
    """Of the whole model, or of one `member` of it."""
    period = model.period and dict(zip(("from", "until"), map(_date, model.period), strict=True))
    head = {
        "id": model.id,
        "format": FORMAT.version_of(model.to_bytes()),
        "parent": model.facts.get("parent"),
        "period": period,
    }
    if member or not model.routes:
        return head | _member_json(member or model.members[0])
    members = [
        _member_json(member) | {"fallback": at in model.routes.fallbacks, "streams": streams}
        for at, (member, streams) in enumerate(zip(model.members, _streams_of(model), strict=True))
    ]
    return head | {
        "by": model.schema.columns.by,
        "threshold": None,
        "parameters": sum(map(_parameters, model.members)),
        "verdict": _joint_verdict(model),
        "inputs": model.schema.model_dump(mode="json", by_alias=True),
        "training": model.facts,
        "members": members,
    }


def _member_json(model: Model) -> dict[str, Any]:
    manifest = model.manifest.model_dump(mode="json", by_alias=True)
    manifest["policy"] |= manifest["policy"]["levels"][0]
    return {
        "threshold": model.manifest.policy.threshold,
        "parameters": _parameters(model),
        "sensors": _sensors(model),
        "verdict": _verdict(model),
    } | manifest


def _date(seconds: float | None) -> Any:
    return None if seconds is None else shown_time(round(seconds * TICKS), "date")


def _streams_of(model: Bundle) -> list[list[str]]:
    """The history's, for each member."""
    streams: list[list[str]] = [[] for _ in model.members]
    for stream, member in model.routes.streams.items() if model.routes else ():
        streams[member].append(stream)
    return streams


def _held_out_verdict(model: Model) -> tuple[Verdict, int] | None:
    """With the count of rows that it judged. None without held-out rows."""
    # Imported here, as they load compiled code that the other callers do not need.
    from stream_detector_training.validate.held_out import HeldOut
    from stream_detector_training.validate.verdict import held_out_verdict

    try:
        held = HeldOut.of(model)
        return held_out_verdict(held, model.manifest.policy), int(held.timeline.judged.sum())
    except UserError:
        return None


def _joint_verdict(model: Bundle) -> Any:
    """Of the members together, with each machine in one of them."""
    from stream_detector_training.measures.verdict import pooled_as_json

    judged = model.facts.get("judged")
    chosen = [member for at, member in enumerate(model.members) if isinstance(judged, list) and at in judged]
    found = list(filter(None, map(_held_out_verdict, chosen)))
    return _shown_verdict(pooled_as_json(found)) if found else None


def _member_table(model: Bundle) -> list[str]:
    """How each did on its held-out history."""
    table = [
        ["member", "streams", "sensors", "score", "threshold", "events", "caught", "false alarms", "alerting"]
    ]
    for member, streams in zip(model.members, _streams_of(model), strict=True):
        manifest, figures = member.manifest, ["-"] * 4
        if found := _held_out_verdict(member):
            verdict, outcome = found[0], found[0].outcome
            caught = [
                f"{n:,}" if verdict.events else "-" for n in (len(outcome.warned), outcome.warned.sum())
            ]
            figures = [*caught, f"{outcome.false.sum():,}", percent(outcome.alerting_share)]
        sizes = f"{len(streams):,}", f"{len(member.schema.sensors):,}"
        name = quoted(manifest.name, 40)[1:-1]
        table.append([name, *sizes, manifest.decision.score, number(manifest.policy.threshold), *figures])
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return [
        row[0].ljust(widths[0])
        + "".join(cell.rjust(w + 2) for cell, w in zip(row[1:], widths[1:], strict=True))
        for row in table
    ]


def _verdict(model: Model) -> Any:
    """None without held-out rows."""
    found = _held_out_verdict(model)
    return found and _shown_verdict(found[0].as_json())


def _shown_verdict(figures: dict[str, Any]) -> Any:
    """With the keys of `evaluate --json`, and null for what cannot be told, as is NaN."""
    return msgspec.json.decode(msgspec.json.encode(dict.fromkeys(_ALWAYS_IN_VERDICT) | figures))


def as_lines(model: Bundle, member: Model | None = None) -> list[str]:
    """Of the whole model, or of one `member` of it."""
    columns = [
        flag(name)
        if value is True
        else f"{flag(name)} {listed(value if isinstance(value, tuple) else [value])}"
        for name, value in (member or model).schema.columns
        if value
    ]
    facts = {
        "Model": f"{model.id}, format {FORMAT.version_of(model.to_bytes())}",
        "Member": member and quoted(member.manifest.name),
        "Parent": model.facts.get("parent"),
        "Period": model.period and " to ".join(_date(time) or "?" for time in model.period),
        "Columns": " ".join(columns) or "all are sensors",
    }
    lines = [f"{name:<11}{fact}" for name, fact in facts.items() if fact]
    if member or not model.routes:
        return lines + _member_lines(member or model.members[0])
    for fallback in (model.members[at] for at in model.routes.fallbacks):
        sensors = listed(fallback.schema.sensors)
        lines.append(
            f"{'Fallback':<11}{quoted(fallback.manifest.name)} is for any other machine with {sensors}"
        )
    more = "`inspect --member NAME` shows a member's sensors and settings."
    return [*lines, "", *findings(model, "notes"), *findings(model, "verdict"), "", more]


def _member_lines(model: Model) -> list[str]:
    manifest, schema, policy = model.manifest, model.schema, model.manifest.policy
    score = manifest.decision.score
    facts = {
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
            "Alerts": f"fire after {counted(policy.debounce, 'row')} above; resolve after "
            f"{policy.clear + policy.linger} at or below {number(policy.release)}; "
            f"then a cooldown of {counted(policy.cooldown, 'row')}",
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
