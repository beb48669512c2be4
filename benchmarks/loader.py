"""A shuffled epoch of small chips, beside reading a GeoTIFF for each with rasterio.

python benchmarks/loader.py
"""

import os
import time
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import torch
from torch.utils.data import DataLoader, Dataset

from common import (
    CLI,
    ROUNDS,
    dense,
    median_and_range,
    scratch,
    show,
    slow_world,
    timed,
    write_config,
)
from landsat_bench.datasets import LandsatDataset


class GeoTiffs(Dataset):
    def __init__(self, paths: list[Path]) -> None:
        self.paths = paths

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> dict[str, torch.Tensor]:
        with rasterio.open(self.paths[index]) as raster:
            return {
                "image": torch.from_numpy(raster.read().astype(np.float32)),
                "label": torch.zeros(19, dtype=torch.long),
            }


def epoch_seconds(dataset: Any, workers: int) -> float:
    started = time.perf_counter()
    for _ in DataLoader(dataset, 64, shuffle=True, num_workers=workers):
        pass
    return time.perf_counter() - started


def compare(folder: Path, workers: int) -> dict[str, Any]:
    """Our first epoch pays for opening the dataset, which unpacks it. Later ones do not."""
    seconds: dict[str, list[float]] = {"First epoch": [], "Later epoch": [], "rasterio": []}
    for _ in range(ROUNDS):
        started = time.perf_counter()
        ours = LandsatDataset(folder / "store", name="dense")
        opening = time.perf_counter() - started
        epoch = epoch_seconds(ours, workers)
        seconds["First epoch"].append(opening + epoch)
        seconds["Later epoch"].append(epoch)
        theirs = GeoTiffs([folder / "chips" / f"{sample_id}.tif" for sample_id in ours.ids])
        seconds["rasterio"].append(epoch_seconds(theirs, workers))
    row = {name: median_and_range(len(ours) / np.array(own)) for name, own in seconds.items()}
    peer = np.median(seconds.pop("rasterio"))
    return row | {f"{name}, ratio": peer / np.median(own) for name, own in seconds.items()}


def main() -> None:
    # In the environment, because a `rasterio.Env` would not reach the peer's workers.
    os.environ["GDAL_DISABLE_READDIR_ON_OPEN"] = "EMPTY_DIR"
    rows = []
    for side in (22, 40):
        with slow_world(0) as url, scratch() as folder:
            config = write_config(folder, url, dense(folder, 60_000) | {"chip_size": side})
            timed(*CLI, "export", config, "--dataset", "dense", "--out", folder / "chips")
            for workers in (0, 2):
                rows.append({"Chip": side, "Workers": workers} | compare(folder, workers))
    print("Chips a second")
    show(rows)


if __name__ == "__main__":
    main()
