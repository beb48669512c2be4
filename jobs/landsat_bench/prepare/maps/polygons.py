"""Polygons as a map of labels. A class's share of a chip is the exact area that it covers."""

from typing import Any

import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray

from landsat_bench.config.dataset import DatasetConfig
from landsat_bench.domain.arrays import Floats, Indices
from landsat_bench.errors import InputError
from landsat_bench.prepare.draft import LABEL_JOINER
from landsat_bench.prepare.maps.frames import Frames, Plane
from landsat_bench.prepare.own.labels import Legend, read_labels
from landsat_bench.prepare.own.places import read_shapes
from landsat_bench.prepare.own.rows import Rows
from landsat_bench.prepare.own.table_file import TableFile

# Each chip pays for every vertex of what it meets, so larger polygons are cut up once.
MOST_VERTICES = 128
# Vertices that are all in one spot never come apart.
MOST_CUTS = 32
CHIPS_AT_ONCE = 8192


class PolygonMap:
    def __init__(self, file: TableFile, dataset: DatasetConfig) -> None:
        shapes, crs, cells = _read(file, dataset)
        self.plane = Plane(crs, tuple(shapely.total_bounds(shapes)))
        self._pieces, owners = _cut_up(shapes)
        self._tree = shapely.STRtree(self._pieces)
        shapely.prepare(self._pieces)

        codes = pd.Series(cells[owners]).str.split(LABEL_JOINER).explode()
        legend = Legend(dataset.classes)
        classes = codes.map({code: legend.class_of(code) for code in codes.unique()})
        # One code stands for each class, so that polygons of one class that overlap count once.
        codes = codes.groupby(classes.to_numpy()).transform("min").where(classes != "", codes)
        self._codes = pd.DataFrame({"piece": codes.index, "code": pd.Categorical(codes)})

    def may_touch(self, boxes: Floats) -> NDArray[np.bool_]:
        return np.isin(
            np.arange(len(boxes)), self._tree.query(shapely.box(*boxes.T), "intersects")[0]
        )

    def cover(self, frames: Frames) -> pd.DataFrame:
        corners = self.plane.corners(frames)
        placed = np.flatnonzero(~np.isnan(corners[:, 0, 0]))
        parts = np.array_split(placed, len(placed) // CHIPS_AT_ONCE + 1)
        return pd.concat(self._cover(chips, shapely.polygons(corners[chips])) for chips in parts)

    def _cover(self, chips: Indices, outlines: NDArray[Any]) -> pd.DataFrame:
        chip, piece = self._tree.query(outlines, "intersects")
        common = outlines[chip]
        is_cut = ~shapely.contains(self._pieces[piece], common)
        common[is_cut] = shapely.intersection(self._pieces[piece[is_cut]], common[is_cut])
        pairs = pd.DataFrame({"chip": chip, "piece": piece, "common": common}).merge(self._codes)
        pairs = pairs.sort_values(["chip", "code"])
        groups = pairs.groupby(["chip", "code"], observed=True)
        found = groups.size().rename("share").reset_index()
        together = np.empty(len(found), object)
        parts, owners = pairs["common"].to_numpy(object), groups.ngroup().to_numpy()
        shapely.geometrycollections(parts, indices=owners, out=together)
        several = found["share"].to_numpy() > 1
        together[several] = shapely.union_all(together[several, None], axis=1)
        own = found["chip"].to_numpy()
        return found.assign(
            chip=chips[own], share=shapely.area(together) / shapely.area(outlines[own])
        )


def _read(file: TableFile, dataset: DatasetConfig) -> tuple[NDArray[Any], Any, NDArray[Any]]:
    """The labelled polygons, their CRS, and their joined labels."""
    if dataset.samples and dataset.columns:  # The geometry that it names is the samples'.
        columns = dataset.columns.model_copy(update={"geometry": None})
        dataset = dataset.model_copy(update={"columns": columns})
    rows = Rows(file, dataset, ["geometry", "label", "labels"])
    with rows.checking():
        shapes, crs = read_shapes(rows)
    with rows.checking():
        # A polygon without a label is ground that nobody has labelled.
        _, cells = read_labels(rows, None, pd.Series(False, rows.text.index))
    rows.raise_problems()
    is_used = (shapely.get_dimensions(shapes) == 2) & ~shapely.is_empty(shapes) & (cells != "")
    if not is_used.any():
        raise InputError(f"{file.name} has no polygon with a label. Give points as `samples`.")
    return shapes[is_used], crs, cells[is_used].to_numpy(object)


def _cut_up(shapes: NDArray[Any]) -> tuple[NDArray[Any], Indices]:
    """Simple pieces, and the shape that each is from. Each cut halves a piece's longer side."""
    done, owners = [], np.arange(len(shapes))
    for cuts in range(MOST_CUTS + 1):
        shapes, whole = shapely.get_parts(shapes, return_index=True)
        has_area = shapely.area(shapes) > 0
        shapes, owners = shapes[has_area], owners[whole][has_area]
        is_large = (shapely.get_num_coordinates(shapes) > MOST_VERTICES) & (cuts < MOST_CUTS)
        done.append((shapes[~is_large], owners[~is_large]))
        if not is_large.any():
            break
        west, south, east, north = shapely.bounds(shapes[is_large]).T
        is_wide = east - west > north - south
        x, y = (west + east) / 2, (south + north) / 2
        halves = [
            shapely.box(west, south, np.where(is_wide, x, east), np.where(is_wide, north, y)),
            shapely.box(np.where(is_wide, x, west), np.where(is_wide, south, y), east, north),
        ]
        shapes = shapely.intersection(shapes[is_large], halves).ravel()
        owners = np.tile(owners[is_large], 2)
    pieces, owners = map(np.concatenate, zip(*done, strict=True))
    return pieces, owners
