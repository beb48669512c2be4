"""Every fast path against scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from sklearn import metrics as oracle
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler

from landsat_bench.config.schema import Evaluation
from landsat_bench.domain.protocols import TUNED_C, TUNED_K
from landsat_bench.domain.tasks import CLASSIFICATION, MULTI_LABEL
from landsat_bench.probes import knn
from landsat_bench.probes.fit import Labelled, fit_probe
from landsat_bench.probes.metrics import Metrics

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
KINDS = ["plain", "duplicates", "nearly constant", "wide", "uneven", "separable", "few features"]


def features(kind, seed, rows=400):
    random = np.random.default_rng(seed)
    width = {"wide": 500, "few features": 3}.get(kind, 24)
    x = random.standard_normal((rows, width)) @ random.standard_normal((width, width)) / width**0.5
    signal = x @ random.standard_normal((width, 4)) / width**0.5 + random.standard_normal(
        (rows, 4)
    ) * (kind != "separable")
    if kind == "duplicates":
        x = x[random.integers(40, size=rows)]
    elif kind == "nearly constant":
        x[:, ::2] = 50 + 1e-5 * x[:, ::2]
        x[:, 1] = 3
    elif kind == "uneven":
        x = x * np.logspace(-3, 3, width) + 100
    elif kind == "separable":
        x *= 30
    return x.astype(np.float32), signal


def exact(c=1.0):
    return LogisticRegression(alpha=1 / c, solver="newton-cholesky", tol=1e-12, max_iter=1000)


def task_of(multi_label):
    return MULTI_LABEL if multi_label else CLASSIFICATION


def scores(probe, x, truth, multi_label, **options):
    mean = x[:300].mean(axis=0) * (options.get("solver") != "sag")
    fitted = fit_probe(
        probe,
        Labelled(x[:300] - mean, truth[:300]),
        None,
        Evaluation(**options),
        task_of(multi_label),
    )
    return fitted.predict(x[300:] - mean), fitted.settings


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("classes", [2, 4])
def test_the_linear_probe_for_one_label(kind, classes):
    x, signal = features(kind, classes)
    y = signal[:, :classes].argmax(axis=1)
    # The last class is only in the test split.
    ours, settings = scores("linear", x, y[:, None] == np.arange(classes + 1), False)
    expected = exact().fit(x[:300].astype(float), y[:300]).predict_proba(x[300:].astype(float))
    np.testing.assert_allclose(ours, np.c_[expected, np.zeros(100)], atol=2e-3)
    assert settings["converged"]


@pytest.mark.parametrize("kind", KINDS)
def test_the_linear_probe_with_labels_that_never_and_always_occur(kind):
    x, signal = features(kind, 0)
    truth = np.c_[
        signal > [0, 1, -1, 0.5], np.zeros(400, bool), np.ones(400, bool), np.arange(400) == 7
    ]
    ours, settings = scores("linear", x, truth, True)
    expected = (
        OneVsRestClassifier(exact())
        .fit(x[:300].astype(float), truth[:300])
        .predict_proba(x[300:].astype(float))
    )
    np.testing.assert_allclose(ours, expected, atol=2e-3)
    assert settings["converged"]


@pytest.mark.parametrize("kind", ["plain", "uneven"])
def test_sag_is_scikit_learns_own_and_says_whether_it_converged(kind):
    x, signal = features(kind, 0)
    y = signal.argmax(axis=1)
    model = LogisticRegression(solver="sag", max_iter=1000, random_state=0).fit(x[:300], y[:300])
    ours, settings = scores("linear", x, y[:, None] == np.arange(4), False, solver="sag")
    np.testing.assert_allclose(ours, model.predict_proba(x[300:]), atol=1e-5)
    assert settings["converged"] == (kind == "plain")


@pytest.mark.parametrize("kind", [*KINDS, "constant", "grid", "line"])
@pytest.mark.parametrize("k", [1, 5, 50, 5000])
def test_neighbours_are_exact_and_ties_go_to_the_first(kind, k, monkeypatch):
    monkeypatch.setattr(knn, "TRAIN_ROWS", 256)
    monkeypatch.setattr(knn, "QUERY_ROWS", 64)
    x, _ = features("few features" if kind == "grid" else kind, k, rows=900)
    x = {"constant": np.ones_like(x), "grid": np.round(x), "line": 100 + x[:, :1] * x[0]}.get(
        kind, x
    )
    distances = cdist(x[777:].astype(float), x[:777].astype(float), "sqeuclidean")
    np.testing.assert_array_equal(
        knn.nearest(x[:777], x[777:], k), np.argsort(distances, kind="stable")[:, :k]
    )


def test_votes_are_scikit_learns():
    x, signal = features("plain", 0)
    y = signal.argmax(axis=1)
    model = KNeighborsClassifier(5).fit(x[:300], y[:300])
    ours, _ = scores("knn", x, y[:, None] == np.arange(4), False)
    np.testing.assert_allclose(ours, model.predict_proba(x[300:]))
    np.testing.assert_array_equal(ours.argmax(axis=1), model.predict(x[300:]))


def scikit_metrics(truth, values, multi_label, weight=None):
    found = {
        f"map_{mean}": oracle.average_precision_score(
            truth, values, average=mean, sample_weight=weight
        )
        for mean in ("micro", "macro")
    }
    pair = (truth, values > 0.5) if multi_label else (truth.argmax(axis=1), values.argmax(axis=1))
    found["subset_accuracy" if multi_label else "oa"] = oracle.accuracy_score(
        *pair, sample_weight=weight
    )
    for mean in ("macro", "micro")[: 1 + multi_label]:
        rates = oracle.precision_recall_fscore_support(
            *pair, average=mean, sample_weight=weight, zero_division=0
        )
        found |= {
            f"{name}_{mean}": rate
            for name, rate in zip(("precision", "recall", "f1"), rates, strict=False)
        }
    return found


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("multi_label", [False, True])
def test_metrics_plain_and_weighted(seed, multi_label):
    random = np.random.default_rng(seed)
    truth = (
        random.random((200, 6)) < [0.3, 0.5, 0.2, 0.9, 0, 1]
        if multi_label
        else random.integers(4, size=(200, 1)) == np.arange(6)
    )
    values = np.round(
        random.random((200, 6)) * [1, 1, 1, 1, 1, 0.01] + 0.2 * truth, (1, 9)[seed % 2]
    )
    locations = random.permutation(200) // 4
    task = task_of(multi_label)
    metrics = Metrics(truth, values, task, locations)
    for weights in (np.ones(50), random.integers(4, size=50).astype(float)):
        ours = dict(
            zip(task.metrics, metrics.weighted(task.metrics, weights[:, None])[:, 0], strict=True)
        )
        assert ours == pytest.approx(scikit_metrics(truth, values, multi_label, weights[locations]))
    np.testing.assert_allclose(
        metrics.per_class()["ap"], oracle.average_precision_score(truth, values, average=None)
    )


def score(cli, folder, *options, code=0, **arrays):
    np.savez(folder / "model.npz", **arrays)
    reply = cli(
        "score", folder / "model.npz", "--out", folder, "--bootstrap", 50, *options, code=code
    )
    return (
        reply.err
        if code
        else pd.read_csv(folder / "results.csv")
        .set_index(["backbone", "probe", "metric"])
        .sort_index()
    )


def test_score_reads_the_authors_form(cli, tmp_path):
    x, signal = features("plain", 1)
    y = (signal > 0).astype(np.int16)
    rows = score(cli, tmp_path, x_train=x[:300], y_train=y[:300], x_test=x[300:], y_test=y[300:])
    expected = OneVsRestClassifier(exact()).fit(x[:300], y[:300]).predict_proba(x[300:])
    row = rows.loc["model", "linear", "map_micro"]
    assert row["value"] == pytest.approx(
        oracle.average_precision_score(y[300:], expected, average="micro"), abs=1e-4
    )
    assert row["ci_low"] < row["value"] < row["ci_high"]
    assert row["beats_prior"]
    assert not row["collapsed"]

    rows = score(
        cli,
        tmp_path,
        x_train=x[:300] * 0 + 1,
        y_train=y[:300],
        x_test=x[300:] * 0 + 1,
        y_test=y[300:],
    )
    assert rows.loc["model", "linear", "map_micro"][["collapsed", "beats_prior"]].to_list() == [
        True,
        False,
    ]
    assert "†‡" in (tmp_path / "results.md").read_text()


def test_tuned_chooses_on_val_and_never_on_test(cli, tmp_path):
    x, signal = features("uneven", 3, rows=700)
    y, parts = (
        signal.argmax(axis=1),
        {"train": np.s_[:200], "val": np.s_[200:500], "test": np.s_[500:]},
    )
    arrays = {
        f"{name}_{split}": values[rows]
        for split, rows in parts.items()
        for name, values in (("x", x), ("y", y))
    }
    z = StandardScaler().fit(x[:200]).transform(x.astype(float))
    rows = score(cli, tmp_path, "--protocol", "tuned", **arrays)
    changed = score(
        cli,
        tmp_path,
        "--protocol",
        "tuned",
        **arrays | {"x_test": x[500:] * 9, "y_test": y[500:][::-1]},
    )
    for probe, key, grid, make in (
        ("knn", "k", TUNED_K, KNeighborsClassifier),
        ("linear", "c", TUNED_C, exact),
    ):
        row = rows.loc["model", probe, "oa"]
        val = [make(value).fit(z[:200], y[:200]).score(z[200:500], y[200:500]) for value in grid]
        chosen = int(np.argmin(np.abs(np.array(grid) - row[key])))
        assert val[chosen] == pytest.approx(max(val), abs=1.1 / 300)
        assert row["value"] == pytest.approx(
            make(grid[chosen]).fit(z[:200], y[:200]).score(z[500:], y[500:])
        )
        assert changed.loc["model", probe, "oa"][key] == row[key]


@pytest.mark.parametrize(
    ("message", "change"),
    [
        ("NaN or infinity", {"x_test": np.full((4, 2), np.nan)}),
        ("x_test has shape (4, 3)", {"x_test": np.ones((4, 3))}),
        ("needs 3 rows", {"y_train": np.arange(3)}),
        ("one class", {"y_train": np.zeros(4, int)}),
        ("whole numbers", {"y_train": np.arange(4) / 3}),
        ("must be real numbers", {"x_train": np.eye(4, 2) * 1j}),
        ("must be real numbers", {"x_test": np.full((4, 2), "1")}),
        ("numbers over", {"x_test": np.full((4, 2), 1e200)}),
        ("pickle", {"y_train": np.array([{}] * 4)}),
    ],
)
def test_score_refuses_bad_arrays(message, change, cli, tmp_path):
    arrays = {
        "x_train": np.eye(4, 2),
        "y_train": np.arange(4) % 2,
        "x_test": np.eye(4, 2),
        "y_test": np.arange(4) % 2,
    }
    assert message in score(cli, tmp_path, code=2, **arrays | change)


def score_at(cli, folder, x, y, *options):
    arrays = {"x_train": x[:600], "y_train": y[:600], "x_test": x[600:], "y_test": y[600:]}
    return score(cli, folder, *options, **arrays).loc["model"]


def blobs(width=16):
    random = np.random.default_rng(0)
    y = random.choice(4, 900, p=[0.4, 0.3, 0.2, 0.1])
    return random.normal(size=(900, width)) + 2.4 / width**0.5 * random.normal(size=(4, width))[
        y
    ], y


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("scale", "offset"),
    [
        *((10.0**power, 0) for power in (-25, -10, -2, 3, 5, 8, 12, 20)),
        (2, 3e4),
        (1, -1e5),
        (1e20, 1e23),
    ],
)
def test_scales_and_offsets(scale, offset, dtype, cli, tmp_path):
    plain, y = blobs()
    x = (plain * scale + offset).astype(dtype)
    rows = score_at(cli, tmp_path, x, y)
    # scikit-learn gets the same problem at a size that it can solve: scaling features scales C.
    z = (x.astype(float) - offset) / scale
    linear = exact(np.clip(scale**2, 1e-12, 1e12)).fit(z[:600], y[:600])
    neighbours = KNeighborsClassifier().fit(z[:600], y[:600])
    for probe, model in (("linear", linear), ("knn", neighbours)):
        row = rows.loc[probe, "oa"]
        assert row["value"] == pytest.approx(model.score(z[600:], y[600:]))
        assert (row["converged"], row["collapsed"]) == (True, False)


@pytest.mark.parametrize("multi_label", [False, True])
@pytest.mark.parametrize("kind", ["uneven", "one huge", "wide", "wide and uneven", "repeated"])
def test_huge_features_of_other_shapes(kind, multi_label):
    plain, y = blobs(350 if "wide" in kind else 16)
    scales = {
        "uneven": np.logspace(0, 20, 16),
        "one huge": np.r_[1e12, np.ones(15)],
        "wide and uneven": np.r_[np.full(5, 1e8), np.ones(345)],
    }.get(kind, 1e12)
    if kind == "repeated":
        plain = np.tile(plain, 2)
    x, truth = (plain * scales).astype(np.float32), y[:, None] == np.arange(4)
    ours, settings = scores("linear", x[:400], truth[:400], multi_label)
    z = plain * np.minimum(scales, 1e3)
    solver = LogisticRegression(solver="newton-cg", tol=1e-12, max_iter=1000)
    model = OneVsRestClassifier(solver) if multi_label else solver
    expected = model.fit(z[:300], (truth if multi_label else y)[:300]).predict_proba(z[300:400])
    assert settings["converged"]
    # Where the classes separate, the boundary settles while the margins grow with C for ever.
    claims = [task_of(multi_label).decide(both) for both in (ours, expected)]
    assert np.mean(claims[0] == claims[1]) > 0.98
    assert "wide" in kind or np.abs(ours - expected).max() < 0.02


@pytest.mark.parametrize("noise", [0, 1e-7, 1e-5])
def test_a_vector_with_a_little_noise_is_collapsed(noise, cli, tmp_path):
    plain, y = blobs()
    rows = score_at(cli, tmp_path, (1 + noise * plain).astype(np.float32), y)
    assert rows["collapsed"].all()
