"""The `embed` step: one backbone over the chips of one dataset that it has not yet seen."""

import re
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from landsat_bench.domain.arrays import Hashes, Pixels
from landsat_bench.domain.backbones import FETCH_FAULT, Backbone
from landsat_bench.embed.encoder import Encoder, Stacks, check_finite, encode, make_encoder, stacked
from landsat_bench.errors import BenchError, InputError
from landsat_bench.formats.chip_keys import first_positions
from landsat_bench.formats.chips import read_pack
from landsat_bench.formats.embeddings import save_embeddings
from landsat_bench.formats.manifest import Manifest
from landsat_bench.formats.plan import Plan
from landsat_bench.formats.steps import FactoryCheck, Failure, Sealed
from landsat_bench.progress import Advance, log, progress
from landsat_bench.readers.embeddings import Embeddings, scaled
from landsat_bench.storage import objects
from landsat_bench.storage.network import redact
from landsat_bench.storage.store import Store

# Small packs are embedded together, so that a GPU gets full batches and objects are few.
GROUP_BYTES, GROUP_CHIPS = 96 << 20, 8192
LONGEST_CAUSE = 500


class Group(NamedTuple):
    """Chips that are embedded and stored together, ready for the device."""

    ids: list[str]
    contents: Hashes
    stacks: Stacks


def embed(store: Store, plan: Plan, job: int, *, model: Any = None) -> None:
    """`model` is the module of a backbone that the caller holds in memory."""
    if not 0 <= job < len(plan.jobs):
        raise InputError(f"The plan has {len(plan.jobs)} jobs, so there is no job {job}.")
    try:
        _run_job(store, plan, job, model)
    except Exception as error:
        with suppress(BenchError, OSError):  # The store may be what failed.
            Failure(message=_explained(error)).record(store, plan, job)
        raise


def _explained(error: Exception) -> str:
    message = str(error)
    if not isinstance(error, BenchError):
        message = (
            f"{type(error).__name__}: {message[:LONGEST_CAUSE].rstrip('.')}. The log has the"
            " traceback. Mend the model, and try it with `landsat-bench check`."
        )
    # A user's own error may quote a signed URL.
    return re.sub(r"\w+://[^\s\[\]]+", lambda url: redact(url[0]), message)


def _run_job(store: Store, plan: Plan, job: int, model: Any) -> None:
    dataset, backbone = plan.jobs[job]
    if backbone.unavailable:
        raise BenchError(f"{backbone.name} has no weights: {backbone.unavailable}")
    if backbone.family != "zonal":
        from landsat_bench.embed.device import pick_device

        pick_device(plan.config.device)  # Before any chip or weight is read.
    manifests = Sealed.require(store, plan).load_manifests(store, dataset)
    backbone, config = scaled(backbone, manifests), plan.config

    encoder: Encoder | None = None
    references, trust_old = [], None
    if backbone.family == "factory":
        from landsat_bench.embed.factory_check import Factory

        factory = Factory(store, backbone, config, manifests)
        encoder, references, trust_old = factory.network, factory.references(), factory.made
    embeddings = Embeddings(store, backbone, config.precision, references)

    # Every survey comes first, because a factory is checked with its model as it was built.
    todo = [
        (manifest, *embeddings.survey(manifest.read_contents(store), trust_old=trust_old))
        for manifest in manifests
        if not embeddings.find_set(manifest)
    ]
    if backbone.family != "zonal" and not embeddings.find_size():
        encoder = encoder or make_encoder(backbone, store, config, model)
        embeddings.save_size(encoder.size())
    for manifest, names, lacking in todo:
        if len(lacking):
            encoder = encoder or make_encoder(backbone, store, config, model)
            title = f"embed {dataset.name} with {backbone.name}"
            groups = _groups(store, manifest, lacking, backbone)
            with progress(title, len(lacking)) as advance:
                started = time.monotonic()
                names += _embed(store, embeddings.key, backbone, encoder, groups, advance)
            rate, ran = len(lacking) / (time.monotonic() - started), encoder.ran
            log.info("%s: %.0f chips/s on %s in %s", title, rate, ran["device"], ran["precision"])
        embeddings.save_set(manifest, names)
    if references:
        FactoryCheck(reference=references[0]).record(store, plan, job)


def _embed(
    store: Store,
    key: str,
    backbone: Backbone,
    encoder: Encoder,
    groups: Iterator[Group],
    advance: Advance,
) -> list[str]:
    """Reading the next group and writing the last one both overlap this one's compute."""
    about = backbone.model_dump(mode="json", exclude={"name", "weights", "sha256", *FETCH_FAULT})
    written: list[Future[str]] = []
    with ThreadPoolExecutor(1) as reader, ThreadPoolExecutor(1) as writer:
        upcoming: Future[Group | None] = reader.submit(next, groups, None)
        while group := upcoming.result():
            upcoming = reader.submit(next, groups, None)
            features = encode(encoder, group.stacks, advance)
            check_finite(features, group.ids, backbone)
            if written:
                written[-1].result()
            written.append(
                writer.submit(
                    save_embeddings,
                    store,
                    key,
                    group.ids,
                    group.contents,
                    features,
                    model=about,
                    ran=encoder.ran,
                )
            )
    return [name.result() for name in written]


def _groups(
    store: Store, manifest: Manifest, contents: Hashes, backbone: Backbone
) -> Iterator[Group]:
    table = manifest.read_arrow(store, ["id", "pack", "row", "content"])
    table = table.take(first_positions(contents, table["content"].to_numpy()))
    table = table.sort_by([("pack", "ascending"), ("row", "ascending")])
    packs, firsts, counts = np.unique(
        table["pack"].to_numpy(), return_index=True, return_counts=True
    )
    names = [manifest.packs[pack].model_input(native=backbone.reads_native) for pack in packs]
    sizes = {
        entry.name: entry.size for folder in ("chips", "resized") for entry in store.entries(folder)
    }

    def read_one(number: int) -> list[Pixels]:
        held = read_pack(store, names[number])
        return [
            held[name] for name in table["id"].slice(firsts[number], counts[number]).to_pylist()
        ]

    def read(members: list[int]) -> Group:
        chips = list(chain(*objects.in_threads(read_one, members)))
        rows = table.slice(firsts[members[0]], len(chips))
        ready = stacked(chips, backbone, manifest.bands)
        return Group(rows["id"].to_pylist(), rows["content"].to_numpy(), ready)

    members: list[int] = []
    filled = 0.0
    for number, name in enumerate(names):
        share = max(sizes.get(name, 0) / GROUP_BYTES, counts[number] / GROUP_CHIPS)
        if members and filled + share > 1:
            yield read(members)
            members, filled = [], 0
        members.append(number)
        filled += share
    yield read(members)
