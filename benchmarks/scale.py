"""Every step at the paper's full size and at a tenth of it, through the CLI, on simulated imagery.

python benchmarks/scale.py [CASE ...]
"""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import landsat_bench
from common import (
    CLI,
    Timed,
    dense,
    eurosat,
    lc100,
    scratch,
    show,
    slow_world,
    timed,
    traffic,
    write_config,
)

CASES: dict[str, Callable[[Path], dict[str, Any]]] = {
    "eurosat-tenth": lambda folder: eurosat(folder) | {"limit": 2700},
    "eurosat": eurosat,
    "dense-tenth": lambda folder: dense(folder, 59_033),
    "dense": lambda folder: dense(folder, 590_326),
    "lc100-small": lambda folder: lc100(folder, (10, 46, 20, 54)),
    "lc100-large": lambda folder: lc100(folder, (0, 40, 40, 60)),
}


def whole_job(url: str, folder: Path, dataset: dict[str, Any]) -> dict[str, Any]:
    config = write_config(folder, url, dataset)
    steps: dict[str, list[Timed]] = {"prepare": [timed(*CLI, "prepare", config)]}
    planned = json.loads(steps["prepare"][0].output)
    plan = planned["plan"]
    traffic(url)
    steps["acquire"] = [timed(*CLI, "acquire", plan, shard) for shard in planned["shards"]]
    sent = traffic(url)
    for name, *arguments in (
        ("seal", plan),
        ("embed", plan, 0),
        ("reduce", plan),
        ("run", config),
        ("status", config),
        ("verify", config),
    ):
        steps["second run" if name == "run" else name] = [timed(*CLI, name, *arguments)]
    steps["compare"] = [timed(*CLI, "compare", config, "zonal-stats", "location-only")]
    steps["prune"] = [timed(*CLI, "prune", config, "--dry-run")]
    started = time.perf_counter()
    samples = len(landsat_bench.load_embeddings(folder / "store", dataset["name"], "zonal-stats"))
    loading = time.perf_counter() - started
    searches = sent.pop("searches")
    row = {
        "chips": f"{samples:,}",
        "shards": len(planned["shards"]),
        "searches": searches,
        "fetched GB": sum(sent.values()) / 1e9,
    }
    row["stored GB"] = (
        sum(path.stat().st_size for path in (folder / "store").rglob("*.parquet")) / 1e9
    )
    row |= {
        name: f"{sum(run.seconds for run in runs):.1f} s, {max(run.peak_gb for run in runs):.2f} GB"
        for name, runs in steps.items()
    }
    return row | {"load_embeddings": f"{loading:.1f} s"}


def planning(url: str) -> None:
    for count in (600_000, 6_000_000):
        with scratch() as folder:
            run = timed(*CLI, "prepare", write_config(folder, url, dense(folder, count)))
            print(
                f"prepare, {count:,} samples: {run.seconds:.1f} s, {run.peak_gb:.2f} GB,"
                f" {len(json.loads(run.output)['shards'])} shards",
                flush=True,
            )


def network(url: str) -> None:
    """ResNet-50 on a subset of the real EuroSAT footprints."""
    with scratch() as folder:
        run = timed(
            *CLI,
            "run",
            write_config(
                folder, url, eurosat(folder) | {"limit": 1000}, backbones=["resnet50-imagenet"]
            ),
        )
        print(
            f"run, ResNet-50 on 1,000 chips: {run.seconds:.1f} s, {run.peak_gb:.2f} GB", flush=True
        )


def main(cases: list[str]) -> None:
    with slow_world() as url:
        for case in cases or (*CASES, "planning", "network"):
            if case in CASES:
                with scratch() as folder:
                    show(
                        [
                            {"Measure": key, case: value}
                            for key, value in whole_job(url, folder, CASES[case](folder)).items()
                        ]
                    )
            else:
                {"planning": planning, "network": network}[case](url)


if __name__ == "__main__":
    main(sys.argv[1:])
