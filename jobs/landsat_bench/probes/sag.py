"""scikit-learn's SAG, as the authors ran it."""

import warnings

import numpy as np
from numpy.typing import NDArray

from landsat_bench.domain.arrays import Matrix
from landsat_bench.probes.logistic import TOLERANCE, Linear


class Sag:
    """Stands in for `Newton`. It always starts from zero, and stops by its own rule."""

    def __init__(
        self, features: Matrix, truth: NDArray[np.bool_], *, joint: bool, seed: int
    ) -> None:
        self._x, self._seed = features, seed
        self._targets = [truth.argmax(axis=1)] if joint else list(truth.T)

    def fit(self, c: float, start: Linear | None = None, tolerance: float = TOLERANCE) -> Linear:
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.linear_model import LogisticRegression

        passes = 1000
        options = {"solver": "sag", "max_iter": passes, "random_state": self._seed}
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            models = [
                LogisticRegression(alpha=1 / c, **options).fit(self._x, target)
                for target in self._targets
            ]
        weights = np.concatenate([np.c_[model.coef_, model.intercept_] for model in models])
        return Linear(
            weights.astype(np.float64), all(model.n_iter_.max() < passes for model in models)
        )
