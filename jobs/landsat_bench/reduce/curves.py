"""Label efficiency: the probes again, on shares of the train split."""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from landsat_bench.domain.arrays import Matrix
from landsat_bench.domain.protocols import FRACTIONS, Probe
from landsat_bench.reduce.problem import Inputs, Problem


def train_subset(problem: Problem, fraction: float, seed: int) -> NDArray[np.intp]:
    """The same for every backbone. Subsets of one seed are nested, and keep every single label."""
    truth = problem.truth[problem.rows("train")]
    order = np.random.default_rng([problem.evaluation.seed, seed]).permutation(len(truth))
    strata = problem.task.strata(truth[order])
    kept = (order[strata == stratum] for stratum in np.unique(strata))
    return np.sort(np.concatenate([rows[: max(1, round(fraction * len(rows)))] for rows in kept]))


def label_efficiency(
    problem: Problem, features: Matrix, probe: Probe, seeds: int, *, standardise: bool
) -> pd.DataFrame:
    """The shares below 100%. Each is standardised by its own rows, as if the rest did not exist."""
    rows = []
    held_out = np.arange(problem.rows("train").stop, len(features))
    for fraction in FRACTIONS[:-1]:
        for seed in range(seeds):
            train = train_subset(problem, fraction, seed)
            kept = np.r_[train, held_out]
            part = replace(
                problem,
                units=problem.units.iloc[kept].reset_index(drop=True),
                truth=problem.truth[kept],
            )
            inputs = Inputs(part, features[kept], standardise=standardise)
            fitted = inputs.fit(probe)
            values = problem.values(fitted.predict(inputs.test))
            rows += [
                (fraction, seed, len(train), value, fitted.settings["converged"], metric)
                for metric, value in zip(problem.task.metrics, values, strict=True)
            ]
    return pd.DataFrame(
        rows, columns=["fraction", "seed", "n_train", "value", "converged", "metric"]
    )
