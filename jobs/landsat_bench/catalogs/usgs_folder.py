"""A folder of USGS's own files as a catalogue."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import astuple
from typing import Any

import numpy as np
import shapely
from rasterio.errors import RasterioError
from rasterio.windows import Window

from landsat_bench.catalogs.georeferencing import Grid, declared_by, open_image
from landsat_bench.catalogs.listing import Listing, NoScenesError, with_sidecars
from landsat_bench.catalogs.usgs_files import NAMES_SHOWN, BandFile, Skipped, band_files
from landsat_bench.catalogs.usgs_product import Product
from landsat_bench.domain.bands import QA_BAND, QA_CLOUD, QA_FILL, SR_BANDS
from landsat_bench.domain.projections import projection
from landsat_bench.domain.scenes import Scene
from landsat_bench.errors import InputError, first_few
from landsat_bench.storage import objects
from landsat_bench.storage.digests import content_digest, remembered
from landsat_bench.storage.keys import make_key, sha256

# Where a scene's pixels end is taken from a copy of about this many pixels a side.
OUTLINE_SIDE = 512
# Edges bend in degrees, by under a metre in this many pixels.
EDGE_PIXELS = 100
ROWS_AT_ONCE = 1024

# By band.
Paths = Mapping[str, str]


def read_folder(folder: str) -> Listing:
    skipped = Skipped(folder)
    whole = _whole_scenes(band_files(folder, skipped), skipped)
    scenes = objects.in_threads(lambda key: _scene(*key, whole), list(whole), threads=2)
    scenes.sort(key=lambda scene: scene.id)
    if not scenes:
        raise (InputError if skipped.has_imagery else NoScenesError)(
            "\n".join(
                [
                    f"{folder} holds no Landsat 8 or 9 scene of Collection 2 Level-2, with its"
                    " files SR_B1 to SR_B7.",
                    *skipped.notes,
                ]
            )
        )
    notes = skipped.notes
    if presumed := [scene.id for scene in scenes if scene.known_cloud is None]:
        notes.append(
            f"The cloud cover of {first_few(presumed, NAMES_SHOWN)} is unknown without an MTL file or"
            " QA_PIXEL, so it counts as clear."
        )
    facts = [
        [
            scene.to_item() | {"assets": sorted(scene.hrefs)},
            scene.data_area.wkt if scene.data_area else None,
        ]
        for scene in scenes
    ]
    return Listing(scenes, sha256(json.dumps(facts).encode()), notes)


def _whole_scenes(found: Iterable[BandFile], skipped: Skipped) -> dict[tuple[Product, Grid], Paths]:
    """A product's files may be in several folders, and its crops to two areas are two scenes."""
    groups: dict[tuple[Product, Grid], dict[str, str]] = defaultdict(dict)
    # A file on its own comes before its copy in a bundle.
    for path, band, product in sorted(found, key=lambda file: ".tar" in file.path.lower()):
        if grid := _grid(path, skipped):
            first = groups[product, grid].setdefault(band, path)
            if first != path and content_digest(first) != content_digest(path):
                raise InputError(
                    f"{first} and {path} are both {band} of {product.id}, and differ. Keep one."
                )
    whole = {}
    for (product, grid), paths in groups.items():
        if lacking := [band for band in SR_BANDS if band not in paths]:
            is_split = sum(other == product for other, _ in groups) > 1
            where = f" on the grid of its {first_few(sorted(paths), 9)}" if is_split else ""
            skipped.product(product, f"it lacks {first_few(lacking, 7)}{where}")
        else:
            whole[product, grid] = paths

    latest: dict[object, tuple[Product, Grid]] = {}
    for product, grid in sorted(whole, key=lambda key: key[0].id.split("_")[4:5], reverse=True):
        if latest.setdefault((product.overpass, grid), (product, grid))[0] != product:
            skipped.product(product, "a later processing of it is here too")
    return {key: whole[key] for key in latest.values()}


def _grid(path: str, skipped: Skipped) -> Grid | None:
    def read() -> tuple[Any, ...]:
        with open_image(path) as raster:
            return astuple(declared_by(raster).grid)

    skipped.has_imagery = True
    try:
        crs, transform, height, width = remembered("grids", with_sidecars(path), read)
    except RasterioError, OSError:
        skipped.file(path, "it is not a GeoTIFF that can be read")
        return None
    if not (crs and transform):
        skipped.file(path, "it has no CRS or no position")
        return None
    return Grid(crs, tuple(transform), height, width)


def _scene(product: Product, grid: Grid, whole: Mapping[tuple[Product, Grid], Paths]) -> Scene:
    paths, cloud = whole[product, grid], product.cloud
    if cloud is None and QA_BAND in paths:
        cloud = remembered("clouds", [paths[QA_BAND]], lambda: _cloud_cover(paths[QA_BAND]))
    outline = remembered("outlines", [paths["SR_B4"]], lambda: _outline(paths["SR_B4"]))
    is_only_crop = sum(other.id == product.id for other, _ in whole) == 1
    return Scene(
        id=product.id if is_only_crop else f"{product.id}~{make_key(astuple(grid))[:6]}",
        platform=f"landsat-{product.satellite}",
        acquired=product.acquired,
        cloud=cloud or 0.0,
        is_presumed_clear=cloud is None,
        geometry=_in_degrees(shapely.box(0, 0, grid.width, grid.height), grid),
        data_area=_in_degrees(shapely.from_wkt(outline), grid) if outline else None,
        hrefs=dict(paths),
        epsg=grid.crs if isinstance(grid.crs, int) else None,
        simulated=product.id.startswith("SIMULATED"),  # As the demo's are.
    )


def _cloud_cover(path: str) -> float | None:
    """In percent of the pixels that are not fill."""
    cloudy = filled = 0
    try:
        with open_image(path) as raster:
            for top in range(0, raster.height, ROWS_AT_ONCE):
                flags = raster.read(1, window=Window(0, top, raster.width, ROWS_AT_ONCE))
                flags = flags.astype(np.uint16, copy=False)
                # No real pixel has no flag at all, and a clip is padded with 0.
                filled += int(np.count_nonzero((flags & QA_FILL == 0) & (flags > 0)))
                cloudy += int(np.count_nonzero(flags & (QA_CLOUD | QA_FILL) == QA_CLOUD))
    except RasterioError:
        return None
    return round(100 * cloudy / filled, 2) if filled else None


def _outline(path: str) -> str | None:
    """The hull of the pixels that are not fill as WKT, in columns and rows."""
    with open_image(path) as raster:
        shape = np.minimum(raster.shape, OUTLINE_SIDE)
        try:
            rows, columns = np.nonzero(raster.read(1, out_shape=tuple(shape)))
        except RasterioError:  # The chips that need a broken tile will say so.
            return None
        # Only the ends of each row can be on the hull.
        ends = (np.diff(rows, prepend=-1) != 0) | (np.diff(rows, append=-1) != 0)
        points = (np.c_[rows, columns][ends] + 0.5) * raster.shape / shape
    hull = shapely.multipoints(points[:, ::-1]).convex_hull
    return hull.wkt if hull.area else None


def _in_degrees(pixels: shapely.Geometry, grid: Grid) -> shapely.Geometry:
    """A scene across 180 degrees runs past it in one piece."""
    ring = shapely.get_coordinates(shapely.segmentize(pixels, EDGE_PIXELS))
    x, y = grid.affine @ tuple(ring.T)
    lon, lat = projection(grid.crs, 4326).transform(x, y)
    return shapely.Polygon(np.round(np.c_[np.unwrap(lon, period=360), lat], 7))
