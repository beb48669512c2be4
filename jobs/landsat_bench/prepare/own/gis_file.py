"""GeoJSON, GeoPackage, FlatGeobuf and shapefiles, without the defaults that lose or refuse data."""

import json
import re
import warnings
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import shapely

from landsat_bench.prepare.own.layers import choose_layer, refuse_past_limit

SHAPEFILE_PARTS = (".shp", ".shx", ".dbf", ".prj", ".cpg")
GEOJSON = (".geojson", ".json")
# GDAL's name for row numbers where the file has no name for them.
ROW_NUMBER = "OGC_FID"
OPEN_OPTIONS = {
    # Or else text that looks like a date or a time is rewritten, in ids and labels too.
    **{suffix: {"DATE_AS_STRING": "YES"} for suffix in GEOJSON},
    # Or else a wide field of whole numbers is read as floats.
    ".shp": {"ADJUST_TYPE": "YES"},
}


def read_features(path: Path, layer: str | None) -> pd.DataFrame:
    import geopandas
    import pyogrio

    suffix = path.suffix.lower()
    # By default, GDAL refuses a GeoJSON feature as detailed as a coast.
    pyogrio.set_gdal_config_options({"OGR_GEOJSON_MAX_OBJ_SIZE": "0"})
    options: dict[str, Any] = dict(OPEN_OPTIONS.get(suffix, {}))
    if suffix == ".shp":
        _need_parts(path)
    elif suffix == ".gpkg":
        options["layer"] = _layer(path, layer)
    if suffix not in GEOJSON:  # To count its features is to parse it.
        refuse_past_limit(pyogrio.read_info(path, layer=options.get("layer"))["features"])

    # Arrow keeps whole numbers beside a gap whole.
    with warnings.catch_warnings(record=True, action="always") as notices:
        about, table = pyogrio.read_arrow(
            path, return_fids=True, datetime_as_string=True, **options
        )
    refuse_past_limit(len(table))
    were_renumbered = any("to be unique" in str(notice.message) for notice in notices)
    if about["fid_column"] in table.column_names[1:]:
        table = table.remove_column(0)
    elif table.column_names[0] == ROW_NUMBER:
        has_ids = "id" not in (name.lower() for name in table.column_names) and suffix in GEOJSON
        if has_ids and not were_renumbered and _features_have_ids(path):
            table = table.rename_columns({ROW_NUMBER: "id"})
        else:
            table = table.remove_column(0)
    if about["geometry_type"] is None:
        return _attributes(table)

    name = about["geometry_name"] or "wkb_geometry"
    try:
        shapes = shapely.from_wkb(table[name].to_numpy(), on_invalid="fix")
    except NotImplementedError:  # Only the other reader turns arcs into lines.
        shapes = shapely.from_wkb(
            pyogrio.raw.read(path, columns=[], **options)[2], on_invalid="fix"
        )
    frame = _attributes(table.drop_columns(name))
    return frame.assign(geometry=geopandas.array.from_shapely(shapes, about["crs"]))


def _attributes(table: pa.Table) -> pd.DataFrame:
    # A GeoJSON property of mixed types is text that calls itself JSON.
    plain = [
        field.with_type(getattr(field.type, "storage_type", field.type)) for field in table.schema
    ]
    return table.cast(pa.schema(plain)).to_pandas(integer_object_nulls=True)


def _need_parts(path: Path) -> None:
    for suffix in (".shx", ".dbf"):
        if not (path.with_suffix(suffix).exists() or path.with_suffix(suffix.upper()).exists()):
            raise ValueError(
                f"its {suffix} file is absent. Keep a shapefile's parts together, or zip them, as"
                " one at an address must be."
            )


def _layer(path: Path, wanted: str | None) -> str:
    """QGIS keeps styles and lists of values beside the samples, in tables without geometry."""
    import pyogrio

    layers = {name: kind for name, kind in pyogrio.list_layers(path) if name != "layer_styles"}
    spatial = [name for name, kind in layers.items() if kind and not wanted]
    return choose_layer(spatial or list(layers), wanted, "layers")


def _features_have_ids(path: Path) -> bool:
    """GDAL gives a feature's own whole-number id just as it gives a row number."""
    text = path.read_text("utf-8-sig")
    found = re.search(r'"features"\s*:\s*\[\s*(?=\{)', text)
    return (
        found is not None
        and "id" in json.JSONDecoder(strict=False).raw_decode(text, found.end())[0]
    )
