"""Trying one scene for many samples: each gets its chip, or the reason why not."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import shapely
from numpy.typing import NDArray

from landsat_bench.acquire import windows
from landsat_bench.acquire.fetch import BrokenError
from landsat_bench.acquire.header import Header
from landsat_bench.acquire.tiles import TileReader, all_of
from landsat_bench.catalogs.georeferencing import Grid
from landsat_bench.domain.arrays import Days, Floats, Pixels
from landsat_bench.domain.bands import QA_BAND, QA_CLOUD, QA_FILL, SR_BANDS, THERMAL_BAND
from landsat_bench.domain.product import band_objection
from landsat_bench.domain.rules import (
    LEAST_VALID,
    NOT_LISTED,
    OTHER_PRODUCT,
    TOO_CLOUDY,
    TOO_MUCH_FILL,
    Rules,
)
from landsat_bench.domain.scenes import Scene
from landsat_bench.formats.packs import Chip

QA_FLAGS = {"cloud_ratio": QA_CLOUD, "shadow_ratio": 1 << 4, "snow_ratio": 1 << 5}
# Large enough for huge pages, which make fresh memory several times cheaper.
STACK_BYTES = 16 << 20


@dataclass(frozen=True)
class Targets:
    """Samples, as arrays."""

    lon: Floats
    lat: Floats
    start: Days
    end: Days
    geometry: NDArray[Any]

    @classmethod
    def from_table(cls, table: pa.Table) -> Targets:
        """Chips of a fixed size come without footprints."""
        has_footprints = "geometry" in table.column_names
        geometry = table["geometry"].to_numpy() if has_footprints else np.full(len(table), None)
        lon, lat, start, end = (table[name].to_numpy() for name in ("lon", "lat", "start", "end"))
        return cls(lon, lat, start, end, geometry)

    def __getitem__(self, rows: NDArray[Any]) -> Targets:
        return Targets(
            self.lon[rows], self.lat[rows], self.start[rows], self.end[rows], self.geometry[rows]
        )


async def try_scene(
    reader: TileReader, scene: Scene, targets: Targets, rules: Rules
) -> list[Chip | str]:
    # A larger chip would pass for valid, with a rim of fill.
    if scene.cut_to not in (None, rules.chip_size or 0):
        return ["it holds only an export's chips, which have another size"] * len(targets.lon)
    try:
        headers, grid = await _open(reader, scene, rules.bands)
    except BrokenError as error:
        return [str(error)] * len(targets.lon)
    if rules.chip_size:
        every = windows.centred(grid, targets.lon, targets.lat, rules.chip_size)
    else:
        every = windows.bounding(grid, shapely.from_wkb(targets.geometry))
    inside = np.flatnonzero(windows.share_inside(grid, every) >= LEAST_VALID)
    boxes = every[inside]

    stacks = _empty_stacks(boxes, len(rules.bands))
    chips = {
        chip: pixels
        for members, stack in stacks
        for chip, pixels in zip(members, stack, strict=True)
    }
    layers = {
        layer: headers[band]
        for layer, band in enumerate((*rules.bands, QA_BAND))
        if band in headers
    }
    problems = await reader.fill(layers, boxes, [chips[chip] for chip in range(len(boxes))])
    no_qa = problems.pop(len(rules.bands), {})
    broken = {
        chip: f"{rules.bands[layer]} {problem}"
        for layer in sorted(problems, reverse=True)
        for chip, problem in problems[layer].items()
    }

    outcomes: list[Chip | str] = [TOO_MUCH_FILL] * len(every)
    places, positions = boxes.tolist(), inside.tolist()
    lacks_qa = QA_BAND in scene.hrefs and QA_BAND not in headers
    for members, stack in stacks:
        shares = _shares(stack, rules.bands)
        won = []
        for row, chip in enumerate(members):
            ratios = {
                name: None if chip in no_qa and name in QA_FLAGS else values[row]
                for name, values in shares.items()
            }
            if objection := broken.get(chip) or _objection(ratios, rules):
                outcomes[positions[chip]] = objection
            else:
                qa = {"qa_broken": lacks_qa or chip in no_qa}
                won.append((row, ratios | qa | _placement(grid, *places[chip])))
        # A view would keep the rejected chips in memory too.
        kept = stack if len(won) == len(members) else stack[[row for row, _ in won]]
        for (row, provenance), pixels in zip(won, kept, strict=True):
            outcomes[positions[members[row]]] = Chip(provenance, pixels[:-1])
    return outcomes


async def _open(
    reader: TileReader, scene: Scene, bands: tuple[str, ...]
) -> tuple[dict[str, Header], Grid]:
    """The headers of all the bands, and of QA_PIXEL if it is usable."""

    async def header(band: str) -> Header | str:
        try:
            return await reader.header(scene.hrefs[band]) if band in scene.hrefs else NOT_LISTED
        except BrokenError as error:
            return str(error)

    names = (*bands, QA_BAND)
    headers: dict[str, Header] = {}
    for band, found in zip(names, await all_of(map(header, names)), strict=True):
        if isinstance(found, Header) and found.grid == headers.get(bands[0], found).grid:
            headers[band] = found
        elif band != QA_BAND:
            raise BrokenError(f"{band} {found if isinstance(found, str) else 'is on another grid'}")
    grid = headers[bands[0]].grid
    for band in bands:
        _, sizes, scale, fill = headers[band].declared
        if objection := band_objection(band, "uint16", sizes, *scale):
            raise BrokenError(f"{band} {objection}")
        if fill > 0:
            raise BrokenError(f"{band} has {fill:g} for fill{OTHER_PRODUCT}")
    if not (grid.crs or scene.epsg):
        raise BrokenError("its CRS is unknown")
    return headers, replace(grid, crs=grid.crs or scene.epsg)


def _empty_stacks(boxes: windows.Windows, bands: int) -> list[tuple[list[int], Pixels]]:
    """Chips of one size share arrays. QA_PIXEL is the last layer."""
    stacks = []
    for height, width in np.unique(boxes[:, 2:], axis=0).tolist():
        alike = np.flatnonzero((boxes[:, 2:] == (height, width)).all(axis=1)).tolist()
        most = max(1, STACK_BYTES // (2 * bands * height * width))
        for first in range(0, len(alike), most):
            members = alike[first : first + most]
            stack = np.zeros((len(members), bands + 1, height, width), np.uint16)
            stack[:, -1] = QA_FILL
            stacks.append((members, stack))
    return stacks


def _shares(stack: Pixels, bands: tuple[str, ...]) -> dict[str, list[float | None]]:
    def counts(flags: NDArray[Any]) -> list[int]:
        return list(map(np.count_nonzero, flags))  # Many times faster than with an axis.

    flat = stack.reshape(*stack.shape[:2], -1)
    qa = flat[:, -1]
    totals = counts(qa & QA_FILL == 0)
    valid = counts(flat[:, : len(SR_BANDS)].max(axis=1))
    # Temperature has holes of its own, where emissivity is unknown.
    thermal = counts(flat[:, bands.index(THERMAL_BAND)]) if THERMAL_BAND in bands else valid
    shares: dict[str, list[float | None]] = {
        "reflectance_ratio": [count / flat.shape[2] for count in valid],
        "valid_ratio": [min(both) / flat.shape[2] for both in zip(valid, thermal, strict=True)],
    }
    for name, flag in QA_FLAGS.items():
        flagged = counts(qa & (flag | QA_FILL) == flag)
        shares[name] = [
            count / total if total else None for count, total in zip(flagged, totals, strict=True)
        ]
    return shares


def _objection(ratios: dict[str, Any], rules: Rules) -> str | None:
    if ratios["reflectance_ratio"] < LEAST_VALID:
        return TOO_MUCH_FILL
    if ratios["valid_ratio"] < LEAST_VALID:
        return f"{THERMAL_BAND} is {TOO_MUCH_FILL}"
    if rules.max_chip_cloud is None:
        return None
    if ratios["cloud_ratio"] is None:
        return "the chip's cloud is unknown"
    return TOO_CLOUDY if ratios["cloud_ratio"] > rules.max_chip_cloud else None


def _placement(grid: Grid, top: int, left: int, height: int, width: int) -> dict[str, Any]:
    a, b, x, d, e, y = grid.transform or ()
    return {
        "epsg" if isinstance(grid.crs, int) else "crs": grid.crs,
        "transform": [a, b, x + a * left + b * top, d, e, y + d * left + e * top],
        "height": height,
        "width": width,
    }
