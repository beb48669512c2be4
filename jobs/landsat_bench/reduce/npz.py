"""`score`: the probes on finished features, in the authors' .npz form."""

import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from landsat_bench.config.schema import Evaluation
from landsat_bench.domain.arrays import Matrix
from landsat_bench.domain.labels import MOST_CLASSES, Labelling
from landsat_bench.errors import InputError
from landsat_bench.probes.fit import fit_prior
from landsat_bench.reduce.evaluate import results_tables, summarise
from landsat_bench.reduce.task import Inputs, Task, scored_splits


def score_file(
    path: Path, evaluation: Evaluation, *, standardise: bool
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """results.csv and per-class.csv. A file holds no places, so there is no `location-only` row."""
    try:
        with np.load(path, allow_pickle=False) as arrays:
            task, features = _read(arrays, evaluation)
    except (OSError, ValueError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"Cannot score {path}: {error}") from None
    inputs = Inputs(task, features, standardise=standardise)
    parts = []
    for name in ("label-prior", path.stem.replace("label-prior", "features")):
        for probe in evaluation.probes:
            is_prior = name == "label-prior"
            fitted = fit_prior(task.truth[task.rows("train")]) if is_prior else inputs.fit(probe)
            rows = summarise(
                task,
                fitted.predict(inputs.test),
                **fitted.settings,
                collapsed=inputs.collapsed and not is_prior,
            )
            parts.append(
                rows.assign(
                    edition="paper",
                    dataset=path.stem,
                    backbone=name,
                    protocol=evaluation.protocol,
                    probe=probe,
                    n_missing=0,
                )
            )
    return results_tables(parts)


def _read(arrays: Any, evaluation: Evaluation) -> tuple[Task, Matrix]:
    splits = scored_splits(evaluation)
    for name in (f"{kind}_{split}" for split in splits for kind in "xy"):
        if name not in arrays:
            raise ValueError(
                f"it has no array `{name}`, which protocol `{evaluation.protocol}` needs. It has:"
                f" {', '.join(arrays)}."
            )
    labels = [arrays[f"y_{split}"] for split in splits]
    labels = [part[:, 0] if part.ndim == 2 and part.shape[1] == 1 else part for part in labels]
    if any(
        part.ndim not in (1, 2) or not len(part) or part.shape[1:] != labels[0].shape[1:]
        for part in labels
    ):
        raise ValueError(
            f"the labels have shapes {[part.shape for part in labels]}. Give each split classes, or"
            " rows of 0 and 1."
        )
    sizes = [len(part) for part in labels]
    features = None
    for split, size, first in zip(splits, sizes, np.cumsum([0, *sizes]), strict=False):
        part = arrays[f"x_{split}"]
        if (
            part.ndim != 2
            or len(part) != size
            or not part.size
            or (features is not None and part.shape[1] != features.shape[1])
        ):
            raise ValueError(
                f"x_{split} has shape {part.shape}. It needs {size} rows, like y_{split}, and as"
                " many columns as x_train."
            )
        if features is None:
            features = np.empty((sum(sizes), part.shape[1]), np.result_type(part.dtype, np.float32))
        features[first : first + size] = part
        if not np.isfinite(
            [features[first : first + size].min(), features[first : first + size].max()]
        ).all():
            raise ValueError(
                f"x_{split} holds NaN or infinity. Check the model's input scaling and precision."
            )
        del part
    truth, labelling = _truth(np.concatenate(labels))
    if not labelling.multi_label and truth[: sizes[0]].any(axis=0).sum() < 2:
        raise ValueError("y_train has one class, so a probe can learn nothing.")
    rows = np.arange(sum(sizes))
    units = pd.DataFrame({"id": rows, "location": rows, "split": np.repeat(splits, sizes)})
    return Task(units, truth, labelling, evaluation, rows.astype(np.uint64), rows), np.asarray(
        features
    )


def _truth(labels: NDArray[Any]) -> tuple[NDArray[np.bool_], Labelling]:
    if labels.ndim == 2:
        if not np.isin(labels, (0, 1)).all():
            raise ValueError("labels in rows must be 0 or 1.")
        return labels.astype(bool), Labelling(
            classes=list(map(str, range(labels.shape[1]))), multi_label=True
        )
    classes = np.unique(labels)
    if len(classes) > MOST_CLASSES or (labels.dtype.kind == "f" and (classes % 1 != 0).any()):
        raise ValueError(
            f"the labels must be whole numbers or text, of at most {MOST_CLASSES} classes."
        )
    return labels[:, None] == classes, Labelling(classes=list(map(str, classes)), multi_label=False)
