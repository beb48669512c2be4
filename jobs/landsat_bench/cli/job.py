"""Commands that run the whole job, or work on its results."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from landsat_bench.cli.options import (
    AsOf,
    ConfigFile,
    Copy,
    Headline,
    Names,
    Out,
    Override,
    StoreOrConfig,
    is_config,
    store_of,
)
from landsat_bench.errors import InputError
from landsat_bench.progress import log

app = typer.Typer()


@app.command()
def demo(out: Out = Path("demo")) -> None:
    """Run the whole job on a small simulated archive."""
    from landsat_bench.config.schema import Config
    from landsat_bench.report.folder import report_files, results_folder

    results_folder(out, report_files(Config(store="demo"), datasets=2))
    log.info("The demo's imagery is SIMULATED. Only the ResNet-18 weights are real.")
    demo_archive(out / "simulated")
    run(str(out / "simulated" / "bench.yaml"), out=out)


@app.command()
def run(
    config: ConfigFile,
    out: Copy = None,
    as_of: AsOf = "",
    dry_run: Annotated[
        bool, Option("--dry-run", help="Print samples, shards, pods and bytes; fetch no imagery.")
    ] = False,
    store: Override = "",
    edition: Override = "",
    datasets: Names = "",
    backbones: Names = "",
) -> None:
    """Run the whole job, doing only what the store lacks."""
    from landsat_bench.config.file import load_config
    from landsat_bench.domain.editions import parse_as_of

    settled = load_config(
        config, {"store": store, "edition": edition, "datasets": datasets, "backbones": backbones}
    )
    if dry_run:
        from landsat_bench.manage.status import still_to_do

        print(still_to_do(settled, parse_as_of(as_of)))
        return
    from landsat_bench.pipeline import run_job
    from landsat_bench.report.folder import show_results

    finished = run_job(settled, parse_as_of(as_of), out)
    show_results(finished.store, finished.run, out)
    finished.raise_for_holes()


@app.command()
def export(
    config: ConfigFile,
    dataset: Annotated[str, Option(metavar="NAME", help="One of the config's datasets.")],
    out: Out,
    as_of: AsOf = "",
    images: Annotated[
        bool, Option(help="Without images, write only samples.csv and items.json.")
    ] = True,
) -> None:
    """Write a dataset as GeoTIFFs, with their provenance."""
    from landsat_bench.config.file import load_config
    from landsat_bench.domain.editions import parse_as_of
    from landsat_bench.manage.export import export as write
    from landsat_bench.storage.objects import rebuilding

    settled = load_config(config)
    statuses = rebuilding(lambda: write(settled, dataset, out, parse_as_of(as_of), images=images))[
        "status"
    ]
    print(f"{out}: {(statuses == 'ok').sum():,} chips, {(statuses != 'ok').sum():,} missing.")


@app.command()
def score(
    file: Annotated[
        Path,
        Argument(
            metavar="FILE.npz",
            help="x_train, y_train, x_test, y_test; for tuned, x_val and y_val too.",
        ),
    ],
    out: Out,
    protocol: Annotated[str, Option(help="paper or tuned.")] = "paper",
    probes: Annotated[str, Option(help="Comma-separated.")] = "knn,linear",
    solver: Annotated[str, Option(help="newton or sag.")] = "newton",
    standardise: Annotated[
        bool, Option("--standardise", help="Standardise features, as the paper does zonal stats.")
    ] = False,
    bootstrap: Annotated[int, Option(help="Draws for the intervals.")] = 1000,
    seed: int = 0,
    metric: Headline = None,
) -> None:
    """Fit the probes on finished features."""
    from landsat_bench.config.file import validate
    from landsat_bench.config.schema import Evaluation
    from landsat_bench.reduce.npz import score_file
    from landsat_bench.report.folder import SCORE_FILES, results_folder
    from landsat_bench.report.result_files import results_files

    options = {
        "protocol": protocol,
        "probes": probes,
        "solver": solver,
        "bootstrap": bootstrap,
        "seed": seed,
        "metric": metric,
    }
    evaluation = validate(Evaluation, options, "options")
    folder = results_folder(out, SCORE_FILES)
    contents = results_files(score_file(file, evaluation, standardise=standardise))
    folder.write(contents.items())
    print(contents["results.md"].decode())


@app.command()
def compare(
    target: StoreOrConfig,
    first: str,
    second: str,
    edition: Annotated[str | None, Option(help="Default: the latest run's.")] = None,
    run: Annotated[
        str | None, Option(metavar="NAME", help="An earlier run, as `status` lists it.")
    ] = None,
    seed: Annotated[int | None, Option(help="For the draws. Default: the run's.")] = None,
    metric: Headline = None,
) -> None:
    """Test whether one backbone beats another, in a config's or a store's latest run."""
    from landsat_bench.config.file import load_config, validate
    from landsat_bench.config.schema import Evaluation
    from landsat_bench.manage.compare import compare as paired_tests
    from landsat_bench.manage.compare import notes_of, run_to_compare
    from landsat_bench.readers.runs import named_run
    from landsat_bench.report.result_files import comparison

    validate(Evaluation, {"seed": seed or 0, "metric": metric}, "options")
    store = store_of(target)
    config = load_config(target) if is_config(target) else None
    found = (
        named_run(store, run, edition)
        if run
        else run_to_compare(store, config, (first, second), edition)
    )
    log.info("Run %s, edition %s", found.name, found.edition)
    metric = metric or (config.metric if config else found.config.get("metric"))
    tests = paired_tests(store, found, first, second, metric, seed)
    print(comparison(tests, notes_of(store, found)))


@app.command()
def merge(
    folders: Annotated[
        list[Path], Argument(metavar="DIR...", help="Folders that `run --out` wrote.")
    ],
    out: Out,
    metric: Headline = None,
) -> None:
    """Join several runs on the same data into one leaderboard, with paired tests."""
    from landsat_bench.manage.merge import merge as join

    print(join(folders, out, metric)["results.md"].decode())
    print(f"Report: {out}/report.html")


@app.command()
def demo_archive(
    folder: Path,
    serve: Annotated[
        str,
        Option(
            metavar="HOST:PORT",
            help="Then serve it over HTTP, as the kind chart does.",
            show_default=False,
        ),
    ] = "",
) -> None:
    """Write the demo's simulated imagery, tables and config."""
    from landsat_bench.demo.archive import write_archive

    host, _, port = serve.rpartition(":")
    if serve and not (host and port.isdecimal() and int(port) < 1 << 16):
        raise InputError(f"--serve {serve!r} is not HOST:PORT.")
    write_archive(folder)
    if serve:
        from aiohttp import web

        from landsat_bench.demo.server import Folder, application

        web.run_app(application(Folder(folder)), host=host, port=int(port))
