"""Sample tables: where and when each sample is, and its labels."""

from typing import Literal

import pyarrow as pa

from landsat_bench.formats.objects import Record

Mode = Literal["samples", "static", "time-series"]
SPLITS = ("train", "val", "test")
LARGEST_CHIP = 4096
MOST_SAMPLES = 10_000_000
MOST_CLASSES = 2000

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


class Labelling(Record):
    """What a sample table says of itself. `labels` are positions in `classes`."""

    classes: list[str]
    multi_label: bool
    mode: Mode = "samples"
    # The paper's dataset that these samples and splits are, in full.
    same_as: str | None = None
    notes: tuple[str, ...] = ()
