"""A probe's stored scores for the test split."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from landsat_bench.domain.arrays import Floats, Truth
from landsat_bench.errors import InputError
from landsat_bench.probes.metrics import Metrics, headline
from landsat_bench.probes.paired import paired
from landsat_bench.storage import parquet
from landsat_bench.storage.store import Store


@dataclass(frozen=True)
class Predictions:
    """The test split, in the order of ids."""

    units: pd.DataFrame
    truth: Truth
    scores: Floats
    multi_label: bool
    classes: Sequence[str] = ()

    @classmethod
    def load(cls, store: Store, name: str) -> "Predictions":
        table = parquet.load_table(store, name).sort_by("id")
        truth, scores = parquet.to_matrix(table["truth"]), parquet.to_matrix(table["scores"])
        about = parquet.about(table.schema)
        units = table.select(["id", "location"]).to_pandas()
        return cls(units, truth, scores, about["multi_label"], about["classes"])

    def metrics(self) -> Metrics:
        return Metrics(
            self.truth,
            self.scores,
            multi_label=self.multi_label,
            locations=pd.factorize(self.units["location"])[0],
        )

    def against(self, other: "Predictions", seed: int) -> dict[str, object]:
        """The paired test of these predictions' lead over the other's."""
        if not self.units.equals(other.units):
            raise InputError("The two backbones were not scored on the same samples.")
        test = paired(self.metrics(), other.metrics(), seed)
        return {"metric": headline(self.multi_label), **test}
