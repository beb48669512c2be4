"""The folder that results are copied to."""

from collections.abc import Iterable
from pathlib import Path

from landsat_bench.config.schema import Config
from landsat_bench.formats.format1.folders import old_result_files
from landsat_bench.formats.run import Run
from landsat_bench.storage.out_folder import OutFolder
from landsat_bench.storage.store import Store

SCORE_FILES = ["results.csv", "results.parquet", "results.md", "per-class.csv"]
# Every name that a report's file can have.
REPORT_FILE = (
    r"(results\.(csv|parquet|md)|(per-class|label-efficiency|drift)\.csv|report\.html"
    r"|tables/table\d\.(tex|parquet)|plots/\d+-[a-z-]+\.(png|pdf))"
)


def results_folder(out: Path, names: Iterable[str]) -> OutFolder:
    """Fails at once if a file of the user's has one of these names."""
    folder = OutFolder(out, "results", old_result_files)
    folder.claim(names)
    return folder


def report_files(config: Config, datasets: int) -> list[str]:
    """The files that a run of this config may write."""
    names = [*SCORE_FILES, "report.html"]
    names += [f"tables/table{number}.{kind}" for number in (1, 2, 3) for kind in ("tex", "parquet")]
    extras = []
    if config.label_efficiency:
        extras.append("label-efficiency")
    if config.edition != "paper":
        extras.append("drift")
    names += [f"{extra}.csv" for extra in extras]
    with_pdf = ["scores", *(f"{extra}-{probe}" for extra in extras for probe in config.probes)]
    for number in range(1, datasets + 1):
        names += [f"plots/{number}-{plot}.png" for plot in ("map", "acquisition", *with_pdf)]
        names += [f"plots/{number}-{plot}.pdf" for plot in with_pdf]
    return names


def copy_results(store: Store, run: Run, folder: OutFolder) -> None:
    # All are read first, so that a damaged one leaves the earlier results as they were.
    contents = {file: run.read(store, file) for file in (run.report.files if run.report else ())}
    folder.write(contents.items())


def show_results(store: Store, run: Run, out: Path | None) -> None:
    print(run.read(store, "results.md").decode())
    print(f"Run: {run.name}")
    if run.report:
        print(f"Report: {out or f'{store.uri}/{run.report.folder}'}/report.html")
