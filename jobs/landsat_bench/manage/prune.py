"""`prune` and `retry-missing`: the two ways to remove objects from a store."""

import re
from collections.abc import Sequence

from landsat_bench.errors import InputError, did_you_mean
from landsat_bench.formats.manifest import Manifest, Manifests
from landsat_bench.formats.plan import Layout, PlannedDataset, plans
from landsat_bench.formats.results import Run
from landsat_bench.manage.editions import list_editions
from landsat_bench.storage import objects, parquet
from landsat_bench.storage.keys import derived_key, key_of
from landsat_bench.storage.store import Entry, Store

# A store may share its folder with other files, which are never touched.
OWN_FILES = re.compile(r"(damaged/)?(reports/[\w-]+/[0-9a-f]{24}|staged/[0-9a-f]{64})/")
# Roots come first, so that an interrupted prune leaves no edition half there.
PRUNED = (
    *(
        "runs",
        "plans",
        "reports",
        "scores",
        "predictions",
        "curves",
        "drift",
        "embeddings",
        "manifests",
    ),
    *(
        "manifest-tables",
        "provenance",
        "resized",
        "chips",
        "shards",
        "layouts",
        "samples",
        "weights",
        "code",
        "damaged",
    ),
)


def prune(
    store: Store, keep: Sequence[str], keep_last: int | None, *, dry_run: bool
) -> tuple[list[str], list[Entry]]:
    """The editions kept, which always include `paper`, and the objects removed."""
    # Listed before the roots are read, so that what a running job adds meanwhile is left alone.
    candidates = [
        entry
        for folder in PRUNED
        for entry in store.entries(folder)
        if objects.NAME.fullmatch(entry.name) or OWN_FILES.match(entry.name)
    ]
    held = list_editions(store)["Edition"].to_list()
    for name in set(keep) - {*held, "paper"}:
        raise InputError(f"{store.uri} has no edition {name!r}. {did_you_mean(name, held)}")
    kept = held
    if keep or keep_last is not None:
        latest = [name for name in held if name != "paper"][::-1][: keep_last or 0]
        kept = [name for name in held if name in ("paper", *keep, *latest)]
    names, keys = _used(store, kept)
    unused = [
        entry
        for entry in candidates
        if entry.name not in names
        and not (
            objects.NAME.fullmatch(entry.name)
            and not entry.name.startswith("damaged/")
            and key_of(entry.name) in keys
        )
    ]
    if not dry_run:
        for folder in PRUNED:
            store.delete([entry.name for entry in unused if entry.name.startswith(f"{folder}/")])
    return kept, unused


def _used(store: Store, kept: list[str]) -> tuple[set[str | None], set[str]]:
    """The names that kept editions use, and the keys of their chips and of all that is made from those."""
    names: set[str | None] = set()
    layouts: dict[tuple[str, str], PlannedDataset] = {}
    for name, plan in plans(store).items():
        if plan.edition in kept:
            names |= {
                name,
                *(shard.targets for shard in plan.shards),
                *(dataset.samples for dataset in plan.datasets),
            }
            names |= {
                held
                for backbone in plan.backbones
                for held in (backbone.weights_object, backbone.code_object)
            }
            layouts |= {
                (dataset.samples, layout): dataset
                for dataset in plan.datasets
                for layout in (dataset.layout, dataset.paper_layout)
                if layout
            }
    keys: set[str] = set()
    manifests = Manifests(store)
    for (_, layout), dataset in layouts.items():
        keys |= {block.key for block in Layout.load(store, layout).blocks}
        manifest = manifests.name(dataset, layout)
        names |= {layout, manifest, manifest and Manifest.load(store, manifest).table}
    keys |= {
        derived_key(name) for name in objects.newest_first(store, "chips") if key_of(name) in keys
    }
    for name in objects.newest_first(store, "runs"):
        if (run := Run.load(store, name)).edition in kept:
            names |= {name, *run.objects, *(f"{run.folder}/{file}" for file in run.files)}
    return names, keys


def forget_missing(store: Store) -> int:
    """Remove the blocks that hold a sample without a chip, so that the next run tries them again."""
    names = objects.newest_first(store, "provenance")
    statuses = objects.in_threads(
        lambda name: parquet.load_table(store, name, ["status"])["status"].unique().to_pylist(),
        names,
    )
    keys = {key_of(name) for name, found in zip(names, statuses, strict=True) if "missing" in found}
    store.delete(
        [name for name in objects.newest_first(store, "chips") if derived_key(name) in keys]
    )
    return len(keys)
