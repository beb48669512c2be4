"""Chips a second through `landsat-bench acquire`, beside the other ways to read them.

python benchmarks/acquire.py PEER_PYTHON [scattered|dense|large ...]
"""

import io
import json
import shutil
import sys
import zlib
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

import landsat_bench
from common import (
    CLI,
    ROUNDS,
    dense,
    eurosat,
    lc100,
    median_and_range,
    scratch,
    show,
    slow_world,
    timed,
    traffic,
    write_config,
)
from landsat_bench.demo.world import SIDE, World
from landsat_bench.domain.bands import QA_BAND, SR_BANDS

CASES = {
    "scattered": lambda folder: eurosat(folder, (-10, 47, 10, 58)),
    "dense": lambda folder: dense(folder, 8 * 69 * 69),
    "large": lambda folder: lc100(folder, (10, 46, 20, 54)),
}
PEERS = ("rasterio", "odc-stac", "rasteret", "authors")


def main(peer_python: str, cases: list[str]) -> None:
    with slow_world() as url:
        for case in cases or CASES:
            with scratch() as folder:
                print(case, flush=True)
                dataset, rounds = CASES[case](folder), []
                for _ in range(ROUNDS):
                    rounds.append(measure(url, folder, dataset, peer_python))
                    shutil.rmtree(folder / "store")
                show(summarise(rounds))


def summarise(rounds: list[list[dict[str, Any]]]) -> list[dict[str, Any]]:
    """Each method's rates over all rounds. Ours is the first."""
    rates = np.array([[row["Chips/s"] for row in rows] for rows in rounds]).T
    return [
        row
        | {
            "Chips/s": median_and_range(own.tolist()),
            "We are faster by": np.median(rates[0]) / np.median(own),
        }
        for row, own in zip(rounds[-1], rates, strict=True)
    ]


def measure(
    url: str, folder: Path, dataset: dict[str, Any], peer_python: str
) -> list[dict[str, Any]]:
    config = write_config(folder, url, dataset, max_missing=1, backbones=[], bootstrap=0)
    planned = json.loads(timed(*CLI, "prepare", config).output)
    traffic(url)
    pods = [timed(*CLI, "acquire", planned["plan"], shard) for shard in planned["shards"]]
    sent = traffic(url)
    searches = sent.pop("searches")
    for step in ("seal", "reduce"):
        timed(*CLI, step, planned["plan"])
    chips = landsat_bench.load_chips(folder / "store", dataset["name"])
    jobs, needed = jobs_for_peers(chips, url)
    (folder / "jobs.json").write_text(json.dumps(jobs))
    ours = len(chips) / sum(pod.seconds for pod in pods)
    winning = sum(sent[scene] for scene in needed)
    print(
        f"{len(chips):,} chips, {len(needed)} scenes, {len(pods)} pods, {searches} searches."
        f" Winning scenes' bytes are {winning / sum(needed.values()):.3f} times their touched"
        f" tiles; rejected scenes cost {(sum(sent.values()) - winning) / 1e6:.0f} MB."
    )
    rows = [
        {
            "Method": "landsat-bench",
            "Chips/s": ours,
            "MB": sum(sent.values()) / 1e6,
            "Peak GB": max(pod.peak_gb for pod in pods),
        }
    ]
    expected = {sample_id: zlib.crc32(pixels) for sample_id, pixels in chips["pixels"].items()}
    del chips
    for peer in PEERS if peer_python != "-" else ():
        run = timed(
            peer_python, Path(__file__).with_name("acquire_peers.py"), peer, folder / "jobs.json"
        )
        reply = json.loads(run.output)
        (folder / "peer.raw").unlink()
        if not reply["checksums"].items() <= expected.items():
            raise SystemExit(f"{peer} read other pixels.")
        # A peer that reads only some of the chips is not charged for its start-up.
        whole = len(reply["checksums"]) == len(expected)
        rate = len(reply["checksums"]) / (run.seconds if whole else reply["seconds"])
        sent = traffic(url)
        sent.pop("searches", 0)
        name = peer if whole else f"{peer} ({len(reply['checksums']):,} chips)"
        rows.append(
            {
                "Method": name,
                "Chips/s": rate,
                "MB": sum(sent.values()) / 1e6,
                "Peak GB": run.peak_gb,
            }
        )
    return rows


def jobs_for_peers(chips: Any, url: str) -> tuple[list[dict[str, Any]], dict[str, int]]:
    """Peers are told each chip's scene and window. Also returns each scene's touched bytes."""
    world = World()
    jobs, needed = [], defaultdict[str, int](int)
    for scene, part in chips.groupby("item_id"):
        pages = []
        for band in (*SR_BANDS, QA_BAND):
            head, _ = world.file(f"scenes/{scene}/{band}.TIF") or (b"", b"")
            pages.append(tifffile.TiffFile(io.BytesIO(head)).pages.first)
        west, north = (
            pages[0].tags["ModelTiepointTag"].value[3] - 15,
            pages[0].tags["ModelTiepointTag"].value[4] + 15,
        )
        windows, tiles = [], set[int]()
        for chip in part.itertuples():
            top, left = (
                round((north - chip.transform[5]) / 30),
                round((chip.transform[2] - west) / 30),
            )
            height, width = int(chip.height), int(chip.width)
            windows.append(
                {
                    "id": chip.Index,
                    "box": (top, left, height, width),
                    "lon": chip.lon,
                    "lat": chip.lat,
                    "start": str(chip.start),
                    "end": str(chip.end),
                }
            )
            rows, columns = (
                range(max(first, 0) // 256, (min(first + size, SIDE) - 1) // 256 + 1)
                for first, size in ((top, height), (left, width))
            )
            tiles |= {row * (SIDE // 256) + column for row in rows for column in columns}
        needed[scene] = sum(page.databytecounts[tile] for page in pages for tile in tiles)
        jobs.append(
            {
                "url": url,
                "scene": scene,
                "epsg": int(part["epsg"].iloc[0]),
                "west": west,
                "north": north,
                "side": SIDE,
                "chips": windows,
            }
        )
    return jobs, needed


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
