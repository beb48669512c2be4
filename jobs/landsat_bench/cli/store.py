"""Commands that look after a store."""

from typing import Annotated

import typer
from typer import Option

from landsat_bench.cli.options import AsOf, ConfigFile, Override, StoreOrConfig, is_config, store_of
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
    """Show what a store holds and, for a config, what is still to do."""
    from landsat_bench.config.file import load_config
    from landsat_bench.domain.editions import parse_as_of
    from landsat_bench.manage.status import holdings, still_to_do

    if is_config(target):
        print(still_to_do(load_config(target), parse_as_of(as_of)), end="\n\n")
    print(holdings(store_of(target)), end="\n\n")
    editions(target)


@app.command()
def editions(target: StoreOrConfig) -> None:
    """List a store's editions, and where their results are."""
    from landsat_bench.manage.editions import list_editions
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
    dry_run: Annotated[
        bool, Option("--dry-run", help="List what would go, and remove nothing.")
    ] = False,
) -> None:
    """Remove what no kept edition uses. `paper` is always kept; with no option, all are."""
    from landsat_bench.manage.prune import prune as remove
    from landsat_bench.manage.status import size_text

    kept, unused = remove(store_of(target), keep or [], keep_last, dry_run=dry_run)
    for entry in unused if dry_run else ():
        print(entry.name)
    verb = "Would remove" if dry_run else "Removed"
    print(
        f"{verb} {len(unused):,} objects, {size_text(sum(entry.size for entry in unused))}. Kept:"
        f" {', '.join(kept) or 'no edition'}."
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
def retry_missing(target: StoreOrConfig) -> None:
    """Forget the blocks that have samples without a chip, so that the next run searches again."""
    from landsat_bench.manage.prune import forget_missing

    print(f"The next run acquires {forget_missing(store_of(target)):,} blocks again.")
