"""The chips of a manifest."""

from collections.abc import Iterator

import pandas as pd

from landsat_bench.domain.arrays import Pixels
from landsat_bench.domain.labels import SPLITS
from landsat_bench.errors import InputError, did_you_mean
from landsat_bench.formats.chips import read_pack, read_rows
from landsat_bench.formats.manifest import Manifest
from landsat_bench.storage import objects
from landsat_bench.storage.store import Store


def with_chips(table: pd.DataFrame, split: str | None) -> pd.DataFrame:
    if split is not None and split not in SPLITS:
        raise InputError(f"Unknown split {split!r}. {did_you_mean(split, SPLITS)}")
    table = table[table["status"] == "ok"]
    return (table if split is None else table[table["split"] == split]).reset_index(drop=True)


def native_chips(
    store: Store, manifest: Manifest, table: pd.DataFrame
) -> Iterator[tuple[int, Pixels]]:
    """The pixels of a manifest's rows, each with its position in `table`, one pack at a time."""
    ids = table["id"].to_numpy()
    for pack, rows in table.groupby("pack").indices.items():
        chips = read_pack(store, manifest.packs[pack].chips)
        yield from ((row, chips[ids[row]]) for row in rows)


def model_inputs(
    store: Store, manifest: Manifest, table: pd.DataFrame, *, native: bool = False
) -> dict[str, Pixels]:
    """By id, what the models read for a few of a manifest's rows."""
    rows = table.groupby("pack")["row"].unique()
    packs = objects.in_threads(
        lambda pack: read_rows(
            store, manifest.packs[pack].model_input(native=native), rows[pack].tolist()
        ),
        rows.index,
    )
    return {sample_id: pixels for pack in packs for sample_id, pixels in pack.items()}
