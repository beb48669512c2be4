"""Whether one backbone's gain over another is real: a paired bootstrap on kept predictions."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from landsat_bench.errors import InputError, did_you_mean
from landsat_bench.formats import parquet
from landsat_bench.formats.results import Run
from landsat_bench.reduce.logistic import Floats
from landsat_bench.reduce.metrics import Metrics, Truth, headline, interval
from landsat_bench.store import Store

DRAWS = 2000


@dataclass(frozen=True)
class Predictions:
    """The test split, in the order of ids."""

    units: pd.DataFrame
    truth: Truth
    scores: Floats
    multi_label: bool

    @classmethod
    def load(cls, store: Store, name: str) -> "Predictions":
        table = parquet.load_table(store, name).sort_by("id")
        truth, scores = parquet.to_matrix(table["truth"]), parquet.to_matrix(table["scores"])
        return cls(
            table.select(["id", "location"]).to_pandas(),
            truth,
            scores,
            parquet.about(table.schema)["multi_label"],
        )

    def metrics(self) -> Metrics:
        return Metrics(
            self.truth,
            self.scores,
            multi_label=self.multi_label,
            locations=pd.factorize(self.units["location"])[0],
        )


def paired(first: Predictions, second: Predictions, seed: int) -> dict[str, object]:
    """Both are scored on the same draws of locations, so what they share cancels."""
    if not first.units.equals(second.units):
        raise InputError("The two backbones were not scored on the same samples.")
    one, other = first.metrics(), second.metrics()
    gaps = one.resample(
        lambda weights: one.headline(weights) - other.headline(weights), DRAWS, seed
    )
    low, high = interval(gaps)
    against = min(np.count_nonzero(gaps <= 0), np.count_nonzero(gaps >= 0))
    return {
        "metric": headline(first.multi_label),
        "first_value": one.headline()[0],
        "second_value": other.headline()[0],
        "difference": one.headline()[0] - other.headline()[0],
        "ci_low": low,
        "ci_high": high,
        "p_value": min(1.0, 2 * (against + 1) / (DRAWS + 1)),
    }


def compare(store: Store, run: Run, first: str, second: str, seed: int) -> pd.DataFrame:
    """A row for each dataset and probe that both backbones were scored on."""
    kept = {
        (scored.dataset, scored.probe, scored.backbone): scored.predictions for scored in run.scored
    }
    names = dict.fromkeys(scored.backbone for scored in run.scored)
    for name in {first, second} - names.keys():
        raise InputError(f"The run has no scores for {name!r}. {did_you_mean(name, names)}")
    rows = []
    for (dataset, probe, backbone), predictions in kept.items():
        if backbone == first and (other := kept.get((dataset, probe, second))):
            test = paired(
                Predictions.load(store, predictions), Predictions.load(store, other), seed
            )
            rows.append(
                {"dataset": dataset, "probe": probe, "first": first, "second": second, **test}
            )
    return pd.DataFrame(rows)
