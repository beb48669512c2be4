"""`export`: a dataset as georeferenced GeoTIFFs, with their provenance and their scenes."""

import json
import re
import warnings
from collections import Counter
from datetime import date
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pandas as pd

from landsat_bench.config.schema import Config
from landsat_bench.domain.arrays import Pixels
from landsat_bench.domain.bands import REFLECTANCE_GAIN, REFLECTANCE_OFFSET, THERMAL_BAND
from landsat_bench.errors import InputError, did_you_mean
from landsat_bench.formats.manifest import Manifest, Manifests
from landsat_bench.formats.plan import open_plan
from landsat_bench.pipeline import acquire_all
from landsat_bench.prepare.seal import ensure_manifest
from landsat_bench.progress import progress
from landsat_bench.readers.lookup import native_chips
from landsat_bench.report.text import to_csv
from landsat_bench.storage import objects, parquet
from landsat_bench.storage.files import make_folder
from landsat_bench.storage.keys import make_key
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
KELVIN_GAIN, KELVIN_OFFSET = 0.00341802, 149.0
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
    make_folder(out)
    store, plan = open_plan(
        acquire_all(config.model_copy(update={"datasets": datasets, "backbones": []}), as_of, [])
    )
    manifest = ensure_manifest(Manifests(store), plan, plan.datasets[0], plan.datasets[0].layout)
    table = manifest.read(store)
    table["file"] = pd.Series(file_names(table["id"].to_list())).where(table["status"] == "ok")
    if images:
        _write_images(store, manifest, table[table["status"] == "ok"], out)
    classes = manifest.labelling.classes
    table["labels"] = table["labels"].map(
        lambda labels: ";".join(classes[label] for label in labels)
    )
    first = ["id", "status", "reason", "item_id", "acquired", "step", "valid_ratio", "cloud_ratio"]
    table = table[[*first, *table.columns.drop([*first, "block", "row", "transform"])]]
    table = table.astype(
        dict.fromkeys(("step", "days_from_target", "epsg", "height", "width"), "Int64")
    )
    (out / "samples.csv").write_bytes(to_csv(table))
    (out / "items.json").write_text(
        json.dumps({"type": "FeatureCollection", "features": _scenes(store, manifest)})
    )
    return table


def file_names(ids: list[str]) -> list[str]:
    """`<id>.tif`, changed only as far as needed to stay one file inside the folder on any system."""
    stems = [
        re.sub(r'^\.|[\x00-\x1f/\\:*?"<>|%~]', lambda match: f"%{ord(match[0]):02X}", sample_id)
        for sample_id in ids
    ]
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


def _write_images(store: Store, manifest: Manifest, table: pd.DataFrame, out: Path) -> None:
    import rasterio

    columns = {
        name: table[name].to_numpy(dtype=object, na_value=None)
        for name in (*TAGS, "file", "epsg", "transform")
    }
    with rasterio.Env(), progress("export", len(table)) as advance:
        for row, pixels in native_chips(store, manifest, table):
            facts = {name: values[row] for name, values in columns.items()}
            (out / facts["file"]).write_bytes(_geotiff(pixels, facts, manifest.bands))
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
            raster.scales = [
                KELVIN_GAIN if band == THERMAL_BAND else REFLECTANCE_GAIN for band in bands
            ]
            raster.offsets = [
                KELVIN_OFFSET if band == THERMAL_BAND else REFLECTANCE_OFFSET for band in bands
            ]
            raster.update_tags(**{name: facts[name] for name in TAGS if facts[name] is not None})
        return bytes(file.read())


@cache
def _crs(epsg: int) -> Any:
    from rasterio import CRS

    return CRS.from_epsg(epsg)


def _scenes(store: Store, manifest: Manifest) -> list[Any]:
    """The scenes that won, as a catalogue that rebuilds the same chips."""
    lists = objects.in_threads(
        lambda block: parquet.about(parquet.open_file(store, block.provenance).schema_arrow)[
            "scenes"
        ],
        manifest.blocks,
    )
    return list({item["id"]: item for items in lists for item in items}.values())
