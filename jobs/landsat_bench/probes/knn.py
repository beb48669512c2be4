"""Exact nearest neighbours, by blocked matrix products."""

from collections import Counter

import numpy as np
from scipy.spatial import KDTree

from landsat_bench.domain.arrays import Floats, Indices, Matrix, Truth
from landsat_bench.probes.parallel import over_blocks, threads

QUERY_ROWS, TRAIN_ROWS = 1024, 8192
# Selection looks at each group's minimum first, which is far cheaper than a partition of all.
GROUP = 32
SPARE = 3
TREE_DIMENSIONS = 8
# Outside these, squared distances may overflow float32, or vanish in it.
SAFE_NORMS = (1e-12, 1e24)


def nearest(train: Matrix, queries: Matrix, k: int) -> Indices:
    """Each query's k nearest rows, nearest first. Of rows equally near, the first wins."""
    k = min(k, len(train))
    norms = np.einsum("ij,ij->i", train, train)
    if not SAFE_NORMS[0] < norms.max() < SAFE_NORMS[1] and train.any():
        # A power of two changes no digit, and so no order.
        exponent = -np.frexp(np.abs(train).max())[1]
        return nearest(np.ldexp(train, exponent), np.ldexp(queries, exponent), k)
    # A collapsed model's rows would all tie, and only the first k of equal rows can win.
    if (
        len(np.unique(norms)) < len(train) / 2
        and len(kept := _first_copies(train, k)) < len(train) / 2
    ):
        return kept[nearest(train[kept], queries, k)]
    count = min(k + SPARE, len(train))
    tree = KDTree(train) if train.shape[1] <= TREE_DIMENSIONS else None

    def search(block: slice) -> Indices:
        part = queries[block]
        own = np.einsum("ij,ij->i", part, part)
        if tree is None:
            candidates, rough = _shortlist(train, norms, part, count)
            rough = rough + own[:, None]
            # What rounding can have done to a distance that matters to this query.
            error = (
                np.finfo(train.dtype).eps
                * (8 + np.sqrt(train.shape[1]))
                * (own + np.abs(rough[:, -1]))
            )
        else:
            distances, candidates = tree.query(part, range(1, count + 1))
            rough = distances**2
            error = rough[:, -1] * 1e-12
        # Only where rounding or a tie could change the order is there more to compute.
        unsure = np.flatnonzero(
            (np.diff(rough[:, : k + 1], axis=1) <= 2 * error[:, None]).any(axis=1)
        )
        reach = rough[:, k - 1] + 3 * error
        crowded = unsure[rough[unsure, -1] <= reach[unsure]]
        if tree is None:
            rivals = _within(train, norms, part[crowded], (reach - own)[crowded])
        else:
            rivals = tree.query_ball_point(part[crowded], np.sqrt(reach[crowded]))
        more = dict(zip(crowded, rivals, strict=True))
        for row in unsure:
            rows = np.union1d(candidates[row], more.get(row, candidates[row])).astype(np.intp)
            candidates[row, :k] = _exact(train, part[row], rows)[:k]
        return np.asarray(candidates[:, :k])

    # Equal blocks, so that no thread is left with the last one. The answer is exact for any.
    blocks = threads() * -(-len(queries) // (threads() * QUERY_ROWS))
    return np.concatenate(over_blocks(search, len(queries), -(-len(queries) // blocks)))


def votes(truth: Truth, neighbours: Indices) -> Floats:
    """For each row of neighbours, the share of them that have each class."""
    counts = sum(truth[column].astype(np.float64) for column in neighbours.T)
    return np.asarray(counts / neighbours.shape[1])


def _first_copies(train: Matrix, k: int) -> Indices:
    seen: Counter[int] = Counter()
    kept = []
    for position, row in enumerate(train):
        seen[key := hash(row.tobytes())] += 1
        if seen[key] <= k:
            kept.append(position)
    return np.array(kept)


def _within(train: Matrix, norms: Matrix, queries: Matrix, limits: Matrix) -> list[Indices]:
    """For each query, all rows whose distance, less the query's own norm, is within its limit."""
    found: list[list[Indices]] = [[] for _ in queries]
    for first in range(0, len(train) if len(queries) else 0, TRAIN_ROWS):
        rows = slice(first, first + TRAIN_ROWS)
        for parts, near in zip(
            found, norms[rows] - 2 * (queries @ train[rows].T) <= limits[:, None], strict=True
        ):
            parts.append(first + np.flatnonzero(near))
    return list(map(np.concatenate, found))


def _shortlist(train: Matrix, norms: Matrix, queries: Matrix, count: int) -> tuple[Indices, Matrix]:
    """The `count` nearest rows by rounded distance, which lacks each query's own norm."""
    scaled = (-2 * queries).T
    every = np.arange(len(queries))[:, None]
    buffer = np.empty((min(TRAIN_ROWS, -(-len(train) // GROUP) * GROUP), len(queries)), train.dtype)
    best_rows = np.zeros((len(queries), count), np.intp)
    best = np.full((len(queries), count), np.inf, train.dtype)
    for first in range(0, len(train), TRAIN_ROWS):
        part = train[first : first + TRAIN_ROWS]
        np.matmul(part, scaled, out=buffer[: len(part)])
        buffer[: len(part)] += norms[first : first + TRAIN_ROWS, None]
        buffer[len(part) :] = np.inf
        minima = buffer.reshape(-1, GROUP, len(queries)).min(axis=1).T
        # Later blocks seldom hold anything nearer than what a query has.
        groups = min(count, int((minima < best.max(axis=1, keepdims=True)).sum(axis=1).max()))
        if not groups:
            continue
        chosen = np.argpartition(minima, groups - 1, axis=1)[:, :groups]
        rows = (chosen[:, :, None] * GROUP + np.arange(GROUP)).reshape(len(queries), -1)
        best, best_rows = np.c_[best, buffer[rows, every]], np.c_[best_rows, rows + first]
        kept = np.argpartition(best, count - 1, axis=1)[:, :count]
        best, best_rows = best[every, kept], best_rows[every, kept]
    order = np.argsort(best, axis=1)
    return best_rows[every, order], best[every, order]


def _exact(train: Matrix, query: Matrix, rows: Indices) -> Indices:
    distances = np.empty(len(rows))
    for first in range(0, len(rows), TRAIN_ROWS):
        gaps = train[rows[first : first + TRAIN_ROWS]] - query.astype(np.float64)
        distances[first : first + TRAIN_ROWS] = np.einsum("ij,ij->i", gaps, gaps)
    return rows[np.lexsort((rows, distances))]
