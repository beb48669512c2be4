"""Intervals and paired tests from bootstrap draws of squares of ground.

The draws give a standard error, which Student's t turns into an interval or a p-value. The
draws' own percentiles are too narrow for a dozen squares, and give no p-value small enough to
survive a correction for a thousand pairs.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.special import expit, logit, stdtr, stdtrit

from landsat_bench.domain.arrays import Floats, Matrix
from landsat_bench.domain.squares import Squares
from landsat_bench.domain.tasks import METRICS

LEVEL = 0.05
# Scores closer than this differ only by rounding.
SAME_SCORE = 1e-12
PAIR_COLUMNS = ["first", "second", "difference", "ci_low", "ci_high", "p", "p_adjusted"]


@dataclass(frozen=True)
class Estimate:
    """A score, and the same score on each draw of some squares."""

    metric: str
    value: float
    draws: Matrix
    squares: Squares

    def interval(self) -> tuple[float, float]:
        """Symmetric in the log of the odds, so that it stays between 0 and 1."""
        error, freedom = _standard_error(self.draws, self.squares)
        reach = error * stdtrit(freedom, 1 - LEVEL / 2)
        if not (reach > 0 and 0 < self.value < 1):
            return max(self.value - reach, 0), min(self.value + reach, 1)
        reach /= self.value * (1 - self.value)
        return expit(logit(self.value) - reach), expit(logit(self.value) + reach)


def paired(first: Estimate, second: Estimate) -> dict[str, float]:
    """The first minus the second. Both have the same draws, so what they share cancels."""
    gap = first.value - second.value
    error, freedom = _standard_error(first.draws - second.draws, first.squares)
    reach = error * stdtrit(freedom, 1 - LEVEL / 2)
    if np.isnan(error):
        p = np.nan
    elif abs(gap) <= SAME_SCORE:
        p = 1.0
    elif error <= SAME_SCORE:
        # Every square shows the same gap, and only their number says how rare that is.
        p = 2.0 ** (1 - first.squares.count)
    else:
        p = 2 * stdtr(freedom, -abs(gap) / error)
    return {
        "difference": gap,
        "ci_low": max(gap - reach, -1),
        "ci_high": min(gap + reach, 1),
        "p": p,
    }


def every_pair(estimates: dict[str, Estimate]) -> pd.DataFrame:
    """The better one first. `p_adjusted` allows for the number of pairs."""
    ranked = sorted(
        estimates,
        key=lambda name: -METRICS[estimates[name].metric].sign * estimates[name].value,
    )
    rows = [
        {"first": first, "second": second, **paired(estimates[first], estimates[second])}
        for first, second in combinations(ranked, 2)
    ]
    pairs = pd.DataFrame(rows, columns=PAIR_COLUMNS)
    return pairs.assign(p_adjusted=holm(pairs["p"].to_numpy(np.float64)))


def holm(p: Floats) -> Floats:
    """Holm's step-down method: at most LEVEL is the chance of any false finding among them all."""
    order, adjusted = np.argsort(p), np.empty_like(p)
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1))
    return np.minimum(adjusted, 1)


def _standard_error(draws: Matrix, squares: Squares) -> tuple[float, float]:
    """With its degrees of freedom. It is NaN where there is nothing to tell it by."""
    if len(draws) < 2 or squares.count < 2:
        return np.nan, 1
    spare = max(squares.effective - 1, 1)
    # Drawing n of n squares misses one part in n of the variance.
    error = np.std(draws, ddof=1, dtype=np.float64) * np.sqrt(1 + 1 / spare)
    # Few draws leave the error itself uncertain, just as few squares do.
    return float(error), 1 / (1 / spare + 1 / (len(draws) - 1))
