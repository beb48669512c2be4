"""Arithmetic on chips: the small copy of a large one, band sums, and stacks of one shape."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from landsat_bench.domain.arrays import Floats, Matrix, Pixels

LARGE_CHIP = 448
RESIZED_SIDE = 224
# Sentinel-2's grid puts centres exactly between two pixels, so rounding noise must not decide.
SLACK_PIXELS = 1e-4


def resize(chip: Pixels, side: int = RESIZED_SIDE) -> Pixels:
    """Bilinear with antialiasing, as in torch, which this step does not have."""
    bands, height, width = chip.shape
    shorter = np.empty((bands, side, width), np.float32)
    for outputs, inputs, weights in _filter(height, side):
        shorter[:, outputs] = weights @ chip[:, inputs].astype(np.float32)
    resized = np.empty((bands, side, side), np.float32)
    for outputs, inputs, weights in _filter(width, side):
        resized[:, :, outputs] = shorter[:, :, inputs] @ weights.T
    return np.asarray(np.rint(resized, out=resized), np.uint16)


@lru_cache(512)
def _filter(size: int, side: int) -> list[tuple[slice, slice, NDArray[np.float32]]]:
    """The triangle filter's matrix, as the small blocks along its diagonal."""
    scale = size / side
    centres = (np.arange(side) + 0.5) * scale
    triangle = np.maximum(1 - np.abs(np.arange(size) + 0.5 - centres[:, None]) / max(scale, 1), 0)
    matrix = (triangle / triangle.sum(axis=1, keepdims=True)).astype(np.float32)
    blocks = []
    for outputs in (slice(first, first + 8) for first in range(0, side, 8)):
        first, last = np.flatnonzero(matrix[outputs].any(axis=0))[[0, -1]]
        blocks.append((outputs, slice(first, last + 1), matrix[outputs, first : last + 1].copy()))
    return blocks


def moments(pixels: Sequence[Pixels | None], bands: int) -> dict[str, Floats]:
    """Sums of what the models read, so that `seal` gets any split's statistics without pixels."""
    count, total, squares = (np.zeros((len(pixels), bands)) for _ in range(3))
    for rows, stack in stacks(pixels, most_bytes=1 << 18):
        count[rows], total[rows], squares[rows] = band_sums(stack)
    return {"band_count": count, "band_sum": total, "band_squares": squares}


def band_sums(stack: Pixels | Matrix) -> tuple[Floats, Floats, Floats]:
    """For each chip and band: the count of its pixels, their sum, and the sum of their squares."""
    values = stack.reshape(*stack.shape[:2], -1).astype(np.float64)
    total = np.einsum("ijk->ij", values)
    return np.full_like(total, values.shape[2]), total, np.vecdot(values, values)


def mean_and_variance(sums: Iterable[Floats]) -> tuple[Floats, Floats]:
    """Of each band, over all the chips whose `band_sums` these are."""
    count, total, squares = (by_chip.sum(axis=0) for by_chip in sums)
    count = np.maximum(count, 1)
    mean = total / count
    return mean, np.maximum(squares / count - mean**2, 0)


def stacks(
    pixels: Sequence[Pixels | None], *, most_bytes: int
) -> Iterator[tuple[list[int], Pixels]]:
    """Chips of one shape as one array, with their positions in `pixels`."""
    by_shape = defaultdict(list)
    for row, chip in enumerate(pixels):
        if chip is not None:
            by_shape[chip.shape].append((row, chip))
    for group in by_shape.values():
        most = max(1, most_bytes // group[0][1].nbytes)
        for first in range(0, len(group), most):
            part = group[first : first + most]
            yield [row for row, _ in part], np.array([chip for _, chip in part])
