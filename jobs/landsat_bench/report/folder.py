"""The folder that results are copied to."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from landsat_bench.config.schema import Config
from landsat_bench.formats.format1.folders import old_result_files
from landsat_bench.formats.run import Run
from landsat_bench.formats.run_record import RECORD_FILE, RunRecord
from landsat_bench.report.repeat import CONFIG_FILE, resolved_config
from landsat_bench.storage.out_folder import OutFolder
from landsat_bench.storage.store import Store

PREDICTIONS_FILE, EXPLORER_FILE = "predictions.parquet", "report-data.json"
SCORE_FILES = ["results.csv", "results.parquet", "results.md", "per-class.csv", "comparisons.csv"]
# What every report has, and what only one that was made from a store has.
REPORT_FILES = [
    *(*SCORE_FILES, "report.html", RECORD_FILE, PREDICTIONS_FILE, EXPLORER_FILE),
    *(f"tables/table{number}.{kind}" for number in range(1, 5) for kind in ("tex", "parquet")),
]
DATA_FILES = [CONFIG_FILE, "breakdown.csv", "chips.parquet", "missing.csv", "suspect-labels.csv"]
# Every name that a report's file can have.
REPORT_FILE = "({}|{})".format(
    "|".join(map(re.escape, [*REPORT_FILES, *DATA_FILES, "label-efficiency.csv", "drift.csv"])),
    r"plots/\d+-[a-z-]+\.(png|pdf)",
)


def results_folder(out: Path, names: Iterable[str]) -> OutFolder:
    """Fails at once if a file of the user's has one of these names."""
    folder = OutFolder(out, "results", old_result_files)
    folder.claim(names)
    return folder


def report_files(config: Config, datasets: int) -> list[str]:
    """The files that a run of this config may write."""
    extras = []
    if config.label_efficiency:
        extras.append("label-efficiency")
    if config.edition != "paper":
        extras.append("drift")
    by_probe = [f"{extra}-{probe}" for extra in extras for probe in config.probes]
    names = [*REPORT_FILES, *DATA_FILES, *(f"{extra}.csv" for extra in extras)]
    for number in range(1, datasets + 1):
        names += [f"plots/{number}-{plot}.png" for plot in ("map", "acquisition")]
    return names + plot_files(datasets, by_probe)


def plot_files(datasets: int, more: Iterable[str] = ()) -> list[str]:
    return [
        f"plots/{number}-{plot}.{kind}"
        for plot in ("scores", "flops", *more)
        for number in range(1, datasets + 1)
        for kind in ("png", "pdf")
    ]


def copy_results(store: Store, run: Run, folder: OutFolder) -> None:
    # All are read first, so that a damaged one leaves the earlier results as they were.
    contents = {file: run.read(store, file) for file in (run.report.files if run.report else ())}
    record = RunRecord.model_validate_json(contents[RECORD_FILE])
    contents[CONFIG_FILE] = resolved_config(
        run.config, record, os.path.abspath(folder.path)
    ).encode()
    folder.write(contents.items())


def show_results(store: Store, run: Run, out: Path | None) -> None:
    print(run.read(store, "results.md").decode())
    print(f"Run: {run.name}")
    if run.report:
        print(f"Report: {out or f'{store.uri}/{run.report.folder}'}/report.html")
