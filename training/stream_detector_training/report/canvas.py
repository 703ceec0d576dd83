"""What every chart shares: colours, axes, and the way into the page.

Text stays text in the SVG, so the browser finds a font for any script, and nothing is read as mathematics.
"""

import base64
import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Final, NamedTuple

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator
from matplotlib.transforms import Transform, offset_copy

from stream_detector.arrays import Bool, Float32, Float64, Int64
from stream_detector.inputs.cells.times import DAY
from stream_detector.model.file.schema import TimeKind
from stream_detector.settings.base import TICKS
from stream_detector_training.measures.wording import number

INK: Final = "#1c2733"
GREY: Final = "#7b8794"
FAINT: Final = "#e4e8ed"
BLUE: Final = "#2563a8"
GREEN: Final = "#0f8a6c"
RED: Final = "#c62f3b"
AMBER: Final = "#e69a17"
VIOLET: Final = "#8a63c2"

DASHED: Any = {"color": INK, "linewidth": 0.9, "linestyle": (0, (4, 3))}

WIDE, HALF, THIRD = 1040, 500, 330  # pixels
BINS: Final = 900
"""A line with more rows is drawn from the least and the most of this many parts."""

_STYLE: Any = {
    "font.family": "sans-serif", "font.sans-serif": ["Helvetica", "Arial", "Liberation Sans", "DejaVu Sans"],
    "font.size": 9, "svg.fonttype": "none", "svg.hashsalt": "report", "text.parse_math": False,
    "text.color": INK, "axes.labelcolor": "#52606d", "axes.edgecolor": "#b8c0c9", "axes.axisbelow": True,
    "axes.spines.top": False, "axes.spines.right": False, "axes.grid": True, "axes.grid.axis": "y",
    "grid.color": FAINT, "xtick.color": "#b8c0c9", "ytick.color": "#b8c0c9", "xtick.labelcolor": "#52606d",
    "ytick.labelcolor": "#52606d", "legend.frameon": False, "lines.linewidth": 1.6,
}  # fmt: skip


class Chart(NamedTuple):
    title: str
    caption: str
    image: str  # a data: address


@contextmanager
def styled() -> Iterator[None]:
    """The report's look, whatever the user's matplotlibrc says."""
    with mpl.rc_context(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        mpl.rcdefaults()
        mpl.rcParams.update(_STYLE)
        yield


def canvas(width: int = HALF, height: int = 290, top: int = 28, bottom: int = 44) -> Axes:
    """Margins are in pixels. They are fixed, so that charts line up and none has to be drawn twice."""
    figure, left = Figure(figsize=(width / 96, height / 96)), 62
    return figure.add_axes(
        (left / width, bottom / height, 1 - (left + 14) / width, 1 - (top + bottom) / height)
    )


def above(axes: Axes) -> Transform:
    """Places a mark by its x, just above the chart."""
    return offset_copy(axes.get_xaxis_transform(), axes.get_figure(root=True), y=5.5, units="points")


def legend(axes: Axes) -> None:
    axes.legend(
        loc="lower left", bbox_to_anchor=(0, 1.02), ncols=4, borderpad=0, borderaxespad=0, handlelength=1.4
    )


def image(axes: Axes) -> str:
    drawn, figure = io.BytesIO(), axes.get_figure(root=True)
    assert figure
    figure.savefig(
        drawn, format="svg", dpi=192, metadata=dict.fromkeys(("Date", "Creator", "Format", "Type"))
    )
    return f"data:image/svg+xml;base64,{base64.b64encode(drawn.getvalue()).decode()}"


def time_axis(axes: Axes, time: Int64, kind: TimeKind, ticks: int = 10) -> Float64:
    """Label the x axis for these times, and return their places on it. A stray year 2099 goes at the edge."""
    early, late = np.quantile(time, [0.01, 0.99], method="nearest").tolist()
    usual = time[(time >= early - 3 * (late - early)) & (time <= late + 3 * (late - early))]
    time = time.clip(usual.min(), usual.max())
    if kind == "date":
        x: Float64 = (time / DAY).clip(-6e5, 2.8e6) + date2num(np.datetime64(0, "s"))  # type: ignore[no-untyped-call]
        locator = AutoDateLocator(minticks=2, maxticks=ticks)  # type: ignore[no-untyped-call]
        dates = ["%Y", "%b", "%d %b", "%H:%M", "%H:%M", "%H:%M:%S"]
        zeros = ["", "%Y", "%d %b", "%d %b", "%H:%M", "%H:%M:%S"]
        axes.xaxis.set_major_locator(locator)
        axes.xaxis.set_major_formatter(ConciseDateFormatter(locator, None, dates, None, zeros, False))  # type: ignore[no-untyped-call]
    else:
        x = time / TICKS
        axes.xaxis.set_major_locator(MaxNLocator(ticks, steps=[1, 2, 5, 10], integer=True))
        axes.xaxis.set_major_formatter("{x:,.10g}")
    margin = (x.max() - x.min()) / 150 or (1 / 86_400 if kind == "date" else 1)
    axes.set_xlim(x.min() - margin, x.max() + margin)
    return x


def plot_rows(axes: Axes, x: Float64, y: Float32 | Float64, gaps: Bool, **style: Any) -> None:
    """A line that breaks where the stream stopped. `gaps` has a flag for each spacing."""
    after = np.flatnonzero(gaps) + 1
    axes.plot(np.insert(x, after, np.nan), np.insert(y, after, np.nan), **style)


class ScoreScale(NamedTuple):
    """Scores outside the limits are drawn at them."""

    low: float
    high: float
    log: bool

    @classmethod
    def of(cls, score: Float32, threshold: float) -> ScoreScale:
        low, middle, high, top = np.nanquantile(score, [0.01, 0.5, 0.9995, 1]).tolist()
        low, high = min(low, threshold), max(min(top, 10 * abs(high)), threshold)
        if low > 0 and high > 8 * max(middle, threshold):
            return cls(max(low, threshold / 1e4), min(high, threshold * 1e4), log=True)
        return cls(low, high if high > low else low + 1, log=False)

    def apply(self, axes: Axes, along: str) -> None:
        room = (self.high / self.low) ** 0.05 if self.log else (self.high - self.low) * 0.05
        limits = (self.low / room, self.high * room) if self.log else (self.low - room, self.high + room)
        axes.set(**{f"{along}scale": "log" if self.log else "linear", f"{along}lim": limits})
        axis = axes.xaxis if along == "x" else axes.yaxis
        axis.set_major_formatter(FuncFormatter(lambda value, _: number(value)))
        axis.set_minor_locator(NullLocator())
        axis.get_major_locator().set_params(**({"numticks": 6} if self.log else {"nbins": 4}))
