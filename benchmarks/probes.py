"""The probes and the bootstrap, beside scikit-learn and torchgeo-bench.

python benchmarks/probes.py PEER_PYTHON [illinois|scale ...]
"""

import json
import sys
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import rasterio
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.neighbors import NearestNeighbors

import landsat_bench
from common import CLI, DATA, ROUNDS, scratch, show, timed
from landsat_bench.config.schema import Evaluation
from landsat_bench.domain.projections import projection
from landsat_bench.domain.tasks import MULTI_LABEL
from landsat_bench.probes.fit import Labelled, fit_linear
from landsat_bench.probes.knn import nearest
from landsat_bench.probes.logistic import Newton
from landsat_bench.probes.metrics import Metrics

STORE = Path(__file__).resolve().parents[1] / "store" / "benchmarks"
PEER_GRID = np.logspace(-6, 4, 40)


def median_of(function: Callable[[], Any]) -> tuple[float, Any]:
    """The median seconds, and the result."""
    times = []
    for _ in range(ROUNDS):
        started = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - started)
    return float(np.median(times)), result


def objective(x: Any, y: Any, weights: Any) -> float:
    margins = (
        np.concatenate([part.astype(float) @ weights[:, :-1].T for part in np.array_split(x, 64)])
        + weights[:, -1]
    )
    return float((np.logaddexp(0, margins) - y * margins).sum() + (weights[:, :-1] ** 2).sum() / 2)


def illinois() -> dict[str, Any]:
    """ResNet-18 embeddings of overlapping chips, labelled with the six commonest crop-layer classes."""
    with rasterio.open(DATA / "illinois/cdl_2023.tif") as raster:
        crops, transform = raster.read(1), raster.transform
    common = np.argsort(-np.bincount(crops.ravel()))[:6]
    rows = []
    for top, left in np.ndindex(91, 91):
        window = crops[11 * top : 11 * top + 22, 11 * left : 11 * left + 22]
        lon, lat = projection(32616, 4326).transform(*(transform @ (11 * left + 11, 11 * top + 11)))
        labels = ";".join(str(crop) for crop in common if (window == crop).mean() > 0.05)
        split = ("train", "train", "val", "train", "test")[(top // 13 + 2 * (left // 13)) % 5]
        rows.append((f"{top}-{left}", lon, lat, "2023-08-20", labels, split))
    STORE.mkdir(parents=True, exist_ok=True)
    pd.DataFrame(rows, columns=["id", "lon", "lat", "time", "labels", "split"]).to_csv(
        STORE / "samples.csv", index=False
    )
    dataset = {
        "name": "overlapping",
        "samples": STORE / "samples.csv",
        "chip_size": 22,
        "overlap": "allow",
    }
    landsat_bench.run(
        {
            "store": STORE,
            "catalog": DATA / "illinois/items.json",
            "datasets": [dataset],
            "backbones": ["resnet18-imagenet"],
            "max_missing": 0.5,
        }
    )
    arrays = {}
    for split in ("train", "val", "test"):
        features = landsat_bench.load_embeddings(
            STORE, "overlapping", "resnet18-imagenet", split=split
        )
        labels = landsat_bench.load_chips(STORE, "overlapping", split=split)["labels"][
            features.index
        ]
        arrays[f"x_{split}"] = np.ascontiguousarray(features)
        arrays[f"y_{split}"] = np.array(
            [[str(crop) in names for crop in common] for names in labels]
        )
    return arrays


def at_scale() -> dict[str, Any]:
    """Simulated: rectified mixtures with a decaying spectrum, of BigEarthNet-L's ResNet-50 shape."""
    random = np.random.default_rng(0)
    mix = (random.standard_normal((256, 2048)) / np.arange(1, 257)[:, None] ** 0.7 / 8).astype(
        np.float32
    )
    rule = random.standard_normal((256, 19)) / np.arange(1, 257)[:, None] ** 0.5
    arrays = {}
    for split, rows in (("train", 269_695), ("test", 125_866)):
        hidden = random.standard_normal((rows, 256), np.float32)
        features = hidden @ mix
        arrays[f"x_{split}"] = np.maximum(features, 0, out=features)
        arrays[f"y_{split}"] = hidden @ rule + random.logistic(size=(rows, 19)) > np.linspace(
            1, 7, 19
        )
    return arrays


def measure(arrays: dict[str, Any], peer_python: str, folder: Path) -> list[dict[str, Any]]:
    x, y, test, truth = (arrays[name] for name in ("x_train", "y_train", "x_test", "y_test"))
    small = len(x) < 50_000
    rows = []

    def add(name: str, ours: float, theirs: float, note: str) -> None:
        rows.append(
            {
                "Measure": name,
                "Ours, s": ours,
                "Peer, s": theirs,
                "Ratio": theirs / ours,
                "Check": note,
            }
        )
        print(rows[-1], flush=True)

    print(f"{x.shape[0]:,} x {x.shape[1]:,}, {y.shape[1]} labels, {len(test):,} test rows")
    np.savez(folder / "features.npz", **arrays)
    fit, model = median_of(lambda: Newton(x, y, joint=False).fit(1.0))
    reached = objective(x, y, model.weights)
    if small:
        solver = partial(LogisticRegression, solver="sag", max_iter=1000, random_state=0)
        seconds, models = median_of(lambda: [solver().fit(x, label) for label in y.T])
        weights = np.concatenate([np.c_[one.coef_, one.intercept_] for one in models])
        add(
            "Linear probe against SAG",
            fit,
            seconds,
            f"objective {reached:.3f} against {objective(x, y, weights):.3f}",
        )
    print(f"One fit: {fit:.3g} s, converged: {model.converged}", flush=True)
    # On the large set, one fit of the peer's had not ended after three minutes.
    if small and peer_python != "-":
        peer = json.loads(
            timed(
                peer_python,
                Path(__file__).with_name("probes_peer.py"),
                folder / "features.npz",
                ROUNDS,
            ).output
        )
        add(
            "One fit against torchgeo-bench",
            fit,
            peer["fit"],
            f"objective {reached:.3f} against {objective(x, y, np.array(peer['weights'])):.3f}",
        )
        val = Labelled(arrays["x_val"], arrays["y_val"])
        seconds, tuned = median_of(
            lambda: fit_linear(
                Labelled(x, y), val, Evaluation(), MULTI_LABEL, grid=list(PEER_GRID)
            ),
        )
        score = average_precision_score(val.truth, tuned.predict(val.features), average="micro")
        add(
            "Search over its 40 values of C",
            seconds,
            peer["search"],
            f"val mAP {score:.4f} against {peer['val']:.4f}",
        )

    queries = test[:2048]

    def search() -> Any:
        mean = x.mean(axis=0)
        return nearest(x - mean, queries - mean, 5)

    ours, found = median_of(search)
    theirs, expected = median_of(
        lambda: NearestNeighbors(n_neighbors=5, algorithm="brute").fit(x).kneighbors(queries)[1],
    )
    add(
        f"kNN, {len(queries):,} queries",
        ours,
        theirs,
        f"{(np.sort(found) == np.sort(expected)).all(axis=1).mean():.2%} same neighbours",
    )

    scores = model.margins(test)

    def bootstrap() -> Any:
        metrics = Metrics(truth, scores, MULTI_LABEL)
        return metrics.resample(["map_micro"], 1000, 0)

    ours, draws = median_of(bootstrap)
    loops = np.random.default_rng(0).integers(len(test), size=(1000 if small else 40, len(test)))
    theirs, values = median_of(
        lambda: [
            average_precision_score(truth[draw], scores[draw], average="micro") for draw in loops
        ],
    )
    add(
        "1,000 draws of micro mAP",
        ours,
        theirs * 1000 / len(loops),
        f"sd {draws.std():.5f} against {np.std(values):.5f} ({len(loops)} peer draws)",
    )
    return rows


def main(peer_python: str, cases: list[str]) -> None:
    warnings.simplefilter("ignore")
    for case in cases or ("illinois", "scale"):
        with scratch() as folder:
            show(measure({"illinois": illinois, "scale": at_scale}[case](), peer_python, folder))
            if case == "illinois":
                run = timed(*CLI, "score", folder / "features.npz", "--out", folder)
                print(f"`score`: {run.seconds:.1f} s, {run.peak_gb:.2f} GB")


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
