"""What a colleague needs to repeat a run, and what is said of each model."""

import hashlib
import re
import shutil
from importlib.metadata import version

import pandas as pd
import pytest
import timm
import torch
import yaml
from torch import nn

import landsat_bench
from landsat_bench.embed.size import measure
from landsat_bench.report.repeat import without_root
from support import TINY, changed, read_csv

MODEL = "from torch import nn\nbuild = lambda: nn.Conv2d(7, 5, 3)\n"


@pytest.fixture
def job(local, tmp_path):
    (tmp_path / "model.py").write_text(MODEL)
    torch.save(nn.Conv2d(7, 5, 3).state_dict(), tmp_path / "tiny.pth")
    return changed(local, backbones=["zonal-stats", TINY | {"weights": "tiny.pth"}])


def test_the_resolved_config_runs_after_a_move_and_pins_the_weights(
    job, cli, tmp_path, tmp_path_factory
):
    cli("run", job, "--out", tmp_path / "deep/out")
    moved = shutil.move(tmp_path, tmp_path_factory.mktemp("colleague") / "project")
    config = moved / "deep/out/resolved-config.yaml"
    for path in config.parent.rglob("*.*"):
        assert str(tmp_path).encode() not in path.read_bytes(), path
    digest = hashlib.sha256((moved / "tiny.pth").read_bytes()).hexdigest()
    assert yaml.safe_load(config.read_text())["backbones"][1]["sha256"] == digest
    assert f"torch {torch.__version__}, timm {timm.__version__}" in config.read_text()

    shutil.rmtree(moved / "store")
    cli("run", config, "--out", moved / "again")
    pd.testing.assert_frame_equal(
        *(read_csv(moved / name / "results.csv") for name in ("deep/out", "again"))
    )
    torch.save(nn.Conv2d(7, 5, 3).state_dict(), moved / "tiny.pth")
    for command in ("run", "check"):
        assert f"`sha256` asks for {digest}" in cli(command, config, code=2).err


def test_a_download_is_held_to_its_sha256_too(job, serve, cli, tmp_path):
    entry = TINY | {"weights": f"{serve(tmp_path).url}/tiny.pth"}
    digest = hashlib.sha256((tmp_path / "tiny.pth").read_bytes()).hexdigest()
    cli("run", changed(job, backbones=[entry | {"sha256": digest.upper()}]))
    assert (
        f"has SHA-256 {digest}"
        in cli("run", changed(job, backbones=[entry | {"sha256": "0" * 64}]), code=2).err
    )
    assert (
        "no `weights`"
        in cli("run", changed(job, backbones=[TINY | {"sha256": digest}]), code=2).err
    )


def test_versions_are_those_that_computed_a_result_and_not_todays(job, cli, tmp_path, monkeypatch):
    cli("run", job)
    then = torch.__version__
    monkeypatch.setattr(torch, "__version__", "9.9")
    other = TINY | {"name": "later"}
    cli(
        "run",
        changed(job, backbones=[TINY | {"weights": "tiny.pth"}, other]),
        "--out",
        tmp_path / "out",
    )
    text = (tmp_path / "out/resolved-config.yaml").read_text()
    assert re.findall(r'"(\w+)" on .* torch (\S+),', text) == [("tiny", then), ("later", "9.9")]


def test_version(cli):
    assert cli("--version").out == f"landsat-bench {version('landsat-bench')}\n"


def test_each_models_size_is_in_the_results(job):
    rows = landsat_bench.run(job).drop_duplicates("backbone").set_index("backbone")
    columns = ["parameters", "flops", "feature_width", "input_size", "scaling"]
    assert rows.loc["tiny", columns].tolist() == [
        7 * 5 * 9 + 5,
        2 * 7 * 5 * 9 * 20 * 20,
        5,
        22,
        "z-score",
    ]
    assert rows.loc["zonal-stats", ["parameters", "feature_width"]].tolist() == [0, 28]
    assert rows.loc["tiny", "bands"].split() == [f"SR_B{band}" for band in range(1, 8)]


def test_attention_counts_even_where_torch_fuses_it():
    tokens, width = 197, 384
    block = 2 * tokens * 12 * width**2 + 4 * tokens**2 * width
    vit = timm.create_model("vit_small_patch16_224", num_classes=0, depth=2).eval()
    layer = nn.TransformerEncoderLayer(width, 6, 4 * width, batch_first=True).eval()
    with torch.no_grad():
        assert measure(vit, torch.zeros(2, 3, 224, 224)).flops == 2 * block + 2 * 196 * 768 * width
        assert measure(layer, torch.zeros(2, tokens, width)).flops == block


def test_a_failed_backbone_has_its_cause_and_no_secret_on_the_page(job, cli, tmp_path):
    (tmp_path / "model.py").write_text(
        MODEL + "def bad():\n    raise KeyError('<b>no</b> https://example.org/w.pth?sig=secret')\n"
    )
    backbones = [TINY | {"bands": ["SR_B4"]}, TINY | {"name": "bad", "factory": "model.py:bad"}]
    cli("run", changed(job, backbones=backbones), "--out", tmp_path / "out", code=2)
    first, second = re.findall(
        'class="warning failure">(.*)', (tmp_path / "out/report.html").read_text()
    )
    assert "to have 7 channels" in first and "Check `bands` and `input_size`" in first
    assert "KeyError: &#39;&lt;b&gt;no" in second and "landsat-bench check" in second
    for folder in ("out", "store/steps", "store/runs"):
        assert not [
            path for path in (tmp_path / folder).rglob("*.*") if b"sig=secret" in path.read_bytes()
        ]


def test_only_paths_below_the_root_become_relative():
    text = "/a/b/c.pth and '/a/b/d' but not /a/bc/e or https://host/a/b/f"
    assert without_root(text, "/a/b") == "./c.pth and './d' but not /a/bc/e or https://host/a/b/f"
    assert without_root("/a/b is 1 / 2", "/") == "./a/b is 1 / 2"
