"""True-colour pictures of chips: examples of each class, and the most confident mistakes."""

import base64
import io
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from landsat_bench.domain.arrays import Pixels
from landsat_bench.domain.labels import label_matrix
from landsat_bench.domain.pictures import true_colour
from landsat_bench.formats.manifest import Manifest
from landsat_bench.readers.chips import model_inputs
from landsat_bench.readers.predictions import Predictions
from landsat_bench.storage.store import Store

# These bound the page's size.
CLASSES_SHOWN, EXAMPLES, MISTAKES, LONGEST_SIDE = 30, 4, 12, 128


def data_uri(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def pictures(store: Store, manifest: Manifest, chips: pd.DataFrame) -> dict[str, str]:
    """A data URI for each of these rows of the manifest."""
    found = model_inputs(store, manifest, chips)
    return {sample_id: _picture(pixels, manifest.bands) for sample_id, pixels in found.items()}


def _picture(pixels: Pixels, bands: tuple[str, ...]) -> str:
    image = Image.fromarray(true_colour(pixels, bands))
    image.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
    kind, buffer = "png" if max(image.size) <= 48 else "jpeg", io.BytesIO()
    image.save(buffer, kind, quality=85)
    return data_uri(kind, buffer.getvalue())


def examples(chips: pd.DataFrame, classes: list[str]) -> dict[str, list[str]]:
    """Ids for each class. Clear chips with few labels show a class best."""
    chips = chips.sample(min(len(chips), 100_000), random_state=0)
    truth = label_matrix(chips["labels"], len(classes))
    order = np.lexsort((truth.sum(axis=1), chips["cloud_ratio"].fillna(0).to_numpy() > 0.02))
    ids, truth = chips["id"].to_numpy()[order], truth[order]
    return {
        name: list(ids[column][:EXAMPLES])
        for name, column in zip(classes[:CLASSES_SHOWN], truth.T, strict=False)
        if column.any()
    }


def mistakes(predictions: Predictions) -> list[dict[str, Any]]:
    classes = list(predictions.classes)
    claimed = predictions.task.decide(predictions.scores)
    wrong = predictions.task.wrong(predictions.truth, claimed)
    confidence = np.where(wrong, np.where(claimed, predictions.scores, 1 - predictions.scores), -1)
    found = []
    for row in np.argsort(-confidence.max(axis=1), kind="stable")[
        : min(MISTAKES, wrong.any(axis=1).sum())
    ]:
        label = confidence[row].argmax()
        found.append(
            {
                "id": predictions.units["id"].iloc[row],
                "truth": [classes[position] for position in np.flatnonzero(predictions.truth[row])],
                "said": ("" if claimed[row, label] else "not ") + classes[label],
                "confidence": confidence[row, label],
            }
        )
    return found


def confusion(predictions: Predictions) -> np.typing.NDArray[np.int64] | None:
    """True classes down, predicted across."""
    if "matrix" not in predictions.task.panels or predictions.truth.shape[1] > CLASSES_SHOWN:
        return None
    return np.asarray(
        predictions.truth.T.astype(np.int64) @ predictions.task.decide(predictions.scores)
    )
