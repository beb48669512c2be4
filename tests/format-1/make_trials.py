"""How trials.tar.xz was made. It runs only on commit 1b2fc5f. Never run it again.

A week of a user's trials on simulated chips, in the form of the authors' published archive.
"""

import io
import sys
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import tifffile
from torch import nn

import landsat_bench
from landsat_bench.cli import invoke

CONFIG = """\
store: store
bootstrap: 0
probes: [knn]
datasets: [{name: eurosat-l, source: chips.zip, published: true}]
backbones:
  - zonal-stats
  - {name: red, base: zonal-stats, bands: [SR_B4]}
  - {name: broken, factory: "json:dumps", scaling: none}
"""
NAMES = [f"{name}_{number}" for number in range(9) for name in ("Forest", "River")]


def write_lists(names):
    for split, part in zip(("train", "val", "test"), np.split(np.array(names), 3), strict=True):
        Path(f"eurosat-{split}.txt").write_text("".join(f"{name}.jpg\n" for name in part))


if __name__ == "__main__":
    random = np.random.default_rng(0)
    with zipfile.ZipFile("chips.zip", "w") as archive:
        for name in NAMES:
            file = io.BytesIO()
            pixels = random.integers(1, 60_000, (7, 4, 4), np.uint16)
            tifffile.imwrite(file, pixels, planarconfig="separate", photometric="minisblack")
            archive.writestr(f"eurosat-l/{name.split('_')[0]}/{name}.tif", file.getvalue())
    Path("bench.yaml").write_text(CONFIG)

    # A run with a hole; other splits with fewer backbones; an `evaluate`; and a run that stopped.
    write_lists(NAMES)
    assert invoke(["run", "bench.yaml", "--as-of", "2026-12-01"]) == 1
    write_lists(NAMES[::-1])
    assert invoke(["run", "bench.yaml", "--as-of", "2026-12-02", "--backbones", "zonal-stats"]) == 0
    options = {"scaling": "z-score", "input_size": 4, "config": "bench.yaml"}
    landsat_bench.evaluate(nn.Flatten(), "eurosat-l", as_of="2026-12-03", **options)
    write_lists(NAMES[6:] + NAMES[:6])
    assert invoke(["prepare", "bench.yaml", "--as-of", "2026-12-04"]) == 0
    write_lists(NAMES[::-1])
    with tarfile.open(Path(sys.argv[1], "trials.tar.xz"), "w:xz") as archive:
        for path in sorted(Path().iterdir()):
            archive.add(path)
