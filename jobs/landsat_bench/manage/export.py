"""`export`: a dataset as georeferenced GeoTIFFs, with their provenance and their scenes."""

import json
import os
import re
import warnings
from collections import Counter
from collections.abc import Iterator
from datetime import date
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pandas as pd

from landsat_bench.config.catalog_file import open_catalog_file
from landsat_bench.config.schema import Config
from landsat_bench.domain.arrays import Pixels
from landsat_bench.domain.bands import (
    gain_and_offset,
)
from landsat_bench.domain.labels import label_cells
from landsat_bench.domain.scenes import Item
from landsat_bench.errors import InputError, did_you_mean
from landsat_bench.formats.format1.folders import old_export_files
from landsat_bench.formats.manifest import STORAGE_COLUMNS, Manifest
from landsat_bench.formats.run import RunDataset, record_run
from landsat_bench.pipeline import acquire_all
from landsat_bench.prepare.manifests import ensure_manifest
from landsat_bench.prepare.step import prepare
from landsat_bench.prepare.tables import stored_samples
from landsat_bench.progress import progress
from landsat_bench.readers.chips import native_chips
from landsat_bench.report.result_files import is_formula, to_csv
from landsat_bench.storage import objects, parquet
from landsat_bench.storage.keys import make_key
from landsat_bench.storage.objects import open_store
from landsat_bench.storage.out_folder import OutFolder
from landsat_bench.storage.scratch import scratch
from landsat_bench.storage.store import Store

TAGS = (
    "id",
    "item_id",
    "product_id",
    "acquired",
    "step",
    "valid_ratio",
    "cloud_ratio",
    "simulated",
)
LONGEST_NAME = 200
WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)


def export(
    config: Config, name: str, out: Path, as_of: date, *, images: bool = True
) -> pd.DataFrame:
    """Acquires what the store lacks. `max_missing` does not apply: this is how to see what is missing."""
    datasets = [dataset for dataset in config.datasets if dataset.name == name]
    if not datasets:
        raise InputError(
            f"The config has no dataset {name!r}."
            f" {did_you_mean(name, [known.name for known in config.datasets])}"
        )
    folder = OutFolder(out, "export", old_export_files)
    folder.claim(["samples.csv", "items.json"])
    config = config.model_copy(update={"datasets": datasets, "backbones": []})
    with scratch(open_store(config.store, create=True), only_if_refused=True) as store:
        if images:
            samples = stored_samples(store, datasets[0], config, scoring=False)
            folder.claim(file_names(parquet.load_table(store, samples, ["id"])["id"].to_pylist()))
        plan = prepare(store, config, as_of, "export")
        acquire_all(store, plan)
        [dataset] = plan.datasets
        stored, manifest = ensure_manifest(store, dataset, dataset.chips, config.bands)
        table = manifest.read(store)
        table["file"] = pd.Series(file_names(table["id"].to_list())).where(table["status"] == "ok")
        chips = _images(store, manifest, table[table["status"] == "ok"]) if images else ()
        items = {"type": "FeatureCollection", "features": _scenes(store, manifest, table, config)}
        tables = {
            "samples.csv": to_csv(_readable(table, manifest)),
            "items.json": json.dumps(items).encode(),
        }
        folder.write(chain(chips, tables.items()))
        exported = RunDataset(name=name, manifest=stored, chips=[dataset.chips])
        record_run(store, plan, datasets=[exported], objects=[stored])
    return table


def _readable(table: pd.DataFrame, manifest: Manifest) -> pd.DataFrame:
    table = table.assign(labels=label_cells(table["labels"], manifest.labelling))
    first = ["id", "status", "reason", "item_id", "acquired", "step", "valid_ratio", "cloud_ratio"]
    table = table[[*first, *table.columns.drop([*first, *STORAGE_COLUMNS, "transform"])]]
    return table.astype(
        dict.fromkeys(("step", "days_from_target", "epsg", "height", "width"), "Int64")
    )


def file_names(ids: list[str]) -> list[str]:
    """`<id>.tif`, changed only as far as needed to stay one file inside the folder on any system."""
    stems = [_stem(sample_id) for sample_id in ids]
    spellings = Counter(stem.casefold() for stem in stems)
    names = []
    for sample_id, stem in zip(ids, stems, strict=True):
        if (
            spellings[stem.casefold()] > 1
            or len(stem.encode()) > LONGEST_NAME
            or WINDOWS_DEVICE.match(stem)
        ):
            stem = f"{quote(stem, safe='%').replace('.', '_')[:LONGEST_NAME]}~{make_key(sample_id)}"
        names.append(f"{stem}.tif")
    return names


def _stem(sample_id: str) -> str:
    def escaped(match: re.Match[str]) -> str:
        return f"%{ord(match[0]):02X}"

    stem = re.sub(r'^\.|[\x00-\x1f/\\:*?"<>|%~]', escaped, sample_id)
    # samples.csv would put a quote before such a name, which would then name no file.
    return re.sub("^.", escaped, stem) if is_formula(f"{stem}.tif") else stem


def _images(store: Store, manifest: Manifest, table: pd.DataFrame) -> Iterator[tuple[str, bytes]]:
    import rasterio

    columns = {
        name: table[name].to_numpy(dtype=object, na_value=None)
        for name in (*TAGS, "file", "epsg", "transform")
    }
    with rasterio.Env(), progress("export", len(table)) as advance:
        for row, pixels in native_chips(store, manifest, table):
            facts = {name: values[row] for name, values in columns.items()}
            yield facts["file"], _geotiff(pixels, facts, manifest.bands)
            advance(1)


def _geotiff(pixels: Pixels, facts: dict[str, Any], bands: tuple[str, ...]) -> bytes:
    """Made in memory, so that GDAL never interprets a user's text as a path."""
    from rasterio import Affine, MemoryFile

    place = (
        {"crs": _crs(int(facts["epsg"])), "transform": Affine(*facts["transform"])}
        if facts["epsg"]
        else {}
    )
    count, height, width = pixels.shape
    with MemoryFile() as file:
        with warnings.catch_warnings(action="ignore"):  # Published chips have no place.
            raster = file.open(
                driver="GTiff",
                count=count,
                height=height,
                width=width,
                dtype="uint16",
                nodata=0,
                **place,
            )
        with raster:
            raster.write(pixels)
            raster.descriptions = bands
            raster.scales, raster.offsets = zip(*map(gain_and_offset, bands), strict=True)
            raster.update_tags(**{name: facts[name] for name in TAGS if facts[name] is not None})
        return bytes(file.read())


@cache
def _crs(epsg: int) -> Any:
    from rasterio import CRS

    return CRS.from_epsg(epsg)


def _scenes(store: Store, manifest: Manifest, table: pd.DataFrame, config: Config) -> list[Item]:
    """The scenes that won, as a catalogue that rebuilds the same chips."""
    won = set(table["item_id"].dropna())

    def read(name: str) -> tuple[int, list[str]]:
        items = parquet.load_table(store, name, ["item"])
        return parquet.about(items.schema)["generation"], items["item"].drop_null().to_pylist()

    # A later generation has the later processing of a scene.
    texts = chain(*(texts for _, texts in sorted(objects.in_threads(read, manifest.verdicts))))
    items = {item["id"]: item for item in map(json.loads, texts)}
    if os.path.isfile(config.catalog.url):
        # Local images may have moved since they were read.
        listed = open_catalog_file(config.catalog.url)[0]
        items |= {scene.id: scene.to_item() for scene in listed if scene.id in won}
    return [items[name] for name in sorted(won & items.keys())]
