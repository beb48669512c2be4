"""Which of a table's columns is which, and a config for those that cannot be found."""

import re
from collections.abc import Collection, Sequence
from typing import Any

import pandas as pd
import yaml

from landsat_bench.config.dataset import DRAWN_CHIP_SIZE, ColumnsConfig, DatasetConfig
from landsat_bench.errors import did_you_mean
from landsat_bench.prepare.own.table_file import spelling
from landsat_bench.storage import files
from landsat_bench.storage.network import redact

OURS = tuple(ColumnsConfig.model_fields)
ALIASES = {
    "longitude": "lon",
    "long": "lon",
    "lng": "lon",
    "latitude": "lat",
    "date": "time",
    "datetime": "time",
    "timestamp": "time",
    "start_date": "start",
    "end_date": "end",
    "wkt": "geometry",
}
# Where the config names one of these, the table's own are set aside.
RIVALS = {
    "label": ["labels"],
    "labels": ["label"],
    "start": ["time"],
    "end": ["time"],
    "lon": ["geometry"],
    "lat": ["geometry"],
    "geometry": ["lon", "lat"],
}
# Too unsure to take unasked, and good enough to suggest.
HINTS = {
    "lon": r"lon|^(point_)?x",
    "lat": r"lat|^(point_)?y($|[^e])",
    "time": r"date|time|year",
    "label": r"label|class|crop|cover|type|categ",
}
SPLIT_NAMES = {"train": "train", "training": "train", "test": "test", "testing": "test", "": None}
SPLIT_NAMES |= dict.fromkeys(("val", "valid", "validation"), "val")
# Enough rows to guess a column from.
ROWS_SEEN = 5000


class Columns:
    """`positions` is by our names, and `flags` by class."""

    def __init__(
        self, header: Sequence[str], mapping: ColumnsConfig, wanted: Collection[str]
    ) -> None:
        self._header, self._spellings = header, list(map(spelling, header))
        self.problems: list[str] = []
        self.positions: dict[str, int] = {}
        self.flags: dict[str, int] = {}
        # Those that the config names, whether or not the table has them.
        self.named = {ours for ours, theirs in mapping if theirs and ours in wanted}
        for ours in self.named:
            if isinstance(theirs := getattr(mapping, ours), list):
                for name in theirs:
                    self._take(self.flags, name, self._called(name))
            else:
                self._take(self.positions, ours, self._called(theirs))
        self.problems.sort()

        taken = {*self.positions.values(), *self.flags.values()}
        free = {at: name for at, name in enumerate(self._spellings) if at not in taken}
        aside = self.named.union(*(RIVALS.get(ours, ()) for ours in self.named))
        for ours in OURS:
            # A form's `start` and `end` are when it was filled in.
            is_needless = ours in ("start", "end") and "time" in self.positions
            if ours in wanted and ours not in aside and not is_needless:
                exact = [at for at, name in free.items() if name == ours]
                aliased = [at for at, name in free.items() if ALIASES.get(name) == ours]
                self._take(self.positions, ours, exact or aliased)

    def lacks(self, *names: str) -> bool:
        """Whether neither the table nor the config has any of these."""
        return not any(name in self.positions or name in self.named for name in names)

    def _called(self, name: str) -> list[int]:
        found = [at for at, own in enumerate(self._header) if own == name] or [
            at for at, own in enumerate(self._spellings) if own == spelling(name)
        ]
        if not found:
            hint = did_you_mean(name, self._header[:60])
            self.problems.append(f"has no column {name!r}, which `columns` names. {hint}")
        return found

    def _take(self, into: dict[str, int], name: str, found: list[int]) -> None:
        if len(found) > 1:
            self.problems.append(f"has two `{name}` columns. Remove or rename one.")
        if found:
            into[name] = found[0]


def expected_names(mapping: ColumnsConfig) -> set[str]:
    named = [theirs if isinstance(theirs, list) else [theirs] for _, theirs in mapping if theirs]
    return {*OURS, *ALIASES, *(spelling(name) for names in named for name in names)}


def config_to_paste(dataset: DatasetConfig, unused: pd.DataFrame, lacking: Collection[str]) -> str:
    """The dataset's entry, with a guess from the `unused` columns for each thing that it lacks."""
    entry = dataset.model_dump(exclude_defaults=True)
    entry |= {key: redact(entry[key]) for key in ("samples", "labels_from") if key in entry}
    cells = {str(name): column.head(ROWS_SEEN).astype(str) for name, column in unused.items()}
    for ours in ("split", "lon", "lat", "time", "start", "end", "label"):
        if ours not in lacking:
            continue
        if theirs := _guess(ours, cells):
            entry.setdefault("columns", {})[ours] = theirs
            del cells[theirs]
        elif ours == "split":
            entry["split"] = "spatial"
        elif ours == "time":
            years = re.findall(r"(?<!\d)20[1-9]\d(?!\d)", files.file_name(dataset.samples or ""))
            entry["time"] = int(years[0]) if years else "YYYY-MM-DD"
        else:
            entry.setdefault("columns", {})[ours] = "ITS_COLUMN"
    if "chip_size" in lacking:
        entry["chip_size"] = DRAWN_CHIP_SIZE
    text = yaml.safe_dump([entry], sort_keys=False, allow_unicode=True, width=1000)
    return "datasets:\n" + "\n".join(f"  {line}" for line in text.rstrip("\n").split("\n"))


def _guess(ours: str, cells: dict[str, pd.Series[Any]]) -> str | None:
    if ours == "split":
        kinds = {
            name: set(own.dropna().str.strip().str.lower()) - {""} for name, own in cells.items()
        }
        return next((name for name, own in kinds.items() if own and own <= set(SPLIT_NAMES)), None)
    hinted = [name for name in cells if re.search(HINTS.get(ours, ours), spelling(name))]
    if ours != "label":
        return next(iter(hinted), None)
    counts = {name: own.nunique() for name, own in cells.items()}
    few = [name for name, count in counts.items() if 1 < count <= len(cells[name]) / 2]
    return next(iter([name for name in hinted if name in few] or hinted or few), None)
