"""The loaders and `compare` take a finished run, and all of what they return is from that run."""

import json
import os
import shutil
from datetime import datetime, timedelta

import pandas as pd
import pytest
from torch import nn

import landsat_bench
from landsat_bench.config import schema
from landsat_bench.datamodule import LandsatDataModule
from landsat_bench.datasets import LandsatDataset
from landsat_bench.errors import InputError
from support import RED, changed, listed_runs, points, write_config


def swap_splits(folder):
    table = pd.read_csv(folder / "samples.csv", dtype=str)
    table["split"] = table["split"].map({"train": "test", "test": "train"})
    table.to_csv(folder / "samples.csv", index=False)


def loaded(store, **options):
    return (
        landsat_bench.load_results(store, **options).to_json(),
        landsat_bench.load_chips(store, "points", split="test", **options).to_json(
            date_format="iso"
        ),
        landsat_bench.load_embeddings(
            store, "points", "zonal-stats", split="test", **options
        ).to_json(),
        LandsatDataset(store, name="points", **options).ids,
    )


def test_a_copy_has_the_same_last_run_and_every_run_has_a_name(local, cli, tmp_path):
    store, trials = tmp_path / "store", []
    for _ in range(2):
        printed = cli("run", local).out
        trials.append((printed.split("Run: ")[1].split()[0], loaded(store)))
        swap_splits(tmp_path)
    copy = shutil.copytree(store, tmp_path / "copy")
    for age, path in enumerate(sorted(copy.rglob("*"), key=lambda path: path.stat().st_mtime_ns)):
        os.utime(path, (2e9 - age, 2e9 - age))
    assert loaded(copy) == trials[1][1] != trials[0][1]
    assert listed_runs(cli, copy) == [(name, "run") for name, _ in reversed(trials)]
    assert loaded(copy, run=trials[0][0]) == trials[0][1]
    tables = [
        cli("compare", copy, "zonal-stats", "label-prior", "--run", name).out for name, _ in trials
    ]
    assert tables[0] != tables[1] == cli("compare", copy, "zonal-stats", "label-prior").out
    with pytest.raises(InputError, match=trials[0][0]):
        landsat_bench.load_results(copy, run="yesterday")
    with pytest.raises(InputError, match="is of edition paper"):
        landsat_bench.load_chips(copy, "points", run=trials[0][0], edition="landsat-9")

    cli("run", local)
    assert loaded(store) == trials[0][1]


def test_a_run_is_the_newest_even_after_one_from_a_clock_that_was_ahead(
    local, tmp_path, monkeypatch
):
    class Ahead(datetime):
        @classmethod
        def now(cls, zone):
            return datetime.now(zone) + timedelta(days=1)

    with monkeypatch.context() as patch:
        patch.setattr("landsat_bench.formats.run.datetime", Ahead)
        landsat_bench.run(local)
    swap_splits(tmp_path)
    pd.testing.assert_frame_equal(
        landsat_bench.run(local), landsat_bench.load_results(tmp_path / "store")
    )


@pytest.mark.long
def test_only_a_finished_run_changes_what_is_loaded(local, cli, tmp_path):
    store = tmp_path / "store"
    cli("run", local)
    expected = loaded(store)
    swap_splits(tmp_path)
    plan = json.loads(cli("prepare", local).out)["plan"]
    cli("seal", plan)
    cli("export", local, "--dataset", "points", "--out", tmp_path / "out")
    model = nn.Sequential(nn.Conv2d(7, 4, 3), nn.ReLU())
    options = {"config": local, "scaling": "z-score", "input_size": 20, "pooling": "mean"}
    landsat_bench.evaluate(model, "points", **options)
    points(tmp_path, time="2015-01-01")
    assert "have no chip" in cli("run", local, code=2).err
    assert loaded(store) == expected

    # That `evaluate` had the other split, so its features do not belong with these chips.
    [(evaluated, _)] = [run for run in listed_runs(cli, store) if run[1] == "evaluate"]
    with pytest.raises(InputError, match=evaluated):
        landsat_bench.load_embeddings(store, "points", "model")
    assert len(landsat_bench.load_embeddings(store, "points", "model", run=evaluated)) == 24
    points(tmp_path)
    landsat_bench.evaluate(model, "points", **options)
    assert len(landsat_bench.load_embeddings(store, "points", "model")) == 24
    assert "points" in cli("compare", store, "model", "label-prior").out
    assert loaded(store) == expected


def test_an_export_counts_where_no_run_has_the_dataset(local, cli, tmp_path):
    plan = json.loads(cli("prepare", local).out)["plan"]
    cli("acquire", plan, 0)
    cli("seal", plan)
    with pytest.raises(InputError, match="no dataset 'points' in a finished run"):
        landsat_bench.load_chips(tmp_path / "store", "points")
    cli("export", local, "--dataset", "points", "--out", tmp_path / "out", "--no-images")
    assert len(landsat_bench.load_chips(tmp_path / "store", "points")) == 24
    with pytest.raises(InputError, match="has no results"):
        landsat_bench.load_results(tmp_path / "store")


def test_a_backbone_that_was_left_out_is_loaded_only_with_the_same_dataset(local, cli, tmp_path):
    store = tmp_path / "store"
    config = changed(local, backbones=["zonal-stats", RED])
    cli("run", config)
    cli("run", config, "--backbones", "zonal-stats")
    tested = landsat_bench.load_chips(store, "points", split="test").index
    assert landsat_bench.load_embeddings(store, "points", "red", split="test").index.equals(tested)
    swap_splits(tmp_path)
    cli("run", config, "--backbones", "zonal-stats")
    with pytest.raises(InputError, match="as it is in run"):
        landsat_bench.load_embeddings(store, "points", "red", split="test")


def test_a_data_module_keeps_to_one_run(local, tmp_path):
    landsat_bench.run(local)
    module = LandsatDataModule(root=tmp_path / "store", name="points")
    train = module.train_dataloader().dataset.ids
    swap_splits(tmp_path)
    landsat_bench.run(local)
    assert sorted(train + module.test_dataloader().dataset.ids) == [
        f"s{row:03}" for row in range(24)
    ]


def test_compare_takes_the_configs_own_run(local, cli, tmp_path):
    fields = json.loads(local.read_text()) | {"store": "../store"}
    blue = RED | {"bands": ["SR_B2"]}
    variants = {
        "first": {"backbones": ["zonal-stats", RED]},
        "other-model": {"backbones": ["zonal-stats", blue]},
        "other-samples": {
            "backbones": ["zonal-stats", RED],
            "datasets": [points(tmp_path) | {"limit": 12}],
        },
    }
    configs = [
        write_config(tmp_path / name, **fields | change) for name, change in variants.items()
    ]
    tables = []
    for config in configs:
        if tables:
            assert "no finished run" in cli("compare", config, "red", "zonal-stats", code=2).err
        cli("run", config)
        tables.append(cli("compare", tmp_path / "store", "red", "zonal-stats").out)
    assert len(set(tables)) == 3
    without = write_config(tmp_path / "without", **fields)
    cli("run", without)
    assert "no scores for 'red'" in cli("compare", without, "red", "zonal-stats", code=2).err
    assert [cli("compare", config, "red", "zonal-stats").out for config in configs] == tables


def test_a_stricter_check_does_not_lock_what_is_stored(local, cli, tmp_path, monkeypatch):
    plan = json.loads(cli("prepare", changed(local, backbones=[RED])).out)["plan"]
    monkeypatch.setattr(schema, "ALL_BANDS", ())
    assert "unknown band" in cli("run", local, code=2).err
    for command in (("acquire", plan, 0), ("seal", plan), ("embed", plan, 0), ("reduce", plan)):
        cli(*command)
    for command in ("status", "verify", "prune"):
        cli(command, tmp_path / "store")
    assert landsat_bench.load_embeddings(tmp_path / "store", "points", "red").shape == (24, 4)
