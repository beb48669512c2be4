"""`export`: a dataset as georeferenced GeoTIFFs, with their provenance and their scenes."""

from collections.abc import Iterator
from datetime import date
from itertools import chain
from pathlib import Path

import pandas as pd
import shapely

from landsat_bench.config.schema import Config
from landsat_bench.domain.labels import label_cells
from landsat_bench.errors import InputError, did_you_mean
from landsat_bench.formats.csv_text import to_csv
from landsat_bench.formats.format1.folders import old_export_files
from landsat_bench.formats.manifest import STORAGE_COLUMNS, Manifest
from landsat_bench.formats.plan import PlannedDataset
from landsat_bench.formats.run import RunDataset, record_run
from landsat_bench.manage.export_files import file_names, geotiff, place_of
from landsat_bench.manage.export_scenes import linked_catalog, whole_catalog, winning_scenes
from landsat_bench.pipeline import acquire_all
from landsat_bench.prepare.imagery import open_imagery
from landsat_bench.prepare.manifests import ensure_manifest
from landsat_bench.prepare.step import prepare
from landsat_bench.prepare.tables import stored_samples
from landsat_bench.progress import progress
from landsat_bench.readers.chips import native_chips
from landsat_bench.storage import parquet
from landsat_bench.storage.files import is_local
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
        chips = table[table["status"] == "ok"]
        # Only a local catalogue's images can have moved, so a remote one is not read again.
        listing = open_imagery(store, config) if is_local(config.catalog.url) else None
        scenes = winning_scenes(store, manifest, chips, listing)
        if images:
            catalog = whole_catalog(store, manifest, chips, scenes, dataset.chip_size)
            contents = chain(_images(store, manifest, chips), catalog)
        else:
            contents = chain(linked_catalog(scenes, out))
        readable = _as_input(store, dataset, table)
        folder.write(chain(contents, [("samples.csv", to_csv(readable))]))
        exported = RunDataset(name=name, manifest=stored, chips=[dataset.chips])
        record_run(store, plan, datasets=[exported], objects=[stored])
    return table


def _as_input(store: Store, dataset: PlannedDataset, table: pd.DataFrame) -> pd.DataFrame:
    """The provenance, as a table that `samples` can name."""
    labelling = dataset.labelling
    table = table.assign(labels=label_cells(table["labels"], labelling))
    first = ["id", "status", "reason", "item_id", "acquired", "step", "valid_ratio", "cloud_ratio"]
    table = table[[*first, *table.columns.drop([*first, *STORAGE_COLUMNS, "crs", "transform"])]]
    start, end = table["start"].astype("str"), table["end"].astype("str")
    table = table.assign(time=start.where(start == end, start + "/" + end))
    if labelling.is_drawn:
        table["drawn"] = True
    if not dataset.chip_size:
        footprints = parquet.load_table(store, dataset.samples, ["geometry"])["geometry"].to_numpy()
        table["geometry"] = shapely.to_wkt(shapely.from_wkb(footprints), rounding_precision=-1)
    return table.rename(columns={"labels": labelling.task.column}).astype(
        dict.fromkeys(("step", "days_from_target", "epsg", "height", "width"), "Int64")
    )


def _images(store: Store, manifest: Manifest, table: pd.DataFrame) -> Iterator[tuple[str, bytes]]:
    import rasterio

    columns = {
        name: table[name].to_numpy(dtype=object, na_value=None)
        for name in (*TAGS, "file", "epsg", "crs", "transform")
    }
    with rasterio.Env(), progress("export", len(table)) as advance:
        for row, pixels in native_chips(store, manifest, table):
            facts = {name: values[row] for name, values in columns.items()}
            tags = {name: facts[name] for name in TAGS if facts[name] is not None}
            yield facts["file"], geotiff(pixels, manifest.bands, place_of(facts), tags)
            advance(1)
