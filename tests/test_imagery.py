"""Imagery that opens well and is not what it seems, and the pixels that reach a model."""

from dataclasses import replace

import numpy as np
import pytest
import rasterio
import torch
from torchvision.transforms.functional import resize

import landsat_bench
from landsat_bench.datasets import LandsatDataset
from landsat_bench.demo.scene_files import Place
from landsat_bench.domain.bands import ALL_BANDS
from landsat_bench.domain.scenes import SIMULATED
from landsat_bench.errors import InputError
from landsat_bench.readers import statistics
from support import (
    SMALL,
    acquired,
    demo_config,
    edit_band,
    points,
    scene,
    write_config,
    write_items,
    write_points,
)


def declare(**facts):
    return lambda item, _: item["assets"]["nir08"].update({"raster:bands": [facts]})


def retag(**attributes):
    def change(_, folder):
        for path in folder.glob("SR_*.TIF"):
            with rasterio.open(path, "r+") as band:
                for name, value in attributes.items():
                    setattr(band, name, value)

    return change


OTHER_PRODUCTS = {
    "it is Level-1": lambda item, _: item["properties"].update({"landsat:correction": "L1TP"}),
    "it is Level-1,": lambda item, _: item.update(id="LC08_L1TP_195026_20190615_02_T1"),
    "from Collection 1": lambda item, _: item["properties"].update(
        {"landsat:collection_number": "01"}
    ),
    "from landsat-c2-l1": lambda item, _: item.update(collection="landsat-c2-l1"),
    "from landsat-c2l1": lambda item, _: item.update(collection="landsat-c2l1"),
    "SR_B5 is int16": declare(data_type="int16"),
    "SR_B5 has pixels of 60 m": declare(spatial_resolution=60),
    "SR_B5 has the scale 0.0001": declare(scale=1e-4),
    "the offset -0.1": declare(scale=2e-5, offset=-0.1),
    "SR_B4 has the scale 0.0001": lambda item, _: item["assets"]["red"].update(
        {"raster:scale": 1e-4}
    ),
    "SR_B1 has pixels of 60 m": retag(
        transform=rasterio.Affine(60, 0, SMALL.west, 0, -60, SMALL.north)
    ),
    "SR_B1 has the scale 0.0001": retag(scales=[1e-4]),
    "SR_B1 has 65535 for fill": retag(nodata=65535),
}


@pytest.mark.parametrize("objection", OTHER_PRODUCTS)
def test_another_product_never_wins(objection, cli, tmp_path):
    other, right = (scene(tmp_path, name, place=SMALL) for name in ("A", "right"))
    OTHER_PRODUCTS[objection](other, tmp_path / "scenes/A")
    declare(scale=2.75e-5, offset=-0.2, data_type="uint16", spatial_resolution=30)(right, None)
    right["assets"]["red"]["raster:bands"] = [{"scale": 2.75e-5}]
    retag(scales=[2.75e-5], offsets=[-0.2], nodata=0)(right, tmp_path / "scenes/right")
    config = write_config(
        tmp_path, catalog=write_items(tmp_path, [other, right]), datasets=[points(tmp_path)]
    )
    chips = acquired(config)
    assert set(chips["item_id"]) == {"right"}
    assert chips["passed_over"].str.contains(objection).all()
    write_items(tmp_path, [other])
    assert objection in cli("run", config, code=2).err


def test_reflectance_times_10000_that_declares_nothing(cli, tmp_path):
    item = scene(tmp_path, "A", place=SMALL)
    del item["properties"][SIMULATED]
    config = write_config(
        tmp_path, catalog=write_items(tmp_path, [item]), datasets=[points(tmp_path)]
    )
    cli("run", config)
    for path in (tmp_path / "scenes/A").glob("SR_*.TIF"):
        edit_band(path, lambda band: np.maximum(band * 0.275 - 2000, 1).astype(np.uint16))
    assert "reflectance x 10,000" in cli("run", config, code=2).err


def test_the_thermal_band_must_be_valid_on_its_own(tmp_path):
    items = [scene(tmp_path, name, place=SMALL, bands=ALL_BANDS) for name in "AB"]
    columns = np.arange(SMALL.side)
    edit_band(tmp_path / "scenes/A/ST_B10.TIF", lambda band: band * (columns >= 52))
    for band in ALL_BANDS[:-1]:
        edit_band(tmp_path / f"scenes/A/{band}.TIF", lambda band: band * (columns < 90))
    dataset = write_points(tmp_path, *SMALL.lon_lat([20, 55, 60, 75, 105], 60))
    config = write_config(
        tmp_path, catalog=write_items(tmp_path, items), datasets=[dataset], thermal=True
    )
    chips = acquired(config)
    assert chips["item_id"].to_list() == ["B", "B", "A", "A", "B"]
    assert chips["valid_ratio"].to_list() == [1, 1, 0.9, 1, 1]
    assert chips["passed_over"].iloc[[0, 4]].to_list() == [
        "A: ST_B10 is under 80% valid",
        "A: under 80% valid",
    ]


@pytest.mark.parametrize("kind", ["file", "api"])
def test_a_sample_without_a_candidate_gets_the_real_reason(kind, serve, tmp_path):
    places = [replace(SMALL, west=SMALL.west + 6000 * number) for number in range(6)]
    items = [
        scene(tmp_path, "fine", place=places[0]),
        scene(tmp_path, "old", "2016-06-15", place=places[1]),
        scene(tmp_path, "other", place=places[2], platform="landsat-7"),
        scene(tmp_path, "unknown", cloud=None, place=places[3]),
        scene(tmp_path, "cloudy", cloud=70, place=places[4]),
        scene(tmp_path, "beside", place=places[4], platform="landsat-9"),
    ]
    catalog = write_items(tmp_path, items)
    dataset = write_points(tmp_path, *np.transpose([place.lon_lat(60, 60) for place in places]))
    config = write_config(
        tmp_path, catalog=serve(tmp_path).url if kind == "api" else catalog, datasets=[dataset]
    )
    nowhere = "its place" if kind == "file" else "within 360 days"
    expected = ["within 360 days", "another platform", "eo:cloud_cover", "too cloudy", nowhere]
    for reason, words in zip(acquired(config)["reason"][1:], expected, strict=True):
        assert words in reason
    # A scene that is no candidate still changes the reason.
    write_items(tmp_path, [*items, scene(tmp_path, "added", cloud=90, place=places[5])])
    assert "too cloudy" in acquired(config)["reason"].iloc[-1]


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """Chips of 460 px, and a model whose features show how fine its input is."""
    folder, place = tmp_path_factory.mktemp("large"), Place(32632, 420_015, 5_380_005, 940)
    (folder / "model.py").write_text(
        "from torch import nn\n"
        "class Roughness(nn.Module):\n"
        "    def forward(self, images): return images.diff().abs().mean(dim=(2, 3))\n"
    )
    dataset = write_points(folder, *place.lon_lat([235, 705] * 2, [235, 235, 705, 705]))
    backbones = [
        {
            "name": f"at-{side}",
            "factory": "model.py:Roughness",
            "scaling": "none",
            "input_size": side,
        }
        for side in (224, 256, 460)
    ]
    catalog = write_items(folder, [scene(folder, "A", place=place)])
    landsat_bench.run(
        write_config(
            folder, catalog=catalog, datasets=[dataset | {"chip_size": 460}], backbones=backbones
        )
    )
    return folder / "store"


@pytest.mark.parametrize("side", [224, 256, 460])
def test_a_wide_input_gets_the_real_pixels(side, large):
    chips = landsat_bench.load_chips(large, "points")["pixels"]
    images = resize(torch.tensor(np.stack(chips).astype(np.float32)), [side, side])
    features = landsat_bench.load_embeddings(large, "points", f"at-{side}")
    np.testing.assert_allclose(features, images.diff().abs().mean(dim=(2, 3)), rtol=1e-4)


def assert_statistics_describe_the_pixels(store, name, tolerance=1e-4, **options):
    train, test = (
        LandsatDataset(store, split, name=name, **options) for split in ("train", "test")
    )
    images = torch.stack([sample["image"] for sample in train]).double()
    np.testing.assert_allclose(test.mean, images.mean(dim=(0, 2, 3)), rtol=tolerance)
    np.testing.assert_allclose(test.std, images.std(dim=(0, 2, 3), correction=0), rtol=tolerance)


@pytest.mark.parametrize("options", [{}, {"size": 100, "bands": ["SR_B5", "SR_B2"]}])
def test_a_datasets_statistics_describe_its_large_chips(options, large):
    assert_statistics_describe_the_pixels(large, "points", **options)


def test_a_datasets_statistics_follow_its_size_also_from_a_sample(archive, monkeypatch, tmp_path):
    landsat_bench.run(demo_config(tmp_path, archive, backbones=[]))
    assert_statistics_describe_the_pixels(tmp_path / "store", "cover", size=8)
    monkeypatch.setattr(statistics, "MOST_CHIPS", 64)
    assert_statistics_describe_the_pixels(tmp_path / "store", "cover", 0.01, size=50)


@pytest.mark.parametrize("line", ["weights: null", "weights:", "weights: ~", "scaling: null"])
@pytest.mark.parametrize(
    "origin", ["base: resnet18-imagenet", "torchgeo: ResNet18_Weights.LANDSAT_OLI_SR_MOCO"]
)
def test_null_does_not_keep_a_bases_weights(line, origin, cli, tmp_path):
    (tmp_path / "bench.yaml").write_text(
        f"store: s\nbackbones:\n  - name: a\n    {origin}\n    {line}\n"
    )
    assert f"`{line.partition(':')[0]}: null`" in cli("run", tmp_path / "bench.yaml", code=2).err


def test_null_weights_in_python(tmp_path):
    backbone = {"name": "a", "base": "resnet18-imagenet", "weights": None}
    with pytest.raises(InputError, match="`weights: null`"):
        landsat_bench.run({"store": tmp_path, "backbones": [backbone]})
