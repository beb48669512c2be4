"""Every step at the paper's full size and at a tenth of it, through the CLI, on simulated imagery.

python benchmarks/scale.py [CASE ...]
"""

import asyncio
import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

import landsat_bench
from common import (
    CLI,
    Timed,
    dense,
    dense_samples,
    eurosat,
    lc100,
    scattered_samples,
    scratch,
    show,
    slow_world,
    timed,
    traffic,
    write_config,
)
from landsat_bench.acquire.choose import Choice
from landsat_bench.acquire.step import batches, missing_packs, open_catalog
from landsat_bench.acquire.trial import Targets
from landsat_bench.formats.packs import Chip
from landsat_bench.formats.plan import open_plan

RANDOM = np.random.default_rng(0)
CASES: dict[str, Callable[[Path], dict[str, Any]]] = {
    "eurosat-tenth": lambda folder: eurosat(folder) | {"limit": 2700},
    "eurosat": eurosat,
    "dense-tenth": lambda folder: dense(folder, 59_033),
    "dense": lambda folder: dense(folder, 590_326),
    "lc100-small": lambda folder: lc100(folder, (10, 46, 20, 54)),
    "lc100-large": lambda folder: lc100(folder, (0, 40, 40, 60)),
}


def whole_job(url: str, folder: Path, dataset: dict[str, Any], **options: Any) -> dict[str, Any]:
    config = write_config(folder, url, dataset, **options)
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
    objects = sum(path.is_file() for path in (folder / "store").rglob("*"))
    steps["compare"] = [timed(*CLI, "compare", config, "zonal-stats", "location-only")]
    steps["prune"] = [timed(*CLI, "prune", config, "--dry-run")]
    started = time.perf_counter()
    samples = len(landsat_bench.load_embeddings(folder / "store", dataset["name"], "zonal-stats"))
    loading = time.perf_counter() - started
    searches = sent.pop("searches")
    row = {
        "chips": f"{samples:,}",
        "shards": len(planned["shards"]),
        "objects": objects,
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


def reduce_memory(url: str) -> None:
    """Both probes on 269,695 x 2,048 features, from a random layer on small chips."""
    with scratch() as folder:
        samples = dense_samples(279_695)
        samples.assign(split=np.where(samples.index % 28 == 0, "test", "train")).to_csv(
            folder / "a.csv", index=False
        )
        (folder / "model.py").write_text(
            "from torch import nn\nbuild = lambda: nn.Sequential(nn.Flatten(), nn.Linear(112,"
            " 2048), nn.ReLU())"
        )
        model = {"name": "wide", "factory": "model.py:build", "scaling": "z-score", "input_size": 4}
        config = write_config(
            folder, url, {"name": "a", "samples": "a.csv", "chip_size": 4}, backbones=[model]
        )
        timed(*CLI, "export", config, "--dataset", "a", "--out", folder, "--no-images")
        plan = json.loads(timed(*CLI, "prepare", config).output)["plan"]
        timed(*CLI, "seal", plan)
        embedded, reduced = timed(*CLI, "embed", plan, 0), timed(*CLI, "reduce", plan)
        row = landsat_bench.load_results(folder / "store").iloc[-1]
        print(
            f"{row.n_train:,} train and {row.n_test:,} test rows,"
            f" {len(samples) * 2048 * 4 / 1e9:.2f} GB of features, converged: {row.converged}"
        )
        print(
            f"embed: {embedded.seconds:.0f} s, {embedded.peak_gb:.2f} GB. reduce:"
            f" {reduced.seconds:.0f} s, {reduced.peak_gb:.2f} GB",
            flush=True,
        )


async def mostly_wins(scene: Any, targets: Targets) -> list[Chip | str]:
    """Reads nothing. One sample in five fails each try."""
    return [Chip({}) if RANDOM.random() > 0.2 else "fill" for _ in targets.lon]


def scattered(url: str, count: int = 200_000) -> None:
    """Samples all over the globe and five years, of which hardly two share a scene."""
    with scratch() as folder:
        samples = scattered_samples(count + 1)
        dataset = {"name": "scattered", "samples": "scattered.csv", "chip_size": 22}
        samples[:count].to_csv(folder / "scattered.csv", index=False)
        # The limit on searches is there for real catalogues' sake.
        catalog = {"url": url, "page_size": 250, "searches_per_second": 1000}
        show_job(f"scattered, {count:,}", whole_job(url, folder, dataset, catalog=catalog))

        relabelled = samples.assign(label=samples["label"][::-1].to_numpy())
        resplit = relabelled.assign(split=samples["split"][::-1].to_numpy())
        changes = {
            "one more sample": (samples, {}),
            "new labels": (relabelled, {}),
            "a new split": (resplit, {}),
            "a subset": (resplit, {"limit": count // 10}),
        }
        rows = []
        for name, (table, options) in changes.items():
            table.to_csv(folder / "scattered.csv", index=False)
            run = timed(*CLI, "run", write_config(folder, url, dataset | options, catalog=catalog))
            sent = traffic(url)
            searches = sent.pop("searches", 0)
            rows.append(
                {
                    "Change": name,
                    "Seconds": run.seconds,
                    "GB": run.peak_gb,
                    "Searches": searches,
                    "Scenes read": len(sent),
                }
            )
        show(rows)


def show_job(case: str, row: dict[str, Any]) -> None:
    show([{"Measure": key, case: value} for key, value in row.items()])


def lc100_searches(url: str) -> None:
    """The whole of LC100-L, whose pixels would not fit this benchmark."""
    with scratch() as folder:
        catalog = {"url": url, "page_size": 250, "searches_per_second": 1000}
        store, plan = open_plan(
            json.loads(
                timed(
                    *CLI, "prepare", write_config(folder, url, lc100(folder), catalog=catalog)
                ).output
            )["plan"]
        )
        api = open_catalog(plan)
        traffic(url)
        for shard in plan.shards:
            for batch in batches(missing_packs(store, shard)):
                targets = Targets.from_table(pa.concat_tables(part for _, part in batch))
                asyncio.run(Choice(targets, shard.rules, api, mostly_wins, {}).run())
        print(
            f"LC100-L: {traffic(url)['searches']:,} searches, {len(plan.shards)} shards,"
            f" {sum(shard.fetch_bytes for shard in plan.shards) / 1e9:.0f} GB estimated",
            flush=True,
        )


OTHERS = {
    "scattered-tenth": lambda url: scattered(url, 20_000),
    "scattered": scattered,
    "planning": planning,
    "network": network,
    "reduce-memory": reduce_memory,
    "lc100-searches": lc100_searches,
}


def main(cases: list[str]) -> None:
    with slow_world() as url:
        for case in cases or (*CASES, *OTHERS):
            if case in CASES:
                with scratch() as folder:
                    show_job(case, whole_job(url, folder, CASES[case](folder)))
            else:
                OTHERS[case](url)


if __name__ == "__main__":
    main(sys.argv[1:])
