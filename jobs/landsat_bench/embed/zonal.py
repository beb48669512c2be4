"""Zonal statistics: the paper's baseline, which needs no torch."""

import numpy as np

from landsat_bench.domain.arrays import Features, Pixels
from landsat_bench.formats.embeddings import ModelSize
from landsat_bench.progress import Advance

CACHE_BYTES = 1 << 18


class ZonalStats:
    """Each band's mean, standard deviation, minimum and maximum. `reduce` standardises them."""

    @property
    def ran(self) -> dict[str, str]:
        return {"device": "cpu", "precision": "float64"}

    def size(self) -> ModelSize:
        return ModelSize(parameters=0, flops=None)

    def __call__(self, chips: Pixels, advance: Advance) -> Features:
        parts = []
        for part in np.array_split(chips, min(len(chips), chips.nbytes // CACHE_BYTES + 1)):
            pixels = part.reshape(*part.shape[:2], -1)
            values = pixels.astype(np.float64)
            mean = values.mean(axis=2)
            values -= mean[..., None]
            std = np.sqrt(np.vecdot(values, values) / values.shape[2])
            parts.append(
                np.concatenate([mean, std, pixels.min(axis=2), pixels.max(axis=2)], axis=1)
            )
        advance(len(chips))
        return np.concatenate(parts).astype(np.float32)
