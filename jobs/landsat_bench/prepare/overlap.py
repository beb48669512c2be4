"""Which chips share ground, from their places and sizes alone."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import shapely
from numpy.typing import NDArray

from landsat_bench.domain.arrays import Floats, Indices
from landsat_bench.domain.bands import PIXEL_METRES
from landsat_bench.domain.labels import Labelling, scored_rows
from landsat_bench.domain.squares import METRES_PER_DEGREE
from landsat_bench.prepare.draft import footprint_pixels

# A row for each chip: the `lon` and `lat` of its centre, and its `width` and `height` in metres.
type Chips = pd.DataFrame
PairTest = Callable[[Chips, Chips], NDArray[np.bool_]]

# Up to this share of the smaller chip, common ground is a sliver and does not count.
SLIVER = 0.1
# The sine of the angle by which a scene's grid may be turned from north.
MOST_TURN = 0.1
# A scene may be in the next UTM zone if a place is this near to it.
HALF_A_SCENE = 120_000
# Adjoining chips are exactly a side apart, but for the rounding of their coordinates.
ROUNDING_METRES = 0.25
EARTH_RADIUS, ECCENTRICITY_SQUARED, UTM_SCALE = 6_378_137, 0.00669438, 0.9996
FIRST_BATCH, LARGEST_BATCH, QUERIES_AT_ONCE = 256, 1 << 20, 1 << 14


def chips_of(table: pa.Table, chip_size: int | None) -> Chips:
    if chip_size:
        side = float(chip_size * PIXEL_METRES)
        return table.select(["lon", "lat"]).to_pandas().assign(width=side, height=side)
    footprints = shapely.from_wkb(table["geometry"].to_numpy())
    west, south, east, north = shapely.bounds(footprints).T
    height, width = np.maximum(footprint_pixels(footprints), 1) * PIXEL_METRES
    lon = ((west + east) / 2 + 180) % 360 - 180
    return pd.DataFrame({"lon": lon, "lat": (south + north) / 2, "width": width, "height": height})


def with_margin(chips: Chips) -> Chips:
    """Room for a footprint's bounding box on any scene's grid, in whole pixels."""
    return chips.assign(
        width=chips["width"] + MOST_TURN * chips["height"] + 2 * PIXEL_METRES,
        height=chips["height"] + MOST_TURN * chips["width"] + 2 * PIXEL_METRES,
    )


class Overlap:
    """A table's scored samples, held against those of `train`."""

    def __init__(self, table: pa.Table, labelling: Labelling, chip_size: int | None) -> None:
        self.samples = scored_rows(table, labelling)
        self._chips = chips_of(self.samples, chip_size)

    def rows(self, split: str) -> Indices:
        return np.flatnonzero(pc.equal(self.samples["split"], split))

    def with_train(self, split: str, *, and_dates: PairTest | None = None) -> Indices:
        """For each sample of a split, the row of a train sample that it overlaps, or -1."""
        chips, is_pair = self._chips, overlap
        if and_dates:
            chips = chips.assign(
                **{name: self.samples[name].to_numpy() for name in ("start", "end")}
            )

            def is_pair(first: Chips, second: Chips) -> NDArray[np.bool_]:
                return overlap(first, second) & and_dates(first, second)

        return partners(chips.iloc[self.rows(split)], chips.iloc[self.rows("train")], is_pair)

    def shares(self) -> dict[str, float]:
        found = {split: self.with_train(split) for split in ("val", "test")}
        return {split: float((own >= 0).sum() / max(len(own), 1)) for split, own in found.items()}


def partners(chips: Chips, others: Chips, is_pair: PairTest) -> Indices:
    """For each chip, the index label of another that makes a pair with it, or -1.

    The others come in growing random batches, and a chip that has its partner looks no further.
    So chips that each overlap thousands cost no more than those that overlap a few.
    """
    found = np.full(len(chips), -1)
    others = others.drop_duplicates().sample(frac=1, random_state=0)
    ours = _envelopes(chips) if len(others) else np.zeros(0, object)
    first, size = 0, FIRST_BATCH
    while first < len(others):
        batch = _around_the_globe(others.iloc[first : first + size])
        first, size = first + size, min(16 * size, LARGEST_BATCH)
        tree, waiting = shapely.STRtree(_envelopes(batch)), np.flatnonzero(found < 0)
        for rows in np.array_split(waiting, len(waiting) // QUERIES_AT_ONCE + 1):
            near, theirs = tree.query(ours[rows])
            paired = is_pair(chips.iloc[rows[near]], batch.iloc[theirs])
            found[rows[near[paired]]] = batch.index[theirs[paired]]
    return found


def overlap(first: Chips, second: Chips) -> NDArray[np.bool_]:
    """Whether two chips share more than a sliver."""
    width, height = _common(first, second, zone=0)
    areas = [(chips["width"] * chips["height"]).to_numpy() for chips in (first, second)]
    return np.asarray(width * height > SLIVER * np.minimum(*areas))


def touch(first: Chips, second: Chips) -> NDArray[np.bool_]:
    """Whether two chips may share a pixel, on the grid of any scene that could show them."""
    lon, lat = first["lon"].to_numpy(), first["lat"].to_numpy()
    touching = np.zeros(len(lon), bool)
    for zone, degrees_away in ((0, 0), (-1, lon % 6), (1, 6 - lon % 6)):
        is_near = degrees_away * METRES_PER_DEGREE * np.cos(np.radians(lat)) < HALF_A_SCENE
        touching |= is_near & (np.minimum(*_common(first, second, zone)) > ROUNDING_METRES)
    return touching


def _common(first: Chips, second: Chips, zone: int) -> list[Floats]:
    """The width and height of the common ground, in the first chip's UTM zone or a neighbour of it.

    Near a place, UTM turns and scales the ground by these well-known series, to centimetres.
    """
    lon, lat, *sides = first[["lon", "lat", "width", "height"]].to_numpy().T
    other_lon, other_lat, *other_sides = second[["lon", "lat", "width", "height"]].to_numpy().T
    eastwards = (other_lon - lon + 180) % 360 - 180
    middle = np.radians((lat + other_lat) / 2)
    flattening = 1 - ECCENTRICITY_SQUARED * np.sin(middle) ** 2
    east = np.radians(eastwards) * np.cos(middle) / flattening**0.5
    north = np.radians(other_lat - lat) * (1 - ECCENTRICITY_SQUARED) / flattening**1.5
    from_meridian = np.radians(lon % 6 - 3 - 6 * zone + eastwards / 2)
    scale = EARTH_RADIUS * UTM_SCALE * (1 + (from_meridian * np.cos(middle)) ** 2 / 2)
    offset = scale * (east + 1j * north) * np.exp(1j * from_meridian * np.sin(middle))
    return [
        np.clip((side + other) / 2 - np.abs(apart), 0, np.minimum(side, other))
        for side, other, apart in zip(sides, other_sides, (offset.real, offset.imag), strict=True)
    ]


def _reach(chips: Chips) -> Floats:
    """How far in longitude and latitude each chip may reach from its centre."""
    metres = with_margin(chips)[["width", "height"]].to_numpy() / 2
    parallel = np.maximum(np.cos(np.radians(chips["lat"].to_numpy())), 0.01)
    return np.asarray(metres / np.c_[parallel, np.ones_like(parallel)] / METRES_PER_DEGREE)


def _envelopes(chips: Chips) -> NDArray[Any]:
    """The tree compares only bounding boxes, and a diagonal is the cheapest shape that has one."""
    centres, reach = chips[["lon", "lat"]].to_numpy(), _reach(chips)
    return np.asarray(shapely.linestrings(np.stack([centres - reach, centres + reach], axis=1)))


def _around_the_globe(chips: Chips) -> Chips:
    """With a copy, on the other side, of each chip near 180 degrees."""
    near = chips[chips["lon"].abs() > 170]
    return pd.concat([chips, near.assign(lon=near["lon"] - 360 * np.sign(near["lon"]))])
