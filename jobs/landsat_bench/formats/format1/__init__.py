"""All that knows store format 1 and the folders of release 0.1.0. It is frozen.

It presents those objects as current records and rewrites none, so a read-only store opens.
Change it only to follow the records that it returns. `tests/format-1` holds it to its values.
"""

from landsat_bench.formats.format1.chips import adoptable, adoptable_published
from landsat_bench.formats.format1.contents import Contents, provenance_behind
from landsat_bench.formats.format1.folders import (
    demo_files,
    export_files,
    result_files,
    step_outputs,
)
from landsat_bench.formats.format1.keys import embedding_folder, source_fingerprint, source_key
from landsat_bench.formats.format1.runs import OldRun, has_objects, runs

__all__ = [
    "Contents",
    "OldRun",
    "adoptable",
    "adoptable_published",
    "demo_files",
    "embedding_folder",
    "export_files",
    "has_objects",
    "provenance_behind",
    "result_files",
    "runs",
    "source_fingerprint",
    "source_key",
    "step_outputs",
]
