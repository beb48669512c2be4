"""Real Landsat 8 and real crop labels, against figures from plain rasterio, timm and scikit-learn."""

import json
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
import rasterio
import requests
from rasterio.warp import transform
from rasterio.windows import Window

import landsat_bench
from servers import free_ports, wait_for
from support import (
    assert_illinois_scores,
    illinois,
    listing,
    own_figures,
    program,
    write_config,
    write_items,
)

BACKBONES = ["zonal-stats", "resnet18-imagenet"]
pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def job(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("illinois")
    config = write_config(
        folder, catalog=data / "illinois/items.json", datasets=illinois(data), backbones=BACKBONES
    )
    return config, landsat_bench.run(config)


def test_scores_and_pixels_are_the_expected_ones(data, job):
    config, results = job
    assert_illinois_scores(data, results, BACKBONES)
    chips = landsat_bench.load_chips(config.parent / "store", "single")
    expected = json.loads((data / "illinois/expected.json").read_text())
    assert len(chips) == expected["samples"]
    assert (
        sum(int(pixels.sum(dtype=np.int64)) for pixels in chips["pixels"]) == expected["pixel_sum"]
    )


def test_the_folder_and_the_crop_map_alone(data, tmp_path):
    folder = tmp_path / "downloads"
    shutil.copytree(data / "illinois", folder, ignore=shutil.ignore_patterns("*.json", "*.csv"))
    classes = json.loads((data / "illinois/expected-tasks.json").read_text())["segmentation"][
        "classes"
    ]
    drawn = {
        "name": "drawn",
        "labels_from": folder / "cdl_2023.tif",
        "classes": classes,
        "time": "2023-08",
    }
    given = [
        dataset | {"labels_from": drawn["labels_from"], "classes": classes, "task": task}
        for dataset, task in zip(illinois(data), ("classification", "multi-label"), strict=True)
    ]
    results = landsat_bench.run(write_config(tmp_path, catalog=folder, datasets=[drawn, *given]))
    assert_illinois_scores(data, results, ["zonal-stats"])
    best = results.query("dataset == 'drawn' and headline and backbone == 'zonal-stats'")
    assert (best["value"].min() > 0.75, best["n_test"].min() > 200, best["n_missing"].max()) == (
        True,
        True,
        0,
    )


def test_a_second_run_makes_nothing_again(job, cli, tmp_path):
    config, results = job
    before = listing(config.parent / "store")
    printed = cli("run", config, "--out", tmp_path).out
    changed = dict(listing(config.parent / "store").items() - before.items())
    assert all(name.startswith(("plans/", "steps/", "runs/")) for name in changed)
    assert (tmp_path / "results.md").read_text() in printed
    np.testing.assert_allclose(pd.read_csv(tmp_path / "results.csv")["value"], results["value"])


def test_s3_and_a_real_stac_api_give_the_same_results(data, job, s3, serve, tmp_path):
    files = serve(data / "illinois")
    [item] = json.loads((data / "illinois/items.json").read_text())["features"]
    for asset in item["assets"].values():
        asset["href"] = files.url + asset["href"][1:]
    [port] = free_ports(1)
    url = f"http://127.0.0.1:{port}"
    command = [
        program("rustac"),
        "serve",
        "--create-collections",
        "--addr",
        url[7:],
        write_items(tmp_path, [item]),
    ]
    with subprocess.Popen(command) as api:
        try:
            wait_for(lambda: requests.get(url, timeout=5).ok, requests.ConnectionError)
            results = landsat_bench.run(
                write_config(tmp_path, store=s3, catalog=url, datasets=illinois(data))
            )
        finally:
            api.kill()
    local = job[1][job[1]["backbone"] != "resnet18-imagenet"]
    pd.testing.assert_frame_equal(own_figures(results), own_figures(local))
    assert not files.repeated_ranges()


def test_every_exported_chip_is_rasterios_window(data, job, cli, tmp_path):
    cli("export", job[0], "--dataset", "single", "--out", tmp_path)
    bands = []
    for path in sorted((data / "illinois").glob("*_SR_B?.TIF")):
        with rasterio.open(path) as scene:
            bands.append(scene.read(1))
    samples = pd.read_csv(data / "illinois/samples.csv")
    for sample_id, x, y in zip(
        samples["id"], *transform(4326, scene.crs, samples["lon"], samples["lat"]), strict=True
    ):
        column, row = ~scene.transform @ (x, y)
        window = Window(round(column - 11), round(row - 11), 22, 22)
        with rasterio.open(tmp_path / f"{sample_id}.tif") as chip:
            np.testing.assert_array_equal(chip.read(), [band[window.toslices()] for band in bands])
            assert chip.transform == rasterio.windows.transform(window, scene.transform)
            assert chip.crs == scene.crs
            assert chip.tags()["product_id"] == "LC08_L2SP_023032_20230831_20230911_02_T1"
    table = pd.read_csv(tmp_path / "samples.csv")
    assert set(table["status"]) == {"ok"}
    assert table["cloud_ratio"].isna().all()
