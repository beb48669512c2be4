"""A dataset's manifest: found in the store, or built from its chips' winning verdicts."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from landsat_bench.domain import identity
from landsat_bench.domain.arrays import Floats, Integers
from landsat_bench.domain.bands import DARKEST_NUMBER, HAZE_FREE_BAND
from landsat_bench.domain.labels import Labelling, is_scored, with_primaries
from landsat_bench.domain.pixels import mean_and_variance
from landsat_bench.errors import BenchError, DamagedError
from landsat_bench.formats.chip_keys import ChipKeys
from landsat_bench.formats.chips import PROVENANCE, ChipFiles
from landsat_bench.formats.manifest import Manifest, SplitCount, dataset_identity
from landsat_bench.formats.packs import MOMENTS
from landsat_bench.formats.plan import PlannedDataset
from landsat_bench.formats.samples import SCHEMA
from landsat_bench.prepare.overlap import Overlap
from landsat_bench.readers.verdicts import Verdicts
from landsat_bench.storage import objects, parquet
from landsat_bench.storage.keys import digest_of, key_of, make_key
from landsat_bench.storage.store import Store


def find_manifest(
    store: Store, samples: str, chips: ChipKeys, verdicts: Verdicts
) -> tuple[str, Manifest] | None:
    """A whole manifest that was built from just the verdicts that the store has now."""
    key = _key(samples, chips, verdicts)
    for name in objects.listing(store, _folder(chips)):
        if key_of(name) == key:
            manifest = Manifest.load(store, name)
            if objects.all_held(store, set(manifest.names) - set(verdicts.names)):
                return name, manifest
    return None


def ensure_manifest(
    store: Store, dataset: PlannedDataset, chips: ChipKeys, bands: tuple[str, ...]
) -> tuple[str, Manifest]:
    verdicts = Verdicts(store, chips.scope)
    if found := find_manifest(store, dataset.samples, chips, verdicts):
        return found
    winners = verdicts.rows.if_usable(verdicts.rows.by_key(chips.read(store)[0]))
    if lacking := np.count_nonzero(winners < 0):
        raise DamagedError(
            f"{dataset.name} lacks {lacking:,} of its {len(winners):,} chips. Run again to acquire them."
        )
    manifest = _build(store, dataset, verdicts, winners, bands)
    return manifest.save(store, _folder(chips), _key(dataset.samples, chips, verdicts)), manifest


def _folder(chips: ChipKeys) -> str:
    return f"manifests/{chips.scope}"


def _key(samples: str, chips: ChipKeys, verdicts: Verdicts) -> str:
    return identity.key(
        "manifest",
        samples=digest_of(samples),
        chips=digest_of(chips.table),
        verdicts=verdicts.names,
    )


def _build(
    store: Store,
    dataset: PlannedDataset,
    verdicts: Verdicts,
    winners: Integers,
    bands: tuple[str, ...],
) -> Manifest:
    columns = [name for name in SCHEMA.names if name != "geometry"]
    table = parquet.load_table(store, dataset.samples, columns).replace_schema_metadata()
    acquired = verdicts.read(winners, [*PROVENANCE.names, "content", "chips", "resized", "row"])
    if not table["id"].equals(acquired["id"].cast(pa.large_string())):
        raise BenchError(f"The stored chips of {dataset.name} are not those of its samples.")
    for name in PROVENANCE.names[1:]:
        table = table.append_column(name, acquired[name])
    # In the order of names, so that the table is the same however the verdicts are spread.
    packs = acquired.group_by(["chips", "resized"]).aggregate([]).sort_by("chips").to_pylist()
    packs = [ChipFiles(**pack) for pack in packs if pack["chips"]]
    names = pa.array([pack.chips for pack in packs], pa.string())
    table = (
        table.append_column("pack", pc.index_in(acquired["chips"], names).fill_null(-1))
        .append_column("row", acquired["row"].fill_null(-1))
        .append_column("content", acquired["content"].fill_null(0))
    )

    table = with_primaries(table)

    frame = table.select(["location", "split", "status", "reason"]).to_pandas()
    frame["ok"] = frame["status"] == "ok"
    scored = is_scored(table, dataset.labelling)
    train = (scored & frame["ok"] & (frame["split"] == "train")).to_numpy()
    is_real = pc.equal(table["simulated"], False).fill_null(False).to_numpy()
    summed = train | is_real
    sums = _moments(verdicts, winners[summed], len(bands))
    # Summed in the order of ids, so that not even the last digit depends on the packs.
    mean, variance = mean_and_variance(by_chip[train[summed]] for by_chip in sums)
    count, total, _ = (by_chip[is_real[summed], bands.index(HAZE_FREE_BAND)] for by_chip in sums)
    units = frame[scored]
    if dataset.labelling.mode == "time-series":
        units = units.groupby(["split", "location"], as_index=False)["ok"].any()
    same = dataset_identity(table, dataset.labelling)
    return Manifest(
        table=parquet.save_table(store, "manifest-tables", same, table),
        labelling=_with_overlap(store, dataset, table),
        bands=bands,
        packs=packs,
        verdicts=[verdicts.names[position] for position in np.unique(verdicts.rows.table[winners])],
        in_doubt=int(np.count_nonzero(~verdicts.rows.settled[winners])),
        identity=same,
        contents=make_key(np.sort(table["content"].to_numpy()).tobytes()),
        splits={
            str(split): SplitCount(present=ok.sum(), missing=(~ok).sum())
            for split, ok in units.groupby("split")["ok"]
        },
        reasons=frame["reason"].value_counts().to_dict(),
        train_mean=mean.tolist(),
        train_std=np.sqrt(variance).tolist(),
        unscaled=_unscaled(table.select(["item_id", "valid_ratio"]).filter(is_real), count, total),
        copy_side=dataset.chip_size if dataset.published else None,
        simulated=bool(pc.any(table["simulated"]).as_py()),
    )


def _moments(verdicts: Verdicts, chips: Integers, bands: int) -> list[Floats]:
    if not len(chips):
        return [np.zeros((0, bands)) for _ in MOMENTS]
    return [parquet.to_matrix(column) for column in verdicts.read(chips, MOMENTS)]


def _with_overlap(store: Store, dataset: PlannedDataset, table: pa.Table) -> Labelling:
    """`prepare` counted the overlap as if every sample would get a chip."""
    labelling = dataset.labelling
    may_differ = any(labelling.overlap.values()) or labelling.mode == "static"
    if not (labelling.overlap and may_differ and table["reason"].null_count < len(table)):
        return labelling
    table = table.select(["lon", "lat", "split", "primary", "status"])
    if not dataset.chip_size:
        footprints = parquet.load_table(store, dataset.samples, ["geometry"])["geometry"]
        table = table.append_column("geometry", footprints)
    shares = Overlap(table, labelling, dataset.chip_size).shares()
    return labelling.model_copy(update={"overlap": shares})


def _unscaled(real: pa.Table, count: Floats, total: Floats) -> dict[str, int]:
    """For each real scene, how many of its chips are too dark to be Collection 2 numbers."""
    is_dark = total < DARKEST_NUMBER * count * real["valid_ratio"].to_numpy()
    return dict(Counter(real["item_id"].filter(pa.array(is_dark)).to_pylist()))
