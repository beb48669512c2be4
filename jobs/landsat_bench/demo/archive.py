"""The demo's archive: a few small scenes, two labelled tables, a map and a config."""

import csv
import json
from collections.abc import Iterator
from datetime import UTC, date, datetime
from pathlib import Path

import numpy as np

from landsat_bench.demo.landscape import COVERS, Landscape
from landsat_bench.demo.scene_files import (
    QA_CLEAR,
    QA_CLOUD,
    QA_FILL,
    Place,
    geotiff,
    mtl,
    write_scene,
)
from landsat_bench.domain.bands import ALL_BANDS, QA_BAND
from landsat_bench.domain.scenes import Item
from landsat_bench.formats.format1.folders import old_demo_files
from landsat_bench.storage.digests import file_checksum
from landsat_bench.storage.keys import checksum
from landsat_bench.storage.out_folder import OutFolder
from landsat_bench.storage.temporary import temporary_folder

PLACE = Place(32632, 420_015, 5_380_005, 512)
CHIP = 22
# Day, cloud cover in percent, and whether a corner is fill.
LANDSAT_8 = [
    ("2019-06-12", 3, True),
    ("2019-06-28", 14, False),
    ("2019-06-20", 60, False),
    ("2019-10-02", 2, True),
    ("2019-12-05", 6, False),
]
FIRST_LANDSAT_9_YEAR = 2024
CONFIG = """\
# The imagery in this folder is simulated.
store: ./store
catalog: items.json
datasets:
  - {name: demo-cover, samples: cover.csv, chip_size: 22}
  - {name: demo-mixed, samples: mixed.csv, chip_size: 22}
backbones: [zonal-stats, resnet18-imagenet]
"""


def write_archive(folder: Path, *, last_year: int | None = None) -> Path:
    """Return the config's path. A scene's pixels depend only on its day."""
    with temporary_folder() as made:
        _write(made, last_year)
        paths = sorted(path for path in made.rglob("*") if path.is_file())
        contents = {path.relative_to(made).as_posix(): path.read_bytes() for path in paths}

    def unlisted(folder: Path) -> Iterator[str]:
        yield from old_demo_files(folder)
        for name, content in contents.items():
            if (folder / name).is_file() and file_checksum(folder / name) == checksum(content):
                yield name

    out = OutFolder(folder, "demo", unlisted)
    out.claim(contents)
    out.write(contents.items())
    return folder / "bench.yaml"


def _write(folder: Path, last_year: int | None) -> None:
    landscape = Landscape(PLACE.side)
    items = [_scene(folder, landscape, "landsat-8", *scene) for scene in LANDSAT_8]
    for year in range(FIRST_LANDSAT_9_YEAR, (last_year or datetime.now(UTC).year) + 1):
        items += [
            _scene(folder, landscape, "landsat-9", f"{year}-{day}", 4, False)
            for day in ("06-18", "10-08")
        ]
    (folder / "items.json").write_text(json.dumps({"type": "FeatureCollection", "features": items}))
    _write_tables(folder, landscape)
    (folder / "cover.tif").write_bytes(geotiff(PLACE, landscape.cover.astype(np.uint16) + 1))
    (folder / "bench.yaml").write_text(CONFIG)


def _scene(
    folder: Path, landscape: Landscape, platform: str, text: str, cloud: float, has_fill: bool
) -> Item:
    day = date.fromisoformat(text)
    pixels, cloudy = landscape.see(np.random.default_rng(day.toordinal()), cloud / 100)
    qa = np.where(cloudy, QA_CLOUD, QA_CLEAR).astype(np.uint16)
    if has_fill:
        row, column = np.indices(qa.shape)
        fill = column < 150 - row / 2
        pixels[:, fill], qa[fill] = 0, QA_FILL
    bands = {**dict(zip(ALL_BANDS, pixels, strict=True)), QA_BAND: qa}
    name = f"SIMULATED_L{platform[-1]}_{day:%Y%m%d}"
    item = write_scene(folder, name, PLACE, day, cloud, bands, platform=platform)
    (folder / "scenes" / name / "MTL.txt").write_text(mtl(name, platform, day, cloud))
    return item


def _write_tables(folder: Path, landscape: Landscape) -> None:
    names, random = np.array(list(COVERS)), np.random.default_rng(0)
    tables = {
        "cover.csv": [["id", "lon", "lat", "time", "split", "label"]],
        "mixed.csv": [["id", "lon", "lat", "time", "split", "labels"]],
    }
    for row, column in np.ndindex((PLACE.side // CHIP,) * 2):
        cover = landscape.cover[row * CHIP : (row + 1) * CHIP, column * CHIP : (column + 1) * CHIP]
        shares = np.bincount(cover.ravel(), minlength=len(names)) / cover.size
        lon, lat = PLACE.lon_lat((column + 0.5) * CHIP, (row + 0.5) * CHIP)
        time, split = (
            random.choice(["2019-06-15", "2019-10-05"], p=[0.7, 0.3]),
            random.choice(["train", "val", "test"], p=[0.6, 0.15, 0.25]),
        )
        sample = [f"r{row:02}c{column:02}", f"{lon:.7f}", f"{lat:.7f}", time, split]
        tables["cover.csv"].append([*sample, names[shares.argmax()]])
        tables["mixed.csv"].append([*sample, ";".join(names[shares > 0.1])])
    for name, rows in tables.items():
        with (folder / name).open("w", newline="") as file:
            csv.writer(file).writerows(rows)
