"""Splits, classes, and which samples are scored."""

from collections.abc import Iterable
from functools import cache
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pydantic import model_validator

from landsat_bench.domain.arrays import Integers, Truth
from landsat_bench.domain.tasks import CLASSIFICATION, MULTI_LABEL, TASKS, Task
from landsat_bench.storage.keys import Record

if TYPE_CHECKING:
    import pandas as pd

Mode = Literal["samples", "static", "time-series"]
SPLITS = ("train", "val", "test")
LARGEST_CHIP = 4096
MOST_SAMPLES = 10_000_000


class Labelling(Record):
    """What a sample table says of itself. `labels` are positions in `classes`."""

    classes: list[str]
    task_name: str
    mode: Mode = "samples"
    # The paper's dataset that these samples and splits are, in full.
    same_as: str | None = None
    notes: tuple[str, ...] = ()
    # Whether a class counts even where no scored sample has it, as in the paper's datasets.
    fixed_classes: bool = False
    # Whether the places were drawn from a map, so that nobody asked for any one of them.
    is_drawn: bool = False
    # The side of a spatial split's squares.
    block_km: float | None = None
    # The share of `val` and of `test` that overlaps `train`. Empty where places are unknown.
    overlap: dict[str, float] = {}  # noqa: RUF012  # pydantic copies a default.

    @model_validator(mode="before")
    @classmethod
    def _from_format_1(cls, fields: dict[str, Any]) -> dict[str, Any]:
        """Format 1 knew two tasks, and told them apart by a flag."""
        if "multi_label" not in fields:
            return fields
        task = MULTI_LABEL if fields["multi_label"] else CLASSIFICATION
        return fields | {"task_name": task.name}

    @property
    def task(self) -> Task:
        return TASKS[self.task_name]


def is_scored(table: pa.Table, labelling: Labelling) -> NDArray[np.bool_]:
    """The samples that count in their split, whether or not they have a chip."""
    is_wanted = table["primary"].to_numpy() | (labelling.mode != "static")
    return np.asarray(table["split"].is_valid().to_numpy() & is_wanted)


def scored_rows(table: pa.Table, labelling: Labelling) -> pa.Table:
    """The same samples, but without those that are known to have no chip."""
    wanted = is_scored(table, labelling)
    if "status" in table.column_names:
        wanted &= pc.equal(table["status"], "ok").to_numpy()
    return table.filter(wanted)


def with_primaries(table: pa.Table) -> pa.Table:
    """Give each location one primary date, which has a split and a chip if any of its dates has.

    Among those it is the one that was primary before, or else the earliest.
    """
    if table["location"].equals(table["id"]):
        return table
    preferences = [table["start"].to_numpy(), ~table["primary"].to_numpy()]
    if "status" in table.column_names:
        preferences.append(pc.not_equal(table["status"], "ok").to_numpy())
    order = np.lexsort([*preferences, table["split"].is_null().to_numpy()])
    firsts = np.unique(codes_of(table["location"])[order], return_index=True)[1]
    primary = np.zeros(len(table), bool)
    primary[order[firsts]] = True
    return table.set_column(table.column_names.index("primary"), "primary", [primary])


def codes_of(column: pa.ChunkedArray) -> Integers:
    """A number for each distinct value, in the order in which they first occur."""
    return np.asarray(column.combine_chunks().dictionary_encode().indices, np.int64)


def label_matrix(labels: pd.Series, classes: int) -> Truth:
    lists = labels.to_list()
    matrix = np.zeros((len(lists), classes), bool)
    if lists:
        matrix[np.repeat(np.arange(len(lists)), list(map(len, lists))), np.concatenate(lists)] = (
            True
        )
    return matrix


def label_cells(labels: Iterable[NDArray[np.integer]], labelling: Labelling) -> list[str]:
    """Each sample's classes as one text, from their positions."""

    @cache
    def cell(*positions: int) -> str:
        return labelling.task.to_cell([labelling.classes[position] for position in positions])

    return [cell(*positions.tolist()) for positions in labels]
