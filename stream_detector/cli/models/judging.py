"""Where the findings of `evaluate` and `compare` go: to a report, and to the terminal as text or JSON."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import msgspec

from stream_detector.atomic import atomic_write, refuse_overwrite
from stream_detector.settings.models.evaluation import Judging


@contextmanager
def report_writer(judging: Judging, inputs: Sequence[Path | None]) -> Iterator[Callable[[str], int] | None]:
    """Takes the page, if --report asks for one. The file is opened first, so that a wrong path costs no work."""
    if not judging.report:
        yield None
        return
    refuse_overwrite([judging.report], list(filter(None, inputs)))
    with atomic_write(judging.report) as file:
        yield lambda page: file.write(page.encode(errors="replace"))


def print_findings(judging: Judging, as_json: Callable[[], object], show: Callable[[], None]) -> None:
    if judging.as_json:
        print(msgspec.json.format(msgspec.json.encode(as_json())).decode())
    else:
        show()
    if judging.report:
        print(f"Wrote {judging.report}.", file=sys.stderr)
