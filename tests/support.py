"""Small configs, tables and scenes for the tests."""

import json
import os
import shutil
import subprocess
import sys
import uuid
from contextlib import contextmanager
from datetime import date
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import rasterio

import landsat_bench
from landsat_bench.config.file import load_config
from landsat_bench.demo.scene_files import QA_CLEAR, Place, write_scene
from landsat_bench.domain.bands import QA_BAND, SR_BANDS
from landsat_bench.pipeline import acquire_all
from landsat_bench.prepare.manifests import ensure_manifest
from landsat_bench.prepare.step import prepare
from landsat_bench.prepare.tables import stored_samples
from landsat_bench.readers.chips import native_chips
from landsat_bench.reduce.standings import STANDING_COLUMNS
from landsat_bench.storage import parquet
from landsat_bench.storage.objects import open_store
from landsat_bench.storage.store import Store

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared" / "data"
CLI = [sys.executable, "-m", "landsat_bench"]
PLACE = Place(32632, 420_015, 5_380_005, 300)
RED = {"name": "red", "base": "zonal-stats", "bands": ["SR_B4"]}
SMALL = Place(32632, 420_015, 5_380_005, 120)
# A backbone whose factory each test writes to model.py.
TINY = {
    "name": "tiny",
    "factory": "model.py:build",
    "scaling": "z-score",
    "input_size": 22,
    "pooling": "mean",
}


def need(present, reason):
    if not present:
        (pytest.fail if os.environ.get("REQUIRE_ALL_TESTS") == "1" else pytest.skip)(reason)


def program(*names):
    path = os.pathsep.join(
        [str(ROOT / ".tools/bin"), str(Path(sys.executable).parent), os.environ["PATH"]]
    )
    found = next(filter(None, (shutil.which(name, path=path) for name in names)), None)
    need(found, f"{names[0]} is not installed: see .ci/install-tools")
    return found


def write_config(folder, **fields):
    fields = {"store": "store", "backbones": ["zonal-stats"], "bootstrap": 20} | fields
    Path(folder).mkdir(parents=True, exist_ok=True)
    (folder / "bench.yaml").write_text(json.dumps(fields, default=str, ensure_ascii=False))
    return folder / "bench.yaml"


def cover(archive, **options):
    return {"name": "cover", "samples": archive / "cover.csv", "chip_size": 22} | options


def mixed(archive, **options):
    return cover(archive, name="mixed", samples=archive / "mixed.csv") | options


def demo_config(folder, archive, **fields):
    return write_config(
        folder, **{"catalog": archive / "items.json", "datasets": [cover(archive)]} | fields
    )


def illinois(data):
    tables = {"single": "samples.csv", "multi": "samples-multilabel.csv"}
    return [
        {"name": name, "samples": data / "illinois" / file, "chip_size": 22}
        for name, file in tables.items()
    ]


def assert_illinois_scores(data, results, backbones):
    expected = json.loads((data / "illinois/expected.json").read_text())
    rows = results.set_index(["dataset", "metric", "backbone", "probe"]).sort_index()
    for dataset, metric in (("single", "oa"), ("multi", "map_micro")):
        for backbone in backbones:
            for probe, value in expected[metric][backbone].items():
                row = rows.loc[dataset, metric, backbone, probe]
                assert row["value"] == pytest.approx(value, abs=0.005)
                assert (row["n_train"], row["n_test"], row["n_missing"]) == (874, 510, 0)
                assert row["converged"]


def scene(
    folder,
    name,
    day="2019-06-15",
    cloud=1,
    *,
    place=PLACE,
    fill=None,
    qa=QA_CLEAR,
    bands=SR_BANDS,
    **options,
):
    """Random pixels that depend on the name. `fill` is an index of the pixels to blank."""
    pixels = np.random.default_rng(list(name.encode())).integers(
        7000, 20_000, (len(bands), place.side, place.side), np.uint16
    )
    if fill is not None:
        pixels[:, *np.index_exp[fill]] = 0
    layers = dict(zip(bands, pixels, strict=True))
    if qa is not None:
        layers[QA_BAND] = np.broadcast_to(qa, pixels.shape[1:]).astype(np.uint16)
    return write_scene(folder, name, place, date.fromisoformat(day), cloud, layers, **options)


def write_items(folder, items):
    (folder / "items.json").write_text(json.dumps({"type": "FeatureCollection", "features": items}))
    return folder / "items.json"


def write_points(folder, lon, lat, time="2019-06-15"):
    """Ids s000, s001 and so on. Short lists are repeated, so chips may overlap."""
    count = max(4, len(lon))
    table = pd.DataFrame(
        {
            "id": [f"s{row:03}" for row in range(count)],
            "lon": np.resize(lon, count),
            "lat": np.resize(lat, count),
        }
    )
    table = table.assign(
        time=time,
        label=np.resize(["a", "b"], count),
        split=np.resize(["train", "train", "test", "test"], count),
    )
    table.to_csv(folder / "samples.csv", index=False)
    return {
        "name": "points",
        "samples": folder / "samples.csv",
        "chip_size": 20,
        "overlap": "allow",
    }


def acquired(config, as_of=date(2026, 12, 20)):
    """Every sample's provenance and `pixels`, by id, whether or not it has a chip."""
    settings = load_config(str(config))
    store = open_store(settings.store, create=True)
    plan = prepare(store, settings, as_of)
    acquire_all(store, plan)
    _, manifest = ensure_manifest(store, plan.datasets[0], plan.datasets[0].chips, settings.bands)
    table = manifest.read(store)
    chips = table[table["status"] == "ok"]
    pixels = {chips.index[row]: chip for row, chip in native_chips(store, manifest, chips)}
    return table.assign(pixels=pd.Series(pixels, dtype=object)).set_index("id")


def assert_same_chips(first, second):
    columns = ["status", "item_id", "step", "valid_ratio", "passed_over"]
    pd.testing.assert_frame_equal(first[columns], second[columns])
    for one, other in zip(first["pixels"].dropna(), second["pixels"].dropna(), strict=True):
        np.testing.assert_array_equal(one, other)


def listing(store, folder=""):
    """Name to time of writing."""
    return {entry.name: entry.modified for entry in Store(str(store)).entries(folder)}


def written_by(action, store):
    before = listing(store)
    action()
    return pd.Series(
        [name.split("/")[0] for name, _ in listing(store).items() - before.items()]
    ).value_counts()


def made_by(action, store):
    """How many chips an action stored, and how many embeddings."""
    before = listing(store)
    action()
    new = [name for name, _ in listing(store).items() - before.items()]
    return tuple(
        sum(pq.read_metadata(store / name).num_rows for name in new if name.startswith(folder))
        for folder in ("chips/", "embeddings/")
    )


def tiles_asked(server):
    """The images that were asked for, headers too."""
    return {request.path for request in server.requests if request.path.endswith(".TIF")}


@contextmanager
def read_only(folder):
    """Yield a way to run a command that cannot write below a folder, even if the tests are root's."""
    prefix = []
    if os.geteuid() == 0:
        prefix = [program("setpriv"), "--bounding-set=-dac_override", "--inh-caps=-dac_override"]
    subprocess.run(["chmod", "-R", "a-w", folder], check=True)
    try:
        yield lambda *command: subprocess.run(
            [*prefix, *map(str, command)], capture_output=True, text=True
        )
    finally:
        subprocess.run(["chmod", "-R", "u+w", folder], check=True)


def listed_runs(cli, store):
    """Each run's name and kind as `status` lists them, newest first."""
    table = cli("status", store).out.strip().split("\n\n")[-1].splitlines()[2:]
    return [(cells[1].strip(), cells[3].strip()) for cells in (line.split("|") for line in table)]


def assert_as_empty_store(config, dataset="points"):
    """Run a config, and again on an empty store. Everything that the loaders return must agree."""
    fields = json.loads(config.read_text())
    empty = config.with_name("empty.yaml")
    empty.write_text(json.dumps(fields | {"store": f"empty-{uuid.uuid4().hex}"}))
    stores = []
    for path in (config, empty):
        landsat_bench.run(path)
        stores.append(load_config(str(path)).store)
    for load in (landsat_bench.load_results, partial(landsat_bench.load_chips, dataset=dataset)):
        pd.testing.assert_frame_equal(*map(load, stores), check_exact=False, atol=1e-6)
    for backbone in load_config(str(config)).backbones:
        used, fresh = (
            landsat_bench.load_embeddings(store, dataset, backbone.name) for store in stores
        )
        pd.testing.assert_frame_equal(used, fresh, check_exact=False, atol=1e-5)


def edit_band(path, change):
    with rasterio.open(path, "r+") as band:
        band.write(change(band.read()))


def points(folder, count=24, time="2019-06-15"):
    columns, rows = np.random.default_rng(0).integers(12, 108, (2, count))
    return write_points(folder, *SMALL.lon_lat(columns, rows), time)


def changed(config, **fields):
    return write_config(config.parent, **json.loads(config.read_text()) | fields)


def samples_for(dataset, tmp_path, **fields):
    config = load_config(str(write_config(tmp_path, datasets=[dataset], **fields)))
    store = open_store(config.store, create=True)
    return parquet.load_table(store, stored_samples(store, config.datasets[0], config)).to_pandas()


def own_figures(results):
    """Without the columns that say how a row stands among the others."""
    return results.drop(columns=STANDING_COLUMNS).reset_index(drop=True)


def read_csv(path):
    """With names as text, and without the quote that keeps a spreadsheet from running one."""
    table = pd.read_csv(path, dtype={"id": str, "class": str})
    return table.map(lambda cell: cell.removeprefix("'") if isinstance(cell, str) else cell)


@contextmanager
def opened(report, width=1366):
    """A report in an offline browser. It may neither fail nor ask for anything."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium", "google-chrome"))
        page = browser.new_page(viewport={"width": width, "height": 800}, offline=True)
        problems, asked = [], []
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda message: problems.append(message.text))
        page.on("request", lambda request: asked.append(request.url))
        page.goto(report.as_uri())
        yield page
        assert (page.title(), problems, asked) == ("Landsat-Bench results", [], [page.url])


def cells(page, table):
    """The text of a table's body."""
    return page.locator(table).evaluate(
        "table => [...table.tBodies[0].rows].map(row => [...row.cells].map(cell => cell.textContent))"
    )
