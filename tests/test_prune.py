"""`prune` keeps what finished runs need, and nothing that is not the store's own."""

import json
import shutil

import numpy as np
import pytest
import torch
from torch import nn

import landsat_bench
from landsat_bench.errors import InputError
from support import (
    TINY,
    assert_as_empty_store,
    changed,
    demo_config,
    edit_band,
    listed_runs,
    listing,
    made_by,
    scene,
    write_items,
    written_by,
)


def test_a_refused_edition_pushes_out_no_finished_one(own_archive, cli, tmp_path):
    config = demo_config(tmp_path, own_archive, edition="landsat-9")
    cli("run", config, "--as-of", "2026-07-17")
    expected = landsat_bench.load_embeddings(
        tmp_path / "store", "cover", "zonal-stats", edition="landsat-9"
    )
    write_items(own_archive, [scene(own_archive, "old", "2015-01-01")])
    assert "have no chip" in cli("run", config, "--as-of", "2026-08-17", code=2).err
    assert "Kept: landsat-9-2026-05. Runs left: 1." in cli("prune", config, "--keep-last", 1).out
    kept = landsat_bench.load_embeddings(
        tmp_path / "store", "cover", "zonal-stats", edition="landsat-9"
    )
    assert kept.equals(expected)
    assert "2026-06" not in cli("editions", config).out


def test_another_store_below_its_folders_is_left_alone(local, cli, tmp_path):
    store = tmp_path / "store"
    cli("run", local, "--store", tmp_path / "inner")
    cli("run", local)
    expected = landsat_bench.load_results(store)
    for place in (
        "runs/trial",
        "chips",
        "reports",
        "damaged",
        "embeddings/old",
        "plans",
        "weights/a/b",
    ):
        shutil.copytree(tmp_path / "inner", store / place, dirs_exist_ok=True)
    [report] = store.glob("reports/paper/*")
    (report / "notes.txt").write_text("mine")
    before = listing(store)
    cli("prune", store, "--keep-runs", 1)
    cli("verify", store)
    assert listing(store) == before
    assert landsat_bench.load_results(store).equals(expected)
    assert len(listed_runs(cli, store)) == 1


@pytest.mark.long
def test_old_checkpoints_stay_until_their_runs_go(local, cli, tmp_path):
    store = tmp_path / "store"
    (tmp_path / "model.py").write_text("from torch import nn\nbuild = lambda: nn.Conv2d(7, 8, 3)")
    config = changed(local, backbones=[TINY | {"weights": "last.pt"}])
    features = []
    for _ in range(3):
        torch.save(nn.Conv2d(7, 8, 3).state_dict(), tmp_path / "last.pt")
        cli("run", config)
        features.insert(0, landsat_bench.load_embeddings(store, "points", "tiny"))
    names = [name for name, _ in listed_runs(cli, store)]
    assert "Removed 0 objects" in cli("prune", store).out

    cli("prune", store, "--keep-runs", 2)
    assert [
        len(listing(store, folder)) for folder in ("weights", "embeddings", "references", "chips")
    ] == [2, 2, 2, 1]
    for name, expected in zip(names[:2], features, strict=False):
        assert landsat_bench.load_embeddings(store, "points", "tiny", run=name).equals(expected)
    with pytest.raises(InputError, match="has no run"):
        landsat_bench.load_results(store, run=names[2])
    assert set(written_by(lambda: cli("run", config), store).index) == {"plans", "steps", "runs"}


def test_a_pack_stays_while_any_of_its_chips_is_used(local, cli, tmp_path):
    store, band = tmp_path / "store", tmp_path / "scenes/a/SR_B4.TIF"
    cli("run", local)
    for change, packs in ((np.arange(120) < 30, 2), (True, 1)):
        edit_band(band, lambda pixels, change=change: pixels + change)
        cli("run", local)
        cli("prune", store, "--keep-runs", 1)
        assert len(listing(store, "chips")) == len(listing(store, "embeddings")) == packs
        assert made_by(lambda: cli("run", local), store) == (0, 0)
    assert len(listing(store, "provenance")) == 1
    assert_as_empty_store(local)


def test_the_work_of_a_run_that_stopped_is_kept_until_it_is_done(local, cli, tmp_path):
    store = tmp_path / "store"
    plan = json.loads(cli("prepare", local).out)["plan"]
    for command in (("acquire", plan, 0), ("seal", plan), ("embed", plan, 0)):
        cli(*command)
        assert "Removed 0 objects" in cli("prune", store).out
    assert made_by(lambda: cli("run", local), store) == (0, 0)
    cli("prune", store)
    assert len(listing(store, "plans")) == 1
