"""The files behind the report, against scikit-learn and the stored chips."""

import json
from collections import Counter

import geopandas
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from scipy.spatial.distance import cdist
from sklearn import metrics
from sklearn.decomposition import PCA
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import MultiLabelBinarizer, StandardScaler

import landsat_bench
from landsat_bench.domain.bands import SR_BANDS
from landsat_bench.domain.label_cells import join_names, split_names
from landsat_bench.domain.pictures import true_colour
from landsat_bench.domain.tasks import CLASSIFICATION
from landsat_bench.probes.projection import principal_plane
from landsat_bench.probes.suspects import MOST_CHECKED, suspects
from support import RED, changed, cover, demo_config, mixed, read_csv

KEYS = ["dataset", "backbone", "probe"]
BACKBONES = ["zonal-stats", RED, RED | {"name": "most", "bands": SR_BANDS[1:]}]


@pytest.fixture(scope="module")
def job(archive, tmp_path_factory):
    """The config, its results folder, and the ids that were given a wrong label."""
    folder = tmp_path_factory.mktemp("files")
    table = pd.read_csv(archive / "cover.csv")
    spoilt = table.query("split == 'train' and label == 'forest'").index[::10][:4]
    table.loc[spoilt, "label"] = "water"
    table.loc[table.index.difference(spoilt)[::15], "time"] = "2015-01-01"
    table.loc[table.index.difference(spoilt)[1::3], "time"] = "2019-07-10"
    table.to_csv(folder / "cover.csv", index=False)
    datasets = [cover(archive, samples="cover.csv"), mixed(archive)]
    config = demo_config(
        folder, archive, datasets=datasets, backbones=BACKBONES, max_missing=0.2, bootstrap=200
    )
    landsat_bench.run(config, out=folder / "out")
    return config, folder / "out", set(table["id"][spoilt])


def scikit_score(rows, classes, metric):
    truth, said = (
        MultiLabelBinarizer(classes=classes).fit_transform(
            [set(cell.split(";")) - {""} for cell in rows[key]]
        )
        for key in ("truth", "predicted")
    )
    if metric == "map_micro":
        return metrics.average_precision_score(truth, np.stack(rows["scores"]), average="micro")
    return metrics.accuracy_score(truth, said)


def test_predictions_are_points_that_give_every_score_and_its_breakdown(job):
    config, out, _ = job
    predictions = geopandas.read_parquet(out / "predictions.parquet")
    assert (
        " ".join(predictions)
        == "dataset backbone probe id location truth predicted confidence scores geometry"
    )
    assert predictions.crs.is_geographic
    classes = json.loads(pq.read_schema(out / "predictions.parquet").metadata[b"landsat_bench"])[
        "classes"
    ]
    results = read_csv(out / "results.csv").query("headline").set_index(KEYS)
    breakdown = read_csv(out / "breakdown.csv").groupby([*KEYS, "by"])
    chips = {name: landsat_bench.load_chips(config.parent / "store", name) for name in classes}
    assert predictions.groupby(KEYS).ngroups == len(results) == 20
    for whose, rows in predictions.groupby(KEYS):
        own, row = chips[whose[0]].loc[rows["id"]], results.loc[whose]
        np.testing.assert_array_equal(rows.get_coordinates(), own[["lon", "lat"]])
        assert rows["truth"].tolist() == own["labels"].str.join(";").tolist()
        assert scikit_score(rows, classes[whose[0]], row.metric) == pytest.approx(row.value)
        for by, sizes, tops in (
            ("cloud", own["cloud_ratio"], [0, 0.05, 0.2, 1]),
            ("days from the target", own["days_from_target"].abs(), [7, 15, 30, 90, 999]),
        ):
            parts = [
                part
                for _, part in rows.groupby(pd.cut(sizes.to_numpy(), [-1, *tops]), observed=True)
            ]
            expected = [
                (len(part), scikit_score(part, classes[whose[0]], row.metric)) for part in parts
            ]
            np.testing.assert_allclose(
                breakdown.get_group((*whose, by))[["n_test", "value"]], expected
            )
    assert breakdown.size().groupby("by").max().min() > 1


def test_standings_follow_from_the_scores_and_the_pairs(job):
    _, out, _ = job
    results, pairs = (
        read_csv(out / "results.csv").query("headline"),
        read_csv(out / "comparisons.csv"),
    )
    assert " ".join(pairs).startswith("dataset probe first second difference ci_low ci_high p ")
    for contest, rows in results.groupby(["dataset", "probe"]):
        rows, own = (
            rows.set_index("backbone"),
            pairs.groupby(["dataset", "probe"]).get_group(contest),
        )
        value = rows["value"]
        assert (
            len({frozenset(pair) for pair in own[["first", "second"]].to_numpy()}) == len(own) == 10
        )
        np.testing.assert_allclose(
            own["difference"], value[own["first"]].to_numpy() - value[own["second"]]
        )
        assert (own["difference"] >= 0).all() and (own["p_adjusted"] >= own["p"]).all()
        assert rows["best"].tolist() == (value == value.max()).tolist()
        near = own[own["first"].isin(rows.index[rows["best"]]) & (own["p_adjusted"] >= 0.05)]
        assert set(rows.query("tied_with_best").index) == set(near["second"]) - set(
            rows.query("best").index
        )
        assert rows["beats_zonal"].tolist() == (value > value["zonal-stats"]).tolist()
        assert rows["beats_location"].tolist() == (value > value["location-only"]).tolist()
    ranks = results.groupby(["dataset", "probe"])["value"].rank(ascending=False)
    np.testing.assert_allclose(
        results["mean_rank"],
        ranks.groupby([results["backbone"], results["probe"]]).transform("mean"),
    )
    assert set(results["tied_with_best"]) == {True, False}
    text = (out / "results.md").read_text()
    assert f"{results['squares'].iloc[0]} squares of {results['square_km'].iloc[0]:g} km" in text
    assert [line.count("↓") for line in text.splitlines() if line.startswith("| red ")] == [4, 0]


def test_compare_gives_the_rows_of_comparisons_csv_in_any_metric(job, cli, tmp_path):
    config, _, _ = job
    settings = json.loads(config.read_text()) | {"metric": "f1_macro", "seed": 0}
    (other := config.with_name("f1.yaml")).write_text(json.dumps(settings))
    results = landsat_bench.run(other, out=tmp_path)
    assert set(results.query("headline")["metric"]) == {"f1_macro"}
    np.testing.assert_allclose(results["value"], read_csv(job[1] / "results.csv")["value"])
    table = pd.read_parquet(tmp_path / "tables/table2.parquet")
    assert (
        table["cover kNN"].tolist()
        == results.query("headline and dataset == 'cover' and probe == 'knn'")["value"].tolist()
    )
    for target, folder, title in (
        (other, tmp_path, "macro F1"),
        (config, job[1], "overall accuracy"),
    ):
        lines = cli("compare", target, "zonal-stats", "red").out.splitlines()[2:6]
        pairs = read_csv(folder / "comparisons.csv").query(
            "first == 'zonal-stats' and second == 'red'"
        )
        assert title in lines[0]
        for line, pair in zip(lines, pairs.itertuples(), strict=True):
            assert [cell.strip() for cell in line.split("|")[6:9]] == [
                f"{100 * pair.difference:+.1f}",
                f"{100 * pair.ci_low:.1f} to {100 * pair.ci_high:.1f}",
                f"{pair.p:.3f}",
            ]
    assert (
        "macro recall"
        in cli("compare", config, "zonal-stats", "red", "--metric", "recall_macro").out
    )
    assert (
        "Choose from: oa"
        in cli("compare", config, "zonal-stats", "red", "--metric", "f1", code=2).err
    )


@pytest.mark.long
def test_a_metric_counts_for_the_tasks_that_have_it_in_curves_and_drift(archive, tmp_path):
    datasets = [cover(archive, limit=150), mixed(archive, limit=150)]
    config = demo_config(
        tmp_path, archive, datasets=datasets, probes=["knn"], label_efficiency=True, label_seeds=1
    )
    landsat_bench.run(config)
    paper = landsat_bench.run(changed(config, metric="f1_micro")).query(
        "headline and backbone == 'zonal-stats'"
    )
    landsat_bench.run(
        changed(config, edition="landsat-9"), as_of="2026-12-20", out=tmp_path / "out"
    )
    for name in ("label-efficiency", "drift"):
        rows = read_csv(tmp_path / f"out/{name}.csv")
        assert set(rows["dataset"] + " " + rows["metric"]) == {"cover oa", "mixed f1_micro"}
    np.testing.assert_allclose(rows["paper"], paper["value"])


def test_without_draws_nothing_promises_an_interval(local, cli, tmp_path):
    cli("run", changed(local, bootstrap=0), "--out", tmp_path / "out")
    page = (tmp_path / "out/report.html").read_text().partition('<script id="report-data"')[0]
    texts = [(tmp_path / "out" / name).read_text() for name in ("results.md", "tables/table2.tex")]
    assert not [text for text in (page, *texts) if "nterval" in text or "≈" in text]
    assert read_csv(tmp_path / "out/comparisons.csv")["p"].isna().all()
    assert " to " in cli("compare", local, "zonal-stats", "label-prior").out.splitlines()[2]


def test_every_missing_sample_is_listed_and_counted(job):
    config, out, _ = job
    table, missing = pd.read_csv(config.parent / "cover.csv"), read_csv(out / "missing.csv")
    expected = table.query("time == '2015-01-01'")[["id", "split", "label"]]
    assert missing[["id", "split", "label"]].to_numpy().tolist() == expected.to_numpy().tolist()
    assert len(missing) > 20
    page = (out / "report.html").read_text()
    for label, rows in expected.groupby("label"):
        counts = [(rows["split"] == split).sum() for split in ("train", "val", "test")]
        cells = (label, missing["reason"][0], *counts, len(rows))
        assert "".join(f"<td>{cell}</td>" for cell in cells) in page


def test_the_cloudiest_chips_are_found_and_keep_their_detail(job):
    _, out, _ = job
    chips = geopandas.read_parquet(out / "chips.parquet").query("dataset == 'cover'")
    worst = chips.loc[chips["cloud_ratio"].idxmax()]
    assert (
        f"{100 * worst.cloud_ratio:.1f}% cloud<br><small>{worst.id}<"
        in (out / "report.html").read_text()
    )

    cloud = np.random.default_rng(0).normal(30_000, 400, (7, 22, 22)).astype(np.uint16)
    cloud[:, :2] = 0
    picture = true_colour(cloud, SR_BANDS)
    assert picture[2:].std() > 20 and (picture == 255).mean() < 0.02 and not picture[:2].any()


def test_suspects_are_the_labels_that_most_models_neighbours_contradict(job):
    config, out, spoilt = job
    store, objections = config.parent / "store", Counter()
    labels = landsat_bench.load_chips(store, "cover")["labels"].str[0]
    for backbone in ("zonal-stats", "red", "most"):
        train = landsat_bench.load_embeddings(store, "cover", backbone, split="train")
        distances = cdist(*[StandardScaler().fit_transform(train.astype(float))] * 2)
        np.fill_diagonal(distances, np.inf)
        for name, row in zip(train.index, distances, strict=True):
            neighbours = train.index[np.argsort(row, kind="stable")[:5]]
            [(said, count)] = Counter(labels[neighbours]).most_common(1)
            objections[name, labels[name], said] += count >= 4 and said != labels[name]
    listed = read_csv(out / "suspect-labels.csv").query("dataset == 'cover'")
    assert listed.set_index(["id", "label", "suggested"])["models"].to_dict() == {
        key: models for key, models in objections.items() if models >= 2
    }
    # The fourth spoilt chip does not look like forest either.
    assert listed["id"].isin(spoilt).sum() == 3 and listed["id"].iloc[0] in spoilt


@pytest.mark.parametrize("rows", [600, 6 * MOST_CHECKED])
def test_suspects_are_found_in_large_splits_and_among_repeated_dates(rows):
    random = np.random.default_rng(0)
    locations = np.arange(rows) // 3
    labels = random.integers(8, size=rows // 3)
    features = (
        3 * random.standard_normal((8, 24))[labels] + random.standard_normal((rows // 3, 24))
    )[locations]
    features += 0.01 * random.standard_normal(features.shape)
    spoilt = random.permutation(rows // 3)[:10]
    labels[spoilt] = (labels[spoilt] + 1) % 8
    found = suspects(
        features.astype(np.float32),
        labels[locations, None] == np.arange(8),
        locations,
        CLASSIFICATION,
    )
    # Two wrong labels side by side may vouch for each other.
    assert set(locations[found["row"]]) <= set(spoilt)
    assert len(found) >= 3 * 9


def test_the_neighbours_of_a_mistake_are_scikit_learns(job):
    config, out, _ = job
    train, test = (
        landsat_bench.load_embeddings(config.parent / "store", "cover", "red", split=split)
        for split in ("train", "test")
    )
    scaler = StandardScaler().fit(train)
    search = NearestNeighbors(n_neighbors=3).fit(scaler.transform(train))
    views = json.loads((out / "report-data.json").read_text())[0]["views"]
    mistakes = [
        mistake for view in views if view["backbone"] == "red" for mistake in view["mistakes"]
    ]
    assert mistakes
    for mistake in mistakes:
        query = scaler.transform(test.loc[[mistake["id"]]])
        # Chips that are all cloud tie, so distances are compared, and not ids.
        np.testing.assert_allclose(
            cdist(query, scaler.transform(train.loc[mistake["neighbours"]])),
            search.kneighbors(query)[0],
            atol=1e-4,
        )


def test_the_plane_is_the_principal_one_and_no_outlier_takes_it_over():
    features = np.random.default_rng(0).standard_normal((300, 20)) * np.r_[9, 5, np.ones(18)]
    expected = PCA(2).fit_transform(features)
    features[0, -1] = 1e6
    plane = principal_plane(features)
    assert all(
        abs(np.corrcoef(plane[1:, axis], expected[1:, axis])[0, 1]) > 0.98 for axis in (0, 1)
    )
    for degenerate in (np.ones((5, 3)), np.ones((1, 3)), np.arange(4.0)[:, None]):
        assert (principal_plane(degenerate)[:, 1] == 0.5).all()


@pytest.mark.parametrize(
    "names", [[], ["a"], ["a, b", "c"], ["a;b", "c"], ["[a", "b]"], ["[x]"], ['"森;']]
)
def test_any_labels_survive_their_cell(names):
    assert split_names(join_names(names)) == names
