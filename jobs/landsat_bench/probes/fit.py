"""The two probes, under either protocol. Nothing here sees the test split's labels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from landsat_bench.config.schema import Evaluation
from landsat_bench.domain.arrays import Floats, Matrix, Truth
from landsat_bench.domain.protocols import PAPER_C, PAPER_K, TUNED_C, TUNED_K, Probe
from landsat_bench.domain.tasks import METRICS, Task
from landsat_bench.probes.knn import nearest, votes
from landsat_bench.probes.logistic import Linear, Newton, probabilities
from landsat_bench.probes.metrics import Metrics
from landsat_bench.probes.sag import Sag

# Enough to rank the values of C. The chosen one is then solved in full.
SEARCH_TOLERANCE = 1e-3


class Labelled(NamedTuple):
    features: Matrix
    truth: Truth


@dataclass(frozen=True)
class Fitted:
    predict: Callable[[Matrix], Floats]
    # For results.csv: solver, converged, and k or c.
    settings: dict[str, Any] = field(default_factory=dict)


def fit_probe(
    probe: Probe,
    train: Labelled,
    val: Labelled | None,
    evaluation: Evaluation,
    task: Task,
) -> Fitted:
    """With `val`, k or C is chosen on it."""
    if probe == "knn":
        return _knn(train, val, task)
    return fit_linear(train, val, evaluation, task)


def fit_prior(truth: Truth) -> Fitted:
    shares = truth.mean(axis=0)
    return Fitted(
        lambda features: np.tile(shares, (len(features), 1)), {"solver": "none", "converged": True}
    )


def _knn(train: Labelled, val: Labelled | None, task: Task) -> Fitted:
    k = PAPER_K
    if val:
        neighbours = nearest(train.features, val.features, max(TUNED_K))
        k = TUNED_K[
            _best(val, [partial(votes, train.truth, neighbours[:, :k]) for k in TUNED_K], task)
        ]
    k = min(k, len(train.truth))
    return Fitted(
        lambda features: votes(train.truth, nearest(train.features, features, k)),
        {"solver": "exact", "converged": True, "k": k},
    )


def fit_linear(
    train: Labelled,
    val: Labelled | None,
    evaluation: Evaluation,
    task: Task,
    *,
    grid: Sequence[float] = TUNED_C,
) -> Fitted:
    shares = train.truth.mean(axis=0)
    # As in scikit-learn, a label that never or always occurs is predicted as just that.
    varies = np.flatnonzero((shares > 0) & (shares < 1))
    binary = task.is_exclusive and len(varies) == 2
    joint = task.is_exclusive and not binary
    if not len(varies):
        return fit_prior(train.truth)
    truth = train.truth[:, varies[1:] if binary else varies]
    solver = (
        Sag(train.features, truth, joint=joint, seed=evaluation.seed)
        if evaluation.solver == "sag"
        else Newton(train.features, truth, joint=joint)
    )

    def predict(model: Linear, features: Matrix) -> Floats:
        margins = model.margins(features)
        scores = np.tile(shares, (len(features), 1))
        scores[:, varies] = probabilities(
            np.c_[-margins, margins] if binary else margins, joint=joint, axis=1
        )
        return scores

    c, start = PAPER_C, None
    if val:
        path: list[Linear] = []
        for c in grid:
            path.append(solver.fit(c, path[-1] if path else None, SEARCH_TOLERANCE))
        best = _best(val, [partial(predict, model, val.features) for model in path], task)
        c, start = grid[best], path[best]
    model = solver.fit(c, start)
    return Fitted(
        partial(predict, model), {"solver": evaluation.solver, "converged": model.converged, "c": c}
    )


def _best(val: Labelled, candidates: Sequence[Callable[[], Floats]], task: Task) -> int:
    """The first of the candidates that score best."""
    metric = task.usual_metric
    values = [Metrics(val.truth, scores(), task).values([metric])[0] for scores in candidates]
    return int(np.argmax(METRICS[metric].sign * np.array(values)))
