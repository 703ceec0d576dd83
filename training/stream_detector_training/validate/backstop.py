"""The backstop of a risk: how far a distance must be to count as a high risk, whatever the labels taught."""

from typing import Final

import numpy as np

from stream_detector.arrays import Bool, Float32, Float64, Int32, UInt8
from stream_detector.model.score.reference import START
from stream_detector.model.score.risk import Backstop, Lasting, held, lasting
from stream_detector_training.data.limits import CORE, EDGE, GROSS
from stream_detector_training.fit.recipe import SLOW
from stream_detector_training.fit.risk import NO_BACKSTOP
from stream_detector_training.measures.timeline import Timeline, spans

SHARE: Final = 0.2
"""Of any budget, the most that the backstop may spend. The learnt risk has the rest."""

# Later rows stray further than held-out ones did, the more so the further those did: a distance that is k times the
# median is taken k to this power times, but at most _MARGIN times.
_POWER, _MARGIN = 0.75, 4
_HOLD = 2  # it lets go when the distance has fallen to one part in so many


def fit_backstop(timeline: Timeline, held_out: Bool, odds: Float64, distance: Float32) -> Backstop:
    """From held-out rows. A few times the distance that a share SHARE * p of normal rows exceed gets the odds that a
    share p do. So the backstop stays within its part at every threshold, and lets go only when the distance has fallen.
    """
    normal = timeline.normal & ~np.isnan(distance)
    shares = np.geomspace(1 - CORE, min(1 / (SHARE * normal.sum()), EDGE), 12)
    calm = normal & ~_with_an_event(timeline, held_out, distance)

    def limits(values: Float32) -> Float64:
        """A build-up that is longer than the horizon is for the risk to time, until its distance is gross."""
        return np.maximum(_far(values[calm], shares), np.minimum(_far(values[normal], shares), np.log(GROSS)))

    lasted = lasting(*_as_one_stream(distance, timeline), SLOW, np.inf, _HOLD, np.zeros(1, np.float32))
    # Short runs cannot show how long a stray lasts.
    runs = len(spans(~np.isnan(distance), timeline.begins)[0])
    # With a lower limit, it would not let go at the edge of normal.
    limit = max(float(np.exp(limits(lasted).max())), _HOLD)
    rise = np.arange(len(shares)) * 1e-6  # each point must lie beyond the one before
    far = np.maximum.accumulate(limits(distance) - rise) + rise
    return Backstop(
        log_distance=far.tolist(),
        odds=np.quantile(odds[normal], 1 - shares).tolist(),
        slope=NO_BACKSTOP.slope,
        hold=_HOLD,
        lasting=Lasting(rows=SLOW, limit=limit) if normal.sum() >= SLOW * runs else None,
    )


def held_in_serving(backstop: Backstop, distance: Float32, timeline: Timeline) -> Float32:
    """The held-out rows' distance, as the backstop would have read it."""
    return held(backstop, *_as_one_stream(distance, timeline), np.zeros((1, 2), np.float32))


def _as_one_stream(distance: Float32, timeline: Timeline) -> tuple[Float32, Int32, UInt8]:
    """With slots and flags. A row without a score stands for a stop."""
    starts = timeline.begins | np.roll(np.isnan(distance), 1) | np.isnan(distance)
    return distance.copy(), np.zeros(len(distance), np.int32), starts * np.uint8(START)


def _far(distance: Float32, shares: Float64) -> Float64:
    """The logarithm of the distance that gets the odds of each share."""
    logs = np.log(distance.astype(np.float64) + 1e-9)
    seen = np.quantile(logs, 1 - SHARE * shares)
    far: Float64 = seen + np.minimum(_POWER * (seen - np.median(logs)), np.log(_MARGIN))
    return far


def _with_an_event(timeline: Timeline, held_out: Bool, distance: Float32) -> Bool:
    """The rows of a build-up longer than the horizon, or of an aftermath: they are far for a good reason.

    None, if that would be most rows.
    """
    eventful = timeline.positive | ~held_out  # the first held-out rows may follow an event
    eventful[timeline.events] = True
    start, stop = spans((distance > 1) | eventful, timeline.begins)
    counts = np.append(0, eventful.cumsum())
    edges = np.zeros(len(distance) + 1, np.int64)
    np.add.at(edges, np.concatenate([start, stop]), np.outer([1, -1], counts[stop] > counts[start]).ravel())
    marked: Bool = edges.cumsum()[:-1] > 0
    return marked if marked[timeline.normal].mean() < 0.5 else np.zeros_like(marked)
