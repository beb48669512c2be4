"""Tasks: all that differs between one label a sample and several, in one record each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from landsat_bench.domain.arrays import Floats, Matrix, Truth
from landsat_bench.domain.label_cells import (
    Meanings,
    join_names,
    read_one_label,
    read_several_labels,
    split_names,
)
from landsat_bench.domain.protocols import Probe

Panel = Literal["classes", "matrix", "pairs", "mistakes", "features", "map", "conditions"]
# Less than one pixel of the largest chip, and more than a projection's rounding.
SHARE_ROUNDING = 1e-8


@dataclass(frozen=True)
class Metric:
    title: str
    unit: str = "%"
    higher_is_better: bool = True

    @property
    def sign(self) -> int:
        """Times a score, it gives a number that is higher for the better model."""
        return 1 if self.higher_is_better else -1


METRICS = {
    "oa": Metric("overall accuracy"),
    "subset_accuracy": Metric("share of samples with every label right"),
    "map_micro": Metric("micro mAP"),
    "map_macro": Metric("macro mAP"),
    "precision_macro": Metric("macro precision"),
    "recall_macro": Metric("macro recall"),
    "f1_macro": Metric("macro F1"),
    "precision_micro": Metric("micro precision"),
    "recall_micro": Metric("micro recall"),
    "f1_micro": Metric("micro F1"),
}


@dataclass(frozen=True, kw_only=True)
class Task:
    name: str

    # A table's column, how its cells are read, and what an error asks a sample to be given.
    column: str
    read_labels: Callable[[Sequence[str]], Meanings]
    wanted_label: str
    # Between a sample's classes and their cell in a result file.
    to_cell: Callable[[Sequence[str]], str]
    from_cell: Callable[[str], list[str]]
    # Whether a class of a map labels a chip, going by the share that it covers, and that in words.
    is_enough_cover: Callable[[Floats], Truth]
    enough_cover: str
    # The fewest classes that train must have.
    least_classes: int

    baseline: str = "label-prior"
    probes: tuple[Probe, ...] = ("knn", "linear")
    # Whether the classes compete for a sample, so that the linear probe fits them together.
    is_exclusive: bool
    # The classes that some scores claim, and where that is a mistake.
    decide: Callable[[Matrix], Truth]
    wrong: Callable[[Truth, Truth], Truth]
    # How sure the scores are of a sample's whole answer.
    confidence: Callable[[Matrix], Matrix]
    # The labels as PyTorch wants them, and the groups that a subset keeps in proportion.
    targets: Callable[[Truth], NDArray[Any]]
    strata: Callable[[Truth], NDArray[Any]]

    metrics: tuple[str, ...]
    # The paper's metric. Protocol `tuned` chooses k and C by it, whatever the headline is.
    usual_metric: str
    panels: tuple[Panel, ...]

    def headline(self, wanted: str | None) -> str:
        return wanted if wanted and wanted in self.metrics else self.usual_metric


def _first_highest(scores: Matrix) -> Truth:
    return np.asarray(scores.argmax(axis=1)[:, None] == np.arange(scores.shape[1]))


_RANKED_AND_MACRO = ("map_micro", "map_macro", "precision_macro", "recall_macro", "f1_macro")

CLASSIFICATION = Task(
    name="classification",
    column="label",
    read_labels=read_one_label,
    wanted_label="a label",
    to_cell="".join,
    from_cell=lambda cell: [cell],
    is_enough_cover=lambda share: share > 0.5 - SHARE_ROUNDING,
    enough_cover="at least half",
    least_classes=2,
    is_exclusive=True,
    decide=_first_highest,
    wrong=lambda truth, claimed: claimed & ~truth,
    confidence=lambda scores: scores.max(axis=1),
    targets=lambda truth: truth.argmax(axis=1),
    strata=lambda truth: truth.argmax(axis=1),
    metrics=("oa", *_RANKED_AND_MACRO),
    usual_metric="oa",
    panels=("classes", "matrix", "pairs", "mistakes", "features", "map", "conditions"),
)
MULTI_LABEL = Task(
    name="multi-label",
    column="labels",
    read_labels=read_several_labels,
    wanted_label="its labels, an empty cell if it has none",
    to_cell=join_names,
    from_cell=split_names,
    is_enough_cover=lambda share: share > 0.05 + SHARE_ROUNDING,
    enough_cover="over 5%",
    least_classes=1,
    is_exclusive=False,
    decide=lambda scores: scores > 0.5,
    wrong=lambda truth, claimed: claimed != truth,
    confidence=lambda scores: np.maximum(scores, 1 - scores).min(axis=1),
    targets=lambda truth: truth.astype(np.int64),
    strata=lambda truth: np.zeros(len(truth), int),
    metrics=("subset_accuracy", *_RANKED_AND_MACRO, "precision_micro", "recall_micro", "f1_micro"),
    usual_metric="map_micro",
    panels=("classes", "pairs", "mistakes", "features", "map", "conditions"),
)
TASKS = {task.name: task for task in (CLASSIFICATION, MULTI_LABEL)}
