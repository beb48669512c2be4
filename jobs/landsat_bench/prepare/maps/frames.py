"""The ground under chips, before any scene is chosen: boxes on the UTM grid that scenes use."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray
from pyproj import CRS

from landsat_bench.domain.arrays import Floats, Integers
from landsat_bench.domain.bands import PIXEL_METRES
from landsat_bench.domain.projections import in_one_piece, projection

# USGS puts southern scenes in the northern zones too.
UTM_NORTH = 32600
# A map in one zone's projection is taken to be cut like its scenes, as far from the meridian as this.
OWN_ZONE_METRES = 450_000
FALSE_EASTING = 500_000
# No usable projection stretches a chip this much. One that lies across a projection's cut is torn.
MOST_STRETCH = 20


@dataclass(frozen=True)
class Frames:
    """`corners` are in degrees: chips x (top left, top right, bottom right, bottom left) x 2."""

    corners: Floats
    # Chips x (height, width), in pixels of 30 m.
    sizes: Floats

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, rows: Any) -> Frames:
        return Frames(self.corners[rows], self.sizes[rows])

    @classmethod
    def from_boxes(cls, zones: Integers, boxes: Floats) -> Frames:
        """Each box is west, south, east and north, in its zone's metres."""
        west, south, east, north = boxes.T
        x, y = np.c_[west, east, east, west], np.c_[north, north, south, south]
        lon, lat = to_degrees(zones, x, y)
        sizes = np.c_[north - south, east - west] / PIXEL_METRES
        return cls(np.stack([in_one_piece(lon, lon[:, :1]), lat], axis=-1), sizes)


class LabelMap(Protocol):
    plane: Plane

    def may_touch(self, boxes: Floats) -> NDArray[np.bool_]:
        """Whether each box, in the map's own coordinates, may hold any of it."""

    def cover(self, frames: Frames) -> pd.DataFrame:
        """A row for each `chip` and each `code` under it, with the `share` that it covers."""


class Plane:
    """A map's own coordinates."""

    def __init__(self, crs: CRS, bounds: tuple[float, ...]) -> None:
        self.crs, self._middle = crs, (bounds[0] + bounds[2]) / 2
        self._transformer = projection(4326, crs)
        unit = crs.axis_info[0].unit_conversion_factor
        self.metres = float(unit * crs.get_geod().a if crs.is_geographic else unit)  # type: ignore[union-attr]
        reach = max(abs(bounds[0] - FALSE_EASTING), abs(bounds[2] - FALSE_EASTING))
        is_utm = crs.utm_zone is not None and reach < OWN_ZONE_METRES
        self.zone = int(str(crs.utm_zone)[:-1]) if is_utm else None

    def corners(self, frames: Frames) -> Floats:
        """Not a number where the projection does not reach."""
        x, y = self._transformer.transform(frames.corners[..., 0], frames.corners[..., 1])
        corners = np.stack([x, y], axis=-1)
        corners[~np.isfinite(corners).all(axis=(1, 2))] = np.nan
        if self.crs.is_geographic:  # Some maps run from 0 to 360 degrees.
            x = corners[..., 0]
            corners[..., 0] = in_one_piece(x, in_one_piece(x[:, :1], self._middle))
        spans = np.ptp(corners, axis=1).max(axis=1) * self.metres
        corners[spans > MOST_STRETCH * PIXEL_METRES * frames.sizes.max(axis=1)] = np.nan
        return corners


def zone_of(lon: Floats) -> Integers:
    return np.asarray((lon + 180) // 6 % 60 + 1, np.int64)


def frames_of(samples: pd.DataFrame, chip_size: int | None, own_zone: int | None) -> Frames:
    """Squares around the samples' centres or, without a size, the bounds of their footprints."""
    lon, lat = samples["lon"].to_numpy(), samples["lat"].to_numpy()
    zones = zone_of(lon)
    if own_zone:
        zones[np.isin((zones - own_zone) % 60, (1, 59))] = own_zone
    boxes = np.empty((len(lon), 4))
    for zone in np.unique(zones).tolist():
        rows, project = zones == zone, projection(4326, UTM_NORTH + zone).transform
        if chip_size:
            centres, half = (
                np.transpose(project(lon[rows], lat[rows])),
                chip_size * PIXEL_METRES / 2,
            )
            boxes[rows] = np.c_[centres - half, centres + half]
        else:
            footprints = samples["geometry"].to_numpy()[rows]
            boxes[rows] = shapely.bounds(shapely.transform(footprints, project, interleaved=False))
    return Frames.from_boxes(zones, boxes)


def to_degrees(zones: Integers, x: Floats, y: Floats) -> tuple[Floats, Floats]:
    lon, lat = np.empty(x.shape), np.empty(y.shape)
    for zone in np.unique(zones).tolist():
        rows = zones == zone
        lon[rows], lat[rows] = projection(4326, UTM_NORTH + zone).transform(
            x[rows], y[rows], direction="INVERSE"
        )
    return lon, lat


def bounds_of(corners: Floats) -> Floats:
    return np.asarray(np.c_[corners.min(axis=1), corners.max(axis=1)])
