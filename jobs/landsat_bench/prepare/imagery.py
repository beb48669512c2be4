"""A catalogue that is no API, as it is now or, if its files are gone, as the last run saw it."""

from collections.abc import Iterator
from dataclasses import replace

from landsat_bench.catalogs import open_listing
from landsat_bench.catalogs.listing import Listing, NoScenesError
from landsat_bench.config.schema import Config
from landsat_bench.formats.run import Run
from landsat_bench.readers.runs import all_runs
from landsat_bench.storage import bundles, files
from landsat_bench.storage.store import Store


def open_imagery(store: Store, config: Config) -> Listing | None:
    """None for an API."""
    if not config.catalog.is_static:
        return None
    try:
        listing = open_listing(config.catalog.url)
    except NoScenesError:
        if last := next(runs_from_this_catalog(store, config), None):
            return Listing([], str(last.catalog_sha256), is_gone=True)
        raise
    # One absent scene is passed over. When all are absent, the fault is not the scenes'.
    hrefs = [href for scene in listing.scenes for href in scene.hrefs.values()]
    return replace(listing, is_gone=bool(hrefs) and all(map(_is_absent, hrefs)))


def runs_from_this_catalog(store: Store, config: Config) -> Iterator[Run]:
    ours = (config.catalog.url, config.store)
    for run in all_runs(store):
        if run.catalog_sha256 and files.is_same_place(
            run.config["catalog"]["url"], run.config["store"], *ours
        ):
            yield run


def _is_absent(location: str) -> bool:
    return files.is_local(location) and not bundles.exists(location)
