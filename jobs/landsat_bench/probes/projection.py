"""Features in two dimensions, for people to look at."""

import numpy as np
import scipy.linalg

from landsat_bench.domain.arrays import Floats, Indices, Matrix

MOST_POINTS = 600


def plane_rows(count: int) -> Indices:
    """The rows to show, which are the same for every model."""
    return np.sort(np.random.default_rng(0).permutation(count)[:MOST_POINTS])


def principal_plane(features: Matrix) -> Floats:
    """A few rows on their first two principal axes, each stretched to run from 0 to 1."""
    centred = features - np.median(features, axis=0).astype(np.float64)
    # One cloudy chip would take an axis for itself, so the farthest rows are drawn in.
    lengths = np.linalg.norm(centred, axis=1, keepdims=True)
    if reach := np.quantile(lengths, 0.9):
        centred *= reach / np.maximum(lengths, reach)
    centred -= centred.mean(axis=0)
    last = len(centred) - 1
    spread, axes = scipy.linalg.eigh(centred @ centred.T, subset_by_index=[max(last - 1, 0), last])
    plane = np.full((len(centred), 2), 0.5)
    for number, (size, axis) in enumerate(zip(spread[::-1], axes.T[::-1], strict=True)):
        if size > 1e-10 * spread[-1]:
            # An axis has no sign of its own, and solvers differ in the one that they give.
            axis = axis * np.sign(axis[np.abs(axis).argmax()])
            plane[:, number] = (axis - axis.min()) / np.ptp(axis)
    return plane
