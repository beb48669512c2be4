"""Label efficiency: the probes again, on shares of the train split."""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from landsat_bench.domain.arrays import Matrix
from landsat_bench.domain.protocols import FRACTIONS, Probe
from landsat_bench.probes.metrics import headline
from landsat_bench.reduce.task import Inputs, Task


def train_subset(task: Task, fraction: float, seed: int) -> NDArray[np.intp]:
    """The same for every backbone. Subsets of one seed are nested, and keep every single label."""
    truth = task.truth[task.rows("train")]
    order = np.random.default_rng([task.evaluation.seed, seed]).permutation(len(truth))
    strata = (
        np.zeros(len(truth), int) if task.labelling.multi_label else truth[order].argmax(axis=1)
    )
    kept = (order[strata == stratum] for stratum in np.unique(strata))
    return np.sort(np.concatenate([rows[: max(1, round(fraction * len(rows)))] for rows in kept]))


def label_efficiency(
    task: Task, features: Matrix, probe: Probe, seeds: int, *, standardise: bool
) -> pd.DataFrame:
    """The shares below 100%. Each is standardised by its own rows, as if the rest did not exist."""
    rows = []
    held_out = np.arange(task.rows("train").stop, len(features))
    for fraction in FRACTIONS[:-1]:
        for seed in range(seeds):
            train = train_subset(task, fraction, seed)
            kept = np.r_[train, held_out]
            part = replace(
                task, units=task.units.iloc[kept].reset_index(drop=True), truth=task.truth[kept]
            )
            inputs = Inputs(part, features[kept], standardise=standardise)
            fitted = inputs.fit(probe)
            value = part.metrics(fitted.predict(inputs.test)).headline()[0]
            rows.append((fraction, seed, len(train), value, fitted.settings["converged"]))
    table = pd.DataFrame(rows, columns=["fraction", "seed", "n_train", "value", "converged"])
    return table.assign(metric=headline(task.labelling.multi_label))
