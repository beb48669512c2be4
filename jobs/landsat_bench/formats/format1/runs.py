"""Format 1's runs. One named neither its plan nor its time, so both are worked out.

The key of a prediction holds its manifest, its embeddings and its settings, so it shows which
plan a run came from. A plan that no run came from was an export, or did not finish.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from functools import cached_property

from pydantic import PrivateAttr

from landsat_bench.domain import identity
from landsat_bench.domain.arrays import Hashes
from landsat_bench.domain.backbones import BASELINES, Backbone
from landsat_bench.domain.editions import Edition, edition_name
from landsat_bench.formats.format1.chips import keys_from_file
from landsat_bench.formats.format1.keys import is_as_released, stored_folder
from landsat_bench.formats.format1.store import Fields, OldStore
from landsat_bench.formats.manifest import IDENTITY_COLUMNS, Manifest, dataset_identity
from landsat_bench.formats.run import Report, Run, RunDataset
from landsat_bench.storage.keys import digest_of, key_of, make_key, time_key
from landsat_bench.storage.store import Entry, Store


@dataclass(frozen=True)
class _Part:
    """One dataset of one plan."""

    old: OldStore
    plan: Fields
    dataset: Fields
    manifest: str
    paper_manifest: str | None

    def backbones(self) -> Iterator[Backbone]:
        """With the scaling that they were given."""
        statistics = self.old.manifest(self.paper_manifest or self.manifest)
        for fields in self.plan["backbones"]:
            backbone = Backbone.model_validate(fields)
            if backbone.needs_statistics:
                backbone = backbone.model_copy(
                    update={"scaling": statistics.z_score(backbone.bands)}
                )
            yield backbone

    def embeddings(self, manifest: str) -> dict[str, list[str]]:
        precision = self.plan["config"]["precision"]
        found = {
            backbone.name: self.old.embeddings(manifest, stored_folder(backbone, precision))
            for backbone in self.backbones()
        }
        return {name: held for name, held in found.items() if held}

    def settings(self, probe: str) -> list[object]:
        config = self.plan["config"]
        return [
            self.dataset["labelling"],
            config["protocol"],
            probe,
            config["solver"],
            config["seed"],
        ]

    @cached_property
    def prediction_keys(self) -> set[str]:
        """The key of each prediction that it would give."""
        table = digest_of(self.old.read(self.manifest)["table"])
        features = self.embeddings(self.manifest).values()
        methods = ["label-prior", *(list(map(digest_of, names)) for names in features)]
        return {
            make_key(table, method, self.settings(probe))
            for method in methods
            for probe in self.plan["config"]["probes"]
        }

    def lineages(self) -> Iterator[tuple[str, str]]:
        """Each experiment's lineage in format 1, and its current one."""
        if self.paper_manifest is None:
            return
        config, paper = self.plan["config"], self.old.manifest(self.paper_manifest)
        dataset = _identity(self.old.store, paper)
        features = self.embeddings(self.paper_manifest)
        for backbone in self.backbones():
            for probe in config["probes"] if backbone.name in features else ():
                names = features[backbone.name]
                model = identity.model(backbone, config["precision"])
                fitted = identity.probe(probe, config["protocol"], config["solver"], config["seed"])
                yield (
                    make_key(paper.table, names, self.settings(probe)),
                    identity.lineage(dataset, backbone, model, names, fitted),
                )


class OldDataset(RunDataset):
    """`embeddings` has only the backbones' names, and `chips` is empty."""

    _part: _Part = PrivateAttr()

    def load_manifest(self, store: Store) -> Manifest:
        return self._part.old.manifest(self.manifest)

    def identity(self, store: Store) -> str:
        return _identity(store, self.load_manifest(store))

    def embedding_objects(self, store: Store, backbone: str) -> list[str]:
        return self._part.embeddings(self.manifest)[backbone]


class OldRun(Run):
    """`objects` names everything that it needs."""

    _parts: list[_Part] = PrivateAttr()

    @property
    def name(self) -> str:
        return f"format-1-{self.key[-8:]}"

    def drift_objects(self, store: Store) -> dict[str, str]:
        algorithms = ("zonal", "network", "inputs", "knn", "newton", "sag", "metrics", "drift")
        if not self.drift or not is_as_released(*algorithms):
            return {}
        pairs = (pair for part in self._parts for pair in part.lineages())
        return {current: self.drift[old] for old, current in pairs if old in self.drift}

    def chip_keys(self, store: Store, scope: str) -> Iterator[tuple[Hashes, Hashes]]:
        for part in self._parts:
            editions: list[tuple[Edition, str | None]] = [
                (part.plan["config"]["edition"], part.manifest),
                ("paper", part.paper_manifest),
            ]
            for edition, name in editions:
                if name:
                    manifest = part.old.manifest(name)
                    yield from keys_from_file(
                        store, scope, part.plan, part.dataset, edition, manifest
                    )


def old_runs(store: Store) -> list[OldRun]:
    """The finished runs, newest first, and then the other plans."""
    old = OldStore(store)
    parts = {name: _parts(old, plan) for name, plan in old.plans.items()}
    finished, explained = [], set[str]()
    for entry in reversed(old.entries("runs")):
        fields = old.read(entry.name)
        fits = _fitting(old, entry.name, parts)
        explained.update(fits)
        as_of = max((old.plans[name]["as_of"] for name in fits), default="")
        finished.append((as_of, _run(old, entry, fits, fields)))

    # A copy loses the files' times. Within an edition, the plans' dates still give the days.
    by_day = defaultdict(list)
    for _, run in sorted(finished, key=lambda pair: pair[0], reverse=True):
        by_day[run.edition].append(run)
    ordered = [by_day[run.edition].pop(0) for _, run in finished]

    for entry in reversed(old.entries("plans")):
        if entry.name not in explained:
            newest = [choices[0] for choices in parts[entry.name] if choices]
            ordered.append(_run(old, entry, {entry.name: newest}, None))
    return ordered


def _parts(old: OldStore, plan: Fields) -> list[list[_Part]]:
    """For each dataset, the manifests that it may have had."""
    found = []
    for dataset in plan["datasets"]:
        manifests = {
            edition: old.manifests(dataset["samples"], layout)
            for edition, layout in old.layouts(plan, dataset).items()
        }
        own = manifests.pop(plan["config"]["edition"], [])
        papers: list[str | None] = [*manifests.get("paper", []), None]
        found.append([_Part(old, plan, dataset, name, paper) for name in own for paper in papers])
    return found


def _fitting(
    old: OldStore, name: str, parts: dict[str, list[list[_Part]]]
) -> dict[str, list[_Part]]:
    """The plans that give a run's predictions, the likeliest first."""
    run = old.read(name)
    predictions: dict[str, set[str]] = defaultdict(set)
    for scored in run["scored"]:
        predictions[scored["dataset"]].add(key_of(scored["predictions"]))
    backbones = {scored["backbone"] for scored in run["scored"]} - set(BASELINES)

    def shared(part: _Part) -> int:
        return len(part.prediction_keys & predictions[part.dataset["name"]])

    fits, totals = {}, {}
    for plan_name, plan in old.plans.items():
        planned = {backbone["name"] for backbone in plan["backbones"]}
        if (
            _edition(plan) == run["edition"]
            and [dataset["name"] for dataset in plan["datasets"]] == list(predictions)
            and (planned == backbones or (planned > backbones and run["holes"]))
            and all(parts[plan_name])
        ):
            best = [max(choices, key=shared) for choices in parts[plan_name]]
            if all(counts := list(map(shared, best))):
                fits[plan_name], totals[plan_name] = best, sum(counts)

    def wrote_it(plan_name: str) -> bool:
        """Certain, for a run without drift, whose key had nothing more in it."""
        plan = old.plans[plan_name]
        fields = (plan["config"], run["edition"], plan["backbones"], run["objects"], run["holes"])
        return key_of(name) == make_key("0.1.0", *fields, {})

    most = max(totals.values(), default=0)
    likely = [plan_name for plan_name in fits if totals[plan_name] == most]
    return {plan_name: fits[plan_name] for plan_name in list(filter(wrote_it, fits)) or likely}


def _run(old: OldStore, entry: Entry, plans: dict[str, list[_Part]], run: Fields | None) -> OldRun:
    plan: Fields = {"config": {}, "backbones": [], "catalog_sha256": None}
    parts: list[_Part] = []
    if plans:
        name, parts = next(iter(plans.items()))
        plan = old.plans[name]
    if run is None:
        kind = "unfinished" if plan["backbones"] else "export"
    elif any(backbone["family"] == "object" for backbone in plan["backbones"]):
        kind = "evaluate"
    else:
        kind = "run"

    needs = {entry.name, *(run["objects"] if run else [])}
    for name in plans:
        needs |= _needs(old, name)
    datasets: list[RunDataset] = []
    for part in parts:
        for manifest in filter(None, (part.manifest, part.paper_manifest)):
            needs |= {manifest, *old.manifest(manifest).names}
            needs.update(*part.embeddings(manifest).values())
        backbones = dict.fromkeys(part.embeddings(part.manifest), "")
        dataset = OldDataset(
            name=part.dataset["name"],
            manifest=part.manifest,
            chips=[],
            embeddings=backbones,
            failed=[
                entry["name"]
                for entry in plan["backbones"]
                if run and entry["name"] not in backbones
            ],
        )
        dataset._part = part
        datasets.append(dataset)
    if run is None:
        needs |= _unfinished_embeddings(old, parts)

    presented = OldRun(
        key=time_key(entry.modified)[:16] + make_key(entry.name)[:8],
        kind=kind,
        edition=run["edition"] if run else _edition(plan),
        config=plan["config"],
        catalog_sha256=plan["catalog_sha256"],
        datasets=datasets,
        report=Report(folder=run["folder"], files=run["files"]) if run else None,
        objects=sorted(needs),
        **{field: run[field] for field in ("scored", "drift", "holes") if run},
    )
    presented._parts = parts
    return presented


def _needs(old: OldStore, name: str) -> set[str]:
    """A plan, and the objects through which its chips and weights are found."""
    plan = old.plans[name]
    needs = {name, *(shard["targets"] for shard in plan["shards"])}
    for backbone in plan["backbones"]:
        needs.update(filter(None, (backbone["weights_object"], backbone["code_object"])))
    for dataset in plan["datasets"]:
        needs.add(dataset["samples"])
        for layout in old.layouts(plan, dataset).values():
            needs.add(layout)
            for provenance, block in old.blocks(layout).items():
                needs |= {provenance, *block.names}
    return needs


def _unfinished_embeddings(old: OldStore, parts: list[_Part]) -> set[str]:
    folders = {
        stored_folder(backbone, part.plan["config"]["precision"])
        for part in parts
        for backbone in part.backbones()
    }
    return {name for folder in folders for name in old.copies(folder).values()}


def _edition(plan: Fields) -> str:
    return edition_name(plan["config"]["edition"], date.fromisoformat(plan["as_of"]))


def _identity(store: Store, manifest: Manifest) -> str:
    return dataset_identity(manifest.read_arrow(store, IDENTITY_COLUMNS), manifest.labelling)
