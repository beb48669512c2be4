"""What the report shows of one model's features, so that it never has to read them."""

from landsat_bench.storage.keys import Record
from landsat_bench.storage.objects import Document


class Suspect(Record):
    """A train sample whose neighbours differ from its label on one class."""

    id: str
    class_name: str
    agreement: float


class Inspection(Document):
    feature_width: int
    # Where each of the test split's `plane_rows` lies, from 0 to 1.
    plane: list[tuple[float, float]]
    # By the id of a confident mistake of any probe, the ids of its nearest train samples.
    neighbours: dict[str, list[str]]
    suspects: list[Suspect]
