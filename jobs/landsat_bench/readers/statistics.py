"""Band statistics for other pixels than those that the models read, which a manifest describes."""

from collections.abc import Callable, Iterable

import numpy as np
import pandas as pd

from landsat_bench.domain.arrays import Floats, Matrix, Pixels
from landsat_bench.domain.backbones import Scaling
from landsat_bench.domain.pixels import band_sums, mean_and_variance
from landsat_bench.formats.manifest import Manifest
from landsat_bench.readers.chips import model_inputs
from landsat_bench.storage.store import Store

# These bound the time that it takes to open a dataset to a few seconds.
MOST_CHIPS, MOST_PIXELS, LEAST_CHIPS = 2048, 1 << 25, 8


def measure(
    store: Store,
    manifest: Manifest,
    train: pd.DataFrame,
    side: int | None,
    convert: Callable[[Pixels], Matrix],
) -> Scaling:
    """Of these rows' native chips, once they are converted to `side` pixels, if that is given.

    Of many chips, a seeded sample tells only how far they are from the manifest's statistics.
    That leaves out nearly all of the sample's luck.
    """
    pixels = max((train["height"] * train["width"]).mean(), (side or 0) ** 2)
    count = int(np.clip(MOST_PIXELS / pixels, LEAST_CHIPS, MOST_CHIPS))
    rows = train.sample(min(count, len(train)), random_state=0).sort_values(["pack", "row"])
    # A few at a time, because one chip may have hundreds of megabytes.
    step = int(max(MOST_PIXELS / LEAST_CHIPS / pixels, 1))
    parts = (rows[first : first + step] for first in range(0, len(rows), step))
    chips = (
        chip for part in parts for chip in model_inputs(store, manifest, part, native=True).values()
    )
    mean, variance = _measured(map(convert, chips))
    if len(rows) < len(train):
        copies = model_inputs(store, manifest, rows).values()
        their_mean, their_variance = _measured(copies)
        mean += manifest.train_mean - their_mean
        variance += np.square(manifest.train_std) - their_variance
    # A constant band has nothing to scale.
    return Scaling(mean=mean.tolist(), std=np.sqrt(np.where(variance > 1e-3, variance, 1)).tolist())


def _measured(chips: Iterable[Pixels | Matrix]) -> tuple[Floats, Floats]:
    return mean_and_variance(np.concatenate([band_sums(chip[None]) for chip in chips], axis=1))
