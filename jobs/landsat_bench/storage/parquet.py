"""Parquet objects, each with its format version and a JSON description in the metadata."""

import json
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from landsat_bench.storage import objects
from landsat_bench.storage.store import Store

METADATA_KEY = b"landsat_bench"
# Pixels, features and hashes barely compress, and are read and written far faster as they are.
BULK_COLUMNS = ("pixels", "embedding", "scores", "key", "target", "content")
GEOPARQUET = {
    "version": "1.1.0",
    "primary_column": "geometry",
    "columns": {"geometry": {"encoding": "WKB", "geometry_types": []}},
}


def encode(
    schema: pa.Schema,
    row_groups: Iterable[pa.Table],
    about: Mapping[str, Any],
    *,
    most_bytes: int = 0,
) -> memoryview:
    """With `most_bytes`, the file is written into one buffer that never has to grow."""
    metadata = {METADATA_KEY: json.dumps({"format": objects.FORMAT, **about})}
    if "geometry" in schema.names:
        metadata[b"geo"] = json.dumps(GEOPARQUET)
    ordinary = [name for name in schema.names if name not in BULK_COLUMNS]
    buffer = np.empty(most_bytes, np.uint8)
    sink = pa.FixedSizeBufferWriter(pa.py_buffer(buffer)) if most_bytes else pa.BufferOutputStream()
    with pq.ParquetWriter(
        sink,
        schema.with_metadata(metadata),
        compression=dict.fromkeys(ordinary, "zstd"),
        use_dictionary=ordinary,
        write_statistics=False,
        write_page_checksum=True,
    ) as writer:
        for row_group in row_groups:
            writer.write_table(row_group)
    return buffer.data[: sink.tell()] if most_bytes else memoryview(sink.getvalue()).cast("B")


def save_table(store: Store, folder: str, key: str, table: pa.Table, **about: Any) -> str:
    return objects.save(store, folder, key, "parquet", encode(table.schema, [table], about))


def open_file(store: Store, name: str) -> pq.ParquetFile:
    file = pq.ParquetFile(pa.BufferReader(objects.load(store, name)))
    objects.check_format(about(file.schema_arrow)["format"], name)
    return file


def load_table(store: Store, name: str, columns: list[str] | None = None) -> pa.Table:
    return open_file(store, name).read(columns)


def about(schema: pa.Schema) -> dict[str, Any]:
    return dict(json.loads(schema.metadata[METADATA_KEY]))


def from_matrix(matrix: NDArray[Any]) -> pa.FixedSizeListArray:
    return pa.FixedSizeListArray.from_arrays(pa.array(matrix.ravel()), matrix.shape[1])


def to_matrix(column: pa.ChunkedArray) -> NDArray[Any]:
    values = column.combine_chunks().flatten().to_numpy(zero_copy_only=False)
    return np.asarray(values).reshape(len(column), column.type.list_size)


def read_part[T](store: Store, name: str, read: Callable[[pq.ParquetFile], T]) -> T:
    """Call `read` without fetching the rest of an object. Parquet's page checksums guard it."""

    def in_ranges(source: Any) -> T:
        file = pa.PythonFile(_Readable(source), "r")
        return read(pq.ParquetFile(file, page_checksum_verification=True))

    try:
        return store.read_part(name, in_ranges)
    except OSError, ValueError, KeyError, pa.ArrowException:
        # Reading it whole tells a damaged object from a passing failure.
        return read(open_file(store, name))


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
