"""The cells of a table's `label` or `labels` column, as the classes that they name."""

import json
import re
from collections.abc import Sequence
from itertools import chain

from landsat_bench.domain.class_names import (
    MOST_CLASSES,
    LabelError,
    classes_of,
    clean,
    refuse_continuous,
    refuse_joined,
)

FLAG = r"([01](\.0*)?|true|false)"
FLAGS = re.compile(rf"[\[({{]?\s*{FLAG}([\s,;|]+{FLAG})+\s*[\])}}]?", re.IGNORECASE)
SEPARATE = "Separate the labels with `;`"
RENAME = "Name the column `labels`"


# Each distinct cell's classes, or None for `nan` and its like.
Meanings = dict[str, list[str] | None]


def read_one_label(cells: Sequence[str]) -> Meanings:
    """For a `label` column. Errors name a cell."""
    refuse_continuous(cells[: 2 * MOST_CLASSES])  # Before millions of them are cleaned.
    _refuse_lists(cells)
    names = {cell: [clean(cell)] for cell in cells}
    return _meanings(names, f"{RENAME} and separate them with `;`, or rename it")


def read_several_labels(cells: Sequence[str]) -> Meanings:
    """For a `labels` column. Errors name a cell."""
    _refuse_flags(cells)
    names = {cell: split_names(cell) for cell in cells}
    if all(len(own) < 2 for own in names.values()):
        for cell in cells:
            if re.search("[,|]", cell) and not _is_list(cell):
                raise LabelError(cell, f"looks like a list. {SEPARATE}")
    return _meanings(names, SEPARATE)


def _meanings(names: dict[str, list[str]], fix_for_joined: str) -> Meanings:
    try:
        classes = classes_of(dict.fromkeys(chain(*names.values())))
        # A list's own quotes say where each name ends.
        unquoted = {name for cell, own in names.items() if not _is_list(cell) for name in own}
        refuse_joined(sorted(unquoted), classes, fix_for_joined)
    except LabelError as error:
        cell = next(cell for cell, own in names.items() if error.name in own)
        which = f"has {error.name!r}, which " if len(names[cell]) > 1 else ""
        raise LabelError(cell, which + error.problem) from None

    found: Meanings = {}
    for cell, own in names.items():
        meant = [classes[name] for name in own]
        found[cell] = meant if all(meant) else None
    return found


def join_names(names: Sequence[str]) -> str:
    """The cell that `split_names` reads as these names."""
    cell = ";".join(names)
    if _is_list(cell) or any(";" in name for name in names):
        return json.dumps(list(names), ensure_ascii=False)
    return cell


def _is_list(cell: str) -> bool:
    return cell.startswith("[") and cell.endswith("]")


def split_names(cell: str) -> list[str]:
    parts: list[object] = list(cell.split(";"))
    # GDAL and pandas write a list into a text field as JSON, or nearly.
    if _is_list(cell):
        try:
            parts = json.loads(cell if '"' in cell else cell.replace("'", '"'))
        except ValueError:
            raise LabelError(cell, f"is not a list. {SEPARATE}") from None
    return [name for part in parts if (name := clean(str(part)))]


def _refuse_lists(cells: Sequence[str]) -> None:
    are_lists = all(_is_list(cell) for cell in cells if cell)
    for cell in cells:
        if re.search(r';|^\[".*", "', cell) or (are_lists and re.search(r"[\w'][ ,]+[\w']", cell)):
            raise LabelError(cell, f"holds several labels. {RENAME}")


def _refuse_flags(cells: Sequence[str]) -> None:
    """`[0, 1]` may name two classes, but not if every row is as long, or if one repeats a name."""
    filled = {cell: re.sub("[\"']", "", cell) for cell in cells if cell}
    rows = {
        cell: re.findall(r"[\w.]+", text) for cell, text in filled.items() if FLAGS.fullmatch(text)
    }
    wrong = [cell for cell, flags in rows.items() if len(set(flags)) < len(flags)]
    if len(rows) == len(filled):
        wrong += rows
    elif all(re.fullmatch("[01]{3,}", cell) for cell in filled):
        wrong += [cell for cell in filled if cell.startswith("0")]
    if wrong:
        raise LabelError(
            wrong[0],
            "is a flag for each class. Write the names of the classes that the sample has,"
            " separated by `;`, such as `corn;forest`",
        )
