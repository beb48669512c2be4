"""Train samples whose nearest neighbours contradict their labels."""

import numpy as np
import pandas as pd
import scipy.linalg

from landsat_bench.domain.arrays import Indices, Matrix, Truth
from landsat_bench.domain.protocols import PAPER_K
from landsat_bench.domain.tasks import Task
from landsat_bench.probes.knn import nearest, votes
from landsat_bench.probes.mistakes import find_mistakes

# Four of five neighbours, less a margin for rounding.
AGREEMENT = 0.79
# Neighbours for every train sample would cost twice as much as the kNN probe itself.
MOST_CHECKED, MOST_FITTED = 2000, 20_000
MOST_DATES = 20


def suspects(features: Matrix, truth: Truth, locations: Indices, task: Task) -> pd.DataFrame:
    """Each such `row`, the `class` that its neighbours differ on, and their share: `agreement`.

    The dates of a location share a label, so each location has one vote and its own has none.
    """
    rows = _least_fitting(features, truth)
    dates = min(int(np.bincount(locations).max()), MOST_DATES)
    neighbours = nearest(features, features[rows], (PAPER_K + 1) * dates)
    places = np.c_[locations[rows], locations[neighbours]]
    is_repeat = np.tril(places[:, :, None] == places[:, None, :], -1).any(axis=2)[:, 1:]
    others = np.argsort(is_repeat, axis=1, kind="stable")[:, :PAPER_K]
    said = votes(truth, np.take_along_axis(neighbours, others, axis=1))
    mistakes = find_mistakes(truth[rows], said, task)
    found = pd.DataFrame({"row": rows, "class": mistakes.classes, "agreement": mistakes.confidence})
    return found[found["agreement"] >= AGREEMENT]


def _least_fitting(features: Matrix, truth: Truth) -> Indices:
    """All rows of a small split. Of a large one, those that ridge regression fits worst."""
    if len(features) <= MOST_CHECKED:
        return np.arange(len(features))
    fitted = np.random.default_rng(0).permutation(len(features))[:MOST_FITTED]
    sample = features[fitted].astype(np.float64)
    mean, shares = sample.mean(axis=0), truth[fitted].mean(axis=0)
    sample -= mean
    gram = sample.T @ sample
    # A strong penalty, so that wide features cannot learn a wrong label by heart.
    penalty = np.trace(gram) / len(sample) or 1.0
    gram[np.diag_indices_from(gram)] += penalty
    weights = scipy.linalg.solve(gram, sample.T @ (truth[fitted] - shares), assume_a="pos")
    misfit = features @ weights.astype(features.dtype) + (shares - mean @ weights) - truth
    # A rare class fits badly even where it is right, so the rival's strength counts as much.
    gaps = misfit.max(axis=1).clip(0) - misfit.min(axis=1).clip(None, 0)
    return np.sort(np.argsort(-gaps, kind="stable")[:MOST_CHECKED])
