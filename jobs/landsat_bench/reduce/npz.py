"""`score`: the probes on finished features, in the authors' .npz form."""

import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from landsat_bench.config.schema import Evaluation
from landsat_bench.domain.arrays import Matrix
from landsat_bench.domain.class_names import (
    CONTINUOUS,
    MOST_CLASSES,
    LabelError,
    classes_of,
    clean,
    refuse_continuous,
    refuse_joined,
)
from landsat_bench.domain.labels import Labelling
from landsat_bench.domain.protocols import scored_splits
from landsat_bench.domain.split_rules import SplitLabels, check_labels
from landsat_bench.domain.tasks import CLASSIFICATION, MULTI_LABEL
from landsat_bench.errors import InputError
from landsat_bench.probes.fit import fit_prior
from landsat_bench.reduce.evaluate import summarise, tabulate
from landsat_bench.reduce.problem import Inputs, Problem
from landsat_bench.report.findings import Scores

# Sums of many features must stay within float32.
LARGEST_FEATURE = 1e30


def score_file(path: Path, evaluation: Evaluation, *, standardise: bool) -> Scores:
    """A file holds no places, so there is no `location-only` row."""
    try:
        with np.load(path, allow_pickle=False) as arrays:
            problem, features = _read(arrays, evaluation, str(path))
    except (OSError, ValueError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"Cannot score {path}: {error}") from None
    inputs = Inputs(problem, features, standardise=standardise)
    parts = []
    for name in ("label-prior", path.stem.replace("label-prior", "features")):
        for probe in evaluation.probes:
            is_prior = name == "label-prior"
            fitted = (
                fit_prior(problem.truth[problem.rows("train")]) if is_prior else inputs.fit(probe)
            )
            rows = summarise(
                problem.held_out,
                fitted.predict(inputs.test),
                evaluation,
                n_train=problem.rows("train").stop,
                feature_width=None if is_prior else features.shape[1],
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
    return tabulate(parts, {path.stem: problem.held_out}, evaluation.metric)


def _read(arrays: Any, evaluation: Evaluation, source: str) -> tuple[Problem, Matrix]:
    splits = scored_splits(evaluation.protocol)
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
        _check_values(part, f"x_{split}")
        dtype = np.float32 if np.can_cast(part.dtype, np.float32) else np.float64
        if features is None:
            features = np.empty((sum(sizes), part.shape[1]), dtype)
        features[first : first + size] = part
        del part
    truth, labelling = _truth(np.concatenate(labels))
    parts = np.split(truth, np.cumsum(sizes)[:-1])
    by_split = {
        split: SplitLabels(len(part), *np.nonzero(part))
        for split, part in zip(splits, parts, strict=True)
    }
    check_labels(by_split, labelling, source)
    rows = np.arange(sum(sizes))
    units = pd.DataFrame({"id": rows, "location": rows, "split": np.repeat(splits, sizes)}).assign(
        lon=np.nan, lat=np.nan
    )
    return Problem(units, truth, labelling, evaluation, rows.astype(np.uint64), rows), np.asarray(
        features
    )


def _check_values(features: NDArray[Any], name: str) -> None:
    if features.dtype.kind not in "biuf":
        raise ValueError(f"{name} holds {features.dtype.name}. Features must be real numbers.")
    if not np.abs([float(features.min()), float(features.max())]).max() <= LARGEST_FEATURE:
        raise ValueError(
            f"{name} holds NaN or infinity, or numbers over {LARGEST_FEATURE:g}. Check the model's"
            " input scaling and precision."
        )


def _classes(labels: NDArray[Any]) -> NDArray[Any]:
    """Text labels, under the rules for a table's."""
    typed, which = np.unique(labels, return_inverse=True)
    names = [clean(name.decode() if isinstance(name, bytes) else name) for name in typed.tolist()]
    classes = classes_of(names)
    refuse_joined(names, classes, "Give rows of 0 and 1 for several labels a sample")
    for name in names:
        if not classes[name]:
            raise LabelError(name, "stands for no value. Give every row a label")
    return np.asarray(np.array([classes[name] for name in names])[which])


def _truth(labels: NDArray[Any]) -> tuple[NDArray[np.bool_], Labelling]:
    if labels.ndim == 2:
        if not np.isin(labels, (0, 1)).all():
            raise ValueError("labels in rows must be 0 or 1.")
        return labels.astype(bool), Labelling(
            classes=list(map(str, range(labels.shape[1]))), task_name=MULTI_LABEL.name
        )
    if labels.dtype.kind in "SU":
        labels = _classes(labels)
    elif labels.dtype.kind not in "biuf" or not np.isfinite(labels).all():
        raise ValueError("the labels must be whole numbers or text, and none may be NaN.")
    classes = np.unique(labels)
    if labels.dtype.kind == "f" and (classes % 1 != 0).any():
        raise ValueError(f"the labels are not whole numbers. {CONTINUOUS}")
    refuse_continuous(map(str, classes[: 2 * MOST_CLASSES]))
    if len(classes) > MOST_CLASSES:
        raise ValueError(f"it has {len(classes):,} classes, and the limit is {MOST_CLASSES:,}.")
    return labels[:, None] == classes, Labelling(
        classes=list(map(str, classes)), task_name=CLASSIFICATION.name
    )
