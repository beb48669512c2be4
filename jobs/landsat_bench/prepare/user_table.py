"""Checking a user's sample table, and making a draft of it."""

import json
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import pandas as pd
import shapely

from landsat_bench.config.schema import DatasetConfig
from landsat_bench.domain.class_names import INVISIBLE, NO_VALUE, LabelError
from landsat_bench.domain.labels import LARGEST_CHIP
from landsat_bench.domain.tasks import TASKS, Task
from landsat_bench.errors import InputError, first_few
from landsat_bench.prepare.dates import parse_times
from landsat_bench.prepare.draft import LABEL_JOINER, Draft, footprint_pixels, to_lon_lat
from landsat_bench.prepare.table_file import read_table

SPLIT_NAMES = {"train": "train", "training": "train", "test": "test", "testing": "test", "": None}
SPLIT_NAMES |= dict.fromkeys(("val", "valid", "validation"), "val")


def read_samples(path: Path, source: str, dataset: DatasetConfig) -> Draft:
    return _Table(read_table(path, source), source).draft(dataset)


class _Table:
    def __init__(self, raw: pd.DataFrame, source: str) -> None:
        self.source, self.header = source, raw.attrs["header"]
        text = pd.DataFrame(
            {name: _text(raw[name]) for name in raw if name != "geometry"}, index=raw.index
        )
        filled = (text != "").any(axis=1)
        self.raw, self.text = raw[filled], text[filled]

    def draft(self, dataset: DatasetConfig) -> Draft:
        self._need("id", "time", *(["split"] if dataset.split == "given" else []))
        if "geometry" not in self.raw:
            self._need("lon", "lat")
        tasks = [task for task in TASKS.values() if task.column in self.text]
        if len(tasks) != 1:
            self._fail_file(
                "needs either a `label` column or a `labels` column, for several labels a sample"
            )
        if self.text.empty:
            self._fail_file("has no samples")

        for column in self.text.columns.intersection(["id", "location", "label", "labels"]):
            # Unseen in a spreadsheet, it would make a class or a place of its own.
            hidden = self.text[column].str.contains(r"[\x00-\x1f]")
            self._check(
                hidden, column, "holds a line break or another control character. Remove it"
            )

        frame = pd.DataFrame({"id": self._ids(), "split": self._splits()})
        if "location" in self.text:
            frame["location"] = self._locations(frame["id"])
        frame["labels"] = self._labels(frame["split"].notna(), tasks[0])
        frame["start"], frame["end"] = parse_times(
            self.text["time"],
            lambda value, problem: self._fail(self.text["time"] == value, "time", problem),
        )
        frame["geometry"], frame["lon"], frame["lat"] = self._places(dataset.chip_size)
        return Draft(frame, tasks[0])

    def _ids(self) -> pd.Series[str]:
        ids = self.text["id"]
        self._check(ids == "", "id", "is empty. Give every sample an id")
        if (repeated := ids.duplicated()).any():
            first = ids.index[ids == ids[repeated].iloc[0]][0]
            self._fail(
                repeated, "id", f"is a duplicate of row {first}. Give every sample its own id"
            )
        return ids

    def _splits(self) -> pd.Series[str]:
        if "split" not in self.text:
            return pd.Series("train", self.text.index, "str")
        names = self.text["split"].str.lower()
        self._check(
            ~names.isin(SPLIT_NAMES),
            "split",
            "is unknown. Write train, val or test, or leave it empty",
        )
        return names.map(SPLIT_NAMES).astype("str")

    def _locations(self, ids: pd.Series[str]) -> pd.Series[str]:
        names = self.text["location"].str.replace(INVISIBLE, "", regex=True)
        names = names.str.replace("\N{NO-BREAK SPACE}", " ")
        return names.where((names != "") & ~names.str.fullmatch(NO_VALUE.pattern), ids)

    def _labels(self, scored: pd.Series[bool], task: Task) -> pd.Series[str]:
        column = task.column
        cells = self.text[column]
        try:
            found = task.read_labels(cells.unique().tolist())
        except LabelError as error:
            self._fail(cells == error.name, column, error.problem)
        empty = [cell for cell, names in found.items() if names is None]
        self._check(
            scored & cells.isin(empty),
            column,
            f"is empty, or stands for no value. Give the sample {task.wanted_label}, or no split",
        )
        return cells.map({cell: LABEL_JOINER.join(names or ()) for cell, names in found.items()})

    def _places(self, chip_size: int | None) -> tuple[Any, Any, Any]:
        if "geometry" in self.raw:
            geometries, lon, lat = self._geometries()
        else:
            lon, lat = self._degrees("lon"), self._degrees("lat")
            geometries = shapely.points(lon, lat)
        for name, values, limit in (("lon", lon, 180), ("lat", lat, 90)):
            if (outside := ~(np.abs(values) <= limit)).any():
                self.text[name] = _text(pd.Series(values, self.text.index))
                self._fail(
                    outside,
                    name,
                    f"is outside -{limit} to {limit}. Give degrees, and check that lon and lat are"
                    " not swapped",
                )
        if chip_size is None:
            height, width = footprint_pixels(geometries)
            self._check(
                (height == 0) | (width == 0),
                "id",
                "has no footprint. Set `chip_size`, or give polygons",
            )
            self._check(
                np.maximum(height, width) > LARGEST_CHIP,
                "id",
                f"has a footprint over the limit of {LARGEST_CHIP} px a side. Shrink it, or set"
                " `chip_size`",
            )
        return geometries, lon, lat

    def _degrees(self, name: str) -> Any:
        # No coordinate reaches a thousand, so a comma can only be a decimal mark.
        cells = self.text[name].str.replace(",", ".").str.replace("\N{MINUS SIGN}", "-")
        self._check(
            ~cells.str.fullmatch(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?"),
            name,
            "is not a number. Give decimal degrees",
        )
        return cells.astype(np.float64).to_numpy()

    def _geometries(self) -> tuple[Any, Any, Any]:
        column = self.raw["geometry"]
        cells, crs = (
            column.to_numpy(dtype=object, na_value=None),
            getattr(column, "crs", None) or 4326,
        )
        if column.dtype.name != "geometry":
            decode = shapely.from_wkb if isinstance(cells[0], bytes) else shapely.from_wkt
            cells = decode(cells, on_invalid="ignore")
        self._check(
            shapely.is_missing(cells) | shapely.is_empty(cells),
            "id",
            "has no readable geometry. Give it a point or a polygon",
        )
        cells = shapely.force_2d(cells)
        if crs == 4326:
            self._check(
                ~(np.abs(shapely.bounds(cells)) <= 360).all(axis=1),
                "id",
                "has a geometry that is not in degrees. Save the table with its CRS",
            )
        geometries, lon, lat = to_lon_lat(cells, crs)
        if "lon" in self.text and "lat" in self.text:
            # The columns are the exact centre; the geometry may have been rounded by a projection.
            given = self._degrees("lon"), self._degrees("lat")
            west, south, east, north = shapely.bounds(geometries).T
            apart = (np.abs((given[0] - lon + 180) % 360 - 180) > east - west + 1e-4) | (
                np.abs(given[1] - lat) > north - south + 1e-4
            )
            self._check(
                apart, "id", "has `lon` and `lat` away from its geometry. Keep only the right one"
            )
            lon, lat = given
        return geometries, lon, lat

    def _need(self, *columns: str) -> None:
        for column in columns:
            if column not in self.raw:
                self._fail_file(f"has no `{column}` column. Add or rename one")

    def _fail_file(self, problem: str) -> NoReturn:
        raise InputError(f"{self.source} {problem}. Its columns are: {first_few(self.header, 12)}.")

    def _check(self, wrong: Any, column: str, problem: str) -> None:
        if wrong.any():
            self._fail(wrong, column, problem)

    def _fail(self, wrong: Any, column: str, problem: str) -> NoReturn:
        cells = self.text[column][np.asarray(wrong)]
        others = f" ({len(cells):,} rows are like this)" if len(cells) > 1 else ""
        raise InputError(
            f"{self.source}, row {cells.index[0]}: {column} {cells.iloc[0]!r} {problem}{others}."
        )


def _text(column: pd.Series[Any]) -> pd.Series[str]:
    if column.dtype == object:
        column = column.map(
            lambda cell: (
                json.dumps(list(map(str, cell))) if isinstance(cell, list | np.ndarray) else cell
            )
        )
    elif column.dtype.kind == "f":
        column = column.convert_dtypes()  # Whole numbers beside a gap arrive as 1.0.
    return column.astype("string").fillna("").astype("str").str.strip()
