"""Choosing what is scored: subsets, spatial splits, and the checks that a probe depends on."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from landsat_bench.config.schema import DatasetConfig
from landsat_bench.domain.labels import SPLITS, Labelling
from landsat_bench.errors import InputError
from landsat_bench.prepare.draft import METRES_PER_DEGREE
from landsat_bench.progress import log

SPATIAL_SHARES = (0.6, 0.2, 0.2)


def arrange(
    table: pa.Table, labelling: Labelling, dataset: DatasetConfig, seed: int, source: str
) -> tuple[pa.Table, Labelling]:
    """Apply a dataset's `split`, `limit` and `mode` to its whole table."""
    usual_mode = "static" if dataset.paper_name == "lc100-l" else "samples"
    mode = dataset.mode or usual_mode
    if dataset.split == "spatial":
        if table["lon"].null_count:
            raise InputError(
                f"{source} has no trustworthy coordinates, so it allows no `split: spatial`."
            )
        splits = _spatial(
            table.select(["location", "lon", "lat", "split"]).to_pandas(), dataset.block_km, seed
        )
        table = table.set_column(
            table.column_names.index("split"), "split", pa.array(splits, pa.large_string())
        )
    unit = "id" if mode == "samples" else "location"
    if dataset.limit:
        table = _subset(table, unit, dataset.limit, seed)
    _check_locations(table, mode, source)
    changed = dataset.limit or dataset.chip_size or dataset.split != "given" or mode != usual_mode
    return table, labelling.model_copy(
        update={"mode": mode, "same_as": None if changed else labelling.same_as}
    )


def check_splits(table: pa.Table, labelling: Labelling, source: str, *, needs_val: bool) -> None:
    present = set(table["split"].unique().to_pylist())
    for split in SPLITS:
        if split not in present and (split != "val" or needs_val):
            why = " Protocol `tuned` chooses C and k on it." if split == "val" else ""
            raise InputError(
                f"{source}: the `{split}` split is empty.{why} Give some rows split={split} "
                "or, with `split: spatial`, lower `block_km`."
            )
    seen = pc.list_flatten(table.filter(pc.field("split") == "train")["labels"]).unique()
    if len(seen) < (1 if labelling.multi_label else 2):
        raise InputError(
            f"{source}: the `train` split has {len(seen)} class(es), so a probe can learn nothing."
            " Add more."
        )


def _spatial(frame: pd.DataFrame, block_km: float, seed: int) -> "pd.Series[str]":
    """Deal whole squares out to the splits. A location stays in one square."""
    scored = frame[frame["split"].notna()]
    place = scored.groupby("location")[["lon", "lat"]].transform("first")
    size = block_km * 1000 / METRES_PER_DEGREE
    row = np.floor(place["lat"] / size)
    column = np.floor(place["lon"] * np.cos(np.radians((row + 0.5) * size)) / size)
    square = (
        pd.DataFrame({"row": row, "column": column}).groupby(["row", "column"]).ngroup().to_numpy()
    )
    counts = np.bincount(square)
    order = np.random.default_rng(seed).permutation(len(counts))
    middle = np.empty(len(counts))
    middle[order] = (np.cumsum(counts[order]) - counts[order] / 2) / len(scored)
    names = np.array(SPLITS)[np.searchsorted(np.cumsum(SPATIAL_SHARES), middle)]
    return pd.Series(names[square], scored.index, "str").reindex(frame.index)


def _subset(table: pa.Table, unit: str, limit: int, seed: int) -> pa.Table:
    """`limit` scored units, shared among the splits in their own proportions."""
    units = table.select([unit, "split"]).to_pandas().dropna().drop_duplicates(unit)
    units = units.iloc[np.random.default_rng(seed).permutation(len(units))]
    groups = units.groupby("split")[unit]
    # Each split's first unit has place 0, so every split is kept.
    place = groups.cumcount() / groups.transform("size")
    kept = units[unit].iloc[np.argsort(place.to_numpy(), kind="stable")[:limit]]
    return table.filter(pc.is_in(table[unit], pa.array(kept, pa.large_string())))


def _check_locations(table: pa.Table, mode: str, source: str) -> None:
    if table["location"].equals(table["id"]):
        return
    frame = table.select(["location", "split"]).to_pandas()
    if mode == "time-series":
        frame["labels"] = pc.binary_join(
            table["labels"].cast(pa.list_(pa.string())), ","
        ).to_numpy()
    distinct = frame[frame["split"].notna()].groupby("location").nunique()
    for column in distinct:
        mixed = distinct.index[distinct[column] > 1]
        if len(mixed) and mode == "samples":
            log.warning(
                "%s: %d locations, such as %r, are in several splits.", source, len(mixed), mixed[0]
            )
        elif len(mixed):
            raise InputError(
                f"{source}: the dates of location {mixed[0]!r} differ in `{column}`. Make them"
                " agree, or use `mode: samples`."
            )
