"""Names for the arrays that are passed around."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Indices = NDArray[np.intp]
Hashes = NDArray[np.uint64]
Days = NDArray[np.datetime64]
# Bands x height x width, or a stack of such chips.
Pixels = NDArray[np.uint16]
# A row for each chip, as it is stored.
Features = NDArray[np.float32]
# Rows of either precision.
Matrix = NDArray[np.floating[Any]]
# Rows x classes.
Truth = NDArray[np.bool_]

# NumPy adds only numbers with a unit to dates.
DAY = np.timedelta64(1, "D")
