"""The headline score on parts of the test split: by the chips' cloud, and by their dates."""

import numpy as np
import pandas as pd

from landsat_bench.domain.arrays import Floats, Indices
from landsat_bench.probes.metrics import Metrics
from landsat_bench.probes.parallel import over_blocks
from landsat_bench.report.findings import Evidence

# A column of the provenance, and the top of each range of its size.
RANGES: dict[str, tuple[str, dict[str, float]]] = {
    "cloud": ("cloud_ratio", {"none": 0, "up to 5%": 0.05, "5 to 20%": 0.2, "over 20%": np.inf}),
    "days from the target": (
        "days_from_target",
        {"0 to 7": 7, "8 to 15": 15, "16 to 30": 30, "31 to 90": 90, "over 90": np.inf},
    ),
}


class Breakdown:
    def __init__(self, evidence: Evidence) -> None:
        self._held_out = held_out = evidence.held_out
        samples = evidence.samples
        self._parts: list[tuple[str, str, Indices]] = []
        for by, (column, tops) in RANGES.items():
            sizes = samples[column].astype(float).abs()
            if evidence.manifest.labelling.mode == "time-series":
                sizes = (
                    sizes.where(samples["split"].notna())
                    .groupby(samples["location"])
                    .transform("mean")
                )
            # NaN sorts past every top.
            codes = np.searchsorted(list(tops.values()), sizes[held_out.units["id"]].to_numpy())
            for code, name in enumerate([*tops, "not recorded"]):
                if len(rows := np.flatnonzero(codes == code)):
                    self._parts.append((by, name, rows))

    def of(self, scores: Floats, metric: str, whole: float) -> pd.DataFrame:
        """`whole` is the score on all rows."""
        truth, task = self._held_out.truth, self._held_out.labelling.task

        def row(block: slice) -> tuple[object, ...]:
            [(by, name, rows)], value = self._parts[block], whole
            if len(rows) < len(truth):
                # Nothing is drawn, so the rows may as well be one group.
                [value] = Metrics(truth[rows], scores[rows], task, np.zeros(len(rows))).values(
                    [metric]
                )
            return by, name, len(rows), metric, value

        rows = over_blocks(row, len(self._parts), 1)
        return pd.DataFrame(rows, columns=["by", "range", "n_test", "metric", "value"])
