"""Blocks of chips: native pixels, a 224 px copy of large chips, and a small provenance table."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from landsat_bench.domain.arrays import Pixels
from landsat_bench.storage import objects, parquet
from landsat_bench.storage.keys import derived_key
from landsat_bench.storage.store import Store

LARGE_CHIP = 448
RESIZED_SIDE = 224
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
        "transform": pa.list_(pa.float64()),
        "height": pa.int32(),
        "width": pa.int32(),
    }
)


@dataclass(frozen=True)
class Chip:
    """A sample's provenance and, unless it is missing, its bands x height x width pixels."""

    provenance: dict[str, Any]
    pixels: Pixels | None = None


def save_block(
    store: Store,
    key: str,
    chips: Sequence[Chip],
    *,
    bands: Sequence[str],
    large: bool,
    scenes: Sequence[object] = (),
) -> None:
    """Write a block. It counts as stored only once its provenance, written last, is there."""
    table = pa.Table.from_pylist([chip.provenance for chip in chips], PROVENANCE)
    pixels = [chip.pixels for chip in chips]
    about = {"bands": list(bands), "block": key}
    name = objects.save(store, "chips", key, "parquet", _encode(table, pixels, about))
    if large:
        pixels = [None if chip is None else _resize(chip) for chip in pixels]
        sides = [RESIZED_SIDE] * len(chips)
        sizes = pa.table({"id": table["id"], "height": sides, "width": sides})
        objects.save(store, "resized", derived_key(name), "parquet", _encode(sizes, pixels, about))
    for column, values in _moments(pixels, len(bands)).items():
        table = table.append_column(column, parquet.from_matrix(values))
    parquet.save_table(store, "provenance", derived_key(name), table, scenes=scenes, **about)


def _encode(table: pa.Table, pixels: Sequence[Pixels | None], about: dict[str, Any]) -> memoryview:
    largest = max((chip.nbytes for chip in pixels if chip is not None), default=1)
    rows = max(1, ROW_GROUP_BYTES // largest)
    field = pa.field("pixels", pa.binary())

    def row_groups() -> Iterator[pa.Table]:
        for first in range(0, len(pixels), rows):
            yield table.slice(first, rows).append_column(
                field, _cells(pixels[first : first + rows])
            )

    # Reserve generously: the OS commits only the pages that we write.
    most_bytes = 2 * (sum(chip.nbytes for chip in pixels if chip is not None) + table.nbytes) + (
        32 << 20
    )
    return parquet.encode(table.schema.append(field), row_groups(), about, most_bytes=most_bytes)


def _cells(pixels: Sequence[Pixels | None]) -> pa.Array:
    present = np.array([chip is not None for chip in pixels])
    ends = np.cumsum([0, *(0 if chip is None else chip.nbytes for chip in pixels)], dtype=np.int32)
    parts = [np.ascontiguousarray(chip).data.cast("B") for chip in pixels if chip is not None]
    values = parts[0] if len(parts) == 1 else b"".join(parts)
    buffers = (np.packbits(present, bitorder="little"), ends, values)
    return pa.Array.from_buffers(pa.binary(), len(pixels), list(map(pa.py_buffer, buffers)))


def _resize(chip: Pixels) -> Pixels:
    """Bilinear with antialiasing, as in torch, which this step does not have."""
    bands, height, width = chip.shape
    shorter = np.empty((bands, RESIZED_SIDE, width), np.float32)
    for outputs, inputs, weights in _filter(height):
        shorter[:, outputs] = weights @ chip[:, inputs].astype(np.float32)
    resized = np.empty((bands, RESIZED_SIDE, RESIZED_SIDE), np.float32)
    for outputs, inputs, weights in _filter(width):
        resized[:, :, outputs] = shorter[:, :, inputs] @ weights.T
    return np.asarray(np.rint(resized, out=resized), np.uint16)


@lru_cache(512)
def _filter(size: int) -> list[tuple[slice, slice, NDArray[np.float32]]]:
    """The triangle filter's matrix, as the small blocks along its diagonal."""
    scale = size / RESIZED_SIDE
    centres = (np.arange(RESIZED_SIDE) + 0.5) * scale
    matrix = np.maximum(1 - np.abs(np.arange(size) + 0.5 - centres[:, None]) / max(scale, 1), 0)
    matrix = (matrix / matrix.sum(axis=1, keepdims=True)).astype(np.float32)
    blocks = []
    for outputs in (slice(first, first + 8) for first in range(0, RESIZED_SIDE, 8)):
        first, last = np.flatnonzero(matrix[outputs].any(axis=0))[[0, -1]]
        blocks.append((outputs, slice(first, last + 1), matrix[outputs, first : last + 1].copy()))
    return blocks


def _moments(pixels: Sequence[Pixels | None], bands: int) -> dict[str, NDArray[np.float64]]:
    """Sums of what the models read, so that `seal` gets any split's statistics without pixels."""
    count, total, squares = (np.zeros((len(pixels), bands)) for _ in range(3))
    for rows, stack in stacks(pixels, most_bytes=1 << 18):
        values = stack.reshape(len(rows), bands, -1).astype(np.float64)
        count[rows], total[rows], squares[rows] = (
            values.shape[2],
            np.einsum("ijk->ij", values),
            np.vecdot(values, values),
        )
    return {"band_count": count, "band_sum": total, "band_squares": squares}


def stacks(
    pixels: Sequence[Pixels | None], *, most_bytes: int
) -> Iterator[tuple[list[int], Pixels]]:
    """Chips of one shape as one array, with their positions in `pixels`."""
    by_shape = defaultdict(list)
    for row, chip in enumerate(pixels):
        if chip is not None:
            by_shape[chip.shape].append((row, chip))
    for group in by_shape.values():
        most = max(1, most_bytes // group[0][1].nbytes)
        for first in range(0, len(group), most):
            part = group[first : first + most]
            yield [row for row, _ in part], np.array([chip for _, chip in part])


def _decode(table: pa.Table) -> Iterator[tuple[str, Pixels | None]]:
    sizes = zip(*(table[column].to_pylist() for column in ("id", "height", "width")), strict=True)
    for (sample_id, height, width), cell in zip(sizes, table["pixels"], strict=True):
        if cell.is_valid:
            yield sample_id, np.frombuffer(cell.as_buffer(), "<u2").reshape(-1, height, width)
        else:
            yield sample_id, None


_PIXEL_COLUMNS = ["id", "height", "width", "pixels"]


def read_block(store: Store, name: str) -> dict[str, Pixels]:
    """The chips of a `chips` or `resized` object, by sample id."""
    file = parquet.open_file(store, name)
    groups = (file.read_row_group(group, _PIXEL_COLUMNS) for group in range(file.num_row_groups))
    return {
        sample_id: chip
        for group in groups
        for sample_id, chip in _decode(group)
        if chip is not None
    }


def read_rows(store: Store, name: str, rows: Iterable[int]) -> dict[str, Pixels]:
    """A few chips of a block, without fetching the rest. Parquet's page checksums guard them."""
    wanted = sorted(rows)

    def read(source: Any) -> dict[str, Pixels]:
        file = pq.ParquetFile(
            pa.PythonFile(_Readable(source), "r"), page_checksum_verification=True
        )
        size = file.metadata.row_group(0).num_rows
        found: dict[str, Pixels] = {}
        for group in {row // size for row in wanted}:
            table = file.read_row_group(group, _PIXEL_COLUMNS, use_threads=False)
            picked = table.take([row % size for row in wanted if row // size == group])
            found |= {sample_id: chip for sample_id, chip in _decode(picked) if chip is not None}
        return found

    try:
        return store.read_part(name, read)
    except (OSError, ValueError, pa.ArrowException):
        # Reading it whole tells a damaged object from a passing failure.
        table = parquet.load_table(store, name, _PIXEL_COLUMNS).take(wanted)
        return {sample_id: chip for sample_id, chip in _decode(table) if chip is not None}


class _Readable:
    """obstore's reader, with the `closed` attribute that pyarrow asks for."""

    closed = False

    def __init__(self, source: Any) -> None:
        self.read, self.seek, self.tell, self.close = (
            source.read,
            source.seek,
            source.tell,
            source.close,
        )
