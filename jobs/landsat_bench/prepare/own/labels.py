"""A table's labels: names in one column, or a column of 0 and 1 for each class."""

from collections.abc import Mapping, Sequence
from itertools import compress

import numpy as np
import pandas as pd

from landsat_bench.domain.class_names import LabelError, clean, folded
from landsat_bench.domain.tasks import MULTI_LABEL, TASKS, Task
from landsat_bench.prepare.draft import LABEL_JOINER
from landsat_bench.prepare.own.rows import Rows

YES, NO = r"1([.,]0*)?|true|t|yes|y|x", r"0([.,]0*)?|false|f|no|n"


class Legend:
    """A dataset's `classes`. Without them, each code is a class."""

    def __init__(self, classes: Mapping[str, Sequence[str]] | None) -> None:
        self._classes = {
            folded(clean(code)): clean(name)
            for name, codes in (classes or {}).items()
            for code in codes
        }

    def class_of(self, code: str) -> str:
        """Empty for a code that is in no class."""
        return self._classes.get(folded(code), "") if self._classes else code


def read_labels(
    rows: Rows, wanted: str | None, scored: pd.Series[bool]
) -> tuple[Task, pd.Series[str]]:
    """The task, and each row's joined labels. Only the `scored` rows must have any."""
    if not rows.flags.columns.empty:
        if wanted not in (None, MULTI_LABEL.name):
            rows.fail_file(
                f"has a column for each class, so its task is {MULTI_LABEL.name}. Drop `task`"
            )
        return MULTI_LABEL, _from_flags(rows, scored)
    by_column = [task for task in TASKS.values() if task.column in rows.text]
    found = [task for task in by_column if task.name == wanted] or by_column
    if len(found) > 1:
        rows.lack("label", "has both a `label` and a `labels` column. Name one in `columns`")
    if not found:
        if rows.columns.lacks("labels"):
            rows.need("label", "Name it in `columns`, as `labels` if a sample has several")
        rows.stop()
    task, column = TASKS[wanted] if wanted else found[0], found[0].column
    refuse_control_characters(rows, column)
    cells = rows.text[column]
    try:
        meanings = task.read_labels(cells.unique().tolist())
    except LabelError as error:
        rows.fail(cells == error.name, column, error.problem)
    rows.check(
        scored & cells.isin([cell for cell, names in meanings.items() if names is None]),
        column,
        f"is empty, or stands for no value. Give the sample {task.wanted_label}, or no split",
    )
    return task, cells.map(
        {cell: LABEL_JOINER.join(names or ()) for cell, names in meanings.items()}
    )


def refuse_control_characters(rows: Rows, column: str) -> None:
    """Unseen in a spreadsheet, one would make a class or a place of its own."""
    hidden = rows.text[column].str.contains(r"[\x00-\x1f]")
    rows.check(hidden, column, "holds a line break or another control character. Remove it")


def _from_flags(rows: Rows, scored: pd.Series[bool]) -> pd.Series[str]:
    yes, no = (
        rows.flags.apply(lambda cells, words=words: cells.str.fullmatch(words, case=False))
        for words in (YES, NO)
    )
    # Where only the ones are filled in, a gap is a 0. Beside zeros, it is an unknown.
    is_gap = rows.flags == ""
    wrong = (~yes & ~no & ~is_gap) | (is_gap.mul(scored, axis=0) & no.any(axis=None))
    for name in wrong:
        with rows.checking():
            rows.check(
                wrong[name], name, "is neither 0 nor 1. Mend it, or give the sample no split"
            )
    names = list(map(clean, yes.columns))
    codes, patterns = pd.factorize(pd.Series(list(map(bytes, np.ascontiguousarray(yes, bool)))))
    joined = np.array([LABEL_JOINER.join(compress(names, flags)) for flags in patterns], object)
    return pd.Series(joined[codes], yes.index, "str")
