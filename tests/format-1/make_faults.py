"""How faults.tar.xz was made. It runs only on commit 1b2fc5f. Never run it again.

Its store holds what that release got wrong: a thermal band of fill, pixels of 60 m, and a wide
input that was fed from the 224 px copy. The imagery is simulated, and served as in make_full.py.
"""

import json
import os
import sys
import tarfile
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import rasterio
import shapely

from landsat_bench.cli import invoke
from landsat_bench.demo.scene_files import Place, write_scene
from servers import Server

PLACE = Place(32632, 420_015, 5_380_005, 480)
REMOTE = Path("remote")
BANDS = [*(f"SR_B{number}" for number in range(1, 8)), "ST_B10"]


def scene(name, day, hole=0):
    squares = np.random.default_rng(list(name.encode())).integers(7000, 20_000, (8, 15, 15))
    pixels = squares.repeat(32, axis=1).repeat(32, axis=2).astype(np.uint16)
    pixels[-1] = 44_000
    pixels[-1, :, :hole] = 0
    bands = dict(zip(BANDS, pixels, strict=True))
    return write_scene(REMOTE, name, PLACE, date.fromisoformat(day), 1, bands)


def write_inputs():
    items = [scene("holed", "2019-06-15", 200), scene("coarse", "2019-10-05")]
    items += [scene("whole", "2019-06-25"), scene("fine", "2019-10-15")]
    (REMOTE / "items.json").write_text(json.dumps({"features": items}))
    for path in REMOTE.glob("scenes/coarse/*"):
        with rasterio.open(path, "r+") as band:
            band.transform = rasterio.Affine(60, 0, PLACE.west, 0, -60, PLACE.north)

    lon, lat = PLACE.lon_lat([100, 250, 350, 450], [240] * 4)
    table = pd.DataFrame({"id": list("abcd"), "label": list("xyxy")})
    table["split"] = ["train", "train", "test", "test"]
    days = ["2019-06-15"] * 3 + ["2019-10-05"]
    table.assign(lon=lon, lat=lat, time=days).to_csv("points.csv", index=False)
    strips = shapely.to_wkt(shapely.box(lon - 0.001, lat - 0.0615, lon + 0.001, lat + 0.0615))
    table.assign(geometry=strips, time="2019-06-25").to_csv("strips.csv", index=False)
    Path("model.py").write_text("from torch import nn\nbuild = lambda: nn.Conv2d(7, 4, 3)\n")
    wide = {"factory": "model.py:build", "pooling": "mean", "scaling": "none", "input_size": 256}
    config = {
        "store": "store",
        "catalog": "http://127.0.0.1:9",
        "thermal": True,
        "bootstrap": 0,
        "probes": ["knn"],
        "datasets": [
            {"name": "points", "samples": "points.csv", "chip_size": 8},
            {"name": "strips", "samples": "strips.csv"},
        ],
        "backbones": ["zonal-stats", {"name": "wide", **wide}],
    }
    Path("bench.yaml").write_text(json.dumps(config))


if __name__ == "__main__":
    write_inputs()
    with Server(REMOTE) as server:
        os.environ["http_proxy"] = server.url
        assert invoke(["run", "bench.yaml"]) == 0
    with tarfile.open(sys.argv[1], "w:xz") as archive:
        for name in sorted(os.listdir()):
            archive.add(name)
