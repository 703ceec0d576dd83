"""The demo's closing table, from the alerts that reached the alert topic."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

import numpy as np
import polars as pl
from rich import box
from rich.console import Group
from rich.table import Table
from rich.text import Text

from stream_detector.engine.alerting.alerts import Alert
from stream_detector.errors import counted
from stream_detector_training.measures.timeline import Timeline
from stream_detector_training.measures.warned import judge
from stream_detector_training.measures.wording import duration, percent


class Failure(NamedTuple):
    time: datetime
    pump: str
    cause: str
    warning: Alert | None
    lead: int  # ticks
    named: str | None  # the cause in the last firing alert of that warning's episode


class Tally(NamedTuple):
    failures: list[Failure]
    false_alarms: list[Alert]
    alerting_share: float


def time_of(alert: Alert) -> datetime:
    return datetime.fromisoformat(str(alert.time))


def clock(time: datetime) -> str:
    return f"{time:%a %H:%M}"


def tally(rows: pl.DataFrame, alerts: Sequence[Alert], horizon: int | None) -> Tally:
    """By the rule that `evaluate` uses. `rows` are the plant's, with its failures."""
    rows = rows.sort("pump", "time")
    number = {key: row for row, key in enumerate(rows.select("pump", "time").iter_rows())}
    pump, time = rows["pump"].rank("dense").to_numpy(), rows["time"].dt.epoch("us").to_numpy()
    alerting, firing = np.zeros(len(rows), np.bool_), {}
    for alert in alerts:
        if alert.kind == "early_warning" and not alert.escalated:
            row = number[alert.stream, time_of(alert)]
            alerting[row : pump.searchsorted(pump[row], "right")] = alert.state == "firing"
            firing[row] = alert
    timeline = Timeline.of(pump, time, rows["failure"].to_numpy() > 0, horizon)
    outcome = judge(timeline.without(rows["speed_rpm"].to_numpy() == 0), alerting)
    named = {alert.episode: alert.cause and alert.cause.name for alert in alerts if alert.state == "firing"}
    firsts = [firing[row] for row in outcome.start[outcome.warned_by]]
    warnings = zip(firsts, outcome.lead.tolist(), [named[alert.episode] for alert in firsts], strict=True)
    stops = rows[timeline.events].select("time", "pump", "cause").iter_rows()
    failures = [
        Failure._make((*stop, *(next(warnings) if warned else (None, 0, None))))
        for stop, warned in zip(stops, outcome.warned, strict=True)
    ]
    false_alarms = [firing[row] for row in outcome.start[outcome.false]]
    return Tally(sorted(failures), sorted(false_alarms, key=time_of), outcome.alerting_share)


def closing_table(found: Tally) -> Group:
    table = Table(
        "Failed",
        "Pump",
        "Cause",
        "Warned",
        "Lead time",
        "First sensor",
        box=box.SIMPLE_HEAD,
        padding=(0, 1, 0, 0),
    )
    table.columns[4].justify = "right"
    for time, pump, cause, warning, lead, _ in found.failures:
        if warning:
            ahead = Text(duration(lead, "date"), "green")
            table.add_row(clock(time), pump, cause, clock(time_of(warning)), ahead, warning.sensors[0].name)
        else:
            table.add_row(clock(time), pump, cause, Text("missed", "red"))
    leads = [failure.lead for failure in found.failures if failure.warning]
    said = f"Warned of {len(leads)} of {counted(len(found.failures), 'failure')}"
    if leads:
        said += f", typically {duration(float(np.median(leads)), 'date')} ahead"
    lines = [Text(f"{said}, with {counted(len(found.false_alarms), 'false alarm')}.", "bold")]
    for alert in found.false_alarms:
        lines.append(Text(f"  False alarm: {clock(time_of(alert))}  {alert.stream}  {alert.sensors[0].name}"))
    if named := [failure.named == failure.cause for failure in found.failures if failure.named]:
        lines.append(
            Text(
                f"The alerts named a cause for {len(named)} of those warned of, and {sum(named)} were right."
            )
        )
    lines.append(Text(f"Alerts were on for {percent(found.alerting_share)} of the running time."))
    if any(failure.cause == "power cut" for failure in found.failures):
        lines.append(Text("A power cut gives no sign beforehand, so no model can foresee one."))
    return Group(table, *lines)
