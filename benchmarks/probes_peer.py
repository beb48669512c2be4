"""torchgeo-bench's linear probe, in the peers' own environment."""

import json
import sys
import time

import numpy as np
import torch
from sklearn.metrics import average_precision_score
from torchgeo_bench.linear import LogisticRegression

arrays = np.load(sys.argv[1])
x, y = torch.from_numpy(arrays["x_train"]), torch.from_numpy(arrays["y_train"]).float()


def fit(c: float, max_iter: int) -> LogisticRegression:
    """With the settings of its own `evaluate_logistic`."""
    options = {"multi_label": True, "random_state": 0, "device": "cpu", "tol": 1e-6}
    return LogisticRegression(C=c, max_iter=max_iter, **options).fit(x, y)


def search() -> float:
    scores = {}
    for c in np.logspace(-6, 4, 40):
        chances = fit(c, 2000).predict_proba(torch.from_numpy(arrays["x_val"]))
        scores[c] = average_precision_score(arrays["y_val"], chances, average="micro")
    fit(max(scores, key=scores.__getitem__), 4000)
    return max(scores.values())


times: dict[str, list[float]] = {"fit": [], "search": []}
for _ in range(int(sys.argv[2])):
    started = time.perf_counter()
    model = fit(1.0, 4000)
    fitted = time.perf_counter()
    best = search()
    times["fit"].append(fitted - started)
    times["search"].append(time.perf_counter() - fitted)
reply = {name: np.median(seconds) for name, seconds in times.items()}
print(json.dumps(reply | {"val": best, "weights": np.c_[model.coef_, model.intercept_].tolist()}))
