"""The data behind the part of the page that shows why any one model fails.

Numbers are rounded here, as everywhere else on the page, and the page's script only lays them out.
"""

from collections.abc import Sequence
from typing import Self

import numpy as np
import pandas as pd

from landsat_bench.domain.arrays import Floats, Indices
from landsat_bench.domain.tasks import METRICS, Panel
from landsat_bench.probes.held_out import HeldOut
from landsat_bench.probes.metrics import CLASS_MEASURES
from landsat_bench.probes.mistakes import MOST_SHOWN, confusions, find_mistakes
from landsat_bench.probes.projection import plane_rows
from landsat_bench.report.findings import Evidence
from landsat_bench.report.pictures import pictures
from landsat_bench.report.text import percent
from landsat_bench.storage.keys import Record

# These bound the page's size. A mistake takes four pictures.
MOST_MISTAKES_ON_A_PAGE, MOST_PAIRS, MOST_CLASSES_IN_A_MATRIX, MOST_CELLS_ACROSS = 560, 15, 30, 48


class Mistake(Record):
    id: str
    said: str
    confidence: str
    neighbours: list[str]


class View(Record):
    """One backbone with one probe."""

    backbone: str
    probe: str
    # For each of CLASS_MEASURES, every class's percentage.
    per_class: list[list[float]]
    matrix: list[list[int]] | None
    # The class that was missed, the one that was claimed, and how often.
    pairs: list[tuple[int, int, int]]
    mistakes: list[Mistake]
    # In thousandths, for each of the dataset's `plane_labels`.
    plane: list[tuple[int, int]]
    # For each of the map's cells, the samples that have a mistake.
    wrong: list[int]
    # A metric's title, and rows of breakdown.csv.
    metric: str
    conditions: list[tuple[str, str, int, str]]


class Map(Record):
    # West, south, east and north.
    bounds: tuple[float, float, float, float]
    # Each cell's column from the west, its row from the north, and its number of samples.
    cells: list[tuple[int, int, int]]


class Explorer(Record):
    """One dataset's views, and what they share."""

    dataset: str
    panels: tuple[Panel, ...]
    classes: list[str]
    support: list[int]
    plane_labels: list[list[int]]
    map: Map | None
    views: list[View]
    # By id, a sample's classes and its picture.
    chips: dict[str, tuple[str, str]]

    def cut_to(self, mistakes: int) -> Self:
        views = [
            view.model_copy(update={"mistakes": view.mistakes[:mistakes]}) for view in self.views
        ]
        chips = {name: self.chips[name] for name in _pictured(views)}
        return self.model_copy(update={"views": views, "chips": chips})


def mistakes_to_show(views: int) -> int:
    """For each view of a page that has this many."""
    return int(np.clip(MOST_MISTAKES_ON_A_PAGE // views, 2, MOST_SHOWN))


class ExplorerBuilder:
    def __init__(self, evidence: Evidence, mistakes: int) -> None:
        self._evidence, self._mistakes = evidence, mistakes
        self._map, self._cell = _map_of(evidence.held_out)
        self._views: list[View] = []

    def add(
        self,
        backbone: str,
        probe: str,
        scores: Floats,
        per_class: pd.DataFrame,
        parts: pd.DataFrame,
    ) -> None:
        """With its rows of per-class.csv and of breakdown.csv."""
        held_out, inspection = self._evidence.held_out, self._evidence.inspections.get(backbone)
        classes, task, truth = held_out.labelling.classes, held_out.labelling.task, held_out.truth
        claimed, mistakes = task.decide(scores), find_mistakes(truth, scores, task)

        def mistake(row: int) -> Mistake:
            name, position = held_out.units["id"][row], mistakes.classes[row]
            return Mistake(
                id=name,
                said=("" if claimed[row, position] else "not ") + classes[position],
                confidence=percent(mistakes.confidence[row]),
                neighbours=inspection.neighbours[name] if inspection else [],
            )

        confused = confusions(truth, claimed)
        missed, extra = np.nonzero(confused)
        pairs = np.c_[missed, extra, confused[missed, extra]]
        has_matrix = "matrix" in task.panels and len(classes) <= MOST_CLASSES_IN_A_MATRIX
        measures = per_class.groupby("metric")["value"]
        view = View(
            backbone=backbone,
            probe=probe,
            per_class=[
                [float(percent(value)) for value in measures.get_group(name)]
                for name in CLASS_MEASURES
            ],
            matrix=(confused + np.diag((truth & claimed).sum(axis=0))).tolist()
            if has_matrix
            else None,
            pairs=pairs[np.argsort(-pairs[:, 2], kind="stable")[:MOST_PAIRS]].tolist(),
            mistakes=list(map(mistake, mistakes.worst(self._mistakes))),
            plane=[(round(1000 * x), round(1000 * y)) for x, y in inspection.plane]
            if inspection
            else [],
            wrong=np.bincount(self._cell, mistakes.confidence >= 0).astype(int).tolist(),
            metric=METRICS[parts["metric"].iloc[0]].title,
            conditions=[
                (row.by, row.range, row.n_test, percent(row.value)) for row in parts.itertuples()
            ],
        )
        self._views.append(view)

    def finish(self) -> Explorer:
        evidence, held_out = self._evidence, self._evidence.held_out
        found = pictures(evidence, _pictured(self._views))
        labels = evidence.samples["label"][list(found)]
        shown = held_out.truth[plane_rows(len(held_out.truth))]
        return Explorer(
            dataset=evidence.dataset,
            panels=held_out.labelling.task.panels,
            classes=held_out.labelling.classes,
            support=held_out.truth.sum(axis=0).tolist(),
            plane_labels=[np.flatnonzero(row).tolist() for row in shown],
            map=self._map,
            views=self._views,
            chips={name: (label, found[name]) for name, label in labels.items()},
        )


def _pictured(views: Sequence[View]) -> list[str]:
    mistakes = (mistake for view in views for mistake in view.mistakes)
    return [name for mistake in mistakes for name in (mistake.id, *mistake.neighbours)]


def _map_of(held_out: HeldOut) -> tuple[Map | None, Indices]:
    """Square cells with a few samples each, and the cell of every sample."""
    lon, lat = held_out.units[["lon", "lat"]].to_numpy(np.float64).T
    if not np.isfinite(lon).all():
        return None, np.zeros(len(lon), np.intp)
    if np.ptp(lon % 360) < np.ptp(lon) - 180:  # The samples lie around the antimeridian.
        lon = lon % 360
    offsets = np.c_[(lon - lon.min()) * np.cos(np.radians(np.median(lat))), lat.max() - lat]
    across = np.clip(int(np.sqrt(len(lon) / 2)), 4, MOST_CELLS_ACROSS)
    places = np.minimum(offsets / (offsets.max() or 1) * across, across - 1).astype(np.intp)
    codes, cell, counts = np.unique(places @ [across, 1], return_inverse=True, return_counts=True)
    cells = np.c_[codes // across, codes % across, counts].tolist()
    return Map(bounds=(lon.min(), lat.min(), lon.max(), lat.max()), cells=cells), cell
