"""No command overwrites or deletes a file that it did not write."""

import json
from datetime import date

import numpy as np
import pytest

from landsat_bench.config.file import load_config
from landsat_bench.domain.bands import QA_BAND, SR_BANDS
from landsat_bench.errors import InputError
from landsat_bench.report.folder import SCORE_FILES, report_files
from landsat_bench.storage.keys import checksum
from landsat_bench.storage.out_folder import OutFolder
from support import CLI, changed, listing, points, read_only


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and "store" not in path.parts)
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def visible(folder):
    return {name for name in contents(folder) if not name.startswith(".")}


@pytest.fixture
def commands(local, tmp_path):
    random = np.random.default_rng(0)
    arrays = {"x": random.random((20, 3)), "y": np.arange(20) % 2}
    np.savez(
        tmp_path / "a.npz",
        **{f"{kind}_{split}": arrays[kind] for kind in "xy" for split in ("train", "test")},
    )
    return {
        "run": ("run", local, "--out"),
        "export": ("export", local, "--dataset", "points", "--out"),
        "score": ("score", tmp_path / "a.npz", "--bootstrap", 10, "--out"),
        "demo": ("demo", "--out"),
        "demo-archive": ("demo-archive",),
        "prepare": ("prepare", local, "--outputs"),
    }


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("run", "results.csv"),
        ("run", "report.html"),
        ("run", "plots/1-map.png"),
        ("run", "tables"),
        ("export", "samples.csv"),
        ("export", "items.json"),
        ("export", "s007.tif"),
        ("score", "per-class.csv"),
        ("demo", "results.md"),
        ("demo-archive", "bench.yaml"),
        ("demo-archive", "items.json"),
        ("prepare", "plan"),
    ],
)
def test_a_users_file_is_named_before_any_work(command, name, commands, cli, tmp_path):
    out = tmp_path / "out"
    (out / name).parent.mkdir(parents=True)
    (out / name).write_text("mine")
    assert str(out / name) in cli(*commands[command], out, code=2).err
    assert contents(out) == {name: b"mine"}
    assert not list(tmp_path.rglob("*/provenance"))


def test_exporting_into_the_projects_own_folder_is_refused(commands, cli, tmp_path):
    before = contents(tmp_path)
    assert "samples.csv" in cli(*commands["export"], tmp_path, code=2).err
    assert contents(tmp_path) == before


def test_a_folder_holds_just_this_commands_files_beside_the_users(commands, local, cli, tmp_path):
    out, own = (
        tmp_path / "out",
        {"drift.csv": b"mine", "plots/9-scores.png": b"mine", "s999.tif": b"mine"},
    )
    (out / "plots").mkdir(parents=True)
    for name, content in own.items():
        (out / name).write_bytes(content)
    config = changed(local, label_efficiency=True, label_seeds=1)
    cli(*commands["run"], out)
    # Zonal stats have no FLOPs to plot.
    expected = {name for name in report_files(load_config(str(config)), 1) if "flops" not in name}
    assert visible(out) - own.keys() == expected
    cli(*commands["export"], out)
    cli(*commands["score"], out)
    points(tmp_path, 20)
    cli(*commands["export"], out)
    chips = {f"s{row:03}.tif" for row in range(20)}
    scenes = {f"exported-scenes/a/a_{band}.TIF" for band in (*SR_BANDS, QA_BAND)}
    assert visible(out) == {*own, *SCORE_FILES, *chips, *scenes, "samples.csv", "items.json"}
    assert own.items() <= contents(out).items()
    assert not (out / "tables").exists()


def test_a_file_that_was_edited_is_the_users(commands, cli, tmp_path):
    out = tmp_path / "out"
    cli(*commands["run"], out)
    with (out / "report.html").open("a") as page:
        page.write("my notes")
    assert "report.html" in cli(*commands["run"], out, code=2).err
    cli(*commands["score"], out)
    assert (out / "report.html").read_text().endswith("my notes")


def test_the_demos_inputs_survive_results_in_their_folder(cli, tmp_path):
    cli("demo-archive", tmp_path)
    inputs = contents(tmp_path)
    cli(
        "run",
        tmp_path / "bench.yaml",
        "--backbones",
        "zonal-stats",
        "--datasets",
        "demo-cover",
        "--out",
        tmp_path,
    )
    assert (
        "items.json"
        in cli(
            "export", tmp_path / "bench.yaml", "--dataset", "demo-cover", "--out", tmp_path, code=2
        ).err
    )
    assert inputs.items() <= contents(tmp_path).items()


def test_a_demo_folder_of_an_earlier_release_and_year_takes_the_command_again(own_archive, cli):
    (own_archive / ".landsat-bench-demo").unlink()
    cli("demo-archive", own_archive)
    assert f"L9_{date.today().year}" in (own_archive / "items.json").read_text()


def test_a_write_that_stops_halfway_leaves_files_that_are_known_again(tmp_path):
    def stopping():
        yield "a", b"new"
        yield "extra/c", b"new"
        raise KeyboardInterrupt

    OutFolder(tmp_path, "test", lambda _: ()).write([("a", b"old"), ("b", b"old")])
    with pytest.raises(KeyboardInterrupt):
        OutFolder(tmp_path, "test", lambda _: ()).write(stopping())
    OutFolder(tmp_path, "test", lambda _: ()).write([("b", b"last")])
    assert visible(tmp_path) == {"b"}


def test_neither_a_list_nor_a_link_leads_out_of_the_folder(tmp_path):
    out, outside = tmp_path / "out", tmp_path / "outside"
    out.mkdir()
    outside.write_bytes(b"mine")
    (out / "link").symlink_to(outside)
    lines = (json.dumps([name, checksum(b"mine")]) for name in ("../outside", str(outside), "link"))
    (out / ".landsat-bench-test").write_text("\n".join(lines))
    folder = OutFolder(out, "test", lambda _: ())
    with pytest.raises(InputError, match="link"):
        folder.claim(["link"])
    folder.write([])
    assert (out / "link").read_bytes() == b"mine"


def test_export_needs_no_right_to_write_to_the_store(local, cli, tmp_path):
    cli("run", local)
    before = listing(tmp_path / "store")
    with read_only(tmp_path / "store") as run:
        assert run(*CLI, "run", local).returncode == 2
        done = run(*CLI, "export", local, "--dataset", "points", "--out", tmp_path / "out")
    assert (done.returncode, done.stdout.strip()) == (
        0,
        f"{tmp_path / 'out'}: 24 chips, 0 missing.",
    )
    assert listing(tmp_path / "store") == before
