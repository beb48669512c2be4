"""run-record.json: what a folder of results is of, for its report and for `merge`."""

from datetime import date
from typing import Any

from landsat_bench.config.schema import Evaluation
from landsat_bench.domain.labels import Labelling
from landsat_bench.storage.keys import Record
from landsat_bench.storage.objects import Document

RECORD_FILE = "run-record.json"


class DatasetRecord(Record):
    name: str
    # With only the classes that are scored.
    labelling: Labelling
    # A hash each of its samples, labels, splits, chips and protocol.
    fingerprint: dict[str, str]
    simulated: bool
    # Whether the chips are the authors', and the paper's name for it if scores may be compared.
    published: bool
    paper_name: str | None
    # Its row of Table 1.
    facts: dict[str, Any]
    # The chips from scenes that count as clear only because nothing says otherwise.
    cloud_unknown: int = 0


class ModelRecord(Record):
    name: str
    # The same for the same weights, code and preprocessing, whatever the precision.
    key: str
    is_published: bool
    is_in_memory: bool
    weights: str | None
    sha256: str | None


class Versions(Record):
    """What computed some of one backbone's results."""

    backbone: str
    datasets: list[str]
    probes: list[str]
    libraries: dict[str, str]


class Hole(Record):
    dataset: str
    backbone: str
    cause: str

    def __str__(self) -> str:
        return f"{self.backbone} on {self.dataset}: {self.cause}"


class RunRecord(Document):
    edition: str
    as_of: date
    evaluation: Evaluation
    datasets: list[DatasetRecord]
    models: list[ModelRecord]
    versions: list[Versions]
    holes: list[Hole]
    # The resolved config, or after `merge` each folder's under its name.
    configs: dict[str, str]
    # After `merge`, the folder that each model is from.
    origins: dict[str, str] = {}  # noqa: RUF012  # pydantic copies a default.
    # The checksums of the files that `merge` reads.
    files: dict[str, str] = {}  # noqa: RUF012
