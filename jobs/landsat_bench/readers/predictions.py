"""A probe's stored scores for the test split."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from landsat_bench.domain.arrays import Floats, Truth
from landsat_bench.domain.labels import Labelling
from landsat_bench.domain.tasks import Task
from landsat_bench.errors import InputError
from landsat_bench.probes.metrics import Metrics
from landsat_bench.probes.paired import paired
from landsat_bench.storage import parquet
from landsat_bench.storage.store import Store


@dataclass(frozen=True)
class Predictions:
    """The test split, in the order of ids."""

    units: pd.DataFrame
    truth: Truth
    scores: Floats
    task: Task
    classes: Sequence[str] = ()

    @classmethod
    def load(cls, store: Store, name: str) -> "Predictions":
        table = parquet.load_table(store, name).sort_by("id")
        truth, scores = parquet.to_matrix(table["truth"]), parquet.to_matrix(table["scores"])
        about = parquet.about(table.schema)
        units = table.select(["id", "location"]).to_pandas()
        return cls(units, truth, scores, Labelling.model_validate(about).task, about["classes"])

    def metrics(self) -> Metrics:
        return Metrics(
            self.truth,
            self.scores,
            self.task,
            pd.factorize(self.units["location"])[0],
        )

    def against(self, other: "Predictions", seed: int) -> dict[str, object]:
        """The paired test of these predictions' lead over the other's."""
        if not self.units.equals(other.units):
            raise InputError("The two backbones were not scored on the same samples.")
        test = paired(self.metrics(), other.metrics(), self.task.usual_metric, seed)
        return {"metric": self.task.usual_metric, **test}
