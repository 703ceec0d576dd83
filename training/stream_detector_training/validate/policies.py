"""The alert policy that goes with a threshold."""

import numpy as np

from stream_detector.arrays import Float32
from stream_detector.model.model import Policy
from stream_detector_training.data.limits import CORE

_LOWEST = 1e-30  # scores are shown as multiples of the threshold


def at_share(normal: Float32, share: float) -> float:
    """The lowest of these scores that at most this share of them exceed."""
    return float(np.quantile(normal, 1 - share, method="higher"))


def policy_at(policy: Policy, threshold: float, normal: Float32) -> Policy:
    """`policy` with this threshold. An episode ends halfway down to the scores of calm rows, on a log scale, or
    all the way down if it lingers.
    """
    threshold = max(threshold, _LOWEST)
    calm = min(float(np.quantile(normal, CORE)), threshold) if len(normal) else threshold
    release = calm if policy.linger else np.sqrt(threshold * calm)
    return policy.at(*np.array([threshold, release], np.float32).tolist())
