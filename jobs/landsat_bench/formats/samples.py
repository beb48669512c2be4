"""Sample tables: where and when each sample is, and its labels."""

import pyarrow as pa

from landsat_bench.domain.labels import Labelling
from landsat_bench.storage import parquet

SCHEMA = pa.schema(
    {
        "id": pa.large_string(),
        "location": pa.large_string(),
        "lon": pa.float64(),
        "lat": pa.float64(),
        "start": pa.date32(),
        "end": pa.date32(),
        "labels": pa.list_(pa.int32()),
        "split": pa.large_string(),
        # Whether this is the date that stands for its location in the static mode.
        "primary": pa.bool_(),
        "geometry": pa.large_binary(),
    }
)


def labelling_of(schema: pa.Schema) -> Labelling:
    return Labelling.model_validate(parquet.about(schema)["labelling"])
