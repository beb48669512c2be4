"""What the benchmarks share: a slow simulated archive, real footprints, and a timed process."""

import asyncio
import json
import multiprocessing
import socket
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import requests
from aiohttp import web

from landsat_bench.demo.server import application
from landsat_bench.demo.world import World
from landsat_bench.domain.arrays import DAY
from landsat_bench.domain.projections import projection
from landsat_bench.report.text import markdown

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
CLI = (sys.executable, "-m", "landsat_bench")
# The sides of a comparison take turns this many times, and each gets its median.
ROUNDS = 3


@dataclass(frozen=True)
class Timed:
    seconds: float
    peak_gb: float
    output: str


def timed(*command: object) -> Timed:
    """A whole process, with its start-up."""
    # A child of this process would start with our own peak memory as its own.
    launcher = (
        "import resource, subprocess, sys, time; started = time.perf_counter();"
        "code = subprocess.call(sys.argv[1:]); seconds = time.perf_counter() - started;"
        "print(seconds, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss); sys.exit(code)"
    )
    done = subprocess.run(
        [sys.executable, "-S", "-c", launcher, *map(str, command)], capture_output=True, text=True
    )
    if done.returncode:
        raise SystemExit(f"{command} failed:\n{done.stderr[-3000:]}")
    output, _, last = done.stdout.rstrip().rpartition("\n")
    seconds, kilobytes = last.split()
    return Timed(float(seconds), int(kilobytes) * 1024 / 1e9, output)


def median_and_range(values: Sequence[float]) -> str:
    middle, low, high = map(_number, (np.median(values), min(values), max(values)))
    return f"{middle} ({low} to {high})"


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def show(rows: Sequence[dict[str, Any]]) -> None:
    def cell(value: object) -> object:
        return _number(value) if isinstance(value, float) else value

    print(
        markdown(
            pd.DataFrame([{key: cell(value) for key, value in row.items()} for row in rows]).fillna(
                ""
            )
        ),
        end="\n\n",
        flush=True,
    )


@contextmanager
def slow_world(delay: float = 0.03) -> Iterator[str]:
    """The simulated world on loopback, in a process of its own, with a delay on each request."""
    with socket.create_server(("127.0.0.1", 0), backlog=1024) as listener:
        server = multiprocessing.get_context("fork").Process(target=_serve, args=(listener, delay))
        server.start()
        try:
            url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            traffic(url)
            yield url
        finally:
            server.kill()


def traffic(url: str) -> dict[str, int]:
    """Searches, and bytes sent for each scene, since the last call."""
    return dict(requests.get(f"{url}/traffic", timeout=120).json())


def _serve(listener: socket.socket, delay: float) -> None:
    counts: Counter[str] = Counter()

    @web.middleware
    async def slow(request: web.Request, handler: Any) -> Any:
        if request.path == "/traffic":
            totals = web.json_response(counts)
            counts.clear()
            return totals
        await asyncio.sleep(delay)
        reply: Any = await handler(request)
        if request.path == "/search":
            counts["searches"] += 1
        elif request.method == "GET" and request.path.startswith("/scenes/"):
            counts[request.path.split("/")[2]] += reply.content_length or reply.body.size
        return reply

    web.run_app(
        application(World(), middlewares=[slow]), sock=listener, print=None, access_log=None
    )


def dense_samples(count: int, seed: int = 0) -> pd.DataFrame:
    """Like BigEarthNet: squares of 69 x 69 adjoining 1,200 m patches, each of one date, with 19 labels."""
    random = np.random.default_rng(seed)
    square, inside = np.divmod(np.arange(count), 69 * 69)
    squares = int(square.max()) + 1
    x, y = (
        300_000 + 99_960 * (square % 4) + 1200 * (inside % 69),
        4_600_020 + 99_960 * (square // 4 % 16) + 1200 * (inside // 69),
    )
    lon, lat = projection(32631, 4326).transform(x, y)
    days = np.datetime64("2017-06-13") + random.integers(350, size=squares) * DAY
    label_sets = np.array(
        [";".join(f"class {n}" for n in random.choice(19, 3, replace=False)) for _ in range(500)]
    )
    return pd.DataFrame(
        {
            "id": np.char.add("patch-", np.arange(count).astype(str)),
            "lon": lon + 6 * (square // 64 % 29),
            "lat": lat,
            "time": days[square].astype(str),
            "labels": label_sets[random.integers(len(label_sets), size=count)],
            "split": random.choice(
                ["train", "val", "test", ""], count, p=[0.457, 0.21, 0.213, 0.12]
            ),
        }
    )


def scattered_samples(count: int) -> pd.DataFrame:
    """Evenly over the globe between 60 degrees south and 70 north, and over five years."""
    random = np.random.default_rng(0)
    days = np.datetime64("2017-01-01") + random.integers(5 * 365, size=count) * DAY
    return pd.DataFrame(
        {
            "id": np.char.add("point-", np.arange(count).astype(str)),
            "lon": random.uniform(-180, 180, count),
            "lat": np.degrees(np.arcsin(random.uniform(*np.sin(np.radians([-60, 70])), count))),
            "time": days.astype(str),
            "label": random.choice(list("abcdefghij"), count),
            "split": random.choice(["train", "val", "test"], count, p=[0.6, 0.2, 0.2]),
        }
    )


def eurosat(folder: Path, box: Sequence[float] | None = None) -> dict[str, Any]:
    """The real footprints, or those inside west, south, east, north."""
    return {
        "name": "eurosat-l",
        "source": _within(DATA / "eurosat/eurosat.parquet", folder, box),
        "splits": str(DATA / "eurosat/splits"),
    }


def lc100(folder: Path, box: Sequence[float] | None = None) -> dict[str, Any]:
    return {"name": "lc100-l", "source": _within(DATA / "lc100/lc100_s3.parquet", folder, box)}


def dense(folder: Path, count: int) -> dict[str, Any]:
    dense_samples(count).to_csv(folder / "dense.csv", index=False)
    return {"name": "dense", "samples": str(folder / "dense.csv"), "chip_size": 40}


def _within(table: Path, folder: Path, box: Sequence[float] | None) -> str:
    import geopandas

    if box is None:
        return str(table)
    geopandas.read_parquet(table).cx[box[0] : box[2], box[1] : box[3]].to_parquet(
        folder / table.name
    )
    return str(folder / table.name)


def write_config(folder: Path, url: str, dataset: dict[str, Any], **options: Any) -> Path:
    config = {
        "store": "store",
        "catalog": {"url": url, "page_size": 250},
        "datasets": [dataset],
        "backbones": ["zonal-stats"],
    }
    (folder / "bench.yaml").write_text(json.dumps(config | options))
    return folder / "bench.yaml"


@contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="landsat-bench-") as folder:
        yield Path(folder)
