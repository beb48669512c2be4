"""Opening a user's table, whatever its format, with its own names for the columns."""

import csv
import re
import shutil
import zipfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path, PurePosixPath

import pandas as pd
import pyarrow.parquet as pq

from landsat_bench.errors import InputError
from landsat_bench.prepare.own.gis_file import SHAPEFILE_PARTS, read_features
from landsat_bench.prepare.own.layers import choose_layer, refuse_past_limit
from landsat_bench.storage import files
from landsat_bench.storage.digests import file_checksum
from landsat_bench.storage.network import redact
from landsat_bench.storage.temporary import temporary_folder

TEXT = (".csv", ".tsv", ".txt")
SHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET = (".parquet", ".geoparquet")
FEATURES = (".geojson", ".json", ".gpkg", ".fgb", ".shp")
SUFFIXES = (*TEXT, *SHEETS, *PARQUET, *FEATURES, ".zip")
LINES_ABOVE_HEADER = 20
# Under the csv module's limit for a cell, which a detailed geometry passes.
LONGEST_HEADER = 100_000


@dataclass(frozen=True)
class TableFile:
    path: Path
    # What messages call it.
    name: str
    layer: str | None = None

    def fingerprint(self) -> object:
        return [[part.suffix.lower(), file_checksum(part)] for part in self.parts]

    @property
    def parts(self) -> list[Path]:
        """The files that hold it."""
        path = self.path
        if path.suffix.lower() == ".shp":
            return sorted(
                other
                for other in path.parent.iterdir()
                if other.stem == path.stem and other.suffix.lower() in SHAPEFILE_PARTS
            )
        # While QGIS has a GeoPackage open, its latest edits are in a file beside it.
        return [part for part in (path, path.with_name(f"{path.name}-wal")) if part.is_file()]

    def read(self, expected: Collection[str]) -> pd.DataFrame:
        """Indexed by the row number that a spreadsheet or GIS shows.

        `expected` has the `spelling` of the names that tell a header from a title above it.
        """
        try:
            with self._safely_named() as path:
                return _read(path, self.layer, expected)
        except UnicodeDecodeError:
            raise InputError(f"{self.name} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
        except (OSError, ValueError, RuntimeError, csv.Error, zipfile.BadZipFile) as error:
            raise InputError(f"{self.name}: {str(error).strip()}") from None

    @contextmanager
    def _safely_named(self) -> Iterator[Path]:
        """pyogrio reads a `!` or a `;` in a path as a way into an archive."""
        if self.path.suffix.lower() not in FEATURES or not re.search("[!;]", str(self.path)):
            yield self.path
            return
        with temporary_folder() as folder:
            for part in self.parts:
                shutil.copyfile(part, folder / f"table{part.suffix}")
            yield folder / f"table{self.path.suffix}"


def open_table(location: str, layer: str | None, stack: ExitStack) -> TableFile:
    path = stack.enter_context(files.local_copy(location))
    if path.is_dir():
        raise InputError(f"{location} is a folder. Name the file in it, such as the .shp.")
    return TableFile(path, redact(location), layer)


def spelling(column: object) -> str:
    return re.sub(r"[\s_-]+", "_", str(column).strip().lower())


def _read(path: Path, layer: str | None, expected: Collection[str]) -> pd.DataFrame:
    suffix = path.suffix.lower()
    if suffix in TEXT:
        return _csv(path, expected)
    if suffix in SHEETS:
        return _sheet(path, layer, expected)
    if suffix == ".zip":
        return _zip(path, layer, expected)
    if suffix not in (*PARQUET, *FEATURES):
        raise ValueError(
            "save the table as CSV, Excel, GeoParquet, GeoJSON, GeoPackage, FlatGeobuf or a shapefile."
        )
    frame = _parquet(path) if suffix in PARQUET else read_features(path, layer)
    return frame.set_axis(pd.RangeIndex(1, len(frame) + 1))


def _likeness_to_header(cells: Iterable[object], expected: Collection[str]) -> tuple[int, int]:
    names = list(map(spelling, cells))
    return sum(name in expected for name in names), sum(name[:1].isalpha() for name in names)


def _below_header(frame: pd.DataFrame, line: int) -> pd.DataFrame:
    """The first row is the header, and stood on this line, counting from 0."""
    frame.columns = pd.Index(frame.iloc[0].fillna("").map(str))
    frame.index = pd.RangeIndex(line + 1, line + 1 + len(frame))
    return frame.iloc[1:]


def _csv(path: Path, expected: Collection[str]) -> pd.DataFrame:
    with path.open(encoding="utf-8-sig") as file:
        lines = [line[:LONGEST_HEADER] for line in islice(file, LINES_ABOVE_HEADER)]
        refuse_past_limit(
            len(lines) - 1 + sum(part.count("\n") for part in iter(lambda: file.read(1 << 22), ""))
        )

    def likeness(choice: tuple[int, str]) -> tuple[int, int]:
        cells = csv.reader([lines[choice[0]]], delimiter=choice[1], skipinitialspace=True)
        return _likeness_to_header(next(cells, []), expected)

    if not lines:
        raise ValueError("it is empty.")
    line, separator = max(
        ((line, mark) for line in range(len(lines)) for mark in ",;\t|"), key=likeness
    )
    frame = pd.read_csv(
        path, sep=separator, header=None, skiprows=line, dtype=str, encoding="utf-8-sig",
        keep_default_na=False, skip_blank_lines=False, skipinitialspace=True,
    )  # fmt: skip
    return _below_header(frame, line)


def _sheet(path: Path, layer: str | None, expected: Collection[str]) -> pd.DataFrame:
    from python_calamine import CalamineError

    try:
        with pd.ExcelFile(path, engine="calamine") as book:
            names = [choose_layer(book.sheet_names, layer, "sheets")] if layer else None
            # As objects, so that `007` stays text and `NA` a name.
            sheets = pd.read_excel(book, names, header=None, dtype=object, na_filter=False)
    except CalamineError as error:
        raise ValueError(f"it is not a workbook that can be read: {error}.") from None

    def likenesses(sheet: pd.DataFrame) -> Sequence[tuple[int, int]]:
        rows = sheet.head(LINES_ABOVE_HEADER).fillna("").to_numpy()
        return [_likeness_to_header(row, expected) for row in rows]

    filled = [name for name, sheet in sheets.items() if not sheet.empty]
    # A sheet of notes or of codes has no row with two of our columns.
    tables = [name for name in filled if max(likenesses(sheets[name]))[0] >= 2]
    sheet = sheets[choose_layer(tables or filled, None, "sheets")]
    found = likenesses(sheet)
    line = found.index(max(found))
    return _below_header(sheet.iloc[line:], line)


def _parquet(path: Path) -> pd.DataFrame:
    metadata = pq.read_metadata(path)
    refuse_past_limit(metadata.num_rows)
    # By default, whole numbers beside a gap become floats, and long ids lose their last digits.
    exactly = {"integer_object_nulls": True}
    if b"geo" in (metadata.metadata or {}):
        import geopandas

        frame = geopandas.read_parquet(path, to_pandas_kwargs=exactly)
        if frame.geometry.name != "geometry":
            frame = frame.drop(columns="geometry", errors="ignore").rename_geometry("geometry")
    else:
        frame = pq.read_table(path).to_pandas(**exactly)
    named = [name for name in frame.index.names if name is not None and name not in frame]
    return frame.reset_index(named) if named else frame


def _zip(path: Path, layer: str | None, expected: Collection[str]) -> pd.DataFrame:
    with zipfile.ZipFile(path) as archive, temporary_folder() as folder:
        # A Mac adds a hidden twin of each file.
        names = [name for name in archive.namelist() if not PurePosixPath(name).match(".*")]

        def ending_in(*suffixes: str) -> list[str]:
            return [name for name in names if name.lower().endswith(suffixes)]

        tables = ending_in(".shp") or ending_in(".geojson", ".gpkg", ".fgb", ".csv", *SHEETS)
        if not tables:
            raise ValueError(
                "it holds no shapefile or other table. If it holds a raster, unzip it."
            )
        is_inside = len(tables) == 1 and not tables[0].lower().endswith(".shp")
        stem, _, suffix = choose_layer(tables, None if is_inside else layer, "files").rpartition(
            "."
        )
        for name in ending_in(f".{suffix.lower()}", *SHAPEFILE_PARTS):
            own_stem, _, own_suffix = name.rpartition(".")
            if own_stem == stem:
                target = folder / f"table.{own_suffix.lower()}"
                with archive.open(name) as member, target.open("wb") as file:
                    shutil.copyfileobj(member, file)
        return _read(folder / f"table.{suffix.lower()}", layer if is_inside else None, expected)
