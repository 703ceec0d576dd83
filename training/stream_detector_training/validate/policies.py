"""The alert policy that goes with a threshold."""

import numpy as np

from stream_detector.arrays import Float32
from stream_detector.model.model import Policy

_CALM = 0.9  # the quantile of normal scores
_LOWEST = 1e-30  # scores are shown as multiples of the threshold


def at_share(normal: Float32, share: float) -> float:
    """The lowest of these scores that at most this share of them exceed."""
    return float(np.quantile(normal, 1 - share, method="higher"))


def policy_at(policy: Policy, threshold: float, normal: Float32) -> Policy:
    """`policy` with this threshold. An episode ends halfway down from it to the scores of calm normal rows."""
    threshold = max(threshold, _LOWEST)
    calm = min(float(np.quantile(normal, _CALM)), threshold) if len(normal) else threshold
    levels = np.array([threshold, (threshold + calm) / 2], np.float32).tolist()
    return policy.model_copy(update=dict(zip(("threshold", "release"), levels, strict=True)))
