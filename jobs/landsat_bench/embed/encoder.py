"""What turns chips of any sizes into features, whichever kind of backbone it is."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from landsat_bench.config.schema import Config
from landsat_bench.domain.arrays import Features, Pixels
from landsat_bench.domain.backbones import Backbone
from landsat_bench.domain.pixels import stacks
from landsat_bench.embed.zonal import ZonalStats
from landsat_bench.errors import InputError
from landsat_bench.formats.embeddings import ModelSize
from landsat_bench.progress import Advance
from landsat_bench.storage.store import Store

STACK_BYTES = 96 << 20

Stacks = list[tuple[list[int], Pixels]]


class Encoder(Protocol):
    def __call__(self, chips: Pixels, advance: Advance) -> Features:
        """Features for chips x bands x height x width."""

    @property
    def ran(self) -> dict[str, str]:
        """What computed the features."""

    def size(self) -> ModelSize: ...


def make_encoder(backbone: Backbone, store: Store, config: Config, model: Any = None) -> Encoder:
    if backbone.family == "zonal":
        return ZonalStats()
    from landsat_bench.embed.inference import Network
    from landsat_bench.embed.models import build

    return Network(build(backbone, store) if model is None else model, backbone, config)


def stacked(chips: Sequence[Pixels], backbone: Backbone, stored_bands: Sequence[str]) -> Stacks:
    """Chips of any sizes as arrays of one size each, in the backbone's bands."""
    layers = [stored_bands.index(band) for band in backbone.bands]
    as_stored = layers == list(range(len(stored_bands)))
    return [
        (rows, stack if as_stored else stack[:, layers])
        for rows, stack in stacks(chips, most_bytes=STACK_BYTES)
    ]


def encode(encoder: Encoder, parts: Stacks, advance: Advance) -> Features:
    """Features in the order that the chips had."""
    order = np.argsort([row for rows, _ in parts for row in rows])
    return np.concatenate([encoder(stack, advance) for _, stack in parts])[order]


def check_finite(features: Features, ids: Sequence[str], backbone: Backbone) -> None:
    if not (finite := np.isfinite(features).all(axis=1)).all():
        raise InputError(
            f"Backbone {backbone.name!r} gave NaN or infinity for {(~finite).sum()} chips, such as"
            f" {ids[int(finite.argmin())]!r}. Check its weights and `scaling`, or set `precision:"
            " float32`."
        )
