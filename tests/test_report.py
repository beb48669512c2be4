"""The report in a real browser, and users' text in every output."""

import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import timm
import torch
from markdown_it import MarkdownIt
from playwright.sync_api import sync_playwright

import landsat_bench
from landsat_bench.config.schema import CatalogConfig
from landsat_bench.domain.backbones import BUILT_IN
from landsat_bench.manage.export import file_names
from landsat_bench.report import published, tables
from landsat_bench.report import render as report
from support import cover, demo_config, mixed, program

NAME = "<b>a|b</b> *&$x_1$% ../"
LABELS = {
    "town": "<img src=x onerror=document.title='hit'>",
    "water": "=1+1",
    "grass": "$\\bad{ _ é 森$",
}
IDS = [
    "../../up",
    "/absolute",
    "a/b",
    "CON",
    "Same",
    "same",
    "=HYPERLINK(1)",
    "x" * 300,
    ".",
    "</script>",
]


@pytest.fixture(scope="module")
def job(archive, tmp_path_factory):
    """The findings, and the folder with the run's files."""
    folder = tmp_path_factory.mktemp("report")
    table = pd.read_csv(archive / "cover.csv")[:160].replace({"label": LABELS})
    table.loc[: len(IDS) - 1, "id"] = IDS
    table.loc[159, "time"] = "2015-01-01"
    table.to_csv(folder / "odd.csv", index=False)
    torch.save(timm.create_model("resnet18", in_chans=7).state_dict(), folder / "random.pth")
    backbones = [
        "zonal-stats",
        {"name": "resnet18-imagenet", "input_size": 32},
        {"name": "resnet18-moco", "weights": "random.pth", "input_size": 32},
    ]
    datasets = [cover(archive, name=NAME, samples="odd.csv"), mixed(archive, limit=150)]
    config = demo_config(
        folder,
        archive,
        datasets=datasets,
        backbones=backbones,
        max_missing=0.1,
        label_efficiency=True,
        label_seeds=1,
    )
    seen, render = [], report.render
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(report, "render", lambda findings: seen.append(findings) or render(findings))
        landsat_bench.run(config, out=folder / "out")
    return seen[0], folder / "out"


@pytest.mark.parametrize("width", [1366, 390])
def test_the_page_opens_offline_sorts_and_fits(width, job):
    findings, out = job
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium", "google-chrome"))
        page = browser.new_page(viewport={"width": width, "height": 800}, offline=True)
        problems, asked = [], []
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda message: problems.append(message.text))
        page.on("request", lambda request: asked.append(request.url))
        page.goto((out / "report.html").as_uri())

        text = page.inner_text("body")
        for part in (
            NAME,
            *LABELS.values(),
            "SIMULATED",
            "Label efficiency",
            "Confusion matrix",
            "no scene covers",
            BUILT_IN["resnet18-imagenet"].weights_sha256,
        ):
            assert part in text
        assert "resnet18-moco minus resnet18-imagenet" in page.inner_text("#headline")
        assert (
            page.evaluate("[...document.images].filter(image => image.naturalWidth).length")
            == page.locator("img").count()
            > 50
        )
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        counts = page.locator(".confusion td:not(:first-child)").all_inner_texts()
        assert sum(map(int, counts)) == findings.results["n_test"].iloc[0]
        for descending in (True, False):
            page.click("#leaderboard th:nth-child(3)")
            values = page.eval_on_selector_all(
                "#leaderboard td:nth-child(3)", "cells => cells.map(cell => +cell.dataset.value)"
            )
            assert values == sorted(values, reverse=descending)
        assert len(set(values)) > 2
        assert (page.title(), problems, asked) == ("Landsat-Bench results", [], [page.url])


def test_names_stay_text_in_markdown_latex_and_spreadsheets(job):
    _, out = job
    tokens = MarkdownIt().enable("table").parse((out / "results.md").read_text())
    cells = [token.children for token in tokens if token.type == "inline"]
    assert {child.type for children in cells for child in children} == {"text"}
    assert cells[1][0].content == f"{NAME} kNN"
    assert (
        r"\textless{}b\textgreater{}a\textbar{}b\textless{}/b\textgreater{} {*}\&\$x\_1\$\% ../"
        in (out / "tables/table2.tex").read_text()
    )
    assert "'=1+1" in set(pd.read_csv(out / "per-class.csv")["class"])
    assert pd.read_parquet(out / "tables/table1.parquet")["Dataset"][0] == NAME
    assert {"1-scores.pdf", "2-map.png", "1-label-efficiency-knn.png"} <= {
        path.name for path in (out / "plots").iterdir()
    }


def test_an_id_never_leaves_the_export_folder(job, cli, tmp_path):
    out = tmp_path / "a/b/out"
    cli("export", job[1].parent / "bench.yaml", "--dataset", NAME, "--out", out)
    written = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert {path.parent for path in written} == {out}
    assert len({path.name.lower() for path in written}) == 159 + 3
    table = pd.read_csv(out / "samples.csv")
    assert all((out / name.removeprefix("'")).is_file() for name in table["file"].dropna())
    assert "'=HYPERLINK(1)" in set(table["id"])
    assert file_names(["r00c01", "007", "é 1"]) == ["r00c01.tif", "007.tif", "é 1.tif"]


def test_published_figures_stand_only_beside_the_papers_own(job):
    def variant(same_as="lc100-l", simulated=False, catalog="planetary-computer", **options):
        findings = job[0]
        datasets = [
            dataset.model_copy(
                update={"labelling": dataset.labelling.model_copy(update={"same_as": same_as})}
            )
            for dataset in findings.plan.datasets
        ]
        config = findings.plan.config.model_copy(
            update={"catalog": CatalogConfig.model_validate(catalog), **options}
        )
        manifests = {
            name: manifest.model_copy(update={"simulated": simulated})
            for name, manifest in findings.manifests.items()
        }
        return replace(
            findings,
            plan=findings.plan.model_copy(update={"datasets": datasets, "config": config}),
            manifests=manifests,
        )

    files = report.render(variant())
    page = files["report.html"].decode()
    # Zonal stats is the one row here that is the paper's, unchanged.
    assert (page.count("paper: 56.3"), page.count("paper: 62.3"), page.count("paper: ")) == (
        2,
        2,
        4,
    )
    assert "at chance level" in page
    assert "80% valid rule" in page
    np.testing.assert_allclose(
        pd.read_parquet(io.BytesIO(files["tables/table3.parquet"]))["Its score"], 0.933
    )
    for change in (
        {"same_as": None},
        {"simulated": True},
        {"protocol": "tuned"},
        {"edition": "landsat-9"},
        {"catalog": "items.json"},
        {"thermal": True},
    ):
        assert not tables.comparable(variant(**change))


def test_the_published_table_is_the_papers(data):
    rows = [
        line.strip("| ").split(" | ")
        for line in (data.parent / "paper.md").read_text().splitlines()
    ]
    assert {
        name: tuple(map(float, cells)) for name, *cells in rows if name in BUILT_IN
    } == published._TABLE_2
