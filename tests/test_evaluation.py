"""Evaluation through the whole job: joins, modes, curves, splits and comparisons."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import landsat_bench
from landsat_bench.readers.runs import find_dataset
from landsat_bench.storage.objects import open_store
from support import cover, demo_config, mixed, samples_for


def value(results, backbone="zonal-stats", probe="knn", metric="oa"):
    return (
        results.set_index(["backbone", "probe", "metric"]).sort_index().loc[backbone, probe, metric]
    )


def test_statistics_and_zonal_features_are_numpys(archive, tmp_path):
    landsat_bench.run(demo_config(tmp_path, archive, thermal=True))
    chips = landsat_bench.load_chips(tmp_path / "store", "cover", split="train")
    pixels = np.stack(chips["pixels"]).astype(float)
    store = open_store(str(tmp_path / "store"))
    manifest = find_dataset(store, "cover", "paper", None)[1].load_manifest(store)
    np.testing.assert_allclose(
        [manifest.train_mean, manifest.train_std], [pixels.mean((0, 2, 3)), pixels.std((0, 2, 3))]
    )
    expected = np.hstack(
        [measure(pixels, axis=(2, 3)) for measure in (np.mean, np.std, np.min, np.max)]
    )
    np.testing.assert_allclose(
        landsat_bench.load_embeddings(tmp_path / "store", "cover", "zonal-stats").loc[chips.index],
        expected,
        rtol=1e-6,
    )
    assert (pixels.shape[1], pixels.min()) == (8, 0)


@pytest.mark.parametrize("mode", ["static", "time-series"])
def test_the_dates_of_a_location(mode, archive, tmp_path):
    places = pd.read_csv(archive / "cover.csv").assign(location=lambda table: table["id"])
    dates = [
        places.assign(id=prefix + places["id"], time=time)
        for prefix, time in (("z", "2019-06-15"), ("a", "2019-10-05"))
    ]
    pd.concat([dates[0], dates[1][::2]]).to_csv(tmp_path / "dates.csv", index=False)
    results = landsat_bench.run(
        demo_config(tmp_path, archive, datasets=[cover(archive, samples="dates.csv", mode=mode)])
    )
    features = landsat_bench.load_embeddings(tmp_path / "store", "cover", "zonal-stats")
    if mode == "static":
        features = features[features.index.str.startswith("z")]
    x = features.groupby(features.index.str[1:]).mean().loc[places["id"]].to_numpy()
    train, test = (places["split"] == split for split in ("train", "test"))
    x = StandardScaler().fit(x[train]).transform(x)
    expected = (
        KNeighborsClassifier()
        .fit(x[train], places["label"][train])
        .score(x[test], places["label"][test])
    )
    assert value(results)[["value", "n_test"]].to_list() == pytest.approx([expected, test.sum()])


def test_a_location_in_two_splits_is_refused(archive, cli, tmp_path):
    pd.read_csv(archive / "cover.csv").assign(location="here").to_csv(
        tmp_path / "a.csv", index=False
    )
    config = demo_config(
        tmp_path, archive, datasets=[cover(archive, samples="a.csv", mode="static")]
    )
    assert "'here' differ in `split`" in cli("run", config, code=2).err


def test_label_efficiency_under_the_tuned_protocol(archive, tmp_path):
    config = demo_config(
        tmp_path,
        archive,
        datasets=[cover(archive), mixed(archive)],
        protocol="tuned",
        label_efficiency=True,
        label_seeds=2,
    )
    results = landsat_bench.run(config, out=tmp_path / "out")
    assert set(results["protocol"]) == {"tuned"}
    curves = pd.read_csv(tmp_path / "out/label-efficiency.csv")
    for (dataset, probe), curve in curves.groupby(["dataset", "probe"]):
        assert curve["fraction"].value_counts().to_dict() == {
            0.01: 2,
            0.05: 2,
            0.1: 2,
            0.25: 2,
            1.0: 1,
        }
        whole = value(
            results[results["dataset"] == dataset], probe=probe, metric=curve["metric"].iloc[0]
        )
        assert curve["value"].iloc[-1] == pytest.approx(whole["value"])
        assert curve["value"].iloc[0] < whole["value"]
        np.testing.assert_allclose(curve["n_train"], curve["fraction"] * whole["n_train"], atol=3)


def test_a_spatial_split_keeps_neighbours_together(archive, tmp_path):
    def agreement(table):
        places = table[["lon", "lat"]].to_numpy() * [0.66, 1]
        nearest = (
            KNeighborsClassifier().fit(places, table["split"]).kneighbors(n_neighbors=1)[1][:, 0]
        )
        return (table["split"].to_numpy()[nearest] == table["split"]).mean()

    spatial = samples_for(cover(archive, split="spatial", block_km=4), tmp_path)
    assert spatial["split"].value_counts(normalize=True).to_dict() == pytest.approx(
        {"train": 0.6, "val": 0.2, "test": 0.2}, abs=0.07
    )
    assert agreement(spatial) > 0.85 > 0.6 > agreement(samples_for(cover(archive), tmp_path))


@pytest.mark.parametrize("limit", [6, 50])
def test_a_limit_is_seeded_and_keeps_every_split(limit, archive, tmp_path):
    first, second = (samples_for(cover(archive, limit=limit), tmp_path / name) for name in "ab")
    assert first["id"].equals(second["id"])
    assert (len(first), first["split"].nunique()) == (limit, 3)


def test_compare_reads_the_kept_predictions(archive, cli, tmp_path):
    config = demo_config(tmp_path, archive)
    results = landsat_bench.run(config)
    gap = value(results)["value"] - value(results, "label-prior")["value"]
    line = cli("compare", config, "label-prior", "zonal-stats").out.splitlines()[2]
    assert f"{-100 * gap:+.1f}" in line
    assert "zonal-stats" in line
    assert (
        "Did you mean 'zonal-stats'?" in cli("compare", config, "label-prior", "zonal", code=2).err
    )


@pytest.mark.parametrize(
    "options",
    [
        {"backbones": []},
        {"probes": ["knn"], "bootstrap": 0},
        {"probes": ["linear"], "solver": "sag"},
    ],
)
def test_the_smallest_runs_still_make_a_report(options, archive, cli, tmp_path):
    cli(
        "run",
        demo_config(tmp_path, archive, label_efficiency=True, label_seeds=1, **options),
        "--out",
        tmp_path,
    )
    assert "location-only" in (tmp_path / "report.html").read_text()


def test_equation_1(cli):
    printed = cli("inference-time", "--images-per-second", 500).out
    assert "Landsat (30 m): 1.83 hours" in printed
    assert "Sentinel-2 (10 m): 16.50 hours" in printed


def test_location_only_learns_labels_that_follow_location(archive, tmp_path):
    table = pd.read_csv(archive / "cover.csv")
    table["label"] = np.where(table["lon"] > table["lon"].median(), "east", "west")
    table.to_csv(tmp_path / "a.csv", index=False)
    config = demo_config(
        tmp_path, archive, datasets=[cover(archive, samples="a.csv")], backbones=[]
    )
    results = landsat_bench.run(config)
    lon, lat = np.radians(table[["lon", "lat"]].to_numpy().T)
    x = np.c_[np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)]
    train, test = (table["split"] == split for split in ("train", "test"))
    models = {
        "knn": KNeighborsClassifier(),
        "linear": make_pipeline(StandardScaler(), LogisticRegression(tol=1e-9)),
    }
    for probe, model in models.items():
        expected = model.fit(x[train], table["label"][train]).score(x[test], table["label"][test])
        assert value(results, "location-only", probe)["value"] == pytest.approx(expected, abs=0.008)
        assert expected > 0.9
