"""What release 0.1.0 stored. Never regenerate the fixtures: they stand for what users have."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import tarfile
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
import rasterio
from torch import nn

import landsat_bench
from landsat_bench.datasets import LandsatDataset
from landsat_bench.demo.scene_files import Place
from landsat_bench.domain import identity
from landsat_bench.errors import InputError
from landsat_bench.formats.format1.keys import old_source_fingerprint, old_source_key
from support import (
    CLI,
    PLACE,
    ROOT,
    assert_as_empty_store,
    edit_band,
    listed_runs,
    listing,
    made_by,
    read_only,
    scene,
    tiles_asked,
    write_items,
)

FIXTURES = ROOT / "tests/format-1"
GOLDEN = json.loads((FIXTURES / "golden.json").read_text())
BACKBONES = ("zonal-stats", "network", "factory")


def digest(table):
    return hashlib.sha256(table.to_json(date_format="iso").encode()).hexdigest()


def assert_golden(store):
    for edition, expected in GOLDEN["results"].items():
        assert digest(landsat_bench.load_results(store, edition=edition or None)) == expected
    assert_golden_datasets(store)


def assert_golden_datasets(store):
    for expected in GOLDEN["datasets"]:
        name, edition = expected["name"], expected["edition"]
        assert digest(landsat_bench.load_chips(store, name, edition=edition)) == expected["chips"]
        for backbone, features in expected["embeddings"].items():
            loaded = landsat_bench.load_embeddings(store, name, backbone, edition=edition)
            assert digest(loaded) == features
        train = LandsatDataset(store, name=name, edition=edition)
        total = sum(int(sample["image"].double().sum()) for sample in train)
        assert [train.ids, total] == expected["train"]
        # Release 0.1.0 took a large chip's mean from its 224 px copy.
        assert train.mean.tolist() == pytest.approx(expected["mean"], rel=0.01 * (name == "strips"))


@pytest.fixture
def project(tmp_path):
    with tarfile.open(FIXTURES / "full.tar.xz") as archive:
        archive.extractall(tmp_path / "project", filter="data")
    return tmp_path / "project"


@pytest.fixture
def remote(project, serve, monkeypatch):
    """The archive, as a proxy for the closed port that the store knows it by."""
    server = serve(project / "remote")
    monkeypatch.setenv("http_proxy", server.url)
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    return server


def test_the_fixture_has_its_keys_and_opens_whole(project, cli):
    store = project / "store"
    assert sorted(listing(store)) == GOLDEN["objects"]
    before = listing(store)
    assert_golden(store)
    assert cli("verify", store).out == f"All {len(before) - 1} objects are sound.\n"
    assert "fields" in cli("compare", project / "api.yaml", "network", "factory").out
    assert "on-disk" in cli("compare", project / "local.yaml", "network", "factory").out
    assert "listed" in cli("compare", project / "file.yaml", "network", "factory").out
    assert "Removed 0 objects" in cli("prune", store).out
    kinds = [kind for _, kind in listed_runs(cli, store)]
    assert kinds == ["run"] * 5 + ["export"]
    assert listing(store) == before


@pytest.mark.long
def test_it_opens_and_exports_read_only(project, remote):
    store, before = project / "store", listing(project / "store")
    code = f"import sys; sys.path[:0] = [{str(ROOT / 'tests')!r}]; import test_format_1 as t;"
    with read_only(store) as run:
        assert run("touch", store / "new").returncode
        done = run(sys.executable, "-c", f"{code} t.assert_golden({str(store)!r})")
        assert done.returncode == 0, done.stderr
        for config, name in (("api", "fields"), ("api", "strips"), ("local", "on-disk")):
            out = project / "out" / name
            done = run(*CLI, "export", project / f"{config}.yaml", "--dataset", name, "--out", out)
            assert done.returncode == 0, done.stderr
            for sample_id, pixels in landsat_bench.load_chips(store, name)["pixels"].items():
                with rasterio.open(out / f"{sample_id}.tif") as chip:
                    np.testing.assert_array_equal(chip.read(), pixels)
        assert run(*CLI, "status", project / "api.yaml").returncode == 0
    assert not tiles_asked(remote)
    assert listing(store) == before


@pytest.mark.long
def test_runs_on_it_fetch_and_embed_nothing_and_keep_its_drift(project, remote, cli):
    store, before = project / "store", listing(project / "store")
    drift = pd.read_csv(project / "monthly/drift.csv")

    def run_all():
        for config in ("file", "local", "api"):
            cli("run", project / f"{config}.yaml", "--out", project / "results")
        cli("run", project / "monthly.yaml", "--as-of", "2026-08-17", "--out", project / "monthly")
        cli(
            "export",
            project / "export.yaml",
            "--dataset",
            "exported",
            "--out",
            project / "exported",
        )

    assert made_by(run_all, store) == (0, 0)
    assert not tiles_asked(remote)
    assert_golden_datasets(store)
    now = pd.read_csv(project / "monthly/drift.csv")
    pd.testing.assert_frame_equal(now.drop(columns="overlap"), drift)
    del before["landsat-bench.json"]
    assert before.items() <= listing(store).items()
    old = [name for name, kind in listed_runs(cli, store) if name.startswith("format-1")][2]
    unchanged = "backbone != 'location-only' or probe == 'knn'"
    # The intervals now resample squares of ground.
    then = landsat_bench.load_results(store, run=old).drop(columns=["ci_low", "ci_high"])
    now = landsat_bench.load_results(store, edition="paper")
    pd.testing.assert_frame_equal(now[then.columns].query(unchanged), then.query(unchanged))
    assert (
        now.dropna(subset="input_size")[["parameters", "flops"]].gt(0).all(axis=None, skipna=False)
    )

    # With the old plans and runs gone, the adopted chips and embeddings are still found.
    cli("run", project / "api.yaml")
    cli("prune", store, "--keep-runs", 1, "--keep-last", 0)
    assert made_by(lambda: cli("run", project / "api.yaml"), store) == (0, 0)
    assert not tiles_asked(remote)
    cli("verify", store)


@pytest.mark.long
def test_one_more_sample_and_a_backbone_left_out(project, remote, cli):
    store = project / "store"
    cli("run", project / "api.yaml", "--backbones", "zonal-stats")
    assert_golden_datasets(store)
    with (project / "fields.csv").open("a") as table:
        table.write("new,8.05,48.5,2019-06-15,town,test\n")
    assert made_by(lambda: cli("run", project / "api.yaml"), store) == (1, 3)


def test_its_local_chips_are_read_again_and_compared(project, cli):
    store = project / "store"
    chips = landsat_bench.load_chips(store, "on-disk")
    with rasterio.open(project / "local/scenes/on-disk/SR_B4.TIF", "r+") as band:
        row, column = band.index(*np.array(chips["transform"]["s04"])[[2, 5]] + (15, -15))
        pixels = band.read(1)
        pixels[row, column] += 1
        band.write(pixels, 1)
    assert made_by(lambda: cli("run", project / "local.yaml"), store) == (1, 3)
    now = landsat_bench.load_chips(store, "on-disk")["pixels"]["s04"]
    assert now[3, 0, 0] == chips["pixels"]["s04"][3, 0, 0] + 1


def test_its_local_chips_serve_when_the_imagery_is_gone(project, cli, caplog):
    shutil.rmtree(project / "local/scenes")
    assert made_by(lambda: cli("run", project / "local.yaml"), project / "store") == (0, 0)
    assert "are gone" in caplog.text
    assert_golden_datasets(project / "store")


def test_a_factory_that_has_changed_is_embedded_again(project, cli, monkeypatch):
    monkeypatch.setenv("SLOPE", "0.2")
    assert made_by(lambda: cli("run", project / "local.yaml"), project / "store") == (0, 12)


def test_its_remote_chips_are_subject_to_doubt_and_to_refresh(project, remote, cli):
    store = project / "store"
    items = json.loads((project / "remote/items.json").read_text())["features"]
    sea = Place(32626, 206_000, 3_327_000, 300)
    items.append(scene(project / "remote", "sea", place=sea))
    [october] = [item for item in items if item["id"] == "october"]
    october["assets"] = scene(project / "remote", "again", place=replace(PLACE, side=480))["assets"]
    write_items(project / "remote", items)
    config = (project / "api.yaml", "--datasets", "fields")
    assert made_by(lambda: cli("run", *config, "--backbones", "zonal-stats"), store) == (1, 1)
    assert made_by(lambda: cli("refresh", *config), store) == (16, 0)


@pytest.mark.long
def test_what_it_got_wrong_is_made_again_and_nothing_else(serve, cli, monkeypatch, tmp_path):
    with tarfile.open(FIXTURES / "faults.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.setenv("http_proxy", serve(tmp_path / "remote").url)
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    store, config = tmp_path / "store", tmp_path / "bench.yaml"
    scenes = landsat_bench.load_chips(store, "points")["item_id"]
    assert scenes.to_list() == ["holed", "holed", "holed", "coarse"]
    # Two chips for both backbones, and the four strips for the wide one.
    assert made_by(lambda: cli("run", config), store) == (2, 8)
    scenes = landsat_bench.load_chips(store, "points")["item_id"]
    assert scenes.to_list() == ["whole", "holed", "holed", "fine"]
    assert_as_empty_store(config, "strips")


def test_a_raised_revision_adopts_nothing(project, remote, cli, monkeypatch):
    monkeypatch.setitem(identity.REVISIONS, "zonal", 2)
    run = partial(cli, "run", project / "file.yaml", "--backbones", "zonal-stats")
    assert made_by(run, project / "store") == (0, 48)
    monkeypatch.setitem(identity.REVISIONS, "chips", 2)
    assert made_by(run, project / "store")[0] == 48


def test_its_folders_take_the_same_commands_again(project, remote, cli):
    (project / "results/notes.csv").write_text("mine")
    shutil.copy(project / "exported/s00.tif", project / "exported/my-copy.tif")
    cli("run", project / "local.yaml", "--out", project / "results")
    names = {path.name for path in (project / "results").rglob("*")}
    assert "notes.csv" in names
    assert not {"label-efficiency.csv", "2-scores.pdf", "1-label-efficiency-knn.png"} & names

    pd.read_csv(project / "few.csv", dtype=str)[:-1].to_csv(project / "few.csv", index=False)
    cli("export", project / "export.yaml", "--dataset", "exported", "--out", project / "exported")
    names = {path.stem for path in (project / "exported").glob("*.tif")}
    assert names == {"my-copy", *(f"s{row:02}" for row in range(11))}


def test_the_key_of_a_source(tmp_path):
    """BigEarthNet's table took a stream of the whole archive, so it must be found again."""
    (tmp_path / "a.parquet").write_bytes(b"footprints")
    local = old_source_fingerprint(str(tmp_path / "a.parquet"), [])
    assert old_source_key("lc100-l", False, local, None) == "a06642c3662a03bb9dad215a"
    remote = old_source_fingerprint("https://host/a.tar.gz?sig=1", [])
    assert (
        old_source_key("bigearthnet-l", False, remote, ["https://host/train.csv"])
        == "5d7960ec9018db1fb0d38d9e"
    )


def test_a_store_whose_imagery_is_out_of_reach(cli, tmp_path):
    folder = shutil.copytree(FIXTURES, tmp_path / "format-1")
    store = folder / "store"
    cli("verify", store)
    chips = landsat_bench.load_chips(store, "tiny")
    assert (len(chips), sum(int(pixels.sum()) for pixels in chips["pixels"])) == (12, 17_900_672)
    assert landsat_bench.load_embeddings(store, "tiny", "zonal-stats").shape == (12, 28)
    stored = landsat_bench.load_results(store)
    # The catalogue's images are not there, so this passes only while every key is as it was.
    before = listing(store, "embeddings")
    pd.testing.assert_series_equal(
        landsat_bench.run(folder / "bench.yaml")["value"], stored["value"]
    )
    assert listing(store, "embeddings") == before
    cli("compare", store, "zonal-stats", "label-prior")
    cli("export", folder / "bench.yaml", "--dataset", "tiny", "--out", tmp_path / "out")


@pytest.mark.parametrize("copied", [False, True])
def test_a_week_of_trials_gives_its_last_finished_run(copied, cli, tmp_path):
    with tarfile.open(FIXTURES / "trials.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    store = tmp_path / "store"
    if copied:
        for age, path in enumerate(sorted(store.rglob("*.json"), key=os.path.getmtime)):
            os.utime(path, (1.7e9 - age,) * 2)
    runs = listed_runs(cli, store)
    assert [kind for _, kind in runs] == ["evaluate", "run", "run"]
    tested = (tmp_path / "eurosat-test.txt").read_text().replace(".jpg", "").split()
    for backbone in ("zonal-stats", "model"):
        features = landsat_bench.load_embeddings(store, "eurosat-l", backbone, split="test")
        assert set(features.index) == set(tested)
    results = landsat_bench.load_results(store)
    assert set(results["backbone"]) == {"label-prior", "location-only", "zonal-stats"}
    with pytest.raises(InputError, match=runs[2][0]):
        landsat_bench.load_embeddings(store, "eurosat-l", "red")
    assert landsat_bench.load_embeddings(store, "eurosat-l", "red", run=runs[2][0]).shape == (18, 4)

    def again():
        cli("run", tmp_path / "bench.yaml", "--backbones", "zonal-stats,red")
        options = {"scaling": "z-score", "input_size": 4, "config": tmp_path / "bench.yaml"}
        landsat_bench.evaluate(nn.Flatten(), "eurosat-l", **options)

    sources = listing(store, "sources")
    # The chips have 4 px, so each gets its copy of 22 px, and is embedded from that.
    assert made_by(again, store) == (18, 54)
    assert made_by(again, store) == (0, 0)
    assert listing(store, "sources") == sources


WITHOUT = """
import sys
from importlib.machinery import PathFinder

class Without(PathFinder):
    @classmethod
    def find_spec(cls, name, *place):
        return None if name in {libraries} else super().find_spec(name, *place)

sys.meta_path[sys.meta_path.index(PathFinder)] = Without
from landsat_bench.cli import main
main()
"""


@pytest.mark.long
def test_each_step_runs_without_the_libraries_that_its_image_lacks(project):
    """On a store of format 1, so that the code which reads it is used too."""
    lacking = {
        "prepare": "torch scipy sklearn matplotlib aiohttp",
        "acquire": "torch pandas pyogrio scipy sklearn",
        "embed": "shapely sklearn aiohttp",
        "reduce": "torch rasterio shapely pyproj aiohttp requests certifi",
    }

    def step(image, *arguments):
        code = WITHOUT.format(libraries=lacking[image].split())
        done = subprocess.run(
            [sys.executable, "-c", code, *arguments], cwd=project, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    edit_band(
        project / "local/scenes/on-disk/SR_B1.TIF", lambda band: band + (np.arange(480) < 200)
    )
    plan = json.loads(step("prepare", "prepare", "local.yaml", "--backbones", "factory"))["plan"]
    step("acquire", "acquire", plan, "0")
    step("prepare", "seal", plan)
    step("embed", "embed", plan, "0")
    assert "| factory" in step("reduce", "reduce", plan, "--out", "results")
    step("acquire", "demo-archive", "demo")
