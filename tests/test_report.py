"""The report in a real browser, and users' text in every output."""

import io
import re
from collections import Counter
from dataclasses import replace
from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
import timm
import torch
from markdown_it import MarkdownIt
from sklearn.metrics import confusion_matrix

import landsat_bench
from landsat_bench.config.schema import CatalogConfig
from landsat_bench.domain.backbones import BASELINES, BUILT_IN
from landsat_bench.domain.bands import SR_BANDS
from landsat_bench.formats.plan import Plan
from landsat_bench.manage.export import file_names
from landsat_bench.readers.runs import find_dataset
from landsat_bench.report import published
from landsat_bench.report import render as report
from landsat_bench.report.text import PROBE_NAMES
from landsat_bench.storage.objects import nested_listing, open_store
from support import (
    PLACE,
    RED,
    cells,
    cover,
    demo_config,
    mixed,
    opened,
    read_csv,
    scene,
    write_config,
    write_items,
    write_points,
)

NAME = "<b>a|b</b> *&$x_1$% ../"
LONG_NAME = "</script>experiment_2026_lr0.001_batch256_convnext_variant_final_<!--{{7}}"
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
    table.loc[100:140, "time"] = "2019-07-10"
    table.to_csv(folder / "odd.csv", index=False)
    torch.save(timm.create_model("resnet18", in_chans=7).state_dict(), folder / "random.pth")
    backbones = [
        "zonal-stats",
        {"name": "resnet18-imagenet", "input_size": 32},
        {"name": "resnet18-moco", "weights": "random.pth", "input_size": 32},
        RED | {"name": LONG_NAME},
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
        patch.setattr(report, "render", lambda *given: seen.append(given[0]) or render(*given))
        landsat_bench.run(config, out=folder / "out")
    return seen[0], folder / "out"


@pytest.mark.parametrize("width", [1366, 390])
def test_the_page_opens_offline_sorts_and_fits(width, job):
    _, out = job
    with opened(out / "report.html", width) as page:
        text = page.inner_text("body")
        for part in (
            *(
                NAME,
                LONG_NAME,
                *LABELS.values(),
                "SIMULATED",
                "Label efficiency",
                "Confusion matrix",
            ),
            *("no scene covers", BUILT_IN["resnet18-imagenet"].weights_sha256),
            *(f"torch {torch.__version__}", f"timm {timm.__version__}", "logistic regression"),
        ):
            assert part in text
        assert not re.search(r"\bLP\b|\bnan\b|undefined|<NA>", text)
        assert re.findall(r"Table (\d)\.", text) == list("1234")
        assert str(out.parent) not in page.content()
        assert "resnet18-moco minus resnet18-imagenet" in page.inner_text("#headline")
        page.evaluate("Promise.all([...document.images].map(image => image.decode()))")
        assert page.locator("img").count() > 100
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        for table in ("#leaderboard", ".per-class", ".conditions", ".pairs"):
            last = ":nth-child(2)" if table == "#leaderboard" else ":last-child"
            box = page.locator(f"{table} td{last}").first.bounding_box()
            assert box["x"] + box["width"] <= width, table
        for descending in (True, False):
            page.click("#leaderboard th:nth-child(3)")
            values = page.eval_on_selector_all(
                "#leaderboard td:nth-child(3)", "cells => cells.map(cell => +cell.dataset.value)"
            )
            assert values == sorted(values, reverse=descending)
        assert len(set(values)) > 2


def percent(value):
    return f"{100 * value:.1f}"


def test_the_tables_and_findings_are_those_of_the_files(job):
    _, out = job
    results, pairs = (
        read_csv(out / "results.csv").query("headline"),
        read_csv(out / "comparisons.csv"),
    )
    with opened(out / "report.html") as page:
        board, models = cells(page, "#leaderboard"), cells(page, "#models")
        findings = page.locator("#findings li").all_text_contents()
        missing = cells(page, ".missing .texts-1")
        suspects = page.locator("#dataset-2 .suspects figcaption").all_text_contents()
    contests = list(results.groupby(["dataset", "probe"], sort=False))
    for column, ((dataset, probe), rows) in enumerate(contests, 1):
        for row, shown in zip(rows.itertuples(), board, strict=True):
            numbers = re.findall(r"\d+\.\d", shown[column])
            assert [shown[0], *numbers] == [
                row.backbone,
                *map(percent, (row.value, row.ci_low, row.ci_high)),
            ]
            assert ("★" in shown[column], "≈" in shown[column]) == (row.best, row.tied_with_best)
        best = rows[rows["best"]]
        lead = pairs[(pairs["dataset"] == dataset) & (pairs["probe"] == probe)]
        lead = lead[~lead["second"].isin(best["backbone"])].iloc[0]
        assert f"{percent(best['value'].iloc[0])}%" in findings[column - 1]
        assert (
            f"{percent(lead.difference)} points ahead of {lead.second} (95% interval"
            f" {percent(lead.ci_low)} to {percent(lead.ci_high)})"
        ) in findings[column - 1]
    for shown, (name, rows) in zip(models, results.groupby("backbone", sort=False), strict=True):
        assert shown[:3] == [name, *(f"{rank:.2f}" for rank in rows["mean_rank"][:2])]
    row = results.query("backbone == 'resnet18-moco'").iloc[0]
    sizes = [f"{row.parameters / 1e6:.1f} M", f"{row.flops / 1e6:.1f} M", "512", "32"]
    assert models[4][3:] == [*sizes, "SR_B1 to SR_B7", "ssl4eo"]
    [[reason, count, _]] = missing
    assert [reason] * int(count) == read_csv(out / "missing.csv")["reason"].tolist()
    listed = read_csv(out / "suspect-labels.csv").query("dataset == 'mixed'")
    assert len(suspects) == min(len(listed), 24)
    for shown, row in zip(suspects, listed.itertuples(), strict=False):
        assert shown.endswith(f"{row.models} of {row.of_models} say {row.suggested}{row.id}")


@pytest.mark.long
def test_every_model_can_be_chosen_and_shows_the_files_numbers(job):
    _, out = job
    keys = ["dataset", "backbone", "probe"]
    predictions = pd.read_parquet(out / "predictions.parquet")
    per_class, breakdown, results = (
        read_csv(out / f"{name}.csv").groupby(keys)
        for name in ("per-class", "breakdown", "results")
    )
    chips = pd.read_parquet(out / "chips.parquet").set_index(["dataset", "id"]).sort_index()
    with opened(out / "report.html") as page:
        for whose, rows in predictions.groupby(keys):
            page.select_option("#explorer-dataset", label=whose[0])
            page.select_option("#second-model", label="(none)")
            page.select_option("#first-model", label=whose[1])
            page.select_option("#first-probe", label=PROBE_NAMES[whose[2]])
            [row] = results.get_group(whose).query("headline").itertuples()
            assert re.findall(r"\d+\.\d", page.text_content(".score")) == list(
                map(percent, (row.value, row.ci_low, row.ci_high))
            )
            classes = per_class.get_group(whose).pivot(
                index="class", columns="metric", values="value"
            )
            assert {name: rest for name, *rest in cells(page, ".per-class")} == {
                name: [
                    f"{own.support:.0f}",
                    *map(percent, own[["ap", "precision", "recall", "f1"]]),
                ]
                for name, own in classes.iterrows()
            }
            assert cells(page, ".conditions") == [
                [part.by, part.range, str(part.n_test), percent(part.value)]
                for part in breakdown.get_group(whose).itertuples()
            ]

            sets = [
                [set(cell.split(";")) - {""} for cell in rows[key]]
                for key in ("truth", "predicted")
            ]
            confused = Counter(
                pair
                for truth, said in zip(*sets, strict=True)
                for pair in product(truth - said, said - truth)
            )
            shown = cells(page, ".pairs") if confused else []
            assert [int(count) for *_, count in shown] == sorted(confused.values(), reverse=True)[
                :15
            ]
            assert all(confused[missed, said] == int(count) for missed, said, count in shown)
            if whose[0] == NAME:
                matrix = [list(map(int, own[1:])) for own in cells(page, ".confusion")]
                assert (
                    matrix
                    == confusion_matrix(
                        rows["truth"], rows["predicted"], labels=classes.index
                    ).tolist()
                )

            wrong = rows[rows["truth"] != rows["predicted"]].set_index("id")
            tips = page.locator(".error-map title").all_text_contents()
            assert np.sum([list(map(int, tip.split()[:3:2])) for tip in tips], axis=0).tolist() == [
                len(wrong),
                len(rows),
            ]
            strips = page.eval_on_selector_all(
                ".mistakes figure",
                "all => all.map(one => [one.firstChild.textContent,"
                " ...[...one.querySelectorAll('img')].map(image => image.alt)])",
            )
            assert len(strips) == min(len(wrong), 12)
            has_features = whose[1] not in BASELINES
            for caption, mistake, *neighbours in strips:
                assert mistake in wrong.index
                if whose[0] == NAME:
                    said = wrong.loc[mistake]
                    assert (
                        caption
                        == f"Said {said.predicted} ({percent(said.confidence)}%) for {mistake}"
                    )
                assert [chips["split"][whose[0], name] for name in neighbours] == [
                    "train"
                ] * 3 * has_features
            assert page.locator(".plane path").count() == len(rows) * has_features


def test_two_models_stand_side_by_side_with_their_test(job):
    _, out = job
    pair = read_csv(out / "comparisons.csv").query("probe == 'linear'").iloc[3]
    with opened(out / "report.html") as page:
        page.select_option("#first-model", label=pair.second)
        page.select_option("#second-model", label=pair["first"])
        left, right = (page.locator(".per-class").nth(side).bounding_box() for side in (0, 1))
        assert left["y"] == right["y"] and left["x"] < right["x"]
        assert page.text_content("#lead").startswith(
            f"{pair['first']} minus {pair.second} is {percent(pair.difference)} points (95% interval"
            f" {percent(pair.ci_low)} to {percent(pair.ci_high)}; p"
        )
        page.select_option("#coloured-class", label=LABELS["town"])
        assert page.text_content("#panel-features .legend") == f"{LABELS['town']}others"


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
    written = [path for path in written if path.parent.parent != out / "exported-scenes"]
    assert {path.parent for path in written} == {out}
    assert len({path.name.lower() for path in written}) == 159 + 3
    table = pd.read_csv(out / "samples.csv")
    assert all((out / name.removeprefix("'")).is_file() for name in table["file"].dropna())
    assert "'=HYPERLINK(1)" in set(table["id"])
    assert file_names(["r00c01", "007", "é 1"]) == ["r00c01.tif", "007.tif", "é 1.tif"]


@pytest.mark.long
def test_published_figures_stand_only_beside_the_papers_own(job):
    findings, out = job
    store = open_store(str(out.parent / "store"))
    plan = Plan.load(store, nested_listing(store, "plans")[0])
    manifest = find_dataset(store, NAME, None, None)[1].load_manifest(store)

    def paper_name(same_as="lc100-l", simulated=False, catalog="planetary-computer", **options):
        labelling = plan.datasets[0].labelling.model_copy(update={"same_as": same_as})
        config = plan.config.model_copy(
            update={"catalog": CatalogConfig.model_validate(catalog), **options}
        )
        return published.papers_own(
            plan.model_copy(update={"config": config}),
            plan.datasets[0].model_copy(update={"labelling": labelling}),
            manifest.model_copy(update={"simulated": simulated}),
        )

    def presented(**options):
        record = findings.record
        datasets = [one.model_copy(update={"paper_name": paper_name()}) for one in record.datasets]
        update = {"datasets": datasets, "evaluation": record.evaluation.model_copy(update=options)}
        changed = replace(findings, record=record.model_copy(update=update), curves=pd.DataFrame())
        return report.present(changed, {"predictions.parquet": b""}, [], [])

    files = presented()
    page = files["report.html"].decode()
    # Zonal stats is the one row here that is the paper's, unchanged.
    assert [page.count(f"paper: {figure}") for figure in ("56.3", "62.3", "")] == [2, 2, 4]
    assert "at chance level" in page
    assert "80% valid rule" in page
    np.testing.assert_allclose(
        pd.read_parquet(io.BytesIO(files["tables/table3.parquet"]))["Its score"], 0.933
    )
    assert not re.search(
        "paper: [0-9]|93.3", presented(metric="f1_macro")["tables/table3.tex"].decode()
    )
    assert "paper: 5" not in presented(metric="f1_macro")["report.html"].decode()
    for change in (
        {"same_as": None},
        {"simulated": True},
        {"protocol": "tuned"},
        {"edition": "landsat-9"},
        {"catalog": "items.json"},
        {"thermal": True},
    ):
        assert paper_name(**change) is None


def test_the_published_table_is_the_papers(data):
    rows = [
        line.strip("| ").split(" | ")
        for line in (data.parent / "paper.md").read_text().splitlines()
    ]
    assert {
        name: tuple(map(float, cells)) for name, *cells in rows if name in BUILT_IN
    } == published._TABLE_2


@pytest.mark.long
def test_fifty_backbones_and_five_hundred_classes_make_a_small_page(tmp_path):
    columns, rows = (12 + 6 * axis.ravel() for axis in np.indices((45, 45)))
    dataset = write_points(tmp_path, *PLACE.lon_lat(columns, rows))
    table = pd.read_csv(dataset["samples"])
    table.assign(label=[f"class {row // 4 % 500}" for row in table.index]).to_csv(
        dataset["samples"], index=False
    )
    mixes = [*combinations(SR_BANDS, 3), *combinations(SR_BANDS, 2)][:50]
    backbones = [RED | {"name": f"bands-{n}", "bands": bands} for n, bands in enumerate(mixes)]
    catalog = write_items(tmp_path, [scene(tmp_path, "noise")])
    config = write_config(
        tmp_path, catalog=catalog, datasets=[dataset], backbones=backbones, probes=["knn"]
    )
    landsat_bench.run(config, out=tmp_path / "out")
    assert (tmp_path / "out/report.html").stat().st_size < 10e6
    assert len(read_csv(tmp_path / "out/comparisons.csv")) == 52 * 51 // 2
    with opened(tmp_path / "out/report.html", 390) as page:
        page.select_option("#second-model", label="bands-49")
        assert page.locator(".per-class tbody tr").count() == 2 * 500
        assert (page.locator(".confusion").count(), page.locator(".pairs tbody tr").count()) == (
            0,
            30,
        )
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
