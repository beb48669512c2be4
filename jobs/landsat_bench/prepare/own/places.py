"""Where a table's rows are: degrees in two columns, or geometries in any CRS."""

import re
from typing import Any, NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray

from landsat_bench.domain.arrays import Floats
from landsat_bench.domain.bands import PIXEL_METRES
from landsat_bench.domain.labels import LARGEST_CHIP
from landsat_bench.domain.squares import METRES_PER_DEGREE
from landsat_bench.prepare.draft import footprint_pixels, to_lon_lat
from landsat_bench.prepare.own.rows import Rows, as_text

NO_CRS = (
    "has no CRS, or an undefined one, so its coordinates could be anywhere. Assign the right one,"
    " such as EPSG:4326 for longitude and latitude, and save it again"
)
ONLY_POINTS = "has points, and no footprints. Set `chip_size`, or give polygons"
NUMBER = r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?"


class Places(NamedTuple):
    """In degrees."""

    geometry: NDArray[Any]
    lon: Floats
    lat: Floats


def is_defined(crs: Any) -> bool:
    """Whether a pyproj CRS places anything on Earth."""
    is_earthly = crs is not None and (crs.is_projected or crs.is_geographic)
    return is_earthly and "undefined" not in crs.name.lower()


def read_places(rows: Rows, chip_size: int | None) -> Places:
    has_degrees = "lon" in rows.text and "lat" in rows.text
    if rows.geometry is not None and not (has_degrees and rows.geometry.isna().all()):
        return _from_geometries(rows, chip_size, has_degrees=has_degrees)
    if not chip_size:
        with rows.checking():
            rows.lack("chip_size", ONLY_POINTS)
    lon, lat = _centres(rows)
    return Places(shapely.points(lon, lat), lon, lat)


def _centres(rows: Rows) -> list[Floats]:
    found = []
    for name in ("lon", "lat"):
        with rows.checking():
            rows.need(name, "Name it in `columns`, or give a geometry")
            # No coordinate reaches a thousand, so a comma can only be a decimal mark.
            cells = rows.text[name].str.replace(",", ".").str.replace("\N{MINUS SIGN}", "-")
            rows.check(~cells.str.fullmatch(NUMBER), name, "is not a number. Give decimal degrees")
            found.append(_on_earth(rows, name, cells.astype(np.float64).to_numpy()))
    if len(found) < 2:
        rows.stop()
    return found


def _on_earth(rows: Rows, name: str, degrees: Floats) -> Floats:
    limit = 180 if name == "lon" else 90
    if (outside := ~(np.abs(degrees) <= limit)).any():
        rows.text[name] = list(map(str, degrees.tolist()))
        rows.fail(
            outside,
            name,
            f"is outside -{limit} to {limit}. Give degrees, and check that lon and lat are not"
            " swapped",
        )
    return degrees


def read_shapes(rows: Rows) -> tuple[NDArray[Any], Any]:
    """The geometries, with None for those that cannot be read, and their pyproj CRS."""
    from pyproj import CRS

    column = rows.geometry
    if column is None:
        rows.fail_file("has no geometry")
    cells, crs = column.to_numpy(dtype=object, na_value=None), CRS(4326)
    if column.dtype == "geometry":
        if not is_defined(crs := column.array.crs):
            rows.fail_file(NO_CRS)
    else:
        first = next(filter(None, cells), "")
        if isinstance(first, bytes):
            cells = shapely.from_wkb(cells, on_invalid="ignore")
        else:
            cells = _parser(str(first))(as_text(column).to_numpy(object), on_invalid="ignore")
    shapes = shapely.force_2d(cells)
    if crs.is_geographic:
        rows.check(
            (np.abs(shapely.bounds(shapes)) > 360).any(axis=1),
            None,
            "has a geometry that is not in degrees. Save the table with its CRS",
        )
    # People draw outlines that cross themselves, and the centroid of one may be anywhere.
    is_faulty = (shapely.get_dimensions(shapes) == 2) & ~shapely.is_valid(shapes)
    shapes[is_faulty] = shapely.make_valid(shapes[is_faulty], method="structure")
    return shapes, crs


def _parser(text: str) -> Any:
    """Earth Engine writes GeoJSON into a CSV, PostGIS hexadecimal WKB, and most others WKT."""
    if text.startswith("{"):
        return shapely.from_geojson
    return shapely.from_wkb if re.fullmatch("[0-9A-Fa-f]+", text) else shapely.from_wkt


def _from_geometries(rows: Rows, chip_size: int | None, *, has_degrees: bool) -> Places:
    shapes, crs = read_shapes(rows)
    rows.check(
        shapely.is_missing(shapes) | shapely.is_empty(shapes),
        None,
        "has no readable geometry. Give it a point or a polygon",
    )
    geometries, lon, lat = to_lon_lat(shapes, crs)
    if has_degrees:
        # The columns are the exact centre; the geometry may have been rounded by a projection.
        given = _centres(rows)
        west, south, east, north = shapely.bounds(geometries).T
        apart = (np.abs((given[0] - lon + 180) % 360 - 180) > east - west + 1e-4) | (
            np.abs(given[1] - lat) > north - south + 1e-4
        )
        rows.check(
            apart, None, "has `lon` and `lat` away from its geometry. Keep only the right one"
        )
        lon, lat = given
    elif chip_size:
        lon, lat = _on_their_shapes(geometries, lon, lat, chip_size)
    places = Places(geometries, _on_earth(rows, "lon", lon), _on_earth(rows, "lat", lat))
    if not chip_size:
        with rows.checking():
            _check_footprints(rows, geometries)
    return places


def _on_their_shapes(geometries: NDArray[Any], lon: Floats, lat: Floats, chip_size: int) -> Floats:
    """The centroid of a crescent, or of two fields, may be so far off them that a chip has neither."""
    from landsat_bench.domain.projections import in_one_piece

    centres = np.c_[lon, lat]
    rows = np.flatnonzero(shapely.get_num_coordinates(geometries) > 5)
    reach = chip_size * PIXEL_METRES / 2 / METRES_PER_DEGREE
    west, _, east, _ = shapely.bounds(geometries[rows]).T
    # A footprint may run past 180 degrees.
    points = shapely.points(in_one_piece(lon[rows], (west + east) / 2), lat[rows])
    rows = rows[~shapely.dwithin(geometries[rows], points, reach)]
    centres[rows] = shapely.get_coordinates(shapely.point_on_surface(geometries[rows]))
    centres[rows, 0] = in_one_piece(centres[rows, 0], 0)
    return centres.T


def _check_footprints(rows: Rows, geometries: NDArray[Any]) -> None:
    height, width = footprint_pixels(geometries)
    is_flat = (height == 0) | (width == 0)
    if is_flat.all():
        rows.lack("chip_size", ONLY_POINTS)
    rows.check(is_flat, None, "has no footprint. Set `chip_size`, or give polygons")
    rows.check(
        np.maximum(height, width) > LARGEST_CHIP,
        None,
        f"has a footprint over the limit of {LARGEST_CHIP} px a side. Shrink it, or set `chip_size`",
    )
