"""Whether one backbone's gain over another is real: a paired bootstrap."""

import numpy as np

from landsat_bench.probes.metrics import Metrics, interval

DRAWS = 2000


def paired(one: Metrics, other: Metrics, metric: str, seed: int) -> dict[str, object]:
    """Both are scored on the same draws of locations, so what they share cancels."""
    gaps = (one.resample([metric], DRAWS, seed) - other.resample([metric], DRAWS, seed))[0]
    low, high = interval(gaps)
    against = min(np.count_nonzero(gaps <= 0), np.count_nonzero(gaps >= 0))
    return {
        "first_value": one.values([metric])[0],
        "second_value": other.values([metric])[0],
        "difference": one.values([metric])[0] - other.values([metric])[0],
        "ci_low": low,
        "ci_high": high,
        "p_value": min(1.0, 2 * (against + 1) / (DRAWS + 1)),
    }
