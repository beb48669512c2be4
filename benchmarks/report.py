"""The report: its size, how fast it opens, what it adds to `reduce`, and how well its intervals cover.

python benchmarks/report.py [paper|crowded|cost|coverage|suspects ...]
"""

import json
import shutil
import sys
import time
from collections.abc import Callable
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from playwright.sync_api import sync_playwright
from scipy import ndimage, stats

import landsat_bench
from common import (
    CLI,
    DATA,
    ROUNDS,
    dense,
    dense_samples,
    eurosat,
    lc100,
    median_and_range,
    scratch,
    show,
    slow_world,
    timed,
    write_config,
)
from landsat_bench.domain.bands import SR_BANDS
from landsat_bench.domain.labels import Labelling
from landsat_bench.domain.squares import METRES_PER_DEGREE
from landsat_bench.formats.plan import open_plan
from landsat_bench.probes.held_out import HeldOut
from landsat_bench.probes.intervals import paired
from landsat_bench.reduce import experiment, step

TRIALS = 1000


def band_mixes(count: int) -> list[dict[str, Any]]:
    mixes = [*combinations(SR_BANDS, 3), *combinations(SR_BANDS, 4)][:count]
    return [
        {"name": f"bands-{n}", "base": "zonal-stats", "bands": mix} for n, mix in enumerate(mixes)
    ]


def page_of(config: Path) -> None:
    out = config.with_name("out")
    run = timed(*CLI, "run", config, "--out", out)
    merged = timed(
        *CLI,
        "merge",
        out,
        shutil.copytree(out, out.with_name("copy")),
        "--out",
        out.with_name("both"),
    )
    opening, choosing = [], []
    with sync_playwright() as playwright:
        for _ in range(ROUNDS):
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            page = browser.new_page(offline=True)
            for times, action in (
                (opening, lambda page: page.goto((out / "report.html").as_uri())),
                (choosing, lambda page: page.select_option("#first-model", index=5)),
            ):
                started = time.perf_counter()
                action(page)
                page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
                times.append(time.perf_counter() - started)
            browser.close()
    row = {
        name: (out / name).stat().st_size / 1e6 for name in ("report.html", "predictions.parquet")
    }
    row |= {"opens, s": median_and_range(opening), "another model, s": median_and_range(choosing)}
    show([row | {"run, s": run.seconds, "peak GB": run.peak_gb, "merge, s": merged.seconds}])


def paper(url: str, folder: Path) -> None:
    """The whole table's shape, with curves. The simulated world's noise is the worst case for pictures."""
    datasets = [
        eurosat(folder) | {"limit": 3000},
        dense(folder, 6000),
        lc100(folder) | {"limit": 200},
    ]
    page_of(
        write_config(
            folder, url, {}, datasets=datasets, backbones=band_mixes(10), label_efficiency=True
        )
    )


def crowded(url: str, folder: Path) -> None:
    """50 backbones and 500 classes."""
    table = dense_samples(5000).drop(columns="labels")
    table["label"] = [f"class {row // 4 % 500}" for row in table.index]
    table["split"] = np.resize(["train", "train", "train", "test"], len(table))
    table.to_csv(folder / "a.csv", index=False)
    dataset = {"name": "a", "samples": "a.csv", "chip_size": 22}
    page_of(write_config(folder, url, dataset, backbones=band_mixes(50)))


def cost(url: str, folder: Path) -> None:
    """BigEarthNet-L's samples, with zonal stats and with a random layer as wide as ResNet-18's features."""
    (folder / "model.py").write_text(
        "from torch import nn\nbuild = lambda: nn.Sequential(nn.Flatten(), nn.Linear(112, 512), nn.ReLU())"
    )
    wide = {"name": "wide", "factory": "model.py:build", "scaling": "z-score", "input_size": 4}
    dataset, spent = dense(folder, 590_326) | {"chip_size": 4}, {}

    def timing(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            started = time.perf_counter()
            result = function(*arguments)
            spent[name] = time.perf_counter() - started
            return result

        return call

    experiment.inspect = timing("inspection, s", experiment.inspect)
    step._report = timing("all files, s", step._report)
    for backbone in ("zonal-stats", wide):
        config = write_config(folder, url, dataset, backbones=[backbone])
        timed(
            *CLI, "export", config, "--dataset", "dense", "--out", folder / "export", "--no-images"
        )
        for results in ("predictions", "scores"):
            shutil.rmtree(folder / "store" / results, ignore_errors=True)
        plan = json.loads(timed(*CLI, "prepare", config).output)["plan"]
        timed(*CLI, "seal", plan)
        timed(*CLI, "embed", plan, 0)
        timing("reduce, s", step.reduce)(*open_plan(plan))
        show(
            [
                spent
                | {"share": (spent["inspection, s"] + spent["all files, s"]) / spent["reduce, s"]}
            ]
        )


def coverage(url: str, folder: Path) -> None:
    """Two simulated models, right on 80 and 75% of all ground, whose errors cluster."""
    random, rows = np.random.default_rng(1), []
    labelling = Labelling(classes=["a", "b"], task_name="classification")
    truth = np.tile([True, False], (1500, 1))

    def places(layout: str) -> Any:
        if layout == "even":
            return random.uniform(0, 64, (len(truth), 2))
        towns, sizes = random.uniform(5, 59, (40, 2)), random.lognormal(size=40)
        return np.clip(
            random.normal(random.choice(towns, len(truth), p=sizes / sizes.sum())), 0, 63.9
        )

    def is_right(km: Any, reach: float, share: float) -> Any:
        # In cells of half a km. Correlation falls to 1/e at twice the filter's sigma.
        field = ndimage.gaussian_filter(random.standard_normal((128, 128)), reach, mode="wrap")
        shared = field[tuple((2 * km).astype(int).T)] * 2 * reach * np.sqrt(np.pi)
        own = random.standard_normal(len(km))
        return ((shared + own) / np.sqrt(2) if reach else own) < stats.norm.ppf(share)

    for layout in ("even", "towns"):
        for reach in (0, 1, 2, 4):
            covered = []
            for _ in range(TRIALS):
                km = places(layout)
                lon, lat = (km + random.uniform(0, 500, 2)).T * 1000 / METRES_PER_DEGREE
                split = HeldOut(
                    pd.DataFrame({"lon": lon, "lat": lat}).reset_index(names="location"),
                    truth,
                    labelling,
                )
                rights = [is_right(km, reach, share) for share in (0.8, 0.75)]
                first, second = (
                    split.estimates(split.metrics(np.c_[right, ~right] * 1.0), ["oa"], 320, 0)[0]
                    for right in rights
                )
                (low, high), lead = first.interval(), paired(first, second)
                chip_by_chip = abs(first.value - 0.8) <= 1.96 * stats.sem(rights[0] * 1.0)
                covered.append(
                    (low <= 0.8 <= high, lead["ci_low"] <= 0.05 <= lead["ci_high"], chip_by_chip)
                )
            shares = zip(
                ("score", "lead", "chip by chip"), 100 * np.mean(covered, axis=0), strict=True
            )
            rows.append({"layout": layout, "reach, km": reach, **dict(shares)})
    show(rows)


def suspects(url: str, folder: Path) -> None:
    """Real imagery, with forest in place of one crop label in twenty, and a crop in place of forest."""
    table = pd.read_csv(DATA / "illinois/samples.csv")
    spoilt = table.query("split == 'train'").sample(frac=0.05, random_state=0)
    table.loc[spoilt.index, "label"] = np.where(spoilt["label"] == "forest", "corn", "forest")
    table.to_csv(folder / "a.csv", index=False)
    config = {
        "store": folder / "store",
        "catalog": DATA / "illinois/items.json",
        "datasets": [{"name": "a", "samples": folder / "a.csv", "chip_size": 22}],
        "backbones": ["zonal-stats", "resnet18-imagenet", "vit-s16-imagenet"],
    }
    landsat_bench.run(config, out=folder / "out")
    listed = pd.read_csv(folder / "out/suspect-labels.csv")["id"]
    print(
        f"{len(spoilt)} spoilt, {len(listed)} listed, {listed.isin(spoilt['id']).sum()} of them spoilt"
    )


def main(cases: list[str]) -> None:
    known = {case.__name__: case for case in (paper, crowded, cost, coverage, suspects)}
    with slow_world(0) as url:
        for case in cases or known:
            with scratch() as folder:
                print(case, flush=True)
                known[case](url, folder)


if __name__ == "__main__":
    main(sys.argv[1:])
