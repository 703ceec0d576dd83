"""The signals that a new model gets, and how the distance weighs them. A model file records what it was made with.

`benchmarks/detection/parts.py` measures what each adds.
"""

from dataclasses import dataclass, replace
from typing import Any, Final, NamedTuple

from stream_detector.model.score.distance import Memory
from stream_detector.model.score.features import NOW, PCA_RESIDUAL
from stream_detector.model.score.reference import ReferenceSpec
from stream_detector.model.score.signals.base import Signal
from stream_detector.model.score.signals.residual import Residual
from stream_detector.model.score.signals.roughness import Roughness
from stream_detector.model.score.signals.shape import Shape
from stream_detector.model.score.signals.shift import Shift
from stream_detector.model.score.signals.wear import Wear
from stream_detector_training.data.limits import CLEAR, GROSS, WILD

SETTLING: Final = 40
"""Rows on which a stream settles."""
FAST: Final = 4
"""Rows whose mean has lost half of the noise, and still shows a leap."""
LAGS: Final = tuple(2.0**power for power in range(1, 6))
"""Running means over these many rows can together stand for any lag up to the longest."""
NARROW: Final = 24
"""Curves cost the square of the number of channels, so only a model with up to so many has them."""

_SMOOTHED, SLOW = 16, 200  # with FAST, the time scales of the signals
_FAINT: Final = (
    0.25  # the weight of a smoothed view: it passes its edge at a far smaller fault than the others do
)
_SHARP: Final = 0.1
_SHAPE_ROWS: Final = LAGS[2::2]
_STATES: Final = 64


class ViewRecipe(NamedTuple):
    """How one block of signals is measured."""

    signal: str
    weight: float = 1  # in the distance, against the other views
    related: bool = True  # its columns are judged against one another, and not each alone
    centred: bool = False  # its normal value is its mean in the history, and not zero
    doubted: bool = False  # an error in the stream's reference shows in it
    states: int = 0  # it is measured from the nearest of this many healthy states


@dataclass(frozen=True)
class Recipe:
    reference: ReferenceSpec | None
    signals: tuple[Signal, ...]
    views: tuple[ViewRecipe, ...]
    memory: Memory | None

    def plus(self, signal: Signal, weight: float = _FAINT, **view: Any) -> Recipe:
        """With one more signal, and a view of it."""
        measured = ViewRecipe(signal.name, weight, **view)
        return replace(self, signals=(*self.signals, signal), views=(*self.views, measured))


def for_streams(settles: bool, varied: list[int], knots: int, loss: float) -> Recipe:
    """`varied` are the channels that are not constant, `knots` those of the curves between channels, if any, and
    `loss` the share of the variance that the network fails to reconstruct in windows that it did not train on.
    """
    reference = ReferenceSpec(
        settles=settles, rows=SETTLING, agreement=CLEAR, reach=WILD, likeness=CLEAR, implies_unread=True
    )
    recipe = (
        Recipe(reference, (), (ViewRecipe(NOW, doubted=True),), Memory(rows=_SMOOTHED, share=0.8, cap=GROSS))
        .plus(Wear(name="wear", rows=_SMOOTHED), doubted=True)
        .plus(Shift(name="shift", fast_rows=FAST, slow_rows=SLOW), 2)
        .plus(Roughness(name="roughness", rows=FAST, reach=CLEAR), 1, related=False, centred=True)
        .plus(Residual(name="network", rows=_SMOOTHED), centred=True)
    )
    if loss < _SHARP:  # otherwise the size of its residuals is the sensors' own noise
        recipe = replace(recipe, views=(*recipe.views, ViewRecipe("network size", related=False)))
    if knots:
        recipe = recipe.plus(Residual(name="curves", rows=_SMOOTHED, knots=knots, lags=LAGS), centred=True)
    # A few states cover the shapes of up to three channels. With more, the other views see further.
    for rows in _SHAPE_ROWS if 0 < len(varied) <= 3 else ():
        shape = Shape(name=f"shape {rows}", rows=rows, channels=varied)
        recipe = recipe.plus(shape, 4 / len(varied) ** 2, related=False, centred=True, states=_STATES)
    return recipe


def for_records() -> Recipe:
    """Relations between columns are left to the PCA residual, since outliers in the history blur them."""
    nearest = ViewRecipe(NOW, related=False, centred=True, states=_STATES // 4)
    return Recipe(None, (), (nearest, ViewRecipe(PCA_RESIDUAL, _FAINT / 2, centred=True)), None)
