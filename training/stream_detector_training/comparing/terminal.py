"""A comparison in the terminal."""

from rich import box
from rich.console import Console
from rich.table import Table

from stream_detector.errors import counted, quoted
from stream_detector_training.comparing import wording
from stream_detector_training.comparing.comparison import Comparison
from stream_detector_training.measures.wording import NOTHING


def show(comparison: Comparison, listed: int = 6) -> None:
    """With up to so many of the alerts that only one model raised."""
    console = Console(markup=False, emoji=False, highlight=False)
    console.print(wording.headline(comparison), style="bold", soft_wrap=True)
    console.print(" ".join(wording.reasons(comparison)), soft_wrap=True)
    table = Table("", "Old", "New", "New less old, 95%", "Better", box=box.SIMPLE_HEAD)
    for line in wording.lines(comparison):
        table.add_row(*line)
    console.print(table)
    for name, side in (("old", comparison.old), ("new", comparison.new)):
        if alerts := comparison.lone_alerts(side, listed):
            count = len(comparison.lone_episodes(side))
            first = f"; {len(alerts)} of them" * (count > len(alerts))
            console.print(f"Only the {name} model raised {counted(count, 'alert')}{first}:")
            table = Table("Stream", "Time", "Rows", "Most at fault", "", box=box.SIMPLE_HEAD)
            for alert in alerts:
                stream, time, sensor = (
                    NOTHING if text is None else quoted(text, 30)[1:-1]
                    for text in (alert.stream, alert.time, alert.sensor)
                )
                table.add_row(stream, time, f"{alert.rows:,}", sensor, alert.outcome or "")
            console.print(table)
    console.print(wording.scope(comparison), soft_wrap=True)
