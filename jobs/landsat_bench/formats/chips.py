"""The pixels of a pack: its native chips, and a resized copy of large or published ones."""

from collections.abc import Iterable, Sequence
from itertools import groupby

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from landsat_bench.domain.arrays import Pixels
from landsat_bench.storage import objects, parquet
from landsat_bench.storage.keys import Record
from landsat_bench.storage.store import Store

# Small enough to fetch for one chip, large enough to cost little in a scan.
ROW_GROUP_BYTES = 1 << 20

PROVENANCE = pa.schema(
    {
        "id": pa.string(),
        "status": pa.string(),
        "reason": pa.string(),
        "item_id": pa.string(),
        "product_id": pa.string(),
        "acquired": pa.timestamp("us", "UTC"),
        "step": pa.int8(),
        "days_from_target": pa.int16(),
        "scene_cloud": pa.float64(),
        "valid_ratio": pa.float64(),
        "cloud_ratio": pa.float64(),
        "shadow_ratio": pa.float64(),
        "snow_ratio": pa.float64(),
        "passed_over": pa.string(),
        "simulated": pa.bool_(),
        "epsg": pa.int32(),
        # WKT, for a CRS that has no EPSG code.
        "crs": pa.string(),
        "transform": pa.list_(pa.float64()),
        "height": pa.int32(),
        "width": pa.int32(),
    }
)


class ChipFiles(Record):
    """The objects that hold some chips. Their rows are in the same order."""

    chips: str
    resized: str | None

    def model_input(self, *, native: bool = False) -> str:
        return self.chips if native else self.resized or self.chips

    @property
    def names(self) -> list[str]:
        return [self.chips, self.resized] if self.resized else [self.chips]


def save_pixels(
    store: Store,
    folder: str,
    key: str,
    table: pa.Table,
    pixels: Sequence[Pixels],
    bands: Sequence[str],
) -> str:
    """Save a table that has each chip's `id`, `height` and `width`, with `pixels` beside them."""
    rows = max(1, ROW_GROUP_BYTES // max(chip.nbytes for chip in pixels))
    field = pa.field("pixels", pa.binary())
    row_groups = (
        table.slice(first, rows).append_column(field, _cells(pixels[first : first + rows]))
        for first in range(0, len(pixels), rows)
    )
    # Reserve generously: the OS commits only the pages that we write.
    most_bytes = 2 * (sum(chip.nbytes for chip in pixels) + table.nbytes) + (32 << 20)
    data = parquet.encode(
        table.schema.append(field), row_groups, {"bands": list(bands)}, most_bytes=most_bytes
    )
    return objects.save(store, folder, key, "parquet", data)


def _cells(pixels: Sequence[Pixels]) -> pa.Array:
    ends = np.cumsum([0, *(chip.nbytes for chip in pixels)], dtype=np.int32)
    parts = [np.ascontiguousarray(chip).data.cast("B") for chip in pixels]
    values = parts[0] if len(parts) == 1 else b"".join(parts)
    buffers = [None, pa.py_buffer(ends), pa.py_buffer(values)]
    return pa.Array.from_buffers(pa.binary(), len(pixels), buffers)


def _decode(table: pa.Table) -> dict[str, Pixels]:
    sizes = zip(*(table[column].to_pylist() for column in ("id", "height", "width")), strict=True)
    return {
        sample_id: np.frombuffer(cell.as_buffer(), "<u2").reshape(-1, height, width)
        for (sample_id, height, width), cell in zip(sizes, table["pixels"], strict=True)
        if cell.is_valid
    }


_PIXEL_COLUMNS = ["id", "height", "width", "pixels"]


def read_pack(store: Store, name: str) -> dict[str, Pixels]:
    """The chips of a `chips` or `resized` object, by sample id."""
    file = parquet.open_file(store, name)
    found: dict[str, Pixels] = {}
    for group in range(file.num_row_groups):
        found |= _decode(file.read_row_group(group, _PIXEL_COLUMNS))
    return found


def read_rows(store: Store, name: str, rows: Iterable[int]) -> dict[str, Pixels]:
    """A few chips of such an object, without fetching the rest."""
    wanted = sorted(rows)

    def read(file: pq.ParquetFile) -> dict[str, Pixels]:
        size = file.metadata.row_group(0).num_rows
        found: dict[str, Pixels] = {}
        for group, members in groupby(wanted, lambda row: row // size):
            table = file.read_row_group(group, _PIXEL_COLUMNS, use_threads=False)
            found |= _decode(table.take([row % size for row in members]))
        return found

    return parquet.read_part(store, name, read)
