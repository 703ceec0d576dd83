"""Every data set of the benchmark. Each trains with `train` and scores with `Detector`, from empty state.

Only the columns, the horizon, `records` and a stated budget differ between them. Series whose names begin with
"aside" were not looked at while the defaults were chosen, nor were the data sets in ASIDE.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from benchmarks.detection import labelled, unlabelled
from benchmarks.detection.measures import mean_of, over_cuts, sum_of


class Protocol(NamedTuple):
    runs: Callable  # from the data's folder
    combine: Callable = mean_of  # from {series: figures} to figures

    def parts(self, series):
        """The figures of all series, of those that were developed on, and of those set aside."""
        if "all" in series:  # its measure is not a mean, so the run has split it
            return series
        aside = {name: figures for name, figures in series.items() if name.startswith("aside")}
        rest = {name: figures for name, figures in series.items() if name not in aside}
        parts = {"all": series} | ({"development": rest, "aside": aside} if aside else {})
        return {part: self.combine(chosen) for part, chosen in parts.items()}


PROTOCOLS = {
    "disks": Protocol(partial(labelled.disks, 4), over_cuts),
    "disks-july": Protocol(partial(labelled.disks, 7), over_cuts),
    "bearings": Protocol(labelled.bearings),
    "papermill": Protocol(labelled.papermill, over_cuts),
    "FD001": Protocol(partial(labelled.turbofans, "FD001", 70)),
    "FD002": Protocol(partial(labelled.turbofans, "FD002", 182)),
    "plant": Protocol(labelled.plant),
    "cardfraud": Protocol(labelled.cardfraud, over_cuts),
    "telemetry": Protocol(unlabelled.telemetry),
    "wells": Protocol(unlabelled.wells, sum_of),
    "wind": Protocol(unlabelled.wind, sum_of),
    "records": Protocol(unlabelled.records),
    "skab": Protocol(unlabelled.skab, unlabelled.pooled),
    "tep": Protocol(unlabelled.tep),
    "smd": Protocol(unlabelled.smd, unlabelled.with_causes),
    "cycle": Protocol(unlabelled.cycle),
    "behaviours": Protocol(unlabelled.behaviours, unlabelled.all_right),
}

ASIDE = ("disks-july", "FD002")
