"""Describing a plan's datasets and models, for readers who do not have its store."""

import json
from collections.abc import Mapping, Sequence

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from landsat_bench.config.schema import Evaluation
from landsat_bench.domain import identity
from landsat_bench.domain.backbones import Backbone
from landsat_bench.domain.bands import PIXEL_METRES
from landsat_bench.formats.manifest import IDENTITY_COLUMNS, Manifest, columns_digest
from landsat_bench.formats.plan import Plan, PlannedDataset
from landsat_bench.formats.run_record import DatasetRecord, Hole, ModelRecord, RunRecord, Versions
from landsat_bench.probes.held_out import HeldOut
from landsat_bench.report import published
from landsat_bench.report.repeat import local_root, resolved_config, without_root
from landsat_bench.storage.keys import digest_of, make_key
from landsat_bench.storage.store import Store

# About a metre. Two machines' projections differ in the last digits.
PLACE_DIGITS = 5


def describe(
    store: Store,
    plan: Plan,
    manifests: Mapping[str, Manifest],
    held_out: Mapping[str, HeldOut],
    rows: pd.DataFrame,
    holes: Sequence[Hole],
) -> RunRecord:
    """`rows` are the results, with their `versions`."""
    root = local_root(plan.config_fields)
    record = RunRecord(
        edition=plan.edition,
        as_of=plan.as_of,
        evaluation=Evaluation(
            **{key: getattr(plan.config, key) for key in Evaluation.model_fields}
        ),
        datasets=[
            _dataset(store, plan, dataset, manifests[dataset.name], held_out[dataset.name])
            for dataset in plan.datasets
        ],
        models=[_model(backbone, root) for backbone in plan.backbones],
        versions=[
            Versions(
                backbone=backbone,
                datasets=list(own["dataset"].unique()),
                probes=list(own["probe"].unique()),
                libraries=json.loads(versions),
            )
            for (backbone, versions), own in rows.groupby(["backbone", "versions"], sort=False)
        ],
        holes=[hole.model_copy(update={"cause": without_root(hole.cause, root)}) for hole in holes],
        configs={},
    )
    config = resolved_config(plan.config_fields, record, root)
    return record.model_copy(update={"configs": {"": config}})


def _model(backbone: Backbone, root: str) -> ModelRecord:
    return ModelRecord(
        name=backbone.name,
        key=identity.model(backbone, "auto"),
        is_published=backbone.is_published,
        is_in_memory=backbone.family == "object",
        weights=backbone.weights and without_root(backbone.weights, root),
        sha256=backbone.weights_object and digest_of(backbone.weights_object),
    )


def _dataset(
    store: Store, plan: Plan, dataset: PlannedDataset, manifest: Manifest, held_out: HeldOut
) -> DatasetRecord:
    table = manifest.read_arrow(
        store, [*IDENTITY_COLUMNS, "height", "width", "step", "scene_cloud"]
    )
    chips = table.select(["location", "height", "width"]).drop_null().to_pandas()
    sensor = "Landsat 8" if plan.edition == "paper" else "Landsat 9"
    return DatasetRecord(
        name=dataset.name,
        labelling=manifest.labelling.model_copy(update={"classes": held_out.labelling.classes}),
        fingerprint=_fingerprint(table, manifest, plan),
        simulated=manifest.simulated,
        published=dataset.published,
        paper_name=published.papers_own(plan, dataset, manifest),
        cloud_unknown=table["scene_cloud"].null_count - table["step"].null_count,
        facts={
            "Sensor": "Simulated" if manifest.simulated else sensor,
            "Samples": len(chips),
            "Missing": len(table) - len(chips),
            "Bands": len(manifest.bands),
            "m/px": PIXEL_METRES,
            "Size": f"{chips['height'].median():.0f} x {chips['width'].median():.0f}",
            "Classes": len(dataset.labelling.classes),
            "Multi-label": not dataset.labelling.task.is_exclusive,
            "Multi-temporal": not chips["location"].is_unique,
        },
    )


def _fingerprint(table: pa.Table, manifest: Manifest, plan: Plan) -> dict[str, str]:
    """Scores may stand in one table only if all of these agree."""
    labelling, config = manifest.labelling, plan.config
    places = [pc.round(table[name], PLACE_DIGITS) for name in ("lon", "lat")]
    algorithms = ("inputs", "knn", config.solver, "metrics")
    return {
        "samples": make_key(columns_digest([table["id"], table["location"], *places])),
        "labels": make_key(
            columns_digest([table["labels"]]),
            labelling.classes,
            labelling.task_name,
            labelling.fixed_classes,
        ),
        "splits": make_key(
            columns_digest([table["split"], table["primary"]]), labelling.mode, labelling.block_km
        ),
        "chips": make_key(columns_digest([table["content"]])),
        "protocol": make_key(
            config.protocol, config.solver, plan.edition, list(map(identity.algorithm, algorithms))
        ),
    }
