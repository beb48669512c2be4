"""A sample table on its way into the store, from any source."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import shapely
from numpy.typing import NDArray

from landsat_bench.domain.arrays import Floats
from landsat_bench.domain.bands import PIXEL_METRES
from landsat_bench.domain.class_names import MOST_CLASSES
from landsat_bench.domain.labels import Labelling
from landsat_bench.domain.squares import METRES_PER_DEGREE
from landsat_bench.domain.tasks import Task
from landsat_bench.errors import InputError
from landsat_bench.formats import samples

# Joins a sample's labels into one text, so that millions of rows share a few thousand values.
LABEL_JOINER = "\x1f"


@dataclass
class Draft:
    """`frame` has the columns of the samples format, with `labels` as joined names."""

    frame: pd.DataFrame
    task: Task
    classes: list[str] | None = None
    same_as: str | None = None
    notes: list[str] = field(default_factory=list)
    is_drawn: bool = False

    def set_aside_unlabelled(self, why: str) -> None:
        """Samples without a label lose their split, and are counted."""
        lacking = self.frame["labels"] == ""
        if lacking.any():
            self.frame["split"] = self.frame["split"].mask(lacking)
            self.notes.append(
                f"{lacking.sum():,} of {len(lacking):,} samples {why}, and are not scored."
            )

    def to_table(self, source: str) -> tuple[pa.Table, Labelling]:
        frame = self.frame
        codes, texts = pd.factorize(frame["labels"])
        label_sets = [set(text.split(LABEL_JOINER)) - {""} for text in texts]
        classes = self.classes or sorted(set().union(*label_sets))
        if len(classes) > MOST_CLASSES:
            raise InputError(
                f"{source} has {len(classes):,} classes, and the limit is {MOST_CLASSES:,}."
                " Check the label column."
            )
        positions = {name: position for position, name in enumerate(classes)}
        lists = pa.array(
            [sorted(positions[name] for name in names) for names in label_sets],
            pa.list_(pa.int32()),
        )
        columns: dict[str, Any] = {
            name: pa.array(frame[name]) for name in ("id", "lon", "lat", "start", "end", "split")
        }
        columns["labels"] = lists.take(codes)
        columns["location"] = pa.array(frame.get("location", frame["id"]))
        columns["primary"] = pa.array(frame["primary"] if "primary" in frame else _earliest(frame))
        columns["geometry"] = pa.array(
            shapely.to_wkb(np.asarray(frame["geometry"])), pa.large_binary()
        )
        table = pa.table(columns).select(samples.SCHEMA.names).cast(samples.SCHEMA).sort_by("id")
        return table, Labelling(
            classes=classes,
            task_name=self.task.name,
            same_as=self.same_as,
            notes=tuple(self.notes),
            is_drawn=self.is_drawn,
        )


def _earliest(frame: pd.DataFrame) -> NDArray[np.bool_]:
    if "location" not in frame:
        return np.ones(len(frame), bool)
    later = frame.sort_values(["start", "id"])["location"].duplicated()
    return np.asarray(~later.reindex(frame.index))


def to_lon_lat(geometries: NDArray[Any], crs: Any) -> tuple[NDArray[Any], Floats, Floats]:
    """Footprints and centres in degrees. A footprint across 180 degrees runs past it in one piece."""
    from pyproj import CRS

    from landsat_bench.domain.projections import in_one_piece, projection

    crs = CRS.from_user_input(crs)
    transform = projection(crs, 4326).transform
    if crs.is_geographic:
        geometries = shapely.transform(geometries, transform, interleaved=False)
        bounds = shapely.bounds(geometries)
        wrapped = bounds[:, 2] - bounds[:, 0] > 180
        geometries[wrapped] = shapely.transform(
            geometries[wrapped], lambda xy: np.c_[xy[:, 0] % 360, xy[:, 1]]
        )
        lon, lat = shapely.get_coordinates(shapely.centroid(geometries)).T
        return geometries, np.where(lon > 180, lon - 360, lon), lat
    lon, lat = transform(*shapely.get_coordinates(shapely.centroid(geometries)).T)
    # Straight edges bend in degrees. Past the size limit a footprint is refused anyway.
    piece = np.maximum(
        shapely.length(geometries) / 400, 1300 / crs.axis_info[0].unit_conversion_factor
    )
    geometries = shapely.segmentize(geometries, piece)
    points, owners = shapely.get_coordinates(geometries, return_index=True)
    x, y = transform(*points.T)
    with np.errstate(invalid="ignore"):
        x = in_one_piece(x, lon[owners])
    if np.isfinite(x).all():
        geometries = shapely.set_coordinates(geometries, np.c_[x, y])
    return geometries, lon, lat


def footprint_pixels(geometries: NDArray[Any]) -> tuple[Floats, Floats]:
    """About how tall and wide each footprint is."""
    west, south, east, north = shapely.bounds(geometries).T
    per_degree = METRES_PER_DEGREE / PIXEL_METRES
    return (north - south) * per_degree, (east - west) * per_degree * np.cos(
        np.radians((north + south) / 2)
    )
