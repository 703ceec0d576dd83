"""A comparison in words, for the terminal and the report alike."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from stream_detector.errors import counted
from stream_detector_training.comparing.comparison import Better, Comparison, Difference
from stream_detector_training.measures.verdict import FEW_EVENTS
from stream_detector_training.measures.wording import NOTHING, duration, number, percent


class Line(NamedTuple):
    name: str
    old: str
    new: str
    difference: str = ""
    better: str = ""


def headline(comparison: Comparison) -> str:
    if comparison.better == "neither":
        return "Neither model is clearly better."
    return f"The {comparison.better} model is better."


def reasons(comparison: Comparison) -> list[str]:
    """A sentence for each clear difference, or one that says there is none."""
    verdict, said = comparison.old.verdict, list[str]()
    claims = {
        "warned_beyond_chance": f"{'warns of' if comparison.horizon else 'detects'} more events beyond chance",
        "average_precision": "ranks the rows better, whatever the threshold",
        "false_alarms": f"raises fewer {'false alarms' if verdict.labelled else 'alerts'}",
        "false_alerting_share": "spends less time alerting" + " falsely" * verdict.labelled,
        "planted_share": "catches more of the planted faults",
    }
    for side in ("old", "new"):
        if won := [claims[name] for name, found in comparison.differences.items() if found.better == side]:
            said.append(f"The {side} one {', and '.join(won)}.")
    if comparison.deaf != "neither":
        said.append(
            f"The {comparison.deaf} one is deaf: it misses most of them, or hides them in other alerts."
        )
    said = said or ["On these rows, every difference is small or could be chance."]
    if not verdict.labelled:
        said.append("Without labels, nothing shows whether an alert was right.")
    elif verdict.events < FEW_EVENTS:
        said.append(
            f"With {counted(verdict.events, 'event')}, only a gross difference in warnings could show."
        )
    return said


def lines(comparison: Comparison) -> list[Line]:
    verdict, found = comparison.old.verdict, comparison.differences
    names: dict[str, tuple[str, Callable[[float], str]]] = {
        "warned_beyond_chance": ("Beyond chance", lambda count: number(round(count, 1) + 0.0)),
        "average_precision": ("Average precision", lambda share: number(round(share, 3) + 0.0)),
        "false_alarms": (
            "False alarms" if verdict.labelled else "Alerts",
            lambda count: number(round(count)),
        ),
        "false_alerting_share": ("Normal time alerting" if verdict.labelled else "Time alerting", percent),
        "planted_share": (f"Of {counted(len(comparison.faults), 'planted fault')}", percent),
    }
    table = [_line(*names[name], difference) for name, difference in found.items()]
    if not verdict.events:
        return table
    old, new = (f"{side.verdict.outcome.warned.sum():,}" for side in (comparison.old, comparison.new))
    if comparison.horizon:
        leads = (side.verdict.outcome.lead for side in (comparison.old, comparison.new))
        shown = [
            duration(float(np.median(lead)), comparison.schema.time_kind) if len(lead) else NOTHING
            for lead in leads
        ]
        table.insert(1, Line("Median lead time", *shown))
    caught = "warned of" if comparison.horizon else "detected"
    return [Line(f"Of {counted(verdict.events, 'event')}, {caught}", old, new), *table]


def scope(comparison: Comparison) -> str:
    rows = counted(
        int(comparison.timeline.judged.sum()), "record" if comparison.schema.columns.records else "row"
    )
    return f"Judged: {rows} that neither model was trained on." + "".join(
        f" Left out: {counted(side.without_member, 'row')} that no member of the {name} model fits."
        for name, side in (("old", comparison.old), ("new", comparison.new))
        if side.without_member
    )


def _line(name: str, shown: Callable[[float], str], found: Difference) -> Line:
    def signed(value: float) -> str:
        return ("-" if value < 0 else "+") + shown(abs(value))

    low, high = found.interval
    interval = f"{signed(low)} to {signed(high)}" if low <= high else NOTHING
    better: Better = found.better
    return Line(name, shown(found.old), shown(found.new), interval, "" if better == "neither" else better)
