"""Whether a dataset can be trusted: its classes, its worst chips, its gaps and its doubtful labels."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from landsat_bench.domain.labels import SPLITS, label_matrix
from landsat_bench.report.findings import Evidence
from landsat_bench.report.pictures import pictures
from landsat_bench.report.predictions_file import points
from landsat_bench.report.repeat import without_root
from landsat_bench.report.text import percent

# These bound the page's size.
CLASSES_SHOWN, EXAMPLES, WORST_SHOWN, SUSPECTS_SHOWN = 40, 4, 6, 24
CHIP_COLUMNS = [
    *("id", "location", "split", "label", "item_id"),
    *("cloud_ratio", "valid_ratio", "days_from_target", "scene_cloud", "step"),
]
SUSPECT_COLUMNS = ["id", "label", "suggested", "models", "of_models", "agreement"]


@dataclass(frozen=True)
class Quality:
    """`shown` is for the page. The rest is the dataset's part of three files."""

    shown: dict[str, Any]
    chips: pa.Table
    missing: pd.DataFrame
    suspects: pd.DataFrame


def quality(evidence: Evidence, root: str) -> Quality:
    """`root` is the folder that local paths are shown from."""
    samples = evidence.samples
    chips, missing = samples[samples["status"] == "ok"], samples[samples["status"] != "ok"]
    classes = evidence.manifest.labelling.classes
    examples, worst, suspects = _examples(chips, classes), _worst(chips), _suspects(evidence)
    doubted = suspects.head(SUSPECTS_SHOWN)
    ids = [name for group in (*examples.values(), *worst.values(), doubted["id"]) for name in group]
    shown = {
        "chips": len(chips),
        "scenes": chips["item_id"].nunique(),
        "classes": len(classes),
        "examples": examples,
        "worst": worst,
        "missing": len(missing),
        "missing_by": _missing_by(missing, classes),
        "suspects": doubted,
        "suspect_count": len(suspects),
        "models": len(evidence.inspections),
        "pictures": pictures(evidence, ids),
    }
    table = pa.Table.from_pandas(chips.reset_index()[CHIP_COLUMNS]).replace_schema_metadata()
    table = table.add_column(0, "dataset", pa.repeat(evidence.dataset, len(table)))
    missing = missing.reset_index()[["id", "split", "label", "lon", "lat", "reason", "passed_over"]]
    for column in ("reason", "passed_over"):
        missing[column] = missing[column].map(
            lambda text: without_root(text, root), na_action="ignore"
        )
    for frame in (missing, suspects):
        frame.insert(0, "dataset", evidence.dataset)
    return Quality(shown, table.append_column("geometry", points(chips)), missing, suspects)


def _examples(chips: pd.DataFrame, classes: list[str]) -> dict[str, list[str]]:
    """Ids for each of the commonest classes. Clear chips with few labels show a class best."""
    chips = chips.sample(min(len(chips), 100_000), random_state=0)
    truth = label_matrix(chips["labels"], len(classes))
    order = np.lexsort((truth.sum(axis=1), chips["cloud_ratio"].fillna(0).to_numpy() > 0.02))
    ids, truth = chips.index.to_numpy()[order], truth[order]
    commonest = np.sort(np.argsort(-truth.sum(axis=0), kind="stable")[:CLASSES_SHOWN])
    found = {classes[position]: list(ids[truth[:, position]][:EXAMPLES]) for position in commonest}
    return {name: own for name, own in found.items() if own}


def _worst(chips: pd.DataFrame) -> dict[str, dict[str, str]]:
    """Under each title, some ids with their figures."""

    def largest(sizes: pd.Series[float]) -> pd.Series[float]:
        return sizes[sizes > 0].astype(float).nlargest(WORST_SHOWN)

    cloud, fill = largest(chips["cloud_ratio"]), largest(1 - chips["valid_ratio"])
    offsets = chips["days_from_target"].abs()
    days = largest(offsets[offsets > offsets.min()])
    groups = {
        "The cloudiest chips": {name: f"{percent(share)}% cloud" for name, share in cloud.items()},
        "The chips with most fill": {
            name: f"{percent(share)}% fill" for name, share in fill.items()
        },
        "The chips farthest from their date": {
            name: f"{gap:.0f} days" for name, gap in days.items()
        },
    }
    return {title: group for title, group in groups.items() if group}


def _missing_by(missing: pd.DataFrame, classes: list[str]) -> list[pd.DataFrame]:
    """Counts by reason and split, and by class, reason and split."""
    if missing.empty:
        return []
    splits = [*SPLITS, "no split"]
    rows = pd.DataFrame({"Reason": missing["reason"], "split": missing["split"].fillna(splits[-1])})
    names = missing["labels"].map(lambda own: [classes[label] for label in own] or ["no label"])
    tables = []
    for frame, keys in (
        (rows, ["Reason"]),
        (rows.assign(Class=names).explode("Class"), ["Class", "Reason"]),
    ):
        counts = frame.groupby([*keys, "split"]).size().unstack(fill_value=0)
        counts = counts[[split for split in splits if split in counts]]
        counts = counts.assign(All=counts.sum(axis=1)).sort_values(
            "All", ascending=False, kind="stable"
        )
        tables.append(counts.reset_index())
    return tables


def _suspects(evidence: Evidence) -> pd.DataFrame:
    """The train samples on which over half of the models raise the same objection, the surest first."""
    models = len(evidence.inspections)
    calls = pd.DataFrame(
        [
            (suspect.id, suspect.class_name, suspect.agreement)
            for inspection in evidence.inspections.values()
            for suspect in inspection.suspects
        ],
        columns=["id", "class", "agreement"],
    )
    found = calls.groupby(["id", "class"])["agreement"].agg(models="size", agreement="mean")
    found = found[found["models"] > models / 2].reset_index()
    samples, classes = evidence.samples.loc[found["id"]], evidence.manifest.labelling.classes
    found["label"] = samples["label"].to_numpy()
    found["suggested"] = [
        f"not {name}" if classes.index(name) in labels else name
        for name, labels in zip(found["class"], samples["labels"], strict=True)
    ]
    found = found.sort_values(["models", "agreement"], ascending=False, kind="stable")
    return found.assign(of_models=models)[SUSPECT_COLUMNS]
