"""The `seal` step: manifests, band statistics, the gate on missing samples, and the work to embed."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from landsat_bench.domain.labels import is_scored
from landsat_bench.errors import BenchError, DamagedError, InputError
from landsat_bench.formats.blocks import StoredBlock
from landsat_bench.formats.embeddings import find_embeddings
from landsat_bench.formats.manifest import Manifest, Manifests, SplitCount
from landsat_bench.formats.plan import Plan, PlannedDataset, open_plan
from landsat_bench.progress import log
from landsat_bench.storage import objects, parquet
from landsat_bench.storage.store import Store

MOMENTS = ["band_count", "band_sum", "band_squares"]


def seal(plan_uri: str) -> list[int]:
    """Return the indices of the plan's jobs that still have blocks to embed."""
    store, plan = open_plan(plan_uri)
    manifests = Manifests(store)
    for dataset in plan.datasets:
        _gate(dataset.name, ensure_manifest(manifests, plan, dataset, dataset.layout), plan)
        if paper := dataset.paper_layout:
            if plan.needs_paper_edition:
                _gate(
                    f"{dataset.name} (paper edition)",
                    ensure_manifest(manifests, plan, dataset, paper),
                    plan,
                )
            elif manifests.key(dataset, paper):
                ensure_manifest(manifests, plan, dataset, paper)

    manifests = Manifests(store)
    found = [
        embeddings
        for dataset in plan.datasets
        for embeddings in find_embeddings(manifests, plan, dataset, plan.backbones)
    ]
    jobs: list[int] = []
    claimed: set[tuple[str, str]] = set()
    for job, embeddings in enumerate(found):
        work = {(embeddings.folder, block.chips) for block in embeddings.missing()}
        if not embeddings.backbone.unavailable and work - claimed:
            jobs.append(job)
            claimed |= work
    return jobs


def ensure_manifest(
    manifests: Manifests, plan: Plan, dataset: PlannedDataset, layout: str
) -> Manifest:
    if manifest := manifests.find(dataset, layout):
        return manifest
    blocks = manifests.stored_blocks(layout)
    key = manifests.key(dataset, layout)
    if key is None:
        raise DamagedError(
            f"{dataset.name} lacks {blocks.count(None)} of its {len(blocks)} blocks. Run again to"
            " acquire them."
        )
    manifest = _build(
        manifests.store, key, dataset, [block for block in blocks if block], plan.config.bands
    )
    manifest.save(manifests.store, "manifests", key)
    return manifest


def _build(
    store: Store,
    key: str,
    dataset: PlannedDataset,
    blocks: list[StoredBlock],
    bands: tuple[str, ...],
) -> Manifest:
    def provenance(position: int) -> pa.Table:
        table = parquet.load_table(store, blocks[position].provenance).replace_schema_metadata()
        table = table.append_column("block", pa.array(np.full(len(table), position, np.int32)))
        return table.append_column("row", pa.array(np.arange(len(table), dtype=np.int32)))

    samples = (
        parquet.load_table(store, dataset.samples)
        .drop_columns("geometry")
        .replace_schema_metadata()
    )
    acquired = pa.concat_tables(objects.in_threads(provenance, range(len(blocks))))
    rows = pc.index_in(samples["id"], acquired["id"].cast(pa.large_string()))
    if rows.null_count or len(acquired) != len(samples):
        raise BenchError(f"The blocks of {dataset.name} do not hold exactly its samples.")
    acquired = acquired.take(rows)
    table = samples
    for name in acquired.drop_columns(["id", *MOMENTS]).column_names:
        table = table.append_column(name, acquired[name])

    frame = table.select(
        ["id", "location", "split", "primary", "status", "reason", "block"]
    ).to_pandas()
    frame["ok"] = frame["status"] == "ok"
    scored = is_scored(frame, dataset.labelling)
    train = (scored & frame["ok"] & (frame["split"] == "train")).to_numpy()
    count, total, squares = (
        parquet.to_matrix(acquired[name])[train].sum(axis=0) for name in MOMENTS
    )
    mean = total / np.maximum(count, 1)
    units = frame[scored]
    if dataset.labelling.mode == "time-series":
        units = units.groupby(["split", "location"], as_index=False)["ok"].any()
    return Manifest(
        table=parquet.save_table(store, "manifest-tables", key, table),
        labelling=dataset.labelling,
        bands=bands,
        blocks=blocks,
        chip_counts=np.bincount(frame["block"][frame["ok"]], minlength=len(blocks)).tolist(),
        splits={
            str(split): SplitCount(present=ok.sum(), missing=(~ok).sum())
            for split, ok in units.groupby("split")["ok"]
        },
        reasons=frame["reason"].value_counts().to_dict(),
        train_mean=mean.tolist(),
        train_std=np.sqrt(np.maximum(squares / np.maximum(count, 1) - mean**2, 0)).tolist(),
        simulated=bool(pc.any(table["simulated"]).as_py()),
    )


def _gate(name: str, manifest: Manifest, plan: Plan) -> None:
    reasons = "; ".join(f"{reason} ({count:,})" for reason, count in manifest.reasons.items())
    for split in ("train", "test", *(["val"] if plan.config.protocol == "tuned" else [])):
        count = manifest.splits.get(split, SplitCount(present=0, missing=0))
        total = count.present + count.missing
        if not count.present or count.missing / total > plan.config.max_missing:
            raise InputError(
                f"{name}: {count.missing:,} of {total:,} samples in `{split}` have no chip, and"
                f" `max_missing` is {plan.config.max_missing}. Reasons: {reasons}. `landsat-bench"
                " export` lists them. Fix their places or dates, or raise `max_missing`."
            )
    if reasons:
        log.warning("%s: some samples have no chip: %s.", name, reasons)
