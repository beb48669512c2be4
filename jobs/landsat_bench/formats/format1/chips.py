"""Format 1's blocks, as verdicts that point at their pixels."""

import json
import re
from collections.abc import Iterator
from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from landsat_bench.config.schema import Config
from landsat_bench.domain import identity
from landsat_bench.domain.arrays import Hashes
from landsat_bench.domain.editions import Edition
from landsat_bench.domain.identity import FINGERPRINT_PART
from landsat_bench.domain.product import has_our_pixels, name_objection
from landsat_bench.domain.rules import NEVER, Rules
from landsat_bench.formats.chip_keys import hash_rows, read_targets, target_keys
from landsat_bench.formats.chips import PROVENANCE, ChipFiles
from landsat_bench.formats.format1.contents import contents_of
from landsat_bench.formats.format1.keys import is_as_released
from landsat_bench.formats.format1.store import Fields, OldStore
from landsat_bench.formats.manifest import Manifest
from landsat_bench.formats.packs import MOMENTS, VERDICT
from landsat_bench.storage import files, parquet
from landsat_bench.storage.keys import digest_of, key_of, make_key, short_hash
from landsat_bench.storage.store import Store

_FIRM = re.compile(r"(.+): (under 80% valid|the chip is too cloudy|\w+ is not listed)")
_BANDS = tuple(f"SR_B{number}" for number in range(1, 8))
# The first step that the narrowest search did not serve.
_WIDER_SEARCH = 2


def adoptable(
    store: Store,
    scope: str,
    column: str,
    wanted: Hashes,
    known: Hashes,
    config: Config,
    sha256: str | None,
) -> Iterator[pa.Table]:
    """A verdict for each of the `wanted` keys or targets that format 1 has a chip for.

    `sha256` is that of the config's catalogue file. A chip from such a file gets a key that no
    run asks for, so that `acquire` holds it against the file and the imagery as they are now.
    Another file's chips are taken only for what is not `known` from some current verdict.
    """
    if not is_as_released("chips"):
        return
    old = OldStore(store)
    uses = [
        (plan, dataset, edition, layout)
        for plan in old.plans.values()
        for dataset in plan["datasets"]
        for edition, layout in old.layouts(plan, dataset).items()
        if not dataset["published"]
        and old.holds(dataset["samples"])
        and _scope(plan, dataset, edition) == scope
    ]
    uses.sort(key=lambda use: not _has_catalog(use[0], config, sha256))
    first_day: dict[str, date] = {}
    for plan, _, _, layout in uses:
        for key in (planned["key"] for planned in old.read(layout)["blocks"]):
            day = date.fromisoformat(plan["as_of"])
            first_day[key] = min(day, first_day.get(key, day))

    lacking, seen = set(wanted.tolist()), set[str]()
    for plan, dataset, edition, layout in uses:
        blocks = {name: block for name, block in old.blocks(layout).items() if name not in seen}
        if not _has_catalog(plan, config, sha256):
            lacking.difference_update(known.tolist())
        if not blocks or not lacking:
            continue
        seen.update(blocks)
        targets, hashes = _targets(store, plan, dataset, edition)
        if column == "target" and lacking.isdisjoint(hashes.tolist()):
            continue
        ids = pd.Index(targets["id"].to_numpy(), dtype=object)
        for name, block in blocks.items():
            provenance = parquet.load_table(store, name)
            rows = ids.get_indexer(pd.Index(provenance["id"].to_numpy(), dtype=object))
            keys, settled = hashes[rows], np.zeros(len(rows), bool)
            if config.catalog.is_static:
                keys = keys ^ _block_hash(name)
            else:
                looked = first_day[key_of(block.chips)]
                rules = _rules(plan, dataset, edition)
                settled = _settled(provenance, targets.take(rows), rules, looked)
            suspect = _is_suspect(provenance)
            table = _verdicts(provenance, block, keys, hashes[rows], settled & ~suspect)
            # Without its scene's fingerprint, a chip is read again.
            scenes = pc.if_else(suspect, None, table["scene"])
            table = table.set_column(table.column_names.index("scene"), "scene", scenes)
            if not _has_catalog(plan, config, sha256):
                # A rejected scene is known by its id alone, which another catalogue may reuse.
                position = table.column_names.index("rejected")
                table = table.set_column(position, "rejected", pa.nulls(len(table), pa.string()))
            yield from _take_wanted(table, provenance, column, lacking)


def adoptable_published(
    store: Store, scope: str, wanted: Hashes, fingerprint: object, bands: tuple[str, ...]
) -> Iterator[pa.Table]:
    """The same for chips that were imported from an archive with this format-1 fingerprint."""
    if not is_as_released("chips", "source"):
        return
    old, origin = OldStore(store), make_key("published", fingerprint, bands)
    lacking = set(wanted.tolist())
    layouts = {
        dataset["layout"]
        for plan in old.plans.values()
        for dataset in plan["datasets"]
        if key_of(dataset["layout"]) == make_key(origin, digest_of(dataset["samples"]))
    }
    for layout in sorted(filter(old.holds, layouts)):
        for name, block in old.blocks(layout).items():
            provenance = parquet.load_table(store, name)
            keys = hash_rows(scope, [], [provenance["id"]])
            table = _verdicts(provenance, block, keys, keys, np.ones(len(keys), bool))
            yield from _take_wanted(table, provenance, "key", lacking)


def keys_from_file(
    store: Store, scope: str, plan: Fields, dataset: Fields, edition: Edition, manifest: Manifest
) -> Iterator[tuple[Hashes, Hashes]]:
    """The keys and targets that `adoptable` gives a manifest's chips, if they are in this scope."""
    if not dataset["published"] and _scope(plan, dataset, edition) == scope:
        targets = _targets(store, plan, dataset, edition)[1]
        blocks = np.array([_block_hash(name) for name in manifest.verdicts])
        yield targets ^ blocks[manifest.read_arrow(store, ["pack"])["pack"].to_numpy()], targets


def _rules(plan: Fields, dataset: Fields, edition: Edition) -> Rules:
    config = plan["config"]
    return Rules(
        edition=edition,
        bands=(*_BANDS, "ST_B10") if config["thermal"] else _BANDS,
        chip_size=dataset["chip_size"],
        max_chip_cloud=config["max_chip_cloud"],
    )


def _scope(plan: Fields, dataset: Fields, edition: Edition) -> str:
    catalog = plan["config"]["catalog"]
    api = None if plan["catalog_sha256"] else (catalog["url"], catalog["collection"])
    return identity.scope(_rules(plan, dataset, edition), api)


def _has_catalog(plan: Fields, config: Config, sha256: str | None) -> bool:
    theirs, ours = plan["config"]["catalog"]["url"], config.catalog.url
    if sha256 is None or files.is_same_place(theirs, plan["config"]["store"], ours, config.store):
        return True
    # A remote file's hrefs may be relative to its address.
    is_anywhere = [files.is_local(url) or files.STAGED.search(url) for url in (theirs, ours)]
    return plan["catalog_sha256"] == sha256 and all(is_anywhere)


def _targets(
    store: Store, plan: Fields, dataset: Fields, edition: Edition
) -> tuple[pa.Table, Hashes]:
    as_of = date.fromisoformat(plan["as_of"])
    targets = read_targets(store, dataset["samples"], _rules(plan, dataset, edition), as_of)
    return targets, target_keys(targets, _scope(plan, dataset, edition))


def _block_hash(provenance: str) -> np.uint64:
    return np.uint64(short_hash(provenance.encode()))


def _settled(
    provenance: pa.Table, targets: pa.Table, rules: Rules, looked: date
) -> NDArray[np.bool_]:
    step = provenance["step"].fill_null(NEVER).to_numpy().astype(np.int64)
    days = provenance["days_from_target"].fill_null(0).to_numpy().astype(np.int64)
    passed_over = provenance["passed_over"].to_pylist()
    faulted = [
        bool(text) and not all(map(_FIRM.fullmatch, text.split("; "))) for text in passed_over
    ]
    # One empty page was enough to make release 0.1.0 skip a sample's nearer scenes.
    skipped = (step >= _WIDER_SEARCH) & np.array([not text for text in passed_over])
    start, end = targets["start"].to_numpy(), targets["end"].to_numpy()
    unpublished = rules.could_be_beaten(start, end, step, days, looked)
    return np.asarray(~((step == NEVER) | faulted | skipped | unpublished))


def _is_suspect(provenance: pa.Table) -> NDArray[np.bool_]:
    """Chips that release 0.1.0 took, and that may be of another product or have thermal holes."""
    chips = provenance.select(["item_id", "transform"]).to_pylist()
    suspect = np.array(
        [
            bool(chip["item_id"])
            and (bool(name_objection(chip["item_id"])) or not has_our_pixels(chip["transform"][0]))
            for chip in chips
        ]
    )
    count, total, squares = (parquet.to_matrix(provenance[name]) for name in MOMENTS)
    if count.shape[1] > len(_BANDS):
        # By Cauchy and Schwarz, sum² / (count x squares) is at most the share that is not fill.
        is_whole = total[:, -1] ** 2 > 0.99 * count[:, -1] * squares[:, -1]
        suspect |= ~is_whole & (count[:, -1] > 0)
    return suspect


def _verdicts(
    provenance: pa.Table,
    block: ChipFiles,
    keys: Hashes,
    targets: Hashes,
    settled: NDArray[np.bool_],
) -> pa.Table:
    # Here, because the steps that only read a store have no shapely.
    from landsat_bench.domain.scenes import parse_item

    # A kept item has the first two parts of a fingerprint: it says nothing of the files' version.
    scenes = {
        item["id"]: parse_item(item).fingerprint[: 2 * FINGERPRINT_PART]
        for item in parquet.about(provenance.schema)["scenes"]
    }
    is_ok = provenance["status"].to_numpy() == "ok"
    verdicts = pa.table(
        {
            "key": keys,
            "target": targets,
            "settled": settled,
            "scene": [scenes.get(item_id) for item_id in provenance["item_id"].to_pylist()],
            "item": pa.nulls(len(keys)),
            "qa_broken": pa.nulls(len(keys)),
            "rejected": [_rejected(text, scenes) for text in provenance["passed_over"].to_pylist()],
            "content": pa.array(contents_of(provenance), mask=~is_ok),
            "chips": [block.chips if ok else None for ok in is_ok],
            "resized": [block.resized if ok else None for ok in is_ok],
            "row": pa.array(np.arange(len(keys)), mask=~is_ok),
        }
    ).cast(VERDICT)
    provenance = provenance.append_column("crs", pa.nulls(len(keys), pa.string()))
    parts = (provenance.select(PROVENANCE.names), verdicts, provenance.select(MOMENTS))
    return pa.table({name: part[name] for part in parts for name in part.column_names})


def _rejected(passed_over: str | None, scenes: dict[str, str]) -> str | None:
    """A scene that won for no sample of the block left only its id, the first part of a fingerprint."""
    matches = filter(None, map(_FIRM.fullmatch, (passed_over or "").split("; ")))
    firm = {
        scenes.get(match[1]) or make_key(match[1])[:FINGERPRINT_PART]: match[2] for match in matches
    }
    return json.dumps(firm) if firm else None


def _take_wanted(
    table: pa.Table, provenance: pa.Table, column: str, lacking: set[int]
) -> Iterator[pa.Table]:
    """The rows that are still lacking, which then lack no more, with their scenes' items."""
    values = table[column].to_pylist()
    table = table.filter([value in lacking for value in values])
    lacking.difference_update(values)
    if len(table):
        items = {
            item["id"]: json.dumps(item) for item in parquet.about(provenance.schema)["scenes"]
        }
        firsts = [items.pop(item_id, None) for item_id in table["item_id"].to_pylist()]
        position = table.column_names.index("item")
        yield table.set_column(position, "item", pa.array(firsts, pa.string()))
