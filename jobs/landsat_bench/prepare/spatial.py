"""`split: spatial`: whole squares of ground go to train, val and test.

A square's split depends only on its place and the seed, and sizes come from a fixed ladder. So
one more sample moves no other, unless it tips the choice between two sizes or two deals.
"""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from landsat_bench.config.dataset import DatasetConfig
from landsat_bench.domain.labels import SPLITS, Labelling, codes_of
from landsat_bench.domain.split_rules import check_labels, labels_by_split
from landsat_bench.domain.squares import grid
from landsat_bench.errors import InputError
from landsat_bench.prepare.overlap import chips_of, partners, touch, with_margin
from landsat_bench.storage.keys import short_hash

# A position in SPLITS for each sample, or NO_SPLIT.
Codes = NDArray[np.int8]
TRAIN, VAL, TEST, NO_SPLIT = range(4)

USUAL_KM = 50.0
# Each row of squares repeats this from a random start.
PATTERN = np.array([TRAIN, VAL, TRAIN, TEST, TRAIN], np.int8)
DEALS = 8
# A balanced split has these shares of the samples in train, val and test.
LEAST_SHARES, MOST_SHARES = (0.45, 0.13, 0.15), (0.7, 0.27, 0.27)
# Smaller squares make for a weaker test, so they are worth it only if they are many and wide.
LEAST_SQUARES, LEAST_SMALLER_SQUARES, LEAST_CHIPS_A_SIDE = 5, 15, 4


def split_spatially(
    table: pa.Table,
    labelling: Labelling,
    dataset: DatasetConfig,
    seed: int,
    needed: Sequence[str],
    source: str,
) -> tuple[pa.Table, float]:
    """The table with its new splits, and the squares' side in km."""
    if table["lon"].null_count:
        raise InputError(
            f"{source} has no trustworthy coordinates, so it allows no `split: spatial`."
        )
    objections: list[InputError] = []

    def is_usable(codes: Codes) -> bool:
        if not all((codes == SPLITS.index(split)).any() for split in needed):
            return False
        try:
            check_labels(labels_by_split(_with(table, codes), labelling, needed), labelling, source)
        except InputError as error:
            objections.append(error.with_traceback(None))
            return False
        return True

    ground = _Ground(table, dataset.side, seed)
    sizes = [dataset.block_km] if dataset.block_km else ground.ladder()
    for km, codes in ground.deals(sizes):
        # The first test spares most hopeless deals the search for overlaps.
        if is_usable(codes) and is_usable(kept := ground.without_edges(codes)):
            return _with(table, kept), km

    fix = "Lower `block_km`, or leave it out." if dataset.block_km else "Add samples farther apart."
    if objections:
        raise InputError(f"{objections[0]} No spatial split that was tried did better. {fix}")
    raise InputError(
        f"{source}: squares of {sizes[-1]:g} km leave a split empty, once the chips that overlap"
        f" another split are left out. {fix}"
    )


def _with(table: pa.Table, codes: Codes) -> pa.Table:
    names = pa.array([*SPLITS, None], pa.large_string()).take(codes)
    return table.set_column(table.column_names.index("split"), "split", names)


class _Ground:
    """The samples that may be scored. All the dates of a location stay together."""

    def __init__(self, table: pa.Table, chip_size: int | None, seed: int) -> None:
        self._seed, self._location = seed, codes_of(table["location"])
        self._rows = np.flatnonzero(table["split"].is_valid())
        chips = chips_of(table, chip_size)
        self._chip_km = float(np.median(chips[["width", "height"]].max(axis=1))) / 1000
        self._chips = chips if chip_size else with_margin(chips)
        _, firsts, which = np.unique(
            self._location[self._rows], return_index=True, return_inverse=True
        )
        places = self._rows[firsts][which]
        self._lon, self._lat = (table[name].to_numpy()[places] for name in ("lon", "lat"))

    def ladder(self) -> list[float]:
        """The usual side, and its halves down to one chip."""
        sizes = [USUAL_KM]
        while sizes[-1] / 2 >= self._chip_km:
            sizes.append(sizes[-1] / 2)
        return sizes

    def deals(self, sizes: Sequence[float]) -> Iterator[tuple[float, Codes]]:
        """From the largest squares down: first the balanced deals, and then the others."""
        for wanted, km in product((True, False), sizes):
            rows, which, column = grid(self._lon, self._lat, km)
            squares = len(np.unique(column * len(rows) + which))
            are_enough = squares >= LEAST_SQUARES
            if km != sizes[0]:
                are_enough = (
                    squares >= LEAST_SMALLER_SQUARES and km >= LEAST_CHIPS_A_SIDE * self._chip_km
                )
            for deal in range(DEALS):
                hashes = [short_hash(f"{deal} {row:.0f}".encode(), self._seed) for row in rows]
                starts = (np.array(hashes, np.uint64) % len(PATTERN)).astype(np.int64)
                codes = np.full(len(self._location), NO_SPLIT, np.int8)
                codes[self._rows] = PATTERN[(column + starts[which]) % len(PATTERN)]
                shares = np.bincount(codes[self._rows], minlength=3) / max(len(self._rows), 1)
                is_even = ((shares >= LEAST_SHARES) & (shares <= MOST_SHARES)).all()
                if bool(are_enough and is_even) == wanted:
                    yield km, codes

    def without_edges(self, codes: Codes) -> Codes:
        """A train location gives way where it touches val or test, and a val one where it touches test."""
        kept = codes.copy()
        for split in (TRAIN, VAL):
            own, later = codes == split, (codes > split) & (codes != NO_SPLIT)
            touches = partners(self._chips[own], self._chips[later], touch) >= 0
            kept[np.isin(self._location, self._location[own][touches])] = NO_SPLIT
        return kept
