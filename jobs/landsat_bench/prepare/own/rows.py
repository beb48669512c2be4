"""A table's cells under our names, and every problem that is found in them."""

import json
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

import numpy as np
import pandas as pd
import pyarrow as pa

from landsat_bench.config.dataset import ColumnsConfig, DatasetConfig
from landsat_bench.errors import InputError, first_few
from landsat_bench.formats.csv_text import from_csv_cells
from landsat_bench.prepare.own.columns import Columns, config_to_paste, expected_names
from landsat_bench.prepare.own.table_file import TableFile

# No table but an export of ours has all of these.
EXPORT_COLUMNS = {"status", "item_id", "valid_ratio", "passed_over", "primary"}
# What a sample table holds, and only an export can say.
ONLY_OURS = ("primary", "drawn")


class _Stopped(Exception):
    """A problem was noted, and the checks that depend on it cannot go on."""


class Rows:
    """`text` has all the columns that were found but `geometry`. Empty rows are left out."""

    def __init__(self, file: TableFile, dataset: DatasetConfig, wanted: Collection[str]) -> None:
        self._name, self._dataset = file.name, dataset
        mapping = dataset.columns or ColumnsConfig()
        raw = file.read(expected_names(mapping))
        self.header = [str(name) for name in raw.columns]
        self.columns = columns = Columns(self.header, mapping, wanted)
        self._problems = [f"{file.name} {problem}" for problem in columns.problems]
        self._lacking: list[str] = []

        positions = dict(columns.positions)
        if is_export := EXPORT_COLUMNS.issubset(self.header):
            positions |= {
                name: self.header.index(name) for name in ONLY_OURS if name in self.header
            }
        geometry = raw.iloc[:, positions.pop("geometry")] if "geometry" in positions else None
        text, flags = (
            pd.DataFrame({name: self._text(raw, at) for name, at in found.items()}, raw.index)
            for found in (positions, columns.flags)
        )
        if is_export:
            text = text.apply(from_csv_cells)
        filled = (text != "").any(axis=1) | (flags != "").any(axis=1)
        if geometry is not None:
            filled |= (
                geometry.notna() if geometry.dtype == "geometry" else geometry.fillna("") != ""
            )
        if not (positions or columns.flags or geometry is not None):
            filled[:] = True
        self.text, self.flags = text[filled], flags[filled]
        self.geometry = None if geometry is None else geometry[filled]
        used = {*columns.positions.values(), *columns.flags.values()}
        self._unused = raw.iloc[
            :, [at for at, name in enumerate(self.header) if name and at not in used]
        ]
        if not filled.any():
            self._problems.append(f"{file.name} has no samples.")
            self.raise_problems()

    def _text(self, raw: pd.DataFrame, position: int) -> pd.Series[str]:
        try:
            return as_text(raw.iloc[:, position])
        except pa.ArrowInvalid, UnicodeDecodeError:
            raise InputError(
                f"{self._name}: its column {self.header[position]!r} is not UTF-8 text. Save it as"
                " UTF-8 or, for a shapefile, name its encoding in a .cpg file."
            ) from None

    @contextmanager
    def checking(self) -> Iterator[None]:
        """A failure ends this block, and the checks after it still run."""
        try:
            yield
        except _Stopped:
            return

    def need(self, name: str, advice: str) -> None:
        if self.columns.lacks(name):
            self.lack(name, f"has no `{name}` column. {advice}")
        if name not in self.text:
            self.stop()

    def lack(self, key: str, problem: str) -> NoReturn:
        """Fail for a column or a key that a config could supply."""
        self._lacking.append(key)
        self.fail_file(problem)

    def fail_file(self, problem: str) -> NoReturn:
        self._problems.append(f"{self._name} {problem}.")
        self.stop()

    def stop(self) -> NoReturn:
        """For a problem that has been noted already."""
        raise _Stopped

    def check(self, wrong: Any, column: str | None, problem: str) -> None:
        if wrong.any():
            self.fail(wrong, column, problem)

    def fail(self, wrong: Any, column: str | None, problem: str) -> NoReturn:
        """Without a column, the problem is the whole row's."""
        rows = self.text.index[np.asarray(wrong)]
        if column in self.flags and column not in self.text:
            subject = f"{column} {self.flags[column][rows[0]]!r}"
        elif (column := column or "id") in self.text:
            subject = f"{column} {self.text[column][rows[0]]!r}"
        else:
            subject = "it"
        others = f" ({len(rows):,} rows are like this)" if len(rows) > 1 else ""
        self._problems.append(f"{self._name}, row {rows[0]}: {subject} {problem}{others}.")
        self.stop()

    def raise_problems(self) -> None:
        lines = list(self._problems)
        if self._lacking or self.columns.problems:
            lines.append(f"Its columns are: {first_few(filter(None, self.header), 60)}.")
        if self._lacking:
            lines += [
                "Check the guesses in this, and paste it into the config:",
                config_to_paste(self._dataset, self._unused, self._lacking),
            ]
        if lines:
            raise InputError("\n".join(lines))


def as_text(column: pd.Series[Any]) -> pd.Series[str]:
    if column.dtype == "category":
        column = column.astype(object)
    if column.dtype == object:
        column = column.map(_cell_text)
    elif column.dtype.kind == "f":
        column = column.convert_dtypes()  # Whole numbers beside a gap arrive as 1.0.
    elif column.dtype == "str":
        pa.table({"cells": column}).validate(full=True)  # GDAL passes on bytes that are not UTF-8.
    return column.astype("string").fillna("").astype("str").str.strip()


def _cell_text(cell: object) -> str:
    if isinstance(cell, list | np.ndarray):
        return json.dumps(list(map(str, cell)))
    if isinstance(cell, bytes):
        return cell.decode()
    return "" if pd.isna(cell) else str(cell)
