"""A summary in the terminal."""

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from stream_detector.errors import quoted
from stream_detector_training.evaluation import findings
from stream_detector_training.evaluation.summary import Summary
from stream_detector_training.measures.wording import NOTHING

_COLOURS = {"good": "green", "bad": "red", "plain": ""}
_LISTED = 12


def _short(text: str) -> str:
    return quoted(text, 40)[1:-1]


def show(summary: Summary) -> None:
    console, verdict = Console(markup=False, emoji=False, highlight=False), findings.verdict(summary)
    console.print(verdict.headline, style="bold", soft_wrap=True)
    console.print(verdict.detail, style=_COLOURS[verdict.tone], soft_wrap=True)
    if leads := findings.lead_times(summary):
        console.print(leads, soft_wrap=True)
    for said in findings.what_alerts_said(summary):
        console.print(said, soft_wrap=True)
    table = Table(
        "", "Measured", "95% interval", *(["Chance"] if summary.curves else []), box=box.SIMPLE_HEAD
    )
    for line in findings.measures(summary):
        table.add_row(*line[: len(table.columns)])
    console.print(table)
    if members := findings.members(summary):
        table = Table(*members[0], box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
        for name, *figures in members[1:]:
            table.add_row(_short(name), *figures)
        console.print(table)
    if confusion := summary.confusion:
        table = Table("Cause, and named as", *map(_short, confusion.named), "none", box=box.SIMPLE_HEAD)
        for cause, counts in confusion.table():
            table.add_row(_short(cause), *map(str, counts))
        console.print(table)
    events = summary.each_event(_LISTED + 1)
    if 0 < len(events) <= _LISTED and not summary.test.model.schema.columns.records:
        table = Table("Stream", "Event", "", box=box.SIMPLE_HEAD)
        for event in events:
            fate = Text(findings.fate(summary, event), "red" if event.lead is None else "")
            table.add_row(_short(event.stream or NOTHING), str(event.time), fate)
        console.print(table)
    for note in (f"Judged: {findings.scope(summary)}.", *findings.notes(summary)):
        console.print(note, soft_wrap=True)
