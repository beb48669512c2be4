"""L2 logistic regression with scikit-learn's objective, for all labels at once.

Newton's method, with each step solved by conjugate gradients. The features' covariance is the
preconditioner: unlike standardising them, it leaves the objective as it is.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from landsat_bench.domain.arrays import Floats, Matrix
from landsat_bench.probes.parallel import over_blocks

# Converged: one more step would lower the objective by less than this share of it.
TOLERANCE = 1e-6
MOST_STEPS, MOST_INNER_STEPS, MOST_HALVINGS = 60, 250, 30
BLOCK_VALUES = 1 << 20
COVARIANCE_ROWS_PER_FEATURE = 16
# Ranges of a feature: past the first the penalty has no more say, and the second is the widest kept.
UNPENALISED_RANGE, WIDEST_RANGE = 1e4, 1e7


@dataclass(frozen=True)
class Linear:
    """One row for each label: its weights, and last its intercept."""

    weights: Floats
    converged: bool

    def margins(self, features: Matrix) -> Floats:
        slopes = self.weights[:, :-1].T
        parts = over_blocks(
            lambda rows: features[rows].astype(np.float64) @ slopes, len(features), 2048
        )
        return np.concatenate(parts) + self.weights[:, -1]


def probabilities(margins: Floats, *, joint: bool, axis: int) -> Floats:
    if not joint:
        return np.asarray(1 / (1 + np.exp(np.minimum(-margins, 700))))
    scaled = np.exp(margins - margins.max(axis=axis, keepdims=True))
    return np.asarray(scaled / scaled.sum(axis=axis, keepdims=True))


class Newton:
    """`joint` is the multinomial model; otherwise each label is a problem of its own.

    Arrays are labels x samples or labels x features.
    """

    def __init__(self, features: Matrix, truth: NDArray[np.bool_], *, joint: bool) -> None:
        ranges = features.max(axis=0).astype(np.float64) - features.min(axis=0)
        self._units = _units(ranges)
        if (self._units != 1).any():
            features = features / self._units
        self._x, self._truth, self._joint = (
            features,
            np.ascontiguousarray(truth.T, np.float64),
            joint,
        )
        self._block_rows = max(64, BLOCK_VALUES // features.shape[1])
        self._dtype: Any = np.float64 if ranges.max() > UNPENALISED_RANGE else features.dtype
        self._mean = features.mean(axis=0, dtype=np.float64)
        self._spectrum, self._axes = self._covariance()

    def fit(self, c: float, start: Linear | None = None, tolerance: float = TOLERANCE) -> Linear:
        units = np.r_[self._units, 1]
        if start:
            weights = start.weights * units
        else:
            share = self._truth.mean(axis=1)
            weights = np.c_[
                np.zeros((len(share), self._x.shape[1])),
                np.log(share if self._joint else share / (1 - share)),
            ]
        model = self._descend(weights, c, tolerance)
        if not model.converged and self._dtype != np.float64:  # Features of wildly different sizes.
            self._dtype = np.float64
            self._spectrum, self._axes = self._covariance()
            model = self._descend(model.weights, c, tolerance)
        return Linear(model.weights / units, model.converged)

    def _descend(self, weights: Floats, c: float, tolerance: float) -> Linear:
        penalty = np.r_[np.full(self._x.shape[1], 1 / c), 0]
        margins = np.ascontiguousarray(Linear(weights, converged=False).margins(self._x).T)
        value = self._objective(margins, weights, penalty)
        for _ in range(MOST_STEPS):
            chance = probabilities(margins, joint=self._joint, axis=0)
            residual = chance - self._truth
            gradient = sum(
                self._blocks(lambda rows, x, residual=residual: _backward(x, residual[:, rows]))
            )
            gradient += penalty * weights
            step, change, solved = self._solve(gradient, chance, penalty, tolerance * value)
            slope = self._total(gradient * step)
            done = solved & (np.abs(slope) / 2 <= tolerance * value)
            size = np.ones_like(value)
            for _ in range(MOST_HALVINGS):
                trial = self._objective(margins + size * change, weights + size * step, penalty)
                worse = ~(trial <= value + 1e-4 * size * slope)
                if not (worse & ~done).any():
                    break
                size[worse] /= 2
            size[worse] = 0
            weights, margins = weights + size * step, margins + size * change
            value = np.where(worse, value, trial)
            if (done | worse).all():
                return Linear(weights, bool(done.all()))
        return Linear(weights, converged=False)

    def _solve(
        self, gradient: Floats, chance: Floats, penalty: Floats, negligible: Floats
    ) -> tuple[Floats, Floats, NDArray[np.bool_]]:
        """A Newton step, what it does to the margins, and whether it was found in time."""
        variance = chance * (1 - chance)
        level = np.maximum(variance.mean(axis=1, keepdims=True), 1e-12)
        gains = 1 / (level * self._spectrum + penalty[0])
        curvature = (chance if self._joint else variance).astype(self._dtype)

        def precondition(values: Floats) -> Floats:
            slopes = values[:, :-1] - values[:, -1:] * self._mean
            # With fewer rows than features the axes span only the rows, and so does the solution.
            slopes = ((slopes @ self._axes) * gains) @ self._axes.T
            result = np.c_[
                slopes, values[:, -1:] / (level * len(self._x)) - slopes @ self._mean[:, None]
            ]
            # Adding one vector to every class changes no probability.
            return np.asarray(result - result.mean(axis=0) if self._joint else result)

        def hessian(rows: slice, x: Matrix) -> Floats:
            moved[:, rows] = part = (x @ slopes).T + intercepts
            if self._joint:
                part = part - (curvature[:, rows] * part).sum(axis=0)
            return _backward(x, curvature[:, rows] * part)

        step, change, moved = (
            np.zeros_like(gradient),
            np.zeros_like(chance),
            np.empty_like(curvature),
        )
        residual = -gradient
        direction = precondition(residual)
        size = self._total(residual * direction)
        gained, active = np.zeros_like(size), size > 1e-6 * negligible
        for count in range(1, MOST_INNER_STEPS + 1):
            slopes, intercepts = (
                direction[:, :-1].T.astype(self._dtype),
                direction[:, -1:].astype(self._dtype),
            )
            product = sum(self._blocks(hessian)) + penalty * direction
            length = _ratio(size, self._total(direction * product), active)
            step, residual = step + length * direction, residual - length * product
            change += length * moved
            gained += length * size
            # Nash's rule: stop once an iteration adds little to what the step already gains.
            active &= count * length * size > 0.25 * gained
            if not active.any():
                break
            improved = precondition(residual)
            size, last = self._total(residual * improved), size
            direction = improved + _ratio(size, last, active) * direction
        return step, change, ~active

    def _objective(self, margins: Floats, weights: Floats, penalty: Floats) -> Floats:
        if self._joint:
            top = margins.max(axis=0)
            normaliser = (top + np.log(np.exp(margins - top).sum(axis=0)))[None]
        else:
            normaliser = np.maximum(margins, 0) + np.log1p(np.exp(-np.abs(margins)))
        return (
            self._total(normaliser)
            - self._total(self._truth * margins)
            + self._total(penalty * weights**2) / 2
        )

    def _total(self, values: Floats) -> Floats:
        return np.asarray(values.sum(axis=None if self._joint else 1, keepdims=True))

    def _blocks(self, function: Any) -> list[Any]:
        """Each block is read once for both of its products, and float32 sums stay short."""
        return over_blocks(
            lambda rows: function(rows, self._x[rows].astype(self._dtype, copy=False)),
            len(self._x),
            self._block_rows,
        )

    def _covariance(self) -> tuple[Floats, Floats]:
        """Eigenvalues and eigenvectors of the centred X'X, from a sample of the rows."""
        rows, width = self._x.shape
        sample = self._x[:: max(1, rows // max(COVARIANCE_ROWS_PER_FEATURE * width, 10_000))]
        sample = np.subtract(sample, self._mean.astype(self._dtype), dtype=self._dtype)
        wide = len(sample) < width
        spectrum, axes = np.linalg.eigh(
            (sample @ sample.T if wide else sample.T @ sample).astype(np.float64)
        )
        spectrum = np.maximum(spectrum, max(spectrum[-1] * np.finfo(self._dtype).eps, 1e-30))
        if wide:
            axes = np.linalg.qr(sample.T @ axes[:, ::-1])[0][:, ::-1].copy()
        return spectrum * rows / len(sample), axes


def _units(ranges: Floats) -> Floats:
    """What to divide each feature by, which is 1 unless features are huge.

    The penalty on a huge feature's weight is far below what the objective can resolve, and
    stays negligible after this. One factor for all comes first, because it keeps the geometry.
    """
    narrowest = ranges[ranges > 0].min(initial=np.inf)
    common = max(narrowest / UNPENALISED_RANGE, 1) if np.isfinite(narrowest) else 1
    return np.maximum(ranges / WIDEST_RANGE, common)


def _backward(x: Matrix, values: Matrix) -> Floats:
    result = np.empty((len(values), x.shape[1] + 1))
    result[:, :-1], result[:, -1] = values.astype(x.dtype, copy=False) @ x, values.sum(axis=1)
    return result


def _ratio(top: Floats, bottom: Floats, active: NDArray[np.bool_]) -> Floats:
    return np.asarray(np.divide(top, bottom, out=np.zeros_like(top), where=active & (bottom > 0)))
