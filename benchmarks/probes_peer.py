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


def fit(c: float, **options: float) -> tuple[float, LogisticRegression]:
    started = time.perf_counter()
    model = LogisticRegression(C=c, multi_label=True, random_state=0, device="cpu", **options).fit(
        x, y
    )
    return time.perf_counter() - started, model


# The settings of its own `evaluate_logistic`.
seconds, model = min(
    (fit(1.0, max_iter=4000, tol=1e-6) for _ in range(3 if len(x) < 50_000 else 1)),
    key=lambda run: run[0],
)
reply = {"fit": seconds, "weights": np.c_[model.coef_, model.intercept_].tolist()}

if "x_val" in arrays:
    started, scores = time.perf_counter(), {}
    for c in np.logspace(-6, 4, 40):
        chances = fit(c, max_iter=2000, tol=1e-6)[1].predict_proba(
            torch.from_numpy(arrays["x_val"])
        )
        scores[c] = average_precision_score(arrays["y_val"], chances, average="micro")
    fit(max(scores, key=scores.__getitem__), max_iter=4000, tol=1e-6)
    reply |= {"search": time.perf_counter() - started, "val": max(scores.values())}
print(json.dumps(reply))
