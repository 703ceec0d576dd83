"""Learning how each channel moves within a stream, which the reference and the signals need."""

from typing import NamedTuple

import numpy as np
from scipy import stats

from stream_detector.arrays import Bool, Float32, Float64
from stream_detector.model.score.curves import Curves
from stream_detector.model.score.features import NOW, Features, FeaturesSpec, ScaledRows
from stream_detector.model.score.reference import GAP, ReferenceSpec
from stream_detector.model.score.signals.residual import Residual
from stream_detector.model.score.signals.shift import Shift
from stream_detector_training.data.limits import CLEAR, CORE, FLOOR, NEXT_STEP, RARE
from stream_detector_training.data.sample import thinned
from stream_detector_training.fit.channels import Scaled
from stream_detector_training.fit.curves import lagged
from stream_detector_training.fit.moments import (
    Fitted,
    about_stream_means,
    second_moments,
    single_precision,
    stream_means,
    whitening,
)

_NEW_MACHINE = 4  # its offset may vary this much more than those in training, as a factor on the variance
_BEYOND = 0.25  # of its usual range: how far outside it a curve or the network is still trusted
_DEVIATIONS_IN_MEDIAN = stats.halfnorm.median()  # the median size of a standard normal value


class Habits(NamedTuple):
    arrays: Fitted
    floor: Float64  # (channels,) the least that each is taken to vary
    doubt: (
        Float64  # (channels, channels) the covariance of a settled reference's error; zeros if none settles
    )


def fit_habits(spec: FeaturesSpec, rows: ScaledRows, scaled: Scaled, known: Fitted) -> Habits:
    """`known` has the arrays that are fitted already, and so has the result."""
    at, k = thinned(np.flatnonzero(scaled.calm)), rows.values.shape[1]
    values = rows.values[at].astype(np.float64)
    if not spec.reference:
        bulk = np.subtract(*np.quantile(values, [CORE, 1 - CORE], axis=0))
        # One rare value in a column that is mostly constant makes no outlier.
        floor = np.where(bulk > 0, 0.1 * np.minimum(bulk, 1), 0.5)
        return Habits(known | _expectation(values, floor), floor, np.zeros((k, k)))
    spread = (about_stream_means(values, rows.slots[at]) if spec.reference.settles else values).std(axis=0)
    # A constant may have been near the end of its step, so the next one means nothing and any other means much.
    # One that is 0 may be a flag or a count of faults: a 1 is a clear change, if it lasts.
    constant = spread <= 1e-6
    noise, spread = (
        np.where(constant, (scaled.channels.centre[scaled.channels.watched] == 0) / CLEAR, scaled.resolution),
        np.maximum(np.where(constant, 1, spread), scaled.resolution),
    )
    floor, doubt = np.hypot(FLOOR * spread, noise), _reference_doubt(rows, scaled.calm, spec.reference.rows)
    arrays = (
        known | _reference(spec.reference, rows, scaled.calm, spread, doubt) | _expectation(values, floor)
    )
    arrays["reference/deadband"] = NEXT_STEP * scaled.resolution * constant
    low, high = np.quantile(values, [RARE, 1 - RARE], axis=0)
    arrays["residual/range"] = np.array([low, high]) + _BEYOND * np.outer(
        [-1, 1], np.maximum(high - low, floor)
    )
    for signal in (signal for signal in spec.signals if isinstance(signal, Residual)):
        residuals = rows.residuals[at]
        if signal.knots:
            curves = Curves(known, signal.name, signal.knots, (1 + len(signal.lags)) * k, k)
            residuals = rows.values[at] - curves(lagged(rows, signal.lags)[0][at])
        sizes = abs(about_stream_means(residuals, rows.slots[at]))
        limit = CLEAR * np.hypot(np.median(sizes, axis=0) / _DEVIATIONS_IN_MEDIAN, floor)
        arrays[f"{signal.name}/sizes"] = np.array([np.minimum(sizes, limit).mean(axis=0), limit])
    # A first pass, in which each slow level follows freely, shows how far a channel usually is from it.
    shifts = [signal.name for signal in spec.signals if isinstance(signal, Shift)]
    arrays |= {f"{name}/tolerance": np.full(k, np.finfo(np.float32).max) for name in shifts}
    features = Features(spec, single_precision(arrays), k, rows.contexts.shape[1], 0)
    signals = features.compute(rows, empty_signals(rows, features))[0][at]
    for name in shifts:
        arrays[f"{name}/tolerance"] = _tolerance(
            features.block(signals, name).astype(np.float64), floor, scaled.present
        )
    now = features.block(signals, NOW).astype(np.float64)
    arrays |= _expectation(now, floor)
    return Habits(single_precision(arrays), floor, doubt * spec.reference.settles)


def empty_signals(rows: ScaledRows, features: Features) -> Float32:
    """The state of streams that have had no row, with a last column for the distance's memory."""
    return np.zeros((rows.slots.max(initial=0) + 1, features.state_width + 1), np.float32)


def _reference(spec: ReferenceSpec, rows: ScaledRows, calm: Bool, spread: Float64, doubt: Float64) -> Fitted:
    """A settled mean is the machine's offset plus an error. Bayes' rule says how much of it is the error."""
    later, values = thinned(np.flatnonzero(calm & (rows.flags & GAP == 0))), rows.values[calm]
    offsets = np.diag(_NEW_MACHINE * stream_means(values, rows.slots[calm])[0].var(axis=0) * spec.settles)
    standardise = whitening(doubt + offsets, FLOOR * spread / np.sqrt(spec.rows))
    low, high = values.min(axis=0), values.max(axis=0)
    margin = np.maximum(high - low, CLEAR * spread)
    return {
        "reference/spread": spread,
        "reference/step": abs(rows.values[later] - rows.values[later - 1]).sum(axis=0) / max(len(later), 1),
        "reference/fleet_range": np.array([low - margin, high + margin]),
        "reference/standardise": standardise,
        "reference/load_part": standardise.T @ doubt,
        "known/id": np.zeros(0, np.uint64),
        "known/until": np.zeros(0, np.int64),
        "known/reference": np.zeros((0, len(spread))),
    }


def _tolerance(shift: Float64, floor: Float64, present: Float64) -> Float64:
    """Channels that move with one load must follow it together, or the shift would break their relation. So these
    follow any shift that the history shows, as at the start of a weekend.
    """
    whiten, usual = whitening(second_moments(shift), floor), shift.std(axis=0) + floor
    move_together = usual * np.linalg.norm(whiten, axis=1) > CLEAR / 2
    most = CLEAR / 2 * np.quantile(abs(shift), 1 - RARE, axis=0)
    tolerance: Float64 = np.maximum(CLEAR / 2 * usual / np.sqrt(present), most * move_together)
    return tolerance


def _reference_doubt(rows: ScaledRows, calm: Bool, settling: int) -> Float64:
    """The covariance of a reference's error: how the mean of a settling period differs from its stream's."""
    centred = about_stream_means(rows.values[calm], rows.slots[calm])
    length = min(settling, len(centred))
    means = centred[: len(centred) // length * length].reshape(-1, length, centred.shape[1]).mean(axis=1)
    # With fewer periods than channels their covariance is singular, so add the rows' noise.
    return second_moments(means) + second_moments(centred[thinned(np.arange(len(centred)))]) / settling


def _expectation(now: Float64, floor: Float64) -> Fitted:
    """Each channel's regression on the others, from the inverse of their covariance."""
    whiten = whitening(second_moments(now), floor)
    precision = whiten @ whiten.T
    from_others, usual = (
        np.eye(len(precision)) - precision / precision.diagonal(),
        np.quantile(now, [RARE, 1 - RARE], axis=0),
    )
    return single_precision({"expected/from_others": from_others, "expected/range": usual})
