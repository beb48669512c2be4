"""The `seal` step: manifests, the gate on missing samples, and the work to embed."""

from landsat_bench.domain import identity
from landsat_bench.domain.backbones import Backbone, Precision
from landsat_bench.errors import DamagedError, InputError
from landsat_bench.formats.manifest import Manifest, SplitCount
from landsat_bench.formats.plan import Plan
from landsat_bench.formats.steps import Sealed
from landsat_bench.prepare.manifests import ensure_manifest
from landsat_bench.progress import log
from landsat_bench.readers.embeddings import Embeddings, scaled
from landsat_bench.readers.verdicts import Verdicts
from landsat_bench.storage.store import Store


def seal(store: Store, plan: Plan) -> list[int]:
    """Return the indices of the plan's jobs that `embed` has to run."""
    sealed = Sealed.find(store, plan) or _settle(store, plan)
    jobs: list[int] = []
    # Two datasets may label the same chips.
    claimed: set[tuple[str, str]] = set()
    for number, dataset in enumerate(plan.datasets):
        manifests = sealed.load_manifests(store, dataset)
        for job, backbone in enumerate(plan.backbones, number * len(plan.backbones)):
            if backbone.unavailable:
                continue
            work = to_embed(store, backbone, plan.config.precision, manifests)
            if backbone.family == "factory" or work - claimed:
                jobs.append(job)
                claimed |= work
    return jobs


def to_embed(
    store: Store, backbone: Backbone, precision: Precision, manifests: list[Manifest]
) -> set[tuple[str, str]]:
    """The model and the chips, for each manifest that stored embeddings do not cover.

    Only `embed` can tell which embeddings a factory has, so nothing is looked for here.
    """
    if backbone.family == "factory":
        return set()
    embeddings = Embeddings(store, scaled(backbone, manifests), precision)
    work = set()
    for manifest in manifests:
        if not embeddings.find_set(manifest):
            names, lacking = embeddings.survey(manifest.read_contents(store))
            if len(lacking):
                work.add((embeddings.key, manifest.contents))
            else:
                embeddings.save_set(manifest, names)
    return work


def _settle(store: Store, plan: Plan) -> Sealed:
    for scope in {shard.scope for shard in plan.shards}:
        verdicts = Verdicts(store, scope)
        for number, shard in enumerate(plan.shards):
            # An earlier verdict would otherwise stand in for the one that was asked for.
            if shard.scope == scope and not all(map(verdicts.is_stored, shard.packs)):
                raise DamagedError(f"Shard {number} of {shard.dataset} is not acquired. Run again.")
    names, models = {}, []
    for dataset in plan.datasets:
        found = [
            ensure_manifest(store, dataset, chips, plan.config.bands) for chips in dataset.all_chips
        ]
        manifests = [manifest for _, manifest in found]
        _gate(dataset.name, manifests[0], plan)
        if dataset.paper_chips and plan.needs_paper_edition:
            _gate(f"{dataset.name} (paper edition)", manifests[1], plan)
        names[dataset.name] = [name for name, _ in found]
        models += [
            identity.model(scaled(backbone, manifests), plan.config.precision)
            for backbone in plan.backbones
        ]
    sealed = Sealed(manifests=names, models=models)
    sealed.record(store, plan)
    return sealed


def _gate(name: str, manifest: Manifest, plan: Plan) -> None:
    reasons = "; ".join(f"{reason} ({count:,})" for reason, count in manifest.reasons.items())
    for split in ("train", "test", *(["val"] if plan.config.protocol == "tuned" else [])):
        count = manifest.splits.get(split, SplitCount(present=0, missing=0))
        total = count.present + count.missing
        if not count.present or count.missing / total > plan.config.max_missing:
            raise InputError(
                f"{name}: {count.missing:,} of {total:,} samples in `{split}` have no chip, and"
                f" `max_missing` is {plan.config.max_missing}. Reasons: {reasons}. `landsat-bench"
                " export` lists them. Fix their places or dates, or raise `max_missing`. If the"
                " catalogue was at fault, run `landsat-bench retry-missing` once it is mended."
            )
    if reasons:
        log.warning("%s: some samples have no chip: %s.", name, reasons)
