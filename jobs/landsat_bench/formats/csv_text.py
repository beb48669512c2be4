"""CSV in which users' text stays text when a spreadsheet opens it."""

import re

import pandas as pd

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
# After a sign, such text calls nothing and refers to no cell: -88.00_+40.1, for one.
PLAIN_TEXT = re.compile(r"[+@-](?![A-Za-z]{1,3}\d+$)(?:[\w .,;-]|(?<=[_eE])\+)*")


def is_formula(text: str) -> bool:
    return text.startswith(FORMULA_STARTS) and not PLAIN_TEXT.fullmatch(text)


def to_csv(table: pd.DataFrame) -> bytes:
    """CSV in which no text can start a spreadsheet formula."""
    table = table.copy()
    for name in table.select_dtypes(["object", "string"]):
        table[name] = table[name].map(
            lambda cell: f"'{cell}" if isinstance(cell, str) and is_formula(cell) else cell
        )
    return str(table.to_csv(index=False, lineterminator="\n")).encode()


def from_csv_cells(cells: pd.Series[str]) -> pd.Series[str]:
    """A column's text as it was before `to_csv`."""
    quoted = cells[cells.str.startswith("'")].str[1:]
    return cells.mask(cells.index.isin(quoted.index[list(map(is_formula, quoted))]), quoted)
