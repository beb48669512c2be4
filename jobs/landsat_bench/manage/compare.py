"""Whether one backbone's gain over another is real: a paired bootstrap on kept predictions."""

import pandas as pd

from landsat_bench.errors import InputError, did_you_mean
from landsat_bench.formats.results import Run
from landsat_bench.readers.predictions import Predictions
from landsat_bench.storage.store import Store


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
            test = Predictions.load(store, predictions).against(
                Predictions.load(store, other), seed
            )
            rows.append(
                {"dataset": dataset, "probe": probe, "first": first, "second": second, **test}
            )
    return pd.DataFrame(rows)
