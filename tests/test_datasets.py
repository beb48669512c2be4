"""The PyTorch datasets."""

import copy
import gc
import multiprocessing.forkserver
import os
import pickle
import shutil
import signal
import subprocess
import sys

import geopandas
import lightning
import numpy as np
import pytest
import shapely
import torch
from torch.utils.data import DataLoader
from torchgeo.trainers import ClassificationTask

import landsat_bench
from landsat_bench.datamodule import LandsatDataModule
from landsat_bench.datasets import LC100L, BigEarthNetL, EuroSATL, LandsatDataset
from landsat_bench.demo.scene_files import Place
from landsat_bench.errors import InputError
from support import cover, demo_config, mixed, scene, write_config, write_items

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture
def root(any_store, archive, tmp_path):
    datasets = [cover(archive, name="eurosat-l"), mixed(archive, name="bigearthnet-l")]
    landsat_bench.run(demo_config(tmp_path, archive, store=any_store, datasets=datasets))
    return any_store


def test_samples_follow_torchgeos_conventions(root):
    chips = landsat_bench.load_chips(root, "bigearthnet-l", split="val")
    dataset = BigEarthNetL(
        root,
        "val",
        ["SR_B4", "SR_B3", "SR_B2"],
        transforms=lambda sample: sample | {"image": sample["image"] + 1},
    )
    assert dataset.ids == chips.index.to_list()
    for sample, chip in zip(dataset, chips.itertuples(), strict=True):
        np.testing.assert_array_equal(sample["image"], chip.pixels[[3, 2, 1]] + 1)
        assert [dataset.classes[label] for label in sample["label"].nonzero()] == chip.labels
    assert (sample["image"].dtype, sample["label"].dtype) == (torch.float32, torch.long)
    assert (
        chip.labels[0] in dataset.plot(sample | {"prediction": sample["label"]}).axes[0].get_title()
    )

    dataset = EuroSATL(root)
    loader = DataLoader(pickle.loads(pickle.dumps(dataset)), 50, shuffle=True, num_workers=2)
    seen = [
        (int(image.double().sum()), dataset.classes[label])
        for batch in loader
        for image, label in zip(batch["image"], batch["label"], strict=True)
    ]
    chips = landsat_bench.load_chips(root, "eurosat-l", split="train")
    assert sorted(seen) == sorted(
        (int(chip.pixels.sum()), chip.labels[0]) for chip in chips.itertuples()
    )
    with pytest.raises(InputError, match="Did you mean 'eurosat-l'"):
        LandsatDataset(root, name="eurosat")
    with pytest.raises(InputError, match="Did you mean 'val'"):
        EuroSATL(root, "valid")


@pytest.fixture
def early_fork_server():
    """It starts before the store's endpoint is in the environment."""
    multiprocessing.forkserver.ensure_running()


@pytest.mark.long
def test_large_chips_static_and_as_a_time_series(early_fork_server, any_store, tmp_path):
    place = Place(32632, 420_015, 5_380_005, 600)
    catalog = write_items(
        tmp_path, [scene(tmp_path, day, day, place=place) for day in ("2019-03-01", "2019-09-01")]
    )
    lon, lat = place.lon_lat(300, 300)
    rows = [
        {
            "id": f"{name}{month}",
            "location": name,
            "time": f"2019-0{month}-01",
            "labels": name.replace("c", "a"),
            "split": split,
        }
        for name, split in (("a", "train"), ("b", "train"), ("c", "test"))
        for month in (9, 3)
    ]
    box = shapely.box(lon - 0.065, lat - 0.065, lon + 0.065, lat + 0.065)
    geopandas.GeoDataFrame(rows, geometry=[box] * 6, crs=4326).to_parquet(tmp_path / "a.parquet")
    landsat_bench.run(
        write_config(
            tmp_path,
            store=any_store,
            catalog=catalog,
            datasets=[
                {"name": "lc100-l", "samples": "a.parquet", "mode": "static", "overlap": "allow"}
            ],
        )
    )
    pixels = landsat_bench.load_chips(any_store, "lc100-l")["pixels"]

    static = LC100L(any_store)
    assert (static.ids, static[0]["image"].shape) == (["a3", "b3"], (7, 960, 960))
    series = LC100L(any_store, mode="time-series", size=None)
    for method in ("fork", "forkserver"):
        [batch] = DataLoader(series, 2, num_workers=1, multiprocessing_context=method, timeout=60)
        np.testing.assert_array_equal(batch["image"][1], [pixels["b3"], pixels["b9"]])
        assert batch["label"].tolist() == [[1, 0], [0, 1]]
    assert len(series.plot(series[0]).axes) == 2


def test_torchgeos_task_trains_for_a_step(archive, tmp_path):
    landsat_bench.run(demo_config(tmp_path, archive))
    module = LandsatDataModule(root=tmp_path / "store", name="cover", batch_size=16)
    task = ClassificationTask(model="resnet18", in_channels=7, num_classes=5)
    before = task.model.conv1.weight.detach().clone()
    lightning.Trainer(fast_dev_run=True, accelerator="cpu", default_root_dir=tmp_path).fit(
        task, datamodule=module
    )
    assert not torch.equal(task.model.conv1.weight, before)
    images = torch.cat(
        [module.on_after_batch_transfer(batch, 0)["image"] for batch in module.train_dataloader()]
    )
    np.testing.assert_allclose(
        [images.mean((0, 2, 3)), images.std((0, 2, 3))], [[0] * 7, [1] * 7], atol=1e-3
    )


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, pickle.dumps])
def test_a_copy_outlives_its_original(duplicate, local, tmp_path):
    landsat_bench.run(local)
    original = LandsatDataset(tmp_path / "store", name="points")
    expected = [sample["image"] for sample in original]
    twin = duplicate(original)
    del original
    gc.collect()
    if isinstance(twin, bytes):
        twin = pickle.loads(twin)
    [batch] = DataLoader(twin, 12, num_workers=1, multiprocessing_context="fork", timeout=60)
    assert torch.equal(batch["image"], torch.stack(expected))


def test_a_spawned_worker_shares_the_unpacked_file(local, tmp_path):
    landsat_bench.run(local)
    dataset = LandsatDataset(tmp_path / "store", name="points")
    shutil.rmtree(tmp_path / "store")
    [batch] = DataLoader(dataset, 12, num_workers=1, multiprocessing_context="spawn", timeout=120)
    assert torch.equal(batch["image"][5], dataset[5]["image"])


def test_a_kill_leaves_no_unpacked_file(local, tmp_path):
    landsat_bench.run(local)
    (tmp_path / "tmp").mkdir()
    code = (
        "import os, signal; from landsat_bench.datasets import LandsatDataset;"
        "dataset = LandsatDataset('store', name='points'); dataset[0];"
        "os.kill(os.getpid(), signal.SIGTERM)"
    )
    environment = os.environ | {"TMPDIR": str(tmp_path / "tmp")}
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=environment)
    assert done.returncode == -signal.SIGTERM
    assert not list((tmp_path / "tmp").glob("landsat-bench*"))
