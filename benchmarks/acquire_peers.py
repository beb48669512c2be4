"""The other ways to read chips. Runs in the peers' own environment, and prints checksums.

Each is told its scenes and windows, and stores its chips in the cheapest way: raw, in one file.
"""

import json
import os
import sys
import time
import zlib
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

Job = dict[str, Any]
BANDS = ("SR_B1", "SR_B2", "SR_B3", "SR_B4", "SR_B5", "SR_B6", "SR_B7", "QA_PIXEL")
# The slow methods read a share of the chips.
MOST_CHIPS = {"rasteret": 3000, "authors": 320}
os.environ.update(
    GDAL_DISABLE_READDIR_ON_OPEN="EMPTY_DIR",
    GDAL_HTTP_MERGE_CONSECUTIVE_RANGES="YES",
    GDAL_INGESTED_BYTES_AT_OPEN="16384",
    CPL_VSIL_CURL_CACHE_SIZE=str(256 << 20),
    GDAL_CACHEMAX="1024",
)
CHIP_FILE = os.open(Path(sys.argv[2]).with_name("peer.raw"), os.O_WRONLY | os.O_CREAT | os.O_APPEND)


def href(job: Job, band: str) -> str:
    return f"{job['url']}/scenes/{job['scene']}/{band}.TIF"


def keep(bands: Any) -> int:
    chip = np.ascontiguousarray(bands[:7], np.uint16)
    os.write(CHIP_FILE, chip.data)
    return zlib.crc32(chip)


def padded(read: Any, box: list[int], side: int) -> Any:
    """`read` takes slices inside the raster. Boundless reads would be far slower for GDAL."""
    top, left, height, width = box
    rows, columns = (
        slice(max(top, 0), min(top + height, side)),
        slice(max(left, 0), min(left + width, side)),
    )
    inside = read(rows, columns)
    if inside.shape == (height, width):
        return inside
    return np.pad(
        inside,
        (
            (rows.start - top, top + height - rows.stop),
            (columns.start - left, left + width - columns.stop),
        ),
    )


def read_band(job: Job, band: str, chips: list[Any]) -> list[Any]:
    import rasterio

    with rasterio.open(href(job, band)) as raster:
        return [
            padded(lambda *window: raster.read(1, window=window), chip["box"], job["side"])
            for chip in chips
        ]


def with_rasterio(jobs: list[Job]) -> dict[str, int]:
    """Chips sorted by tile, each file held open, in 64 threads."""
    import rasterio  # noqa: F401  # Before the threads race to.

    parts = []
    for job in jobs:
        chips = sorted(
            job["chips"], key=lambda chip: (chip["box"][0] // 256, chip["box"][1] // 256)
        )
        # Strips keep all threads busy where one scene has most of the chips.
        strips = defaultdict(list)
        for chip in chips:
            strips[chip["box"][0] // 1024].append(chip)
        parts += [(job, strip) for strip in strips.values()]
    with ThreadPoolExecutor(64) as pool:
        reads = [
            [pool.submit(read_band, job, band, chips) for band in BANDS] for job, chips in parts
        ]
        return {
            chip["id"]: keep(bands)
            for (_, chips), futures in zip(parts, reads, strict=True)
            for chip, *bands in zip(chips, *(future.result() for future in futures), strict=True)
        }


def with_odc(jobs: list[Job]) -> dict[str, int]:
    """One load a scene, on the scene's own grid, then sliced. Four scenes at a time."""
    import datetime

    import odc.stac
    import pystac
    from affine import Affine
    from odc.geo.geobox import GeoBox

    def scene(job: Job) -> dict[str, int]:
        grid = GeoBox(
            (job["side"],) * 2, Affine(30, 0, job["west"], 0, -30, job["north"]), job["epsg"]
        )
        properties = {
            "proj:code": f"EPSG:{job['epsg']}",
            "proj:shape": grid.shape.yx,
            "proj:transform": grid.affine[:6],
        }
        extension = "https://stac-extensions.github.io/projection/v2.0.0/schema.json"
        item = pystac.Item(
            job["scene"],
            grid.geographic_extent.json,
            None,
            datetime.datetime(2019, 1, 1),
            properties,
            stac_extensions=[extension],
        )
        for band in BANDS:
            item.add_asset(
                band, pystac.Asset(href(job, band), media_type=pystac.MediaType.COG, roles=["data"])
            )
        boxes = np.array([chip["box"] for chip in job["chips"]])
        (top, left), (bottom, right) = (
            boxes[:, :2].min(axis=0),
            (boxes[:, :2] + boxes[:, 2:]).max(axis=0),
        )
        area = GeoBox(
            (bottom - top, right - left), grid.affine * Affine.translation(left, top), job["epsg"]
        )
        loaded = odc.stac.load([item], BANDS, geobox=area, dtype="uint16", nodata=0, pool=8)
        planes = [loaded[band].values[0] for band in BANDS]
        return {
            chip["id"]: keep(
                [plane[row : row + height, column : column + width] for plane in planes]
            )
            for chip, (row, column, height, width) in zip(
                job["chips"], boxes - [top, left, 0, 0], strict=True
            )
        }

    with ThreadPoolExecutor(4) as pool:
        return {name: value for part in pool.map(scene, jobs) for name, value in part.items()}


def with_rasteret(jobs: list[Job]) -> dict[str, int]:
    """Its window reader with headers parsed once, 256 reads at a time."""
    import asyncio

    from rasteret.fetch import cog
    from rasteret.fetch.header_parser import AsyncCOGHeaderParser

    cog._OBSTORE_CLIENT_OPTIONS["allow_http"] = "true"

    async def everything() -> dict[str, int]:
        urls = [href(job, band) for job in jobs for band in BANDS]
        async with AsyncCOGHeaderParser() as parser:
            headers = dict(zip(urls, await parser.process_cog_headers_batch(urls), strict=True))
        turns = asyncio.Semaphore(32)

        async def one(job: Job, chip: Any) -> tuple[str, int]:
            top, left, height, width = chip["box"]
            west, north = job["west"] + 30 * left, job["north"] - 30 * top
            window = {
                "mode": "window",
                "bounds": (west, north - 30 * height, west + 30 * width, north),
                "out_shape": (height, width),
            }
            async with turns:
                reads = await asyncio.gather(
                    *(
                        cog.read_cog(
                            href(job, band), headers[href(job, band)], reader=reader, **window
                        )
                        for band in BANDS
                    )
                )
            return chip["id"], keep([read.data for read in reads])

        async with cog.COGReader(max_concurrent=256) as reader:
            return dict(
                await asyncio.gather(*(one(job, chip) for job in jobs for chip in job["chips"]))
            )

    return asyncio.run(everything())


def one_sample(job: Job, chip: Any) -> tuple[str, int]:
    import requests

    first, last = np.datetime64(chip["start"]), np.datetime64(chip["end"])
    margin = 30 * (first == last)
    search = {
        "bbox": [chip["lon"], chip["lat"], chip["lon"] + 0.01, chip["lat"] + 0.01],
        "datetime": f"{first - margin}/{last + margin}",
        "limit": 100,
    }
    items = requests.post(
        f"{job['url']}/search", json=search | {"query": {"eo:cloud_cover": {"lt": 10}}}, timeout=60
    ).json()["features"]
    for item in items:  # A trial read of one band, at the same window for want of each grid.
        read_band(job | {"scene": item["id"]}, "SR_B4", [chip])
    return chip["id"], keep([read_band(job, band, [chip])[0] for band in BANDS])


def as_the_authors(jobs: list[Job]) -> dict[str, int]:
    """For each sample, in 16 processes: a search, a trial of each candidate, and each band opened."""
    import multiprocessing

    import rasterio  # noqa: F401  # Once, before the fork.
    import requests  # noqa: F401

    # They set no cache, and take samples in the dataset's order, which is not the scenes'.
    del os.environ["CPL_VSIL_CURL_CACHE_SIZE"]
    samples = sorted(
        ((job | {"chips": []}, chip) for job in jobs for chip in job["chips"]),
        key=lambda sample: zlib.crc32(sample[1]["id"].encode()),
    )
    with multiprocessing.get_context("fork").Pool(16) as pool:
        return dict(pool.starmap(one_sample, samples, chunksize=1))


def main(peer: str, path: str) -> None:
    jobs = json.loads(Path(path).read_text())
    every = -(-sum(len(job["chips"]) for job in jobs) // MOST_CHIPS.get(peer, 10**9))
    jobs = [job | {"chips": job["chips"][::every]} for job in jobs]
    read = {
        "rasterio": with_rasterio,
        "odc-stac": with_odc,
        "rasteret": with_rasteret,
        "authors": as_the_authors,
    }[peer]
    started = time.perf_counter()
    checksums = read(jobs)
    print(json.dumps({"seconds": time.perf_counter() - started, "checksums": checksums}))


if __name__ == "__main__":
    main(*sys.argv[1:])
