"""Tables and plots for a paper, through pdfLaTeX and Poppler."""

import re
import subprocess

import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text

from landsat_bench.report import plots
from landsat_bench.report.figures import encode, styled
from landsat_bench.report.latex import latex
from support import RED, changed, program

NAMES = [
    *("森林モデル-é-Ж-🙂", "W" * 60, "experiment_2026_lr0.001_batch256_convnext_variant_final"),
    *(r"\input{/etc/passwd} & 100% $x_1^2$ #1 ~[*]", "Müller's Größe ą", "[first]"),
]


def compiled(folder, tables):
    """The text of a plain article that has these tables. Nothing may stick out of the page."""
    body = "\n\\clearpage\n".join(tables)
    preamble = r"\documentclass{article}\usepackage{booktabs}\begin{document}\listoftables"
    (folder / "paper.tex").write_text(f"{preamble}\n{body}\n\\end{{document}}\n")
    for _ in range(2):  # The second pass reads the captions back.
        command = [program("pdflatex"), "-interaction=nonstopmode", "-no-shell-escape", "paper.tex"]
        done = subprocess.run(command, cwd=folder, capture_output=True, errors="replace")
        assert done.returncode == 0, done.stdout[-2000:]
    assert not re.findall(r"Overfull \\hbox.*|Float too large.*|multiply defined", done.stdout)
    return subprocess.check_output(
        [program("pdftotext"), "-layout", "paper.pdf", "-"], cwd=folder, text=True
    )


def test_a_runs_tables_compile_and_its_plots_embed_truetype(local, cli, tmp_path):
    backbones = ["zonal-stats", *(RED | {"name": name} for name in NAMES)]
    cli("run", changed(local, backbones=backbones), "--out", tmp_path / "out")
    tables = [path.read_text() for path in sorted((tmp_path / "out/tables").glob("*.tex"))]
    assert [re.search(r"\\label\{(.*)\}", table)[1] for table in tables] == [
        f"tab:landsat-bench-table{number}" for number in range(1, 5)
    ]
    text = compiled(tmp_path, tables)
    assert "[U+68EE]" in text and "100%" in text and "root:" not in text
    fonts = subprocess.check_output(
        [program("pdffonts"), tmp_path / "out/plots/1-scores.pdf"], text=True
    )
    assert all(re.search(r"TrueType +\S+ +yes", line) for line in fonts.splitlines()[2:] or [""])


@pytest.mark.parametrize(("models", "datasets", "floats"), [(12, 3, 1), (52, 8, None)])
def test_a_table_of_any_size_fits_the_page_and_loses_no_cell(models, datasets, floats, tmp_path):
    titles = ["eurosat-l", "bigearthnet-l", "lc100-l", *NAMES][:datasets]
    table = pd.DataFrame({"Backbone": [f"resnet{number}-imagenet" for number in range(models)]})
    for title in titles:
        for probe in ("kNN", "linear probe"):
            table[f"{title} {probe}"] = "88.8≈↓ (87.1 to 90.0)"
    source = latex(table, "Scores. " + "A caption. " * 50, "table2")
    assert compiled(tmp_path, [source]).count("88.8") == models * datasets * 2
    assert floats in (None, source.count(r"\begin{table}"))


def rows_for(models, **columns):
    names = [*NAMES, *(f"model-{number}" for number in range(50))][:models]
    rows = pd.DataFrame({"backbone": names, "metric": "oa"}).merge(
        pd.DataFrame(columns), how="cross"
    )
    value = np.random.default_rng(0).uniform(0.3, 0.9, len(rows))
    return rows.assign(value=value, ci_low=value - 0.02, ci_high=value + 0.02, flops=value * 1e10)


CURVES = {"n_train": [12, 44, 87, 218, 874], "fraction": [0.01, 0.05, 0.1, 0.25, 1]}
DRIFT = {
    "edition": ["landsat-9-2026-01", "landsat-9-2026-02"],
    "paper": [0.8, 0.7],
    "paper_probe": [0.6, 0.5],
}


@pytest.mark.parametrize("models", [1, 7, 20])
@pytest.mark.parametrize(
    ("draw", "columns"),
    [
        (plots.scores, {"probe": ["knn", "linear"]}),
        (plots.flops, {"probe": ["knn", "linear"]}),
        (plots.curves, CURVES),
        (plots.drift, DRIFT),
    ],
)
def test_names_are_whole_inside_the_plot_and_apart(draw, columns, models):
    rows = rows_for(models, **columns)
    with styled():
        figure = draw(rows, NAMES[2] * 2)
        encode("plot", figure, ("png",))
        figure.draw_without_rendering()
        texts = {}
        for text in figure.findobj(Text):
            if text.get_visible():
                texts.setdefault("".join(text.get_text().split()), text)
        boxes = [
            texts["".join(name.split())].get_window_extent()
            for name in (*rows["backbone"].unique()[1:], NAMES[2] * 2)
        ]
    for number, box in enumerate(boxes):
        assert figure.bbox.contains(*box.p0) and figure.bbox.contains(*box.p1)
        assert not any(box.padded(-1).overlaps(other) for other in boxes[:number])
    for axes in figure.axes:
        colours = (
            [line.get_color() for line in axes.lines] if draw in (plots.curves, plots.drift) else []
        )
        assert len(set(colours)) == len(colours)


def test_curves_stand_on_the_labels_used_and_drift_on_each_editions_shared_samples():
    [line] = plots.curves(rows_for(1, **CURVES), "title").axes[0].lines
    assert list(line.get_xdata()) == CURVES["n_train"]
    reference = plots.drift(rows_for(1, **DRIFT), "title").axes[0].lines[0]
    assert list(reference.get_ydata()) == [80, 70]


@pytest.mark.parametrize("counts", [(3.9e9, 9.4e9), (1e9, 1e9), (2e3, 5e12)])
def test_flops_can_be_read_off_their_axis(counts):
    axes = plots.flops(rows_for(2, probe=["knn"]).assign(flops=counts), "title").axes[0]
    low, high = axes.get_xlim()
    assert low < counts[0] and counts[1] < high
    assert 2 <= sum(low <= tick <= high for tick in axes.get_xticks()) <= 6


def test_a_plot_without_intervals_promises_none():
    rows = rows_for(2, probe=["knn"])
    assert "interval" in plots.scores(rows, "title").axes[0].get_xlabel()
    assert "interval" not in plots.scores(rows.assign(ci_low=np.nan), "title").axes[0].get_xlabel()
