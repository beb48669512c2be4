"""A new model on a few chips, before any long run depends on it."""

import time
from collections.abc import Sequence

import numpy as np

from landsat_bench.config.schema import Config
from landsat_bench.demo.landscape import example_chips
from landsat_bench.domain.arrays import Pixels
from landsat_bench.domain.backbones import Backbone, Scaling
from landsat_bench.embed.encoder import check_finite, encode, make_encoder, stacked
from landsat_bench.errors import BenchError, InputError
from landsat_bench.readers.chips import model_inputs, with_chips
from landsat_bench.readers.runs import find_dataset
from landsat_bench.reduce.problem import is_collapsed
from landsat_bench.storage.store import Store

CHIPS = 16
# Scaled inputs beyond this are nearly always digital numbers that missed their scaling.
PLAUSIBLE_INPUT = 50


def try_model(store: Store, backbone: Backbone, config: Config) -> dict[str, str]:
    """What was found, for a backbone whose weights are in the store."""
    origin, chips = _chips(store, config)
    values = np.concatenate([chip.reshape(len(chip), -1) for chip in chips], axis=1)[
        [config.bands.index(band) for band in backbone.bands]
    ]
    scaling = backbone.scaling or Scaling(
        mean=values.mean(axis=1).tolist(), std=np.maximum(values.std(axis=1), 1).tolist()
    )
    encoder = make_encoder(backbone.model_copy(update={"scaling": scaling}), store, config)
    features = encode(encoder, stacked(chips, backbone, config.bands), lambda _: None)
    check_finite(features, [f"chip {number}" for number in range(len(chips))], backbone)
    started = time.perf_counter()
    # Fewer chips, so that each has other neighbours in its batch.
    again = encode(encoder, stacked(chips[1::2], backbone, config.bands), lambda _: None)
    rate = len(again) / (time.perf_counter() - started)
    if is_collapsed(features):
        raise InputError(
            f"Backbone {backbone.name!r} gives nearly the same features for every chip. Check its"
            " weights and `scaling`."
        )
    if np.linalg.norm(again - features[1::2]) > 0.01 * np.linalg.norm(features):
        raise InputError(
            f"Backbone {backbone.name!r} gives a chip other features in another batch. Turn off its"
            " randomness and batch statistics."
        )
    scaled = np.clip((values.T - scaling.mean) / scaling.std, *(scaling.clip or (-np.inf, np.inf)))
    doubt = " (very large: is `scaling` right?)" if np.abs(scaled).mean() > PLAUSIBLE_INPUT else ""
    network = {
        "input": (
            f"{backbone.input_size} px, values from {scaled.min():.2f} to {scaled.max():.2f}{doubt}"
        ),
        "pooling": backbone.pooling,
    }
    return {
        "chips": f"{len(chips)} {origin}",
        "bands": ", ".join(backbone.bands),
        "weights": f"all loaded from {backbone.weights}" if backbone.weights else "none loaded",
        **({} if backbone.family == "zonal" else network),
        "features": f"{features.shape[1]}, finite, repeatable and not collapsed",
        "speed": f"{rate:.0f} chips/s on {encoder.ran['device']}",
    }


def _chips(store: Store, config: Config) -> tuple[str, Sequence[Pixels]]:
    for dataset in config.datasets:
        try:
            manifest = find_dataset(store, dataset.name, config.edition, None)[1].load_manifest(
                store
            )
        except BenchError:
            continue
        table = with_chips(manifest.read(store, ["status", "split", "pack", "row"]), None)
        if manifest.bands == config.bands and len(table) >= CHIPS:
            chips = model_inputs(store, manifest, table.sample(CHIPS, random_state=0))
            return f"from {dataset.name}", list(chips.values())
    return "simulated, as the store holds none yet", example_chips(CHIPS, len(config.bands))
