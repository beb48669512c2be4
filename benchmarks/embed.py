"""Embedding from store to store, beside the authors' loop and torchgeo-bench's.

python benchmarks/embed.py [CHIPS]

On a CPU the peer is plain eager inference on images that are already in memory. On a GPU the
peers read one GeoTIFF a chip, as they do. The imagery is simulated and the weights are random,
so it needs nothing from outside the repository.
"""

import shutil
import subprocess
import sys
import time
from collections import defaultdict
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import timm
import torch
from torch.nn.functional import interpolate
from torch.utils.data import DataLoader, Dataset

from common import ROUNDS, dense, median_and_range, scratch, show, slow_world, write_config
from landsat_bench.config.file import load_config
from landsat_bench.embed.step import embed
from landsat_bench.formats.plan import Plan
from landsat_bench.manage.export import export
from landsat_bench.pipeline import acquire_all
from landsat_bench.prepare.seal import seal
from landsat_bench.prepare.step import prepare
from landsat_bench.storage.objects import open_store
from landsat_bench.storage.store import Store

ARCHITECTURES = ["resnet18", "resnet50", "vit_small_patch16_224"]
GPU = torch.cuda.is_available()
PEER_CHIPS = 20_000


class GeoTiffs(Dataset):
    def __init__(self, folder: Path, *, resize: bool) -> None:
        self.paths, self.resize = sorted(folder.glob("*.tif")), resize

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> torch.Tensor:
        with rasterio.open(self.paths[index]) as raster:
            image = torch.from_numpy(raster.read().astype(np.float32)) / 10_000
        return interpolate(image[None], 224, mode="bilinear")[0] if self.resize else image


@torch.inference_mode()
def loop_rate(model: Any, batches: Any) -> float:
    started, count = time.perf_counter(), 0
    for images in batches:
        images = images.to("cuda" if GPU else "cpu")
        if images.shape[-1] != 224:
            images = interpolate(images, 224, mode="bilinear", align_corners=True)
        count += len(model(images).cpu())
    return count / (time.perf_counter() - started)


def peers(name: str, folder: Path) -> dict[str, float]:
    model = timm.create_model(name, in_chans=7, num_classes=0).eval()
    model.load_state_dict(torch.load(folder / f"{name}.pth"))
    if not GPU:
        images = torch.randn(160, 7, 224, 224)
        loop_rate(model, [images[:16]])
        # The authors' batch, and the one that we use on a CPU.
        return {f"eager at batch {size}": loop_rate(model, images.split(size)) for size in (16, 4)}
    model, files = model.cuda(), folder / "chips"
    return {
        "authors": loop_rate(model, DataLoader(GeoTiffs(files, resize=False), 16, num_workers=8)),
        "torchgeo-bench's way": loop_rate(
            model, DataLoader(GeoTiffs(files, resize=True), 64, num_workers=8, pin_memory=True)
        ),
    }


def ours(store: Store, plan: Plan, job: int) -> tuple[float, float | None]:
    """Seconds, with loading the model, and how busy the GPU was."""
    query = [
        "nvidia-smi",
        "--query-gpu=utilization.gpu",
        "--format=csv,noheader,nounits",
        "--loop-ms=100",
    ]
    watcher = subprocess.Popen(query, stdout=subprocess.PIPE, text=True) if GPU else None
    started = time.perf_counter()
    embed(store, plan, job)
    seconds = time.perf_counter() - started
    if watcher is None:
        return seconds, None
    watcher.terminate()
    return seconds, float(np.mean([int(line) for line in watcher.communicate()[0].split()]))


def sealed(folder: Path, url: str, chips: int) -> tuple[Store, Plan]:
    """A store that is ready to embed."""
    backbones = [random_backbone(folder, name) for name in ARCHITECTURES]
    config = load_config(str(write_config(folder, url, dense(folder, chips), backbones=backbones)))
    store = open_store(config.store, create=True)
    plan = prepare(store, config, date.today())
    acquire_all(store, plan)
    seal(store, plan)
    return store, plan


def random_backbone(folder: Path, name: str) -> dict[str, str]:
    torch.manual_seed(0)
    # timm would start each residual branch at zero, and a GPU is faster on zeros.
    options = {"zero_init_last": False} if name.startswith("resnet") else {}
    model = timm.create_model(name, in_chans=7, num_classes=0, **options)
    torch.optim.swa_utils.update_bn([torch.randn(8, 7, 224, 224)], model)
    torch.save(model.state_dict(), folder / f"{name}.pth")
    return {"name": name, "timm": name, "weights": f"{name}.pth", "scaling": "z-score"}


def main(chips: int) -> None:
    with slow_world(0) as url, scratch() as folder:
        store, plan = sealed(folder, url, chips)
        if GPU:
            few = folder / "few"
            few.mkdir()
            config = write_config(few, url, dense(few, min(chips, PEER_CHIPS)))
            export(load_config(str(config)), "dense", folder / "chips", date.today())
        rows = []
        for job, name in enumerate(ARCHITECTURES):
            rates, busy = defaultdict(list), []
            for _ in range(ROUNDS):
                for peer, rate in peers(name, folder).items():
                    rates[peer].append(rate)
                seconds, share = ours(store, plan, job)
                shutil.rmtree(folder / "store/embeddings")
                rates["ours"].append(chips / seconds)
                busy.append(share)
            row = {"Backbone": name} | {who: median_and_range(own) for who, own in rates.items()}
            median = np.median(rates.pop("ours"))
            row |= {f"Ratio to {peer}": median / np.median(own) for peer, own in rates.items()}
            rows.append(row | ({"GPU busy, %": median_and_range(busy)} if GPU else {}))
        show(rows)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 200_000 if GPU else 1500)
