"""`merge`: folders from different people, and what keeps two apart."""

import json
import shutil

import pandas as pd
import pytest

import landsat_bench
from support import RED, ROOT, cells, changed, cover, demo_config, mixed, opened, read_csv

BLUE = RED | {"name": "blue", "bands": ["SR_B2"]}


@pytest.fixture(scope="module")
def people(archive, tmp_path_factory):
    """Each has a store of their own, and a results folder of the same name."""
    root = tmp_path_factory.mktemp("people")

    def run(name, **fields):
        datasets = [cover(archive, limit=200), mixed(archive, limit=200)]
        config = demo_config(root / name, archive, **{"datasets": datasets} | fields)
        landsat_bench.run(config, out=root / name / "results")
        return root / name / "results"

    return run


@pytest.fixture(scope="module")
def alice(people):
    return people("alice", backbones=["zonal-stats", RED])


@pytest.mark.long
def test_merged_folders_equal_one_run_of_all_their_models(people, alice, cli, tmp_path):
    bob = people("bob", backbones=["zonal-stats", BLUE], bootstrap=0)
    together = people("together", backbones=["zonal-stats", RED, BLUE])
    shutil.rmtree(bob.parent / "store")
    assert "| blue " in cli("merge", alice, bob, "--out", tmp_path / "all").out
    cli("merge", tmp_path / "all", alice, "--out", tmp_path / "twice")
    for out in (tmp_path / "all", tmp_path / "twice"):
        for name in ("results.csv", "per-class.csv", "comparisons.csv"):
            pd.testing.assert_frame_equal(read_csv(out / name), read_csv(together / name))
        assert (out / "predictions.parquet").read_bytes() == (
            together / "predictions.parquet"
        ).read_bytes()
    with opened(tmp_path / "all/report.html") as page:
        assert [row[0] for row in cells(page, "#leaderboard")][2:] == ["zonal-stats", "red", "blue"]
        page.select_option("#first-model", label="blue")
        assert page.locator(".mistakes img").count() > 40
        assert "from bob/results" in page.inner_text("#provenance")
    assert (
        "macro F1"
        in cli("merge", alice, bob, "--out", tmp_path / "all", "--metric", "f1_macro").out
    )


def test_another_model_of_the_same_name_keeps_its_own_row(people, alice, cli, tmp_path):
    carol = people("carol", backbones=[BLUE | {"name": "red"}], probes=["linear"])
    printed = cli("merge", alice, carol, "--out", tmp_path).out
    merged = read_csv(tmp_path / "results.csv").groupby("backbone")["value"]
    for name, folder in (("red", alice), ("red (carol/results)", carol)):
        assert (
            merged.get_group(name).tolist()
            == read_csv(folder / "results.csv").query("backbone == 'red'")["value"].tolist()
        )
    assert printed.count("not run") == 2
    with opened(tmp_path / "report.html") as page:
        page.select_option("#first-model", label="red (carol/results)")
        page.select_option("#first-probe", label="kNN")
        assert "was not run" in page.inner_text("#explorer")


def edited(table, **change):
    [(column, value)] = change.items()
    table.loc[table.index[table[column] != value][0], column] = value
    return table


@pytest.mark.parametrize(
    ("dataset", "fields", "edit", "cause"),
    [
        ({"limit": 20}, {}, {}, "other samples"),
        ({}, {}, {"label": "a"}, "other labels"),
        ({}, {}, {"split": "train"}, "other splits"),
        ({"chip_size": 18}, {}, {}, "other chips"),
        ({}, {"solver": "sag"}, {}, "against `paper` with solver `sag`"),
        ({"name": "spots"}, {}, {}, "points against spots"),
    ],
)
def test_another_experiment_is_refused_with_its_cause(
    dataset, fields, edit, cause, local, cli, tmp_path
):
    cli("run", local, "--out", tmp_path / "a")
    if edit:
        edited(pd.read_csv(tmp_path / "samples.csv", dtype=str), **edit).to_csv(
            tmp_path / "samples.csv", index=False
        )
    [entry] = json.loads(local.read_text())["datasets"]
    cli("run", changed(local, datasets=[entry | dataset], **fields), "--out", tmp_path / "b")
    error = cli("merge", tmp_path / "a", tmp_path / "b", "--out", tmp_path / "c", code=2).err
    assert cause in error and error.count("\n- ") == 1
    assert not (tmp_path / "c").exists()


def test_folders_that_cannot_be_trusted_are_refused(alice, cli, tmp_path):
    def error(folder, out=tmp_path / "out"):
        return cli("merge", alice, folder, "--out", out, code=2).err

    [released] = (ROOT / "tests/format-1/store/reports/paper").iterdir()
    assert "release 0.1.0" in error(released)
    assert "is not a folder" in error(tmp_path / "absent")
    assert "no run-record.json" in error(tmp_path)
    copy = shutil.copytree(alice, tmp_path / "copy")
    assert "one of the folders to merge" in error(copy, out=copy)
    pd.read_parquet(copy / "results.parquet").assign(value=1.0).to_parquet(copy / "results.parquet")
    assert "results.parquet is missing, edited" in error(copy)
    (copy / "run-record.json").write_text("{")
    assert "is damaged" in error(copy)
