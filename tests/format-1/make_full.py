"""How full.tar.xz and golden.json were made. It runs only on commit 1b2fc5f. Never run it again.

The imagery is simulated. The remote archive's address is a closed port on loopback, which a
proxy on loopback answers for, so that the address is the same wherever the tests run.
"""

import hashlib
import json
import os
import sys
import tarfile
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import safetensors.torch
import shapely
import timm
import torch

import landsat_bench
from landsat_bench.cli import invoke
from landsat_bench.datasets import LandsatDataset
from landsat_bench.demo.scene_files import QA_CLEAR, Place, write_scene
from servers import Server

ARCHIVE = "http://127.0.0.1:9"
PLACE = Place(32632, 420_015, 5_380_005, 480)
FACTORY = """\
import os

from torch import nn


def build():
    return nn.Sequential(nn.Conv2d(7, 8, 3), nn.LeakyReLU(float(os.environ.get("SLOPE", "0.1"))))
"""


def scene(folder, name, day, *, platform="landsat-8", fill=0):
    """Squares of 16 px, which compress well."""
    squares = np.random.default_rng(list(name.encode())).integers(7000, 20_000, (7, 30, 30))
    pixels = squares.repeat(16, axis=1).repeat(16, axis=2).astype(np.uint16)
    pixels[:, :, :fill] = 0
    bands = {f"SR_B{number}": band for number, band in enumerate(pixels, 1)}
    bands["QA_PIXEL"] = np.full_like(pixels[0], QA_CLEAR)
    return write_scene(folder, name, PLACE, date.fromisoformat(day), 1, bands, platform=platform)


def write_inputs():
    remote = [
        scene(Path("remote"), "june", "2019-06-14", fill=100),
        scene(Path("remote"), "july", "2019-07-01"),
        scene(Path("remote"), "october", "2019-10-04"),
        *(
            scene(Path("remote"), f"nine-{day}", day, platform="landsat-9")
            for day in ("2025-06-18", "2025-10-08", "2026-06-18")
        ),
    ]
    local = [scene(Path("local"), "on-disk", "2019-07-20")]
    for folder, items in (("remote", remote), ("local", local)):
        Path(folder, "items.json").write_text(json.dumps({"features": items}))

    random = np.random.default_rng(0)
    lon, lat = PLACE.lon_lat(*random.integers(20, 460, (2, 48)))
    table = pd.DataFrame({"id": [f"s{row:02}" for row in range(48)], "lon": lon, "lat": lat})
    table = table.assign(
        time=np.resize(["2019-06-15", "2019-06-15", "2019-10-05"], 48),
        label=random.choice(["crop", "town", "wood"], 48),
        split=np.resize(["train", "train", "train", "val", "test", "test", "test"], 48),
    )
    table.loc[48] = ["at-sea", -30.0, 30.0, "2019-06-15", "town", "train"]
    table.to_csv("fields.csv", index=False)
    table[:12].to_csv("few.csv", index=False)
    lon, lat = PLACE.lon_lat([150, 250, 350, 450], [240] * 4)
    strips = shapely.box(lon - 0.001, lat - 0.0615, lon + 0.001, lat + 0.0615)
    pd.DataFrame(
        {
            "id": list("abcd"),
            "geometry": shapely.to_wkt(strips),
            "time": "2019-07-01",
            "labels": ["crop;wood", "town", "crop", "town;wood"],
            "split": ["train", "train", "test", "test"],
        }
    ).to_csv("strips.csv", index=False)

    torch.manual_seed(0)
    network = timm.create_model("test_resnet", in_chans=7, num_classes=0, zero_init_last=False)
    for weight in network.parameters():
        weight.data = weight.data.sign() * (1 if weight.ndim == 1 else weight[0].numel() ** -0.5)
    safetensors.torch.save_file(network.state_dict(), "network.safetensors")
    Path("model.py").write_text(FACTORY)

    fields = {"name": "fields", "samples": "fields.csv", "chip_size": 8}
    few = fields | {"samples": "few.csv"}
    small = {"scaling": "z-score", "input_size": 32}
    backbones = [
        "zonal-stats",
        {"name": "network", "timm": "test_resnet", "weights": "network.safetensors", **small},
        {"name": "factory", "factory": "model.py:build", "pooling": "mean", **small},
    ]
    configs = {
        "api": {
            "catalog": {"url": ARCHIVE, "searches_per_second": 100},
            "datasets": [fields, {"name": "strips", "samples": "strips.csv"}],
            "label_efficiency": True,
            "label_seeds": 1,
        },
        "monthly": {
            "catalog": {"url": ARCHIVE, "searches_per_second": 100},
            "edition": "landsat-9",
            "datasets": [fields],
        },
        "file": {"catalog": f"{ARCHIVE}/items.json", "datasets": [fields | {"name": "listed"}]},
        "local": {"catalog": "local/items.json", "datasets": [few | {"name": "on-disk"}]},
        "export": {"catalog": ARCHIVE, "datasets": [few | {"name": "exported", "chip_size": 4}]},
    }
    common = {"store": "store", "backbones": backbones, "bootstrap": 20, "max_missing": 0.1}
    for name, config in configs.items():
        Path(f"{name}.yaml").write_text(json.dumps(common | config))


def command(*arguments):
    assert invoke(arguments) == 0


def write_store():
    command("stage", "file.yaml")
    [staged] = Path("store").glob("staged/*/bench.yaml")
    command("run", str(staged))
    command("run", "local.yaml")
    command("export", "export.yaml", "--dataset", "exported", "--out", "exported")
    command("run", "api.yaml", "--out", "results")
    command("run", "monthly.yaml", "--as-of", "2026-07-17")
    command("run", "monthly.yaml", "--as-of", "2026-08-17", "--out", "monthly")


def digest(table):
    return hashlib.sha256(table.to_json(date_format="iso").encode()).hexdigest()


def golden():
    editions = ["paper", "landsat-9-2026-05", "landsat-9-2026-06", "landsat-9"]
    held = [(name, "paper") for name in ("strips", "listed", "on-disk", "exported")]
    values = {"results": {"": digest(landsat_bench.load_results("store"))}}
    values["results"] |= {
        name: digest(landsat_bench.load_results("store", edition=name)) for name in editions
    }
    values["datasets"] = []
    for name, edition in held + [("fields", edition) for edition in editions]:
        train = LandsatDataset("store", name=name, edition=edition)
        values["datasets"].append(
            {
                "name": name,
                "edition": edition,
                "chips": digest(landsat_bench.load_chips("store", name, edition=edition)),
                "embeddings": {
                    backbone: digest(
                        landsat_bench.load_embeddings("store", name, backbone, edition=edition)
                    )
                    for backbone in ("zonal-stats", "network", "factory")
                    if name != "exported"
                },
                "train": [train.ids, sum(int(one["image"].double().sum()) for one in train)],
                "mean": train.mean.tolist(),
            }
        )
    names = (path.relative_to("store") for path in Path("store").rglob("*") if path.is_file())
    return values | {"objects": sorted(path.as_posix() for path in names)}


if __name__ == "__main__":
    target = Path(sys.argv[1])
    write_inputs()
    with Server(Path("remote")) as server:
        os.environ["http_proxy"] = server.url
        write_store()
    (target / "golden.json").write_text(json.dumps(golden(), indent=1) + "\n")
    # An archive keeps the files' times, which are format 1's only record of the order of runs.
    with tarfile.open(target / "full.tar.xz", "w:xz") as archive:
        for path in sorted(Path().iterdir()):
            archive.add(path)
