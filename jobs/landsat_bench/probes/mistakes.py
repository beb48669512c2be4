"""Where some scores contradict the labels."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from landsat_bench.domain.arrays import Floats, Indices, Integers, Matrix, Truth
from landsat_bench.domain.tasks import Task

# For each model and probe.
MOST_SHOWN = 12


class Mistakes(NamedTuple):
    """For each row, the class of its most confident mistake, and that confidence or else -1."""

    classes: Indices
    confidence: Floats

    def worst(self, most: int = MOST_SHOWN) -> Indices:
        rows = np.flatnonzero(self.confidence >= 0)
        return rows[np.argsort(-self.confidence[rows], kind="stable")[:most]]


def find_mistakes(truth: Truth, scores: Matrix, task: Task) -> Mistakes:
    claimed = task.decide(scores)
    sureness = np.where(task.wrong(truth, claimed), np.where(claimed, scores, 1 - scores), -1)
    return Mistakes(sureness.argmax(axis=1), sureness.max(axis=1))


def confusions(truth: Truth, claimed: Truth) -> Integers:
    """How many rows miss the class down the side, and wrongly claim the one across the top."""
    missed, extra = (sparse.csr_array(flags) for flags in (truth & ~claimed, claimed & ~truth))
    return np.asarray((missed.T.astype(np.int64) @ extra).toarray())
