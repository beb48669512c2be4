"""The `seal` step: manifests, the gate on missing samples, and the work to embed."""

from landsat_bench.domain import identity
from landsat_bench.domain.backbones import Backbone, Precision
from landsat_bench.errors import DamagedError
from landsat_bench.formats.manifest import Manifest
from landsat_bench.formats.plan import Plan
from landsat_bench.formats.steps import Sealed
from landsat_bench.prepare.gate import gate
from landsat_bench.prepare.manifests import ensure_manifest
from landsat_bench.readers.embeddings import Embeddings, scaled
from landsat_bench.readers.verdicts import Verdicts
from landsat_bench.storage.store import Store


def seal(store: Store, plan: Plan) -> list[int]:
    """Return the indices of the plan's jobs that `embed` has to run."""
    sealed = Sealed.find(store, plan) or _settle(store, plan)
    jobs: list[int] = []
    # Two datasets may label the same chips.
    claimed: set[tuple[str, str]] = set()
    for dataset in plan.datasets:
        manifests = sealed.load_manifests(store, dataset)
        for job, backbone in plan.jobs_of(dataset):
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

    A network whose size is not on record, as in format 1, is measured and embeds nothing.
    Only `embed` can tell which embeddings a factory has, so nothing is looked for here.
    """
    if backbone.family == "factory":
        return set()
    embeddings = Embeddings(store, scaled(backbone, manifests), precision)
    work = set()
    if backbone.family != "zonal" and not embeddings.find_size():
        work.add((embeddings.key, "size"))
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
        gate(store, plan, dataset, manifests[0], dataset.name)
        if dataset.paper_chips and plan.needs_paper_edition:
            gate(store, plan, dataset, manifests[1], f"{dataset.name} (paper edition)")
        names[dataset.name] = [name for name, _ in found]
        models += [
            identity.model(scaled(backbone, manifests), plan.config.precision)
            for backbone in plan.backbones
        ]
    sealed = Sealed(manifests=names, models=models)
    sealed.record(store, plan)
    return sealed
