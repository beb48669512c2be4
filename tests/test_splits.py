"""Overlap, spatial splits, subsets, the static mode, and dates that no scene can have."""

from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest
import shapely

import landsat_bench
from landsat_bench.datasets import LandsatDataset
from landsat_bench.domain.projections import projection
from landsat_bench.errors import InputError
from landsat_bench.prepare import overlap
from support import changed, samples_for, write_config

OWN = {"name": "a", "samples": "a.csv", "chip_size": 22}


def grid(step, count=20, epsg=32632, west=421_000, north=5_379_000):
    """Points `step` pixels apart, with random labels and splits."""
    row, column = np.divmod(np.arange(count**2), count)
    lon, lat = projection(epsg, 4326).transform(west + 30 * step * column, north - 30 * step * row)
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "id": [f"s{number:04}" for number in range(count**2)],
            "lon": lon,
            "lat": lat,
            "time": "2019-06-15",
            "label": random.choice(["a", "b", "c"], count**2),
            "split": random.choice(["train", "val", "test"], count**2, p=[0.6, 0.15, 0.25]),
        }
    )


def config_for(frame, folder, archive=None, dataset=None, **fields):
    frame.to_csv(folder / "a.csv", index=False)
    catalog = archive / "items.json" if archive else "http://127.0.0.1:9"
    return write_config(folder, catalog=catalog, datasets=[OWN | (dataset or {})], **fields)


def common_shares(first, second, epsg):
    """The oracle: for each first chip, the largest share that a second one covers, on a real grid."""

    def squares(frame):
        x, y = projection(4326, epsg).transform(frame["lon"].to_numpy(), frame["lat"].to_numpy())
        return shapely.box(x - 330, y - 330, x + 330, y + 330)

    return (
        shapely.area(shapely.intersection(squares(first)[:, None], squares(second))).max(1) / 660**2
    )


@pytest.mark.parametrize(
    ("epsg", "west", "north"),
    [
        (32632, 421_000, 5_379_000),
        (32633, 600_000, 7_700_000),
        (32719, 300_000, 5_300_000),
        (32660, 828_000, 9_000),
    ],
    ids=["France", "arctic", "southern", "180 degrees"],
)
def test_overlap_is_what_the_real_grid_gives(epsg, west, north, monkeypatch):
    monkeypatch.setattr(overlap, "FIRST_BATCH", 4)
    random = np.random.default_rng(epsg)
    x, y = random.uniform(0, 12_000, (2, 400))
    lon, lat = projection(epsg, 4326).transform(west + x, north - y)
    chips = pd.DataFrame({"lon": lon, "lat": lat, "width": 660.0, "height": 660.0})
    expected = common_shares(chips[:200], chips[200:], epsg)
    found = overlap.partners(chips[:200], chips[200:], overlap.overlap) >= 0
    is_clear = np.abs(expected - overlap.SLIVER) > 0.003
    assert 20 < found.sum() < 180
    np.testing.assert_array_equal(found[is_clear], expected[is_clear] > overlap.SLIVER)
    assert (overlap.partners(chips[:200], chips[200:], overlap.touch) >= 0)[expected > 1e-3].all()


def test_overlap_is_refused_with_its_count_an_example_and_the_fixes(cli, serve, tmp_path):
    frame, server = grid(16), serve(tmp_path)
    config = changed(config_for(frame, tmp_path), catalog=server.url)
    test, train = (frame[frame["split"] == split] for split in ("test", "train"))
    overlapping = test["id"][common_shares(test, train, 32632) > 0.1]
    for command in ("run", "prepare", "stage"):
        error = cli(command, config, code=2).err
        assert f"{len(overlapping)} of {len(test)} `test` chips" in error
        assert all(
            words in error for words in (overlapping.iloc[0], "split: spatial", "overlap: allow")
        )
    assert not server.requests


def test_footprints_overlap_too(cli, tmp_path):
    frame = grid(40)
    frame["geometry"] = shapely.to_wkt(shapely.buffer(shapely.points(frame[["lon", "lat"]]), 0.003))
    cli("prepare", config_for(frame, tmp_path, dataset={"chip_size": None}))
    # One wide train footprint holds many small test ones, none of which is nearest to its centre.
    frame.loc[0, ["split", "geometry"]] = (
        "train",
        shapely.Point(*frame.loc[0, ["lon", "lat"]]).buffer(0.15).wkt,
    )
    assert (
        "overlap"
        in cli("prepare", config_for(frame, tmp_path, dataset={"chip_size": None}), code=2).err
    )


def test_slivers_pass_unmarked_and_a_stray_passes_marked(archive, tmp_path):
    frame = grid(21)
    assert set(landsat_bench.run(config_for(frame, tmp_path, archive))["overlap"]) == {0}
    frame.loc[len(frame)] = ["stray", *frame[frame["split"] == "train"].iloc[0, 1:-1], "test"]
    results = landsat_bench.run(config_for(frame, tmp_path, archive))
    assert set(results["overlap"]) == {1 / results["n_test"][0]}

    # Without a chip, the stray is not scored.
    frame.loc[len(frame) - 1, "time"] = "2015-01-01"
    results = landsat_bench.run(config_for(frame, tmp_path, archive, max_missing=0.1))
    assert set(results["overlap"]) == {0}


@pytest.mark.parametrize(("count", "most"), [(4, 0), (11, 3), (40, 7)])
def test_how_many_strays_are_tolerated(count, most, cli, tmp_path):
    frame = grid(22, count=count)
    for strays, code in ((most, 0), (most + 1, 2)):
        copies = frame[frame["split"] == "train"][:strays].assign(split="test", id=range(strays))
        cli("prepare", config_for(pd.concat([frame, copies]), tmp_path), code=code)


def test_val_counts_only_where_it_is_scored(cli, tmp_path):
    frame = grid(22)
    frame = pd.concat(
        [frame, frame[frame["split"] == "train"].assign(split="val", id=lambda f: f["id"] + "v")]
    )
    cli("prepare", config_for(frame, tmp_path))
    assert (
        "`val` chips overlap"
        in cli("prepare", config_for(frame, tmp_path, protocol="tuned"), code=2).err
    )


def test_allowed_overlap_is_marked_in_every_result_on_every_run(archive, cli, caplog, tmp_path):
    config = config_for(
        grid(11), tmp_path, archive, {"overlap": "allow"}, label_efficiency=True, label_seeds=1
    )
    for out, edition in (
        (tmp_path / "first", "paper"),
        (tmp_path / "again", "paper"),
        (tmp_path / "later", "landsat-9"),
    ):
        caplog.clear()
        printed = cli(
            "run", config, "--out", out, "--edition", edition, "--as-of", "2026-12-20"
        ).out
        assert "overlap a train chip" in caplog.text
        assert printed.count("¶") > 6
        for path in set(out.glob("*.csv")) - {out / "missing.csv", out / "suspect-labels.csv"}:
            assert (pd.read_csv(path)["overlap"] > 0.9).all(), path
        for name in ("report.html", "results.md", "tables/table2.tex", "tables/table3.tex"):
            assert "overlap" in (out / name).read_text()
    assert (tmp_path / "later/drift.csv").exists()
    assert "overlap" in cli("compare", config, "zonal-stats", "label-prior").out
    # A table that was stored under `allow` is no way around the check.
    cli("run", changed(config, datasets=[OWN]), code=2)
    cli("export", config, "--dataset", "a", "--out", tmp_path / "chips", "--no-images")


def test_the_papers_splits_are_kept_and_marked(data, cli, caplog, tmp_path):
    dataset = {
        "name": "eurosat-l",
        "source": data / "eurosat/eurosat.parquet",
        "splits": data / "eurosat/splits",
    }
    samples = samples_for(dataset | {"chip_size": 64}, tmp_path)
    assert samples["split"].value_counts().to_dict() == {"train": 16_200, "val": 5400, "test": 5400}
    cli("prepare", tmp_path / "bench.yaml")
    assert "overlap a train chip" in caplog.text


def years(days, splits):
    places = grid(22, count=6)
    return pd.concat(
        places.assign(
            location=places["id"], id=places["id"] + day, time=day, split=split or places["split"]
        )
        for day, split in zip(days, splits, strict=True)
    )


def test_years_that_the_landsat_9_edition_would_make_one(cli, tmp_path):
    def prepare(frame, dataset, code):
        config = config_for(frame, tmp_path, dataset=dataset)
        cli("prepare", config)
        return cli("prepare", config, "--edition", "landsat-9", code=code).err

    allow, series = {"overlap": "allow"}, {"mode": "time-series"}
    frame = years(
        ["2017-06-15", "2018-06-10", "2019-06-20", "2020-06-25"], ["train"] * 3 + ["test"]
    )
    assert "both would get one image" in prepare(frame, allow, 2)
    assert "both would get one image" in prepare(
        years(["2018-12-28", "2020-01-03"], ["train", "test"]), allow, 2
    )
    prepare(years(["2019-06-15", "2020-10-05"], ["train", "test"]), allow, 0)
    prepare(years(["2019-06-15", "2019-06-20"], ["train", "test"]), allow, 0)

    assert "one image repeated" in prepare(
        years(["2018-06-15", "2019-06-20"], [None] * 2), series, 2
    )
    assert "one image repeated" in prepare(
        years(["2018-01-02", "2018-06-01", "2019-12-30"], [None] * 3), series, 2
    )
    prepare(years(["2018-06-15", "2019-10-05"], [None] * 2), series, 0)
    prepare(years(["2018-06-15", "2019-06-20"], [None] * 2), {"mode": "static"}, 0)


@pytest.mark.parametrize("step", [7, 11, 22])
@pytest.mark.parametrize("seed", range(2))
def test_a_spatial_split_of_a_small_area_shares_no_pixel(step, seed, archive, tmp_path):
    frame = grid(step, count=440 // step).drop(columns="split")
    config = config_for(frame, tmp_path, archive, {"split": "spatial"}, seed=seed, probes=["knn"])
    results = landsat_bench.run(config, out=tmp_path / "out")
    assert "in squares of 3.125 km" in (tmp_path / "out/results.md").read_text()
    assert set(results["overlap"]) == {0}
    chips = landsat_bench.load_chips(tmp_path / "store", "a")
    shares = chips["split"].value_counts() / len(chips)
    assert shares["train"] > 0.25
    assert 0.15 <= shares["test"] <= 0.27
    assert chips["split"].notna().all() == (step == 22)
    corners = {
        name: np.stack(part["transform"])[:, [2, 5]] for name, part in chips.groupby("split")
    }
    for first, second in (("train", "test"), ("train", "val"), ("val", "test")):
        assert np.abs(corners[first][:, None] - corners[second]).max(axis=2).min() >= 660


def test_a_wide_area_keeps_50_km_and_a_given_size_is_never_changed(cli, caplog, tmp_path):
    cli("prepare", config_for(grid(500), tmp_path, dataset={"split": "spatial"}))
    assert "squares of 50 km" in caplog.text
    config = config_for(grid(22, count=4), tmp_path, dataset={"split": "spatial", "block_km": 500})
    assert "Lower `block_km`" in cli("prepare", config, code=2).err


@pytest.mark.parametrize(
    "options", [{"split": "spatial"}, {"limit": 200}, {"split": "spatial", "limit": 200}]
)
def test_one_more_row_moves_nearly_nothing(options, data, tmp_path):
    frame = pd.read_csv(data / "illinois/samples.csv")

    def splits(rows):
        rows.to_csv(tmp_path / "a.csv", index=False)
        return set(samples_for(OWN | options, tmp_path)[["id", "split"]].itertuples(index=False))

    before = splits(frame)
    assert len(before) == options.get("limit", 1524)
    for name, lon, split in (("a", -88.3, "train"), ("r05", -87.5, "test"), ("z", 20, "train")):
        row = frame[:1].assign(id=name, lon=lon, split=split)
        assert len(before - splits(pd.concat([row, frame]))) <= 3


@pytest.mark.parametrize("column", ["label", "labels"])
@pytest.mark.parametrize("limit", [6, 30, 100])
def test_under_a_limit_train_keeps_every_class_that_test_has(column, limit, tmp_path):
    frame, random = grid(22, count=40).drop(columns="label"), np.random.default_rng(limit)
    shares = 0.6 ** np.arange(9)
    names = random.choice(
        list("abcdefghi"), (1600, 1 + (column == "labels")), p=shares / shares.sum()
    )
    frame.assign(**{column: list(map(";".join, names))}).to_csv(tmp_path / "a.csv", index=False)
    chosen = set()
    for seed in range(5):
        samples = samples_for(OWN | {"limit": limit}, tmp_path, seed=seed)
        classes = samples.explode("labels").groupby("split")["labels"].agg(set)
        assert classes["test"] | classes["val"] <= classes["train"]
        assert len(samples) == limit
        assert len(classes["train"]) == 9 or limit == 6
        chosen.add(tuple(samples["id"]))
    assert len(chosen) == 5


def test_static_takes_the_earliest_scored_date_that_has_a_chip(archive, tmp_path):
    # No scene is near 2015, and 2019's first date has no split.
    frame = years(["2015-06-01", "2019-06-01", "2019-06-15", "2019-10-05"], [None] * 4)
    frame.loc[frame["time"] == "2019-06-01", "split"] = None
    results = landsat_bench.run(config_for(frame, tmp_path, archive, {"mode": "static"}))
    sizes = grid(22, count=6)["split"].value_counts()
    assert results[["n_train", "n_test", "n_missing"]].iloc[0].to_list() == [
        sizes["train"],
        sizes["test"],
        0,
    ]
    ids = LandsatDataset(tmp_path / "store", "test", name="a").ids
    assert (len(ids), {name[5:] for name in ids}) == (sizes["test"], {"2019-06-15"})


def test_drift_compares_the_same_dates_where_an_edition_lacks_one(archive, tmp_path):
    frame = years(["2015-06-15", "2019-10-05"], [None] * 2)
    config = config_for(frame, tmp_path, archive, {"mode": "static"})
    paper = landsat_bench.run(config).query("backbone == 'zonal-stats' and metric == 'oa'")
    landsat_bench.run(
        changed(config, edition="landsat-9"), as_of="2026-12-20", out=tmp_path / "out"
    )
    assert pd.read_csv(tmp_path / "out/drift.csv")["paper"].to_list() == pytest.approx(
        paper["value"].to_list()
    )


@pytest.mark.parametrize("column", ["split", "label"])
def test_a_pytorch_dataset_makes_the_check_that_run_makes(column, archive, tmp_path):
    frame = years(["2019-06-15", "2019-10-05"], [None] * 2).reset_index(drop=True)
    frame.loc[[0, 36], column] = ["train", "test"] if column == "split" else ["a", "b"]
    landsat_bench.run(config_for(frame, tmp_path, archive, {"overlap": "allow"}))
    assert len(LandsatDataset(tmp_path / "store", name="a"))
    for mode in ("time-series", "static")[: 1 + (column == "split")]:
        with pytest.raises(InputError, match=f"'s0000' differ in `{column}"):
            LandsatDataset(tmp_path / "store", name="a", mode=mode)


@pytest.mark.parametrize(
    ("time", "options", "message"),
    [
        (date.today() + timedelta(3), [], "in the future"),
        (date.today() + timedelta(3), ["--edition", "landsat-9"], "in the future"),
        ("2012-12-01", [], "before Landsat 8 flew"),
        (
            "2019-06-15",
            ["--edition", "landsat-9", "--as-of", "2021-01-01"],
            "before Landsat 9 flew",
        ),
        ("2019-06-15", ["--edition", "landsat-9", "--as-of", "0001-01-01"], "outside the years"),
        ("2019-06-15", ["--as-of", "9999-12-31"], "outside the years"),
    ],
)
def test_a_date_that_no_scene_can_have(time, options, message, cli, tmp_path):
    frame = grid(22, count=6)
    frame.loc[5, "time"] = str(time)
    config = config_for(frame, tmp_path)
    for _ in range(2):
        assert message in cli("run", config, *options, code=2).err
