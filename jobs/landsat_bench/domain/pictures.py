"""Chips as people see them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from landsat_bench.domain.bands import REFLECTANCE_GAIN, REFLECTANCE_OFFSET, TRUE_COLOUR

WHITE_REFLECTANCE, GAMMA = 0.3, 1.8


def true_colour(pixels: NDArray[Any], bands: Sequence[str]) -> NDArray[np.uint8]:
    """Height x width x RGB. One stretch for all chips, so that they can be compared."""
    reflectance = (
        pixels[[bands.index(band) for band in TRUE_COLOUR]] * REFLECTANCE_GAIN + REFLECTANCE_OFFSET
    )
    return (
        np.asarray(255 * np.clip(reflectance / WHITE_REFLECTANCE, 0, 1) ** (1 / GAMMA))
        .astype(np.uint8)
        .transpose(1, 2, 0)
    )
