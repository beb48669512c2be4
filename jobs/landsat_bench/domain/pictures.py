"""Chips as people see them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from landsat_bench.domain.bands import REFLECTANCE_GAIN, REFLECTANCE_OFFSET, TRUE_COLOUR

WHITE_REFLECTANCE, GAMMA = 0.3, 1.8
# A chip with more of its values past white than this would lose its detail.
MOST_CLIPPED = 0.1


def true_colour(pixels: NDArray[Any], bands: Sequence[str]) -> NDArray[np.uint8]:
    """Height x width x RGB, with fill in black.

    Chips share one stretch, so that they can be compared. Cloud and snow get one of their own.
    """
    numbers = pixels[[bands.index(band) for band in TRUE_COLOUR]].transpose(1, 2, 0)
    reflectance = numbers * REFLECTANCE_GAIN + REFLECTANCE_OFFSET
    valid = reflectance[numbers.any(axis=2)]
    black, white = 0.0, WHITE_REFLECTANCE
    if np.count_nonzero(valid > white) > MOST_CLIPPED * valid.size:
        darkest, brightest = np.percentile(valid, [1, 99])
        # The margins keep an even cloud grey, apart from both fill and the page.
        margin = 0.1 * (brightest - darkest) + 0.002
        black, white = darkest - margin, brightest + margin
    shares = np.clip((reflectance - black) / (white - black), 0, 1)
    return np.asarray(255 * shares ** (1 / GAMMA)).astype(np.uint8)
