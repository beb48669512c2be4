"""Results: the columns of results.csv, and the record of a finished run."""

import re
from collections.abc import Iterator
from pathlib import Path

from landsat_bench.errors import BenchError, InputError, first_few
from landsat_bench.storage import objects
from landsat_bench.storage.keys import Record
from landsat_bench.storage.objects import Document
from landsat_bench.storage.store import Store

COLUMNS = [
    *("edition", "dataset", "backbone", "protocol", "probe", "metric"),
    *("value", "ci_low", "ci_high", "n_train", "n_test", "n_missing", "solver", "converged"),
    *("k", "c", "status", "beats_prior", "collapsed", "simulated", "edition_name"),
]
OPTIONAL_FILE = re.compile(
    r"(drift|label-efficiency)\.csv|"
    r"plots/\d+-(scores|map|acquisition|(drift|label-efficiency)-(knn|linear))\.(png|pdf)"
)


class Scored(Record):
    dataset: str
    backbone: str
    probe: str
    predictions: str


class Run(Document):
    """Written last, so a run is either whole or absent."""

    edition: str
    folder: str
    # File name to SHA-256.
    files: dict[str, str]
    scored: list[Scored]
    # Each drift object, under a key that is the same in every edition of the same experiment.
    drift: dict[str, str]
    # Every result object that the run used.
    objects: list[str]
    # What has no score, and why.
    holes: list[str]

    def read(self, store: Store, file: str) -> bytes:
        return bytes(objects.load(store, f"{self.folder}/{file}", self.files[file]))

    def show(self, store: Store, out: Path | None) -> None:
        print(self.read(store, "results.md").decode())
        print(f"Report: {out or f'{store.uri}/{self.folder}'}/report.html")

    def raise_for_holes(self, kind: type[BenchError] = BenchError) -> None:
        if self.holes:
            raise kind(f"The table is written, but has no score for {first_few(self.holes)}")

    def copy_to(self, store: Store, out: Path) -> None:
        contents = {file: self.read(store, file) for file in self.files}
        # An earlier run's curves or drift would pass for this one's. The store still has them.
        for path in (*out.glob("*.csv"), *out.glob("plots/*")):
            if OPTIONAL_FILE.fullmatch(path.relative_to(out).as_posix()):
                path.unlink()
        write_files(contents, out)


def runs(store: Store) -> Iterator[Run]:
    """Newest first."""
    return (Run.load(store, name) for name in objects.newest_first(store, "runs"))


def latest_run(store: Store, edition: str | None = None) -> Run:
    held = [run for run in runs(store) if edition is None or run.edition.startswith(edition)]
    if not held:
        raise InputError(
            f"{store.uri} has no results{f' of edition {edition}' if edition else ''}. Run"
            " `landsat-bench run` first."
        )
    return held[0] if edition is None else max(held, key=lambda run: run.edition)


def write_files(contents: dict[str, bytes], out: Path) -> None:
    for file, content in contents.items():
        (out / file).parent.mkdir(parents=True, exist_ok=True)
        (out / file).write_bytes(content)
