"""Choosing what is scored, and refusing splits whose scores would mislead."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from landsat_bench.config.dataset import DatasetConfig
from landsat_bench.config.schema import Config
from landsat_bench.domain.editions import become_one_date
from landsat_bench.domain.labels import Labelling, with_primaries
from landsat_bench.domain.protocols import scored_splits
from landsat_bench.domain.split_rules import (
    STRAYS,
    are_strays,
    check_labels,
    check_locations,
    check_series_stay_apart,
    check_train,
    labels_by_split,
)
from landsat_bench.errors import InputError
from landsat_bench.prepare.overlap import SLIVER, Chips, Overlap
from landsat_bench.prepare.spatial import split_spatially
from landsat_bench.prepare.subset import subset


def arrange(
    table: pa.Table,
    labelling: Labelling,
    dataset: DatasetConfig,
    config: Config,
    source: str,
    *,
    scoring: bool,
) -> tuple[pa.Table, Labelling]:
    """Apply a dataset's `split`, `limit` and `mode` to its whole table, and check the outcome.

    Without `scoring`, as for an export, a table is not refused for what it would do to a score.
    """
    usual_mode = "static" if dataset.paper_name == "lc100-l" else "samples"
    mode, needed = dataset.mode or usual_mode, scored_splits(config.protocol)
    changed = dataset.limit or dataset.chip_size or dataset.split != "given" or mode != usual_mode
    labelling = labelling.model_copy(
        update={
            "mode": mode,
            "same_as": None if changed else labelling.same_as,
            "fixed_classes": dataset.paper_name is not None,
        }
    )
    is_strict = scoring and dataset.has_own_splits
    table = with_primaries(table)
    if dataset.split == "spatial":
        table, block_km = split_spatially(table, labelling, dataset, config.seed, needed, source)
        labelling = labelling.model_copy(update={"block_km": block_km})
    check_locations(table, mode, source)
    _check_sizes_and_labels(table, labelling, needed, source, is_strict=is_strict)
    if dataset.limit:
        table = subset(table, labelling, dataset.limit, config.seed)
        source = f"{source} under `limit: {dataset.limit}`"
        _check_sizes_and_labels(table, labelling, needed, source, is_strict=is_strict)

    if table["lon"].null_count:
        return table, labelling
    overlap = Overlap(table, labelling, dataset.side)
    shares = overlap.shares()
    if scoring and dataset.is_own:
        if config.edition != "paper" and mode == "time-series":
            check_series_stay_apart(table, source)
        for split in reversed(needed[1:]):
            size = len(overlap.rows(split))
            if are_strays(round(shares[split] * size), size):
                continue
            if config.edition != "paper":
                _refuse_one_image(overlap, split, source)
            if dataset.overlap == "refuse":
                _refuse_overlap(overlap, split, source)
    return table, labelling.model_copy(update={"overlap": shares})


def _check_sizes_and_labels(
    table: pa.Table, labelling: Labelling, needed: list[str], source: str, *, is_strict: bool
) -> None:
    splits = labels_by_split(table, labelling, needed)
    for split, labels in splits.items():
        if not labels.size:
            why = " Protocol `tuned` chooses C and k on it." if split == "val" else ""
            raise InputError(
                f"{source}: the `{split}` split is empty.{why} Give some rows split={split}, or set"
                " `split: spatial`."
            )
    if is_strict:
        check_labels(splits, labelling, source)
    else:
        check_train(splits["train"], labelling, source)


def _refuse_overlap(overlap: Overlap, split: str, source: str) -> None:
    raise InputError(
        f"{source}: {_counted(overlap, split, overlap.with_train(split))}. A model would be scored"
        " on ground that it was fitted on. Set `split: spatial` for the dataset, or `overlap: allow`"
        f" to score it with a mark. A sliver of {SLIVER:.0%} of a chip is tolerated, and so are"
        f" {STRAYS}."
    )


def _refuse_one_image(overlap: Overlap, split: str, source: str) -> None:
    def collapse(first: Chips, second: Chips) -> NDArray[np.bool_]:
        days = (
            chips[name].to_numpy("datetime64[D]")
            for chips in (first, second)
            for name in ("start", "end")
        )
        return become_one_date(*days)

    found = overlap.with_train(split, and_dates=collapse)
    if not are_strays(int((found >= 0).sum()), len(found)):
        raise InputError(
            f"{source}: {_counted(overlap, split, found)}, in the same season of another year. The"
            " `landsat-9` edition moves every year to one date, so both would get one image, and"
            " `overlap: allow` cannot allow that. Use `edition: paper`, or `split: spatial`."
        )


def _counted(overlap: Overlap, split: str, partners: NDArray[np.intp]) -> str:
    paired = np.flatnonzero(partners >= 0)
    ours, theirs = (
        overlap.samples["id"]
        .take([overlap.rows(split)[paired[0]], partners[paired[0]]])
        .to_pylist()
    )
    return (
        f"{len(paired):,} of {len(partners):,} `{split}` chips overlap a `train` chip on the ground,"
        f" as {ours!r} does {theirs!r}"
    )
