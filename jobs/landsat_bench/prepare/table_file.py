"""Opening a user's table, whatever its format, as columns with our names."""

import csv
from itertools import islice
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq

from landsat_bench.domain.labels import MOST_SAMPLES
from landsat_bench.errors import InputError

COLUMNS = ("id", "lon", "lat", "geometry", "time", "label", "labels", "split", "location")
ALIASES = {
    "longitude": "lon",
    "long": "lon",
    "lng": "lon",
    "latitude": "lat",
    "date": "time",
    "datetime": "time",
    "timestamp": "time",
    "wkt": "geometry",
}
LINES_ABOVE_HEADER = 20


def read_table(path: Path, source: str) -> pd.DataFrame:
    """The known columns, indexed by the row number that a spreadsheet or GIS shows."""
    readers = {
        ".csv": _csv,
        ".tsv": _csv,
        ".txt": _csv,
        ".parquet": _parquet,
        ".geoparquet": _parquet,
    }
    readers |= dict.fromkeys((".geojson", ".json", ".gpkg"), _features)
    reader = readers.get(path.suffix.lower())
    if reader is None:
        raise InputError(f"{source}: save the table as CSV, GeoParquet, GeoJSON or GeoPackage.")
    try:
        frame = reader(path)
    except UnicodeDecodeError:
        raise InputError(f"{source} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
    except (OSError, ValueError, RuntimeError, csv.Error) as error:
        raise InputError(f"{source}: {str(error).strip()}") from None

    spellings = [_spelling(column) for column in frame.columns]
    # An alias counts only where the table lacks the name itself.
    names = [
        name if ALIASES.get(name) in spellings else ALIASES.get(name, name) for name in spellings
    ]
    for name in COLUMNS:
        if names.count(name) > 1:
            raise InputError(f"{source} has two `{name}` columns. Remove or rename one.")
    frame.attrs["header"] = [str(column) for column in frame.columns]
    frame.columns = pd.Index(names)
    return frame[[name for name in COLUMNS if name in names]]


def _spelling(column: object) -> str:
    return str(column).strip().lower()


def _refuse_past_limit(rows: int) -> None:
    if rows > MOST_SAMPLES:
        raise ValueError(f"it has more than {MOST_SAMPLES:,} rows, which is the limit. Split it.")


def _csv(path: Path) -> pd.DataFrame:
    with path.open(encoding="utf-8-sig") as file:
        lines = list(islice(file, LINES_ABOVE_HEADER))
        _refuse_past_limit(
            len(lines) - 1 + sum(part.count("\n") for part in iter(lambda: file.read(1 << 22), ""))
        )

    def known_names(choice: tuple[int, str]) -> int:
        cells = next(csv.reader([lines[choice[0]]], delimiter=choice[1], skipinitialspace=True), [])
        return sum(_spelling(cell) in (*COLUMNS, *ALIASES) for cell in cells)

    if not lines:
        raise ValueError("it is empty.")
    line, separator = max(
        ((line, mark) for line in range(len(lines)) for mark in ",;\t|"), key=known_names
    )
    frame = pd.read_csv(
        path, sep=separator, header=None, skiprows=line, dtype=str, encoding="utf-8-sig",
        keep_default_na=False, skip_blank_lines=False, skipinitialspace=True,
    )  # fmt: skip
    frame.columns = pd.Index(frame.iloc[0])
    frame.index += line + 1
    return frame.iloc[1:]


def _parquet(path: Path) -> pd.DataFrame:
    metadata = pq.read_metadata(path)
    _refuse_past_limit(metadata.num_rows)
    if b"geo" in (metadata.metadata or {}):
        import geopandas

        frame = geopandas.read_parquet(path).pipe(_active_geometry)
    else:
        frame = pd.read_parquet(path)
    return _numbered(frame.reset_index(drop=frame.index.name is None or frame.index.name in frame))


def _features(path: Path) -> pd.DataFrame:
    import pyogrio

    layers = [name for name, _ in pyogrio.list_layers(path) if name != "layer_styles"]
    if len(layers) != 1:
        raise ValueError(
            f"it has {len(layers)} layers ({', '.join(layers)}). Save the samples alone."
        )
    info = pyogrio.read_info(path, layer=layers[0])
    _refuse_past_limit(info["features"])
    frame = pyogrio.read_dataframe(
        path, layer=layers[0], datetime_as_string=True, fid_as_index=True
    )
    # A GeoPackage may keep a whole-number id as its primary key.
    if _spelling(info["fid_column"]) == "id" and "id" not in map(_spelling, frame.columns):
        frame["id"] = frame.index
    return _numbered(frame)


def _active_geometry(frame: pd.DataFrame) -> pd.DataFrame:
    name = frame.geometry.name
    return (
        frame
        if name == "geometry"
        else frame.drop(columns="geometry", errors="ignore").rename_geometry("geometry")
    )


def _numbered(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.set_axis(pd.RangeIndex(1, len(frame) + 1))
