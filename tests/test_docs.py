"""The manual's examples run, and its references are whole."""

import os
import re
import shlex
import subprocess
import sys

import pytest
from typer.main import get_command

from landsat_bench.cli import app
from landsat_bench.config import schema as config
from landsat_bench.config.dataset import ColumnsConfig
from landsat_bench.config.file import load_config
from support import CLI, ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["own-dataset.md", "own-model.md", "python.md"])
def test_a_pages_examples_run(name, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for language, code in examples(ROOT / "docs" / name):
        if file := re.match(r"# (\w+\.\w+)\n", code):
            (tmp_path / file[1]).write_text(code)
        elif language == "python":
            exec(code, namespace)
        else:
            for line in code.splitlines():
                cli(*shlex.split(line)[1:])
    assert "zonal-stats" in (tmp_path / "results/results.md").read_text()


def test_every_config_is_valid(tmp_path):
    texts = [code for page in PAGES for language, code in examples(page) if language == "yaml"]
    for text in texts + [path.read_text() for path in (ROOT / "examples").glob("*.yaml")]:
        (tmp_path / "bench.yaml").write_text(text)
        assert load_config(str(tmp_path / "bench.yaml")).datasets


def test_every_key_and_command_is_in_the_reference():
    text = (ROOT / "docs/config.md").read_text() + (ROOT / "docs/own-model.md").read_text()
    sections = (
        config.Config,
        config.DatasetConfig,
        ColumnsConfig,
        config.CatalogConfig,
        config.BackboneConfig,
    )
    names = [
        *get_command(app).commands,
        *(key for section in sections for key in section.model_fields),
    ]
    assert [name for name in names if not re.search(f"`{name}[` ]", text)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]


@pytest.mark.long
def test_the_demo_says_that_it_is_simulated(tmp_path):
    done = subprocess.run(
        [*CLI, "demo"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONIOENCODING": "ascii"},
        capture_output=True,
        text=True,
        check=True,
    )
    assert "SIMULATED" in done.stdout
    assert re.search(r"resnet18-imagenet +(\| [0-9.]+\S* +){4}", done.stdout)
    assert "\x1b" not in done.stderr
    assert (tmp_path / "demo/report.html").stat().st_size < 1e6


def test_the_command_line_starts_without_its_libraries():
    code = "import sys, landsat_bench.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert not {"numpy", "pydantic"} & set(loaded.split())
