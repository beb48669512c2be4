"""What splits must be like for a score to mean something."""

from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from landsat_bench.domain.arrays import Indices, Integers
from landsat_bench.domain.class_names import CONTINUOUS, MOST_FRACTIONAL_CLASSES, are_numbers
from landsat_bench.domain.editions import become_one_date
from landsat_bench.domain.labels import Labelling, codes_of, scored_rows
from landsat_bench.domain.protocols import Protocol, scored_splits
from landsat_bench.errors import InputError, first_few

# The share of a held-out split that may have a class that train lacks.
MOST_UNSEEN = 0.01
STRAYS = "2% of the chips, or three if those are at most 10%"


def are_strays(count: int, total: int) -> bool:
    """Whether so few samples that break a rule about places leave a score worth having."""
    return count <= max(0.02 * total, min(3, 0.1 * total))


class SplitLabels(NamedTuple):
    """A split's size, and a row and a class for each label that it has."""

    size: int
    rows: Indices
    classes: Indices

    @classmethod
    def of(cls, table: pa.Table) -> Self:
        labels = table["labels"].combine_chunks()
        return cls(
            len(table), labels.value_parent_indices().to_numpy(), labels.flatten().to_numpy()
        )


def labels_by_split(
    table: pa.Table, labelling: Labelling, splits: Sequence[str]
) -> dict[str, SplitLabels]:
    columns = [
        name for name in ("split", "primary", "status", "labels") if name in table.column_names
    ]
    scored = scored_rows(table.select(columns), labelling)
    return {split: SplitLabels.of(scored.filter(pc.field("split") == split)) for split in splits}


def check_train(train: SplitLabels, labelling: Labelling, source: str) -> None:
    seen = len(np.unique(train.classes))
    if seen < labelling.task.least_classes:
        count = "one class" if seen else "no label"
        raise InputError(
            f"{source}: the `train` split has {count}, so a probe can learn nothing. Add more."
        )


def check_labels(splits: Mapping[str, SplitLabels], labelling: Labelling, source: str) -> None:
    """Refuse labels on which every model would get one score, or too low a score."""
    train, classes = splits["train"], labelling.classes
    check_train(train, labelling, source)
    counts = np.bincount(train.classes, minlength=len(classes))
    if np.isin(counts, (0, train.size)).all():
        raise InputError(
            f"{source}: every `train` sample has the same labels, so a probe can learn nothing."
        )
    for name, held in splits.items():
        if not len(held.classes):
            raise InputError(
                f"{source}: no sample of the `{name}` split has a label, so there is nothing to"
                " score. Give them their labels."
            )
        is_unseen = counts[held.classes] == 0
        unseen = len(np.unique(held.rows[is_unseen]))
        if unseen > MOST_UNSEEN * held.size:
            lacking = _commonest(held.classes[is_unseen], classes)
            raise InputError(
                f"{source}: {unseen:,} of {held.size:,} `{name}` samples have a class that `train`"
                f" lacks, and the limit is {MOST_UNSEEN:.0%}: {first_few(map(repr, lacking))}."
                f" {_advice(lacking[0], train, held, classes)}"
            )


def _commonest(labels: Indices, classes: Sequence[str]) -> list[str]:
    found, counts = np.unique(labels, return_counts=True)
    return [classes[position] for position in found[np.argsort(-counts, kind="stable")]]


def _advice(name: str, train: SplitLabels, held: SplitLabels, classes: Sequence[str]) -> str:
    known = _commonest(train.classes, classes)
    has_fractions = any("." in other.rstrip("0").rstrip(".") for other in known)
    are_rare = len(known) > MOST_FRACTIONAL_CLASSES or len(known) > train.size / 2
    # Under another name, such as maize for corn, a class is nearest to the one that has gone.
    gone = _commonest(train.classes[~np.isin(train.classes, held.classes)], classes)
    [nearest, *_] = get_close_matches(name, known, cutoff=0.75) or get_close_matches(
        name, gone or known, cutoff=0
    )
    advice = (
        f"The nearest train class is {nearest!r}, of: {first_few(known, 12)}. Spell each class one"
        " way, or give `train` some samples of it."
    )
    if are_numbers(known) and (are_rare or has_fractions):
        return f"{advice} {CONTINUOUS}"
    return advice


def check_locations(table: pa.Table, mode: str, source: str) -> None:
    """Where a location is scored as one thing, its dates must agree."""
    if mode == "samples" or table["location"].equals(table["id"]):
        return
    dates = table.select(["location", "split", "labels"]).filter(pc.field("split").is_valid())
    columns = {"split": dates["split"]}
    if mode == "time-series":
        columns["labels"] = pc.binary_join(dates["labels"].cast(pa.list_(pa.string())), ",")
    _, firsts, location = np.unique(
        codes_of(dates["location"]), return_index=True, return_inverse=True
    )
    for name, column in columns.items():
        values = codes_of(column)
        if len(mixed := np.flatnonzero(values != values[firsts][location])):
            raise InputError(
                f"{source}: the dates of location {dates['location'][mixed[0]].as_py()!r} differ in"
                f" `{name}`. Make them agree, or use `mode: samples`."
            )


def check_series_stay_apart(table: pa.Table, source: str) -> None:
    """The `landsat-9` edition moves every year to one, and a time series with it."""
    dates = table.select(["location", "split", "start", "end"]).filter(pc.field("split").is_valid())
    location, start, end = (
        codes_of(dates["location"]),
        dates["start"].to_numpy(),
        dates["end"].to_numpy(),
    )
    order = np.lexsort((end - end.astype("datetime64[Y]"), location))
    following = order[_next_in_ring(location[order])]
    collapses = become_one_date(start[order], end[order], start[following], end[following])
    repeated, total = len(np.unique(location[order][collapses])), location.max(initial=0) + 1
    if not are_strays(repeated, int(total)):
        example = dates["location"][order[collapses][0]].as_py()
        raise InputError(
            f"{source}: {repeated:,} of {total:,} time series, such as {example!r}, have one season"
            " in several years. The `landsat-9` edition moves every year to one, so they would be"
            " one image repeated. Use `edition: paper`, `mode: static`, or the dates of one year."
        )


def _next_in_ring(groups: Integers) -> Indices:
    """For sorted groups, each row's successor. A group's last row is followed by its first."""
    following = np.arange(1, len(groups) + 1)
    is_last = np.diff(groups, append=-1) != 0
    following[is_last] = np.searchsorted(groups, groups[is_last])
    return following


def scored_overlap(labelling: Labelling, protocol: Protocol) -> float | None:
    """The share of test chips that overlap train, or of val's if that is scored and larger."""
    if not labelling.overlap:
        return None
    return max(labelling.overlap[split] for split in scored_splits(protocol)[1:])


def split_notes(dataset: str, labelling: Labelling, protocol: Protocol) -> list[str]:
    """What a reader of the scores must know about the splits."""
    notes = []
    if labelling.block_km:
        notes.append(f"The split is spatial, in squares of {labelling.block_km:g} km.")
    for split in scored_splits(protocol)[1:]:
        if share := labelling.overlap.get(split):
            notes.append(
                f"{100 * share:.3g}% of the {split} chips overlap a train chip on the ground, so"
                " scores may be too high."
            )
    return [f"{dataset}: {note}" for note in notes]
