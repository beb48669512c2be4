"""Commands that look after a store."""

from typing import Annotated

import typer
from typer import Option

from landsat_bench.cli.options import (
    AsOf,
    ConfigFile,
    Names,
    Override,
    StoreOrConfig,
    is_config,
    store_of,
)
from landsat_bench.errors import DamagedError

app = typer.Typer()


@app.command()
def stage(config: ConfigFile, store: Override = "") -> None:
    """Copy a config and its local files into the store. Prints the URI for `argo submit`."""
    from landsat_bench.config.file import load_config
    from landsat_bench.manage.stage import stage as copy

    print(copy(load_config(config, {"store": store})))


@app.command()
def status(target: StoreOrConfig, as_of: AsOf = "") -> None:
    """Show a store's objects, editions and runs and, for a config, what is still to do."""
    from landsat_bench.config.file import load_config
    from landsat_bench.domain.editions import parse_as_of
    from landsat_bench.manage.history import list_runs
    from landsat_bench.manage.status import holdings, still_to_do
    from landsat_bench.report.text import markdown

    if is_config(target):
        print(still_to_do(load_config(target), parse_as_of(as_of)), end="\n\n")
    store = store_of(target)
    print(holdings(store), end="\n\n")
    editions(target)
    print(f"\n{markdown(list_runs(store))}")


@app.command()
def editions(target: StoreOrConfig) -> None:
    """List a store's editions, and where their results are."""
    from landsat_bench.manage.history import list_editions
    from landsat_bench.report.text import markdown

    print(markdown(list_editions(store_of(target))))


@app.command()
def prune(
    target: StoreOrConfig,
    keep: Annotated[
        list[str] | None, Option(metavar="EDITION", help="Keep this edition. May be repeated.")
    ] = None,
    keep_last: Annotated[
        int | None, Option(min=0, metavar="N", help="Keep the N latest landsat-9 editions.")
    ] = None,
    keep_runs: Annotated[
        int | None, Option(min=1, metavar="N", help="Keep each kept edition's N latest runs.")
    ] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="List what would go, and remove nothing.")
    ] = False,
) -> None:
    """Remove what no kept run uses. With no option, every finished run is kept."""
    from landsat_bench.manage.prune import Keep
    from landsat_bench.manage.prune import prune as remove
    from landsat_bench.manage.status import size_text

    kept, unused = remove(store_of(target), Keep(keep or [], keep_last, keep_runs), dry_run=dry_run)
    for entry in unused if dry_run else ():
        print(entry.name)
    verb = "Would remove" if dry_run else "Removed"
    finished = [run for run in kept if run.kind != "unfinished"]
    names = ", ".join(sorted({run.edition for run in finished})) or "no edition"
    print(
        f"{verb} {len(unused):,} objects, {size_text(sum(entry.size for entry in unused))}. Kept:"
        f" {names}. Runs left: {len(finished):,}."
    )


@app.command()
def verify(target: StoreOrConfig) -> None:
    """Check every object. Damaged ones are named and set aside for the next run to rebuild."""
    from landsat_bench.manage.verify import verify as check

    count, damaged = check(store_of(target))
    for name in damaged:
        print(f"damaged: {name}")
    if damaged:
        raise DamagedError(
            f"{len(damaged):,} of {count:,} objects are damaged. Run the job again to rebuild them."
        )
    print(f"All {count:,} objects are sound.")


@app.command()
def refresh(
    config: ConfigFile,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Ask the catalogue, but fetch and store nothing.")
    ] = False,
    as_of: AsOf = "",
    store: Override = "",
    edition: Override = "",
    datasets: Names = "",
) -> None:
    """Ask the catalogue again about every sample, and fetch only the chips that change."""
    from landsat_bench.config.file import load_config
    from landsat_bench.domain.editions import parse_as_of
    from landsat_bench.manage.refresh import refresh as ask_again
    from landsat_bench.storage.objects import rebuilding

    settled = load_config(config, {"store": store, "edition": edition, "datasets": datasets})
    asked, changed = rebuilding(lambda: ask_again(settled, parse_as_of(as_of), dry_run=dry_run))
    if dry_run:
        print(f"{changed:,} of {asked:,} chips may change. Nothing was fetched.")
    else:
        advice = " Run the job again to score them." if changed else ""
        print(f"{changed:,} of {asked:,} chips changed.{advice}")


@app.command()
def retry_missing(target: StoreOrConfig) -> None:
    """Make the next run search again for the samples that have no chip."""
    from landsat_bench.manage.refresh import doubt_missing

    doubt_missing(store_of(target))
    print("The next run searches again for every sample without a chip.")
