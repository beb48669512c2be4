"""Between degrees and a projection's coordinates."""

from functools import cache

import numpy as np
from pyproj import CRS, Transformer

from landsat_bench.domain.arrays import Floats


@cache
def projection(source: int | str | CRS, target: int | str | CRS) -> Transformer:
    """With x or the longitude first, whatever order a CRS gives its axes."""
    return Transformer.from_crs(source, target, always_xy=True)


def in_one_piece(lon: Floats, near: Floats | float) -> Floats:
    """The same longitudes, each within 180 degrees of `near`."""
    return np.asarray(lon - 360 * np.round((lon - near) / 360))
