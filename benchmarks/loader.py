"""A shuffled epoch of small chips, beside reading a GeoTIFF for each with rasterio.

python benchmarks/loader.py
"""

import time
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import torch
from torch.utils.data import DataLoader, Dataset

from common import CLI, dense, scratch, show, slow_world, timed, write_config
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


def rate(dataset: Any, workers: int) -> float:
    started = time.perf_counter()
    count = sum(
        len(batch["image"]) for batch in DataLoader(dataset, 64, shuffle=True, num_workers=workers)
    )
    return count / (time.perf_counter() - started)


def main() -> None:
    rows = []
    for side in (22, 40):
        with slow_world(0) as url, scratch() as folder:
            config = write_config(folder, url, dense(folder, 60_000) | {"chip_size": side})
            exported = timed(
                *CLI, "export", config, "--dataset", "dense", "--out", folder / "chips"
            )
            started = time.perf_counter()
            ours = LandsatDataset(folder / "store", name="dense")
            print(
                f"{len(ours):,} train chips of {side} px open in"
                f" {time.perf_counter() - started:.2f} s. Acquiring and exporting 60,000 took"
                f" {exported.seconds:.0f} s."
            )
            theirs = GeoTiffs([folder / "chips" / f"{sample_id}.tif" for sample_id in ours.ids])
            for workers in (0, 2):
                with rasterio.Env(GDAL_DISABLE_READDIR_ON_OPEN="EMPTY_DIR"):
                    fast, slow = rate(ours, workers), rate(theirs, workers)
                rows.append(
                    {
                        "Chip": side,
                        "Workers": workers,
                        "Ours, chips/s": fast,
                        "rasterio": slow,
                        "Ratio": fast / slow,
                    }
                )
    show(rows)


if __name__ == "__main__":
    main()
