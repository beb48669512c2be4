"""The `embed` step: one backbone over the blocks of one dataset that it has not yet seen."""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain
from typing import Any, NamedTuple, Protocol

import numpy as np

from landsat_bench.config.schema import Config
from landsat_bench.domain.arrays import Features, Pixels
from landsat_bench.domain.backbones import Backbone
from landsat_bench.embed.zonal import ZonalStats
from landsat_bench.errors import BenchError, InputError
from landsat_bench.formats.blocks import StoredBlock
from landsat_bench.formats.chips import read_block, stacks
from landsat_bench.formats.embeddings import Embeddings, find_embeddings
from landsat_bench.formats.manifest import Manifests
from landsat_bench.formats.plan import open_plan
from landsat_bench.progress import Advance, log, progress
from landsat_bench.storage import objects
from landsat_bench.storage.store import Store

# Small blocks are embedded together, so that a GPU gets full batches.
PACK_BYTES, PACK_CHIPS = 96 << 20, 8192

Stacks = list[tuple[list[int], Pixels]]


class Pack(NamedTuple):
    """Each block's sample ids, and all their chips, ready for the device."""

    ids: dict[StoredBlock, list[str]]
    stacks: Stacks


class Encoder(Protocol):
    def __call__(self, chips: Pixels, advance: Advance) -> Features:
        """Features for chips x bands x height x width."""

    @property
    def ran(self) -> dict[str, str]:
        """What computed the features."""


def embed(plan_uri: str, job: int, *, model: Any = None) -> None:
    """`model` is the module of a backbone that the caller holds in memory."""
    store, plan = open_plan(plan_uri)
    if not 0 <= job < len(plan.jobs):
        raise InputError(f"The plan has {len(plan.jobs)} jobs, so there is no job {job}.")
    dataset, backbone = plan.jobs[job]
    if backbone.unavailable:
        raise BenchError(f"{backbone.name} has no weights: {backbone.unavailable}")
    [embeddings] = find_embeddings(Manifests(store), plan, dataset, [backbone])
    if not (blocks := embeddings.missing()):
        return
    encoder = make_encoder(embeddings.backbone, store, plan.config, model)
    title = f"embed {dataset.name} with {backbone.name}"
    total = sum(blocks.values())
    started = time.monotonic()
    with (
        progress(title, total) as advance,
        ThreadPoolExecutor(1) as reader,
        ThreadPoolExecutor(1) as writer,
    ):
        written: Future[None] = writer.submit(lambda: None)
        packs = _packs(store, blocks, backbone, plan.config.bands)
        upcoming: Future[Pack | None] = reader.submit(next, packs, None)
        # Reading the next pack and writing the last one both overlap this one's compute.
        while pack := upcoming.result():
            upcoming = reader.submit(next, packs, None)
            features = encode(encoder, pack.stacks, advance)
            check_finite(features, list(chain(*pack.ids.values())), backbone)
            written.result()
            written = writer.submit(_save, store, embeddings, pack.ids, features, encoder.ran)
        written.result()
    rate = total / (time.monotonic() - started)
    log.info(
        "%s: %.0f chips/s on %s in %s", title, rate, encoder.ran["device"], encoder.ran["precision"]
    )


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
        for rows, stack in stacks(chips, most_bytes=PACK_BYTES)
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


def _packs(
    store: Store, blocks: dict[StoredBlock, int], backbone: Backbone, bands: Sequence[str]
) -> Iterator[Pack]:
    sizes = {
        entry.name: entry.size for folder in ("chips", "resized") for entry in store.entries(folder)
    }

    def read(group: list[StoredBlock]) -> Pack:
        held = objects.in_threads(lambda block: read_block(store, block.model_input), group)
        chips = [chip for block in held for chip in block.values()]
        return Pack(dict(zip(group, map(list, held), strict=True)), stacked(chips, backbone, bands))

    group: list[StoredBlock] = []
    filled = 0.0
    for block, chips in blocks.items():
        share = max(sizes.get(block.model_input, 0) / PACK_BYTES, chips / PACK_CHIPS)
        if group and filled + share > 1:
            yield read(group)
            group, filled = [], 0
        group.append(block)
        filled += share
    yield read(group)


def _save(
    store: Store,
    embeddings: Embeddings,
    ids: dict[StoredBlock, list[str]],
    features: Features,
    ran: dict[str, str],
) -> None:
    parts = dict(
        zip(ids, np.split(features, np.cumsum(list(map(len, ids.values())))[:-1]), strict=True)
    )
    objects.in_threads(
        lambda block: embeddings.save(store, block, ids[block], parts[block], ran), ids
    )
