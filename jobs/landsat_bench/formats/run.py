"""A run: one finished job, with its time, its config, its datasets and its results."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

from pydantic import Field

from landsat_bench.domain.arrays import Hashes
from landsat_bench.errors import BenchError, InputError, first_few
from landsat_bench.formats.chip_keys import ChipKeys
from landsat_bench.formats.embeddings import EmbeddingSet
from landsat_bench.formats.manifest import Manifest
from landsat_bench.formats.plan import Plan
from landsat_bench.storage import objects
from landsat_bench.storage.keys import Record, key_of, time_key, time_of
from landsat_bench.storage.objects import Document
from landsat_bench.storage.store import Store

# From the kind that the loaders prefer to the one that they take last.
KINDS = ("run", "evaluate", "export", "unfinished")


class Scored(Record):
    dataset: str
    backbone: str
    probe: str
    predictions: str


class Report(Document):
    """The files that present some results. Runs that found the same share them."""

    folder: str
    # File name to SHA-256.
    files: dict[str, str]

    @property
    def digests(self) -> dict[str, str]:
        return {f"{self.folder}/{file}": digest for file, digest in self.files.items()}

    def read(self, store: Store, file: str) -> bytes:
        return bytes(objects.load(store, f"{self.folder}/{file}", self.files[file]))


class RunDataset(Record):
    """A dataset as one run had it."""

    name: str
    manifest: str
    # The keys of its chips, and then of the paper edition's where a later edition has them.
    chips: list[ChipKeys]
    # The name of each backbone's embedding set.
    embeddings: dict[str, str] = Field(default_factory=dict)
    # The backbones that it tried without success.
    failed: list[str] = Field(default_factory=list)

    def load_manifest(self, store: Store) -> Manifest:
        return Manifest.load(store, self.manifest)

    def identity(self, store: Store) -> str:
        return self.load_manifest(store).identity

    def embedding_objects(self, store: Store, backbone: str) -> list[str]:
        return EmbeddingSet.load(store, self.embeddings[backbone]).objects


class Run(Document):
    """Written last, so a run is either whole or absent. Nothing in it is checked as a config."""

    # It sorts by the time of finishing.
    key: str
    kind: str
    edition: str
    config: dict[str, Any]
    catalog_sha256: str | None
    datasets: list[RunDataset]
    report: Report | None = None
    scored: list[Scored] = Field(default_factory=list)
    # Each drift object, under a key that is the same in every edition of the same experiment.
    drift: dict[str, str] = Field(default_factory=dict)
    # The manifests, embedding sets and results that it used.
    objects: list[str] = Field(default_factory=list)
    # What has no score, and why.
    holes: list[str] = Field(default_factory=list)

    @property
    def finished(self) -> datetime:
        return time_of(self.key)

    @property
    def name(self) -> str:
        return f"{self.finished:%Y%m%d-%H%M%S}-{self.key[-4:]}"

    def is_of(self, edition: str | None) -> bool:
        """`landsat-9` stands for every month's edition, and None for any."""
        return self.edition.startswith(edition or "")

    def dataset(self, name: str) -> RunDataset | None:
        return next((dataset for dataset in self.datasets if dataset.name == name), None)

    def chip_keys(self, store: Store, scope: str) -> Iterator[tuple[Hashes, Hashes]]:
        """The keys and targets of its chips in a scope."""
        for dataset in self.datasets:
            yield from (chips.read(store) for chips in dataset.chips if chips.scope == scope)

    def drift_objects(self, store: Store) -> dict[str, str]:
        return self.drift

    def read(self, store: Store, file: str) -> bytes:
        if self.report is None:
            raise InputError(f"Run {self.name} has no results, because it is an {self.kind}.")
        return self.report.read(store, file)

    def raise_for_holes(self, kind: type[BenchError] = BenchError) -> None:
        if self.holes:
            raise kind(f"The table is written, but has no score for {first_few(self.holes)}")


def run_names(store: Store) -> list[str]:
    """Newest first. A run lies in a folder named for its plan."""
    return sorted(objects.nested_listing(store, "runs"), key=key_of, reverse=True)


def record_run(store: Store, plan: Plan, **fields: Any) -> Run:
    """Save a plan's run as the newest, even if the clock of an earlier one's machine was ahead."""
    newest = [time_of(key_of(name)) + timedelta(microseconds=1) for name in run_names(store)[:1]]
    run = Run(
        key=time_key(max([datetime.now(UTC), *newest])),
        kind=plan.purpose,
        edition=plan.edition,
        config=plan.config_fields,
        catalog_sha256=plan.catalog_sha256,
        **fields,
    )
    run.save(store, f"runs/{plan.key}", run.key)
    return run
