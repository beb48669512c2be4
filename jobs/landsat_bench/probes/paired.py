"""Whether one backbone's gain over another is real: a paired bootstrap."""

import numpy as np

from landsat_bench.probes.metrics import Metrics, interval

DRAWS = 2000


def paired(one: Metrics, other: Metrics, seed: int) -> dict[str, object]:
    """Both are scored on the same draws of locations, so what they share cancels."""
    gaps = one.resample(
        lambda weights: one.headline(weights) - other.headline(weights), DRAWS, seed
    )
    low, high = interval(gaps)
    against = min(np.count_nonzero(gaps <= 0), np.count_nonzero(gaps >= 0))
    return {
        "first_value": one.headline()[0],
        "second_value": other.headline()[0],
        "difference": one.headline()[0] - other.headline()[0],
        "ci_low": low,
        "ci_high": high,
        "p_value": min(1.0, 2 * (against + 1) / (DRAWS + 1)),
    }
