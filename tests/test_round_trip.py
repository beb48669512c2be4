"""An export is an input that gives the same chips and scores, wherever it is moved."""

import json
import shutil

import geopandas
import numpy as np
import pandas as pd
import pytest
import shapely

import landsat_bench
from landsat_bench.demo.scene_files import QA_CLEAR, QA_CLOUD
from support import SMALL, acquired, changed, scene, write_config, write_items
from test_catalogs import bundle, download

COMPARED = [
    "location",
    "lon",
    "lat",
    "start",
    "end",
    "split",
    "primary",
    "item_id",
    "product_id",
    "acquired",
    "step",
    "scene_cloud",
    "valid_ratio",
    "cloud_ratio",
    "pixels",
    "transform",
]


def write_samples(folder, kind):
    """With text that a spreadsheet would run, chips over the edge, and one that has no scene."""
    random = np.random.default_rng(0)
    columns, rows = random.uniform(5, 115, (2, 40))
    columns[:2], rows[:2] = (4.2, 900), 60
    lon, lat = SMALL.lon_lat(columns, rows)
    table = pd.DataFrame(
        {
            "id": [f"=s({row})" if row % 2 else f"{row:03}" for row in range(40)],
            "lon": lon,
            "lat": lat,
        }
    )
    table["time"] = random.choice(["2019-06-14", "2019-07", "2019-06-01/2019-06-20"], 40)
    table["split"] = np.resize(["train", "train", "train", "test", "test", "val", "", "train"], 40)
    dataset = {"name": "a", "samples": "a.csv", "chip_size": 10, "overlap": "allow"}
    if kind == "several":
        table["labels"] = random.choice(["", "=a()", "=a();b, c", '["b, c", "d;e"]'], 40)
    else:
        table["label"] = random.choice(["=a()", "b, c", "007"], 40)
    if kind == "static":
        table = table.assign(location=[f"@p({row % 32})" for row in range(40)])
        dataset["mode"] = "static"
    if kind == "footprints":
        shapes = shapely.buffer(shapely.points(lon, lat), random.uniform(0.001, 0.002, 40))
        geopandas.GeoDataFrame(
            table.drop(columns=["lon", "lat"]), geometry=shapes, crs=4326
        ).to_file(folder / "a.gpkg")
        return dataset | {"samples": "a.gpkg", "chip_size": None}
    table.to_csv(folder / "a.csv", index=False)
    return dataset


SLOWER = ["several", "static", "footprints", "cloud", "bundle", "remote", "gone"]


@pytest.mark.parametrize(
    "kind", ["one", *(pytest.param(kind, marks=pytest.mark.long) for kind in SLOWER)]
)
def test_a_moved_export_gives_the_same_chips_and_scores(kind, serve, cli, tmp_path):
    home = tmp_path / "home"
    cloudy = np.where(np.arange(120) > 80, QA_CLOUD, QA_CLEAR)
    items = [
        scene(home, "A/../=", place=SMALL, fill=np.s_[:40], qa=cloudy),
        scene(home, "B", "2019-07-05", place=SMALL),
    ]
    fields = {
        "catalog": write_items(home, items),
        "max_missing": 0.5,
        "datasets": [dataset := write_samples(home, kind)],
    }
    if kind == "cloud":
        fields["max_chip_cloud"] = 0.1
    elif kind == "remote":
        fields["catalog"] = serve(home).url
    elif kind == "bundle":
        (home / "orders").mkdir()
        bundle(download(home, qa=None), home / "orders/a.tar")
        fields["catalog"] = "orders"
    config = write_config(home, **fields)
    expected, chips = landsat_bench.run(config), landsat_bench.load_chips(home / "store", "a")
    if kind == "gone":
        shutil.rmtree(home / "scenes")
        chips["cloud_ratio"] = np.nan
    cli("export", config, "--dataset", "a", "--out", home / "out")
    moved = shutil.move(home / "out", tmp_path / "moved")
    if kind != "remote":
        shutil.rmtree(home)

    assert str(tmp_path) not in (moved / "items.json").read_text()
    again = write_config(
        moved,
        **fields | {"catalog": "items.json", "datasets": [dataset | {"samples": "samples.csv"}]},
    )
    pd.testing.assert_frame_equal(landsat_bench.run(again), expected)
    pd.testing.assert_frame_equal(
        landsat_bench.load_chips(moved / "store", "a")[COMPARED], chips[COMPARED], rtol=1e-12
    )


def test_an_exports_scenes_give_no_chips_of_another_size(local, cli, tmp_path):
    cli("export", local, "--dataset", "points", "--out", tmp_path / "out")
    [dataset] = json.loads(local.read_text())["datasets"]
    chips = acquired(changed(local, catalog="out", datasets=[dataset | {"chip_size": 21}]))
    assert chips["passed_over"].str.contains("only an export's chips").all()


def test_without_images_the_export_moves_with_its_imagery(local, cli, tmp_path):
    expected = acquired(local)
    cli("export", local, "--dataset", "points", "--out", tmp_path / "out", "--no-images")
    for name in ("out", "scenes"):
        shutil.move(tmp_path / name, tmp_path / "moved" / name)
    chips = acquired(changed(local, catalog="moved/out/items.json", store="other"))
    np.testing.assert_array_equal(np.stack(chips["pixels"]), np.stack(expected["pixels"]))
