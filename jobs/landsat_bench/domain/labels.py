"""Splits, classes, and which samples are scored."""

from typing import TYPE_CHECKING, Literal

import numpy as np

from landsat_bench.domain.arrays import Truth
from landsat_bench.storage.keys import Record

if TYPE_CHECKING:
    import pandas as pd

Mode = Literal["samples", "static", "time-series"]
SPLITS = ("train", "val", "test")
LARGEST_CHIP = 4096
MOST_SAMPLES = 10_000_000
MOST_CLASSES = 2000


class Labelling(Record):
    """What a sample table says of itself. `labels` are positions in `classes`."""

    classes: list[str]
    multi_label: bool
    mode: Mode = "samples"
    # The paper's dataset that these samples and splits are, in full.
    same_as: str | None = None
    notes: tuple[str, ...] = ()


def is_scored(table: "pd.DataFrame", labelling: Labelling) -> "pd.Series[bool]":
    """The samples that count in their split, whether or not they have a chip."""
    return table["split"].notna() & (table["primary"] | (labelling.mode != "static"))


def label_matrix(labels: "pd.Series", classes: int) -> Truth:
    lists = labels.to_list()
    matrix = np.zeros((len(lists), classes), bool)
    if lists:
        matrix[np.repeat(np.arange(len(lists)), list(map(len, lists))), np.concatenate(lists)] = (
            True
        )
    return matrix
