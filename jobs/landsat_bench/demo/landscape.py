"""A made-up landscape of fields, and how a satellite would see it on a day."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from landsat_bench.domain.arrays import Pixels
from landsat_bench.domain.bands import REFLECTANCE_GAIN, REFLECTANCE_OFFSET

# Reflectance in percent for SR_B1 to SR_B7, then a stand-in for ST_B10, and how rough the cover is.
COVERS = {
    "crops": ([3, 4, 8, 7, 36, 22, 12, 95], 0.10),
    "forest": ([2, 2, 5, 3, 30, 14, 6, 90], 0.20),
    "grass": ([3, 4, 8, 6, 32, 24, 12, 96], 0.06),
    "town": ([8, 9, 12, 13, 22, 22, 18, 99], 0.40),
    "water": ([3, 4, 5, 3, 2, 1, 1, 85], 0.02),
}
FIELD_PIXELS = 34


def smooth_noise(random: np.random.Generator, side: int, scale: int) -> NDArray[np.float32]:
    coarse = random.standard_normal((side // scale + 2,) * 2, np.float32)
    return np.asarray(Image.fromarray(coarse).resize((side, side), Image.Resampling.BICUBIC))


class Landscape:
    def __init__(self, side: int, seed: int = 0) -> None:
        random = np.random.default_rng(seed)
        count = side // FIELD_PIXELS + 3
        row, column = (
            np.clip(axis + 7 * smooth_noise(random, side, 40), 0, side) // FIELD_PIXELS
            for axis in np.indices((side, side))
        )
        self._field = (row * count + column).astype(int)
        self._fields = count**2
        self.cover = random.integers(len(COVERS), size=self._fields)[self._field]

    def see(
        self, random: np.random.Generator, cloud: float = 0
    ) -> tuple[Pixels, NDArray[np.bool_]]:
        """Eight bands of digital numbers, and where the clouds are."""
        spectra, roughness = (
            np.array(values, np.float32) for values in zip(*COVERS.values(), strict=True)
        )
        side = len(self.cover)
        vigour = (
            1
            + 0.12 * np.random.default_rng(1).standard_normal((8, self._fields))
            + 0.06 * random.standard_normal((8, self._fields))
        )
        reflectance = spectra.T[:, self.cover] / 100 * vigour[:, self._field]
        reflectance *= 1 + roughness[self.cover] * random.standard_normal((side, side))
        vapour = smooth_noise(random, side, 48)
        cloudy = vapour > np.quantile(vapour, 1 - cloud)
        reflectance[:7, cloudy] = 0.55
        return (
            np.clip((reflectance - REFLECTANCE_OFFSET) / REFLECTANCE_GAIN, 1, 65455).astype(
                np.uint16
            ),
            cloudy,
        )


def example_chips(count: int, bands: int, side: int = 40) -> list[Pixels]:
    pixels, _ = Landscape(count * side).see(np.random.default_rng(0))
    return [
        pixels[:bands, first : first + side, first : first + side]
        for first in range(0, count * side, side)
    ]
