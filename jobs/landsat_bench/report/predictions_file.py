"""predictions.parquet: every model's answer for every test sample, as points that QGIS opens."""

import json
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from landsat_bench.domain.arrays import Floats, Truth
from landsat_bench.domain.labels import Labelling, label_cells
from landsat_bench.probes.held_out import HeldOut
from landsat_bench.storage import parquet

WHOSE = ("dataset", "backbone", "probe")
SCHEMA = pa.schema(
    {
        **dict.fromkeys((*WHOSE, "id", "location", "truth", "predicted"), pa.string()),
        "confidence": pa.float64(),
        "scores": pa.list_(pa.float64()),
        "geometry": pa.binary(),
    }
)
# A little-endian point in well-known binary.
POINT = np.dtype([("order", "u1"), ("kind", "<u4"), ("lon", "<f8"), ("lat", "<f8")])
GEO = parquet.GEOPARQUET | {
    "columns": {"geometry": {"encoding": "WKB", "geometry_types": ["Point"]}}
}

# A dataset, a backbone and a probe.
Whose = tuple[str, str, str]


def points(places: pd.DataFrame) -> pa.Array:
    """Null where a place is unknown."""
    cells = np.ones(len(places), POINT)
    cells["lon"], cells["lat"] = places[["lon", "lat"]].to_numpy(np.float64).T
    known = pa.array(np.isfinite(cells["lon"])).buffers()[1]
    buffers = [known, pa.py_buffer(cells.tobytes())]
    return pa.Array.from_buffers(pa.binary(POINT.itemsize), len(cells), buffers).cast(pa.binary())


class PredictionsWriter:
    """Each model's rows on a dataset are one row group. The metadata names the scores' classes."""

    def __init__(self, held_out: Mapping[str, HeldOut]) -> None:
        self._held_out, self._sink = held_out, pa.BufferOutputStream()
        self._shared = {
            name: {
                "id": pa.array(split.units["id"]),
                "location": pa.array(split.units["location"]),
                "truth": _cells(split.truth, split.labelling),
                "geometry": points(split.units),
            }
            for name, split in held_out.items()
        }
        classes = {name: split.labelling.classes for name, split in held_out.items()}
        metadata = {"geo": json.dumps(GEO), parquet.METADATA_KEY: json.dumps({"classes": classes})}
        self._writer = pq.ParquetWriter(
            self._sink,
            SCHEMA.with_metadata(metadata),
            compression="zstd",
            use_dictionary=[*WHOSE, "truth", "predicted", "scores.list.element"],
            write_statistics=list(WHOSE),
        )

    def add(self, whose: Whose, scores: Floats) -> None:
        labelling = self._held_out[whose[0]].labelling
        claimed = labelling.task.decide(scores)
        columns = {
            **{key: pa.repeat(name, len(scores)) for key, name in zip(WHOSE, whose, strict=True)},
            **self._shared[whose[0]],
            "predicted": _cells(claimed, labelling),
            "confidence": labelling.task.confidence(scores),
            "scores": parquet.from_matrix(scores),
        }
        self._writer.write_table(pa.table(columns).select(SCHEMA.names).cast(SCHEMA), len(scores))

    def finish(self) -> bytes:
        self._writer.close()
        return bytes(self._sink.getvalue())


class PredictionsReader:
    def __init__(self, path: Path) -> None:
        self._file = pq.ParquetFile(path)
        self._groups: dict[Whose, int] = {}
        for group in range(self._file.num_row_groups):
            first = next(self._file.iter_batches(1, [group], WHOSE)).to_pylist()[0]
            self._groups[first["dataset"], first["backbone"], first["probe"]] = group

    def scores(self, whose: Whose) -> Floats:
        column = self._file.read_row_group(self._groups[whose], ["scores"])["scores"]
        return np.asarray(column.combine_chunks().flatten().to_numpy().reshape(len(column), -1))

    def held_out(self, dataset: str, labelling: Labelling) -> HeldOut:
        group = next(group for whose, group in self._groups.items() if whose[0] == dataset)
        units = self._file.read_row_group(
            group, ["id", "location", "truth", "geometry"]
        ).to_pandas()
        nowhere = np.array((1, 1, np.nan, np.nan), POINT).tobytes()
        places = np.frombuffer(b"".join(units.pop("geometry").fillna(nowhere)), POINT)
        codes, cells = pd.factorize(units.pop("truth"))
        truth = np.array(
            [np.isin(labelling.classes, labelling.task.from_cell(cell)) for cell in cells]
        )
        return HeldOut(units.assign(lon=places["lon"], lat=places["lat"]), truth[codes], labelling)


def _cells(flags: Truth, labelling: Labelling) -> pa.Array:
    """Each row's classes as one text. Few rows differ, so each kind is spelt once."""
    packed = np.ascontiguousarray(np.packbits(flags, axis=1))
    rows = pa.Array.from_buffers(
        pa.binary(packed.shape[1]), len(packed), [None, pa.py_buffer(packed)]
    )
    codes = rows.dictionary_encode().indices.to_numpy()
    firsts = np.unique(codes, return_index=True)[1]
    return pa.array(label_cells(map(np.flatnonzero, flags[firsts]), labelling)).take(codes)
