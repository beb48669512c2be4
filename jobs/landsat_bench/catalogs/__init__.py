"""Catalogues that are no API: a file of items, a static STAC catalogue, or a folder of USGS's files."""

import os

from landsat_bench.catalogs.listing import Listing, NoScenesError
from landsat_bench.catalogs.stac_files import read_stac
from landsat_bench.config.schema import CATALOGS
from landsat_bench.storage import files

ROOT_FILES = ("catalog.json", "collection.json", "items.json")


def open_listing(location: str) -> Listing:
    if files.is_local(location) and not os.path.exists(location):
        raise NoScenesError(
            f"{location} does not exist. Fix the path in `catalog`, or name one of"
            f" {', '.join(CATALOGS)}; on a cluster, copy local files into the store with"
            " `landsat-bench stage`."
        )
    if not os.path.isdir(location):
        return read_stac(location)
    # Here, because it loads GDAL.
    from landsat_bench.catalogs.usgs_folder import read_folder

    try:
        return read_folder(location)
    except NoScenesError:
        for name in ROOT_FILES:
            if os.path.isfile(root := os.path.join(location, name)):
                return read_stac(root)
        raise
