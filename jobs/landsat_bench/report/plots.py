"""Plots of the scores. Where there are more models than colours, each has a panel of its own."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.patches import ConnectionPatch
from matplotlib.ticker import EngFormatter, LogLocator, MaxNLocator

from landsat_bench.domain.tasks import METRICS
from landsat_bench.report.figures import (
    COLOURS,
    GREY,
    LIGHT_GREY,
    LINE,
    SHAPES,
    encode,
    lines_of,
    new_figure,
    styled,
    wrapped,
)
from landsat_bench.report.findings import Findings
from landsat_bench.report.text import PROBE_NAMES, dataset_title

DRIFT_LINES = {
    "paper": ("the paper edition, on the same samples", GREY, ":", "_"),
    "value": ("this edition", COLOURS[0], "-", "o"),
    "paper_probe": ("the paper edition's probe on this imagery", COLOURS[1], "--", "s"),
}
RIVAL_LINES = {"zonal-stats": "--", "location-only": ":"}


def score_plots(findings: Findings) -> dict[str, bytes]:
    """The files are numbered, because a dataset's name is text and never a path."""
    files: dict[str, bytes] = {}
    with styled():
        for number, dataset in enumerate(findings.record.datasets, 1):
            title, rows = dataset_title(dataset, findings.record), findings.scores.headlines
            rows = rows[rows["dataset"] == dataset.name]
            files |= encode(f"{number}-scores", scores(rows, title))
            if (rows.dropna(subset="value")["flops"] > 0).any():
                files |= encode(f"{number}-flops", flops(rows, title))
            for kind, draw, table in (
                ("label-efficiency", curves, findings.curves),
                ("drift", drift, findings.drift),
            ):
                own = table[table["dataset"] == dataset.name].groupby("probe") if len(table) else []
                for probe, part in own:
                    figure = draw(part, f"{title}, {PROBE_NAMES[probe]}")
                    files |= encode(f"{number}-{kind}-{probe}", figure)
    return files


def scores(rows: pd.DataFrame, title: str) -> Figure:
    """`rows` are one dataset's headline results."""
    labels = {name: wrapped(name, 1.8, 9) for name in rows["backbone"].unique()}
    heights = np.array([LINE * (lines_of(label) + 0.9) for label in labels.values()])
    middles = dict(zip(labels, heights.cumsum() - heights / 2, strict=True))
    figure = new_figure(1 + heights.sum(), title)
    axes, probes = figure.subplots(), rows["probe"].nunique()
    for number, (probe, part) in enumerate(rows.groupby("probe", sort=False)):
        y = part["backbone"].map(middles) + 0.08 * (number - (probes - 1) / 2)
        axes.hlines(y, 100 * part["ci_low"], 100 * part["ci_high"], color=COLOURS[number])
        axes.plot(100 * part["value"], y, linestyle="", label=PROBE_NAMES[probe], **_look(number))
    axes.axvline(100 * rows["value"].iloc[0], color=GREY, linestyle=":", label="label prior")
    axes.set_yticks(list(middles.values()), list(labels.values()))
    intervals = ",\nwith 95% intervals" if rows["ci_low"].notna().any() else ""
    axes.set(xlabel=_score_label(rows) + intervals, ylim=(heights.sum(), 0))
    axes.grid(axis="x", alpha=0.25)
    figure.legend(loc="outside lower center", ncols=3)
    return figure


def flops(rows: pd.DataFrame, title: str) -> Figure:
    """A panel for each probe. Names stand in a column, because beside the points they would collide."""
    rows = rows.dropna(subset="value")
    shown = rows[(rows["flops"] > 0).fillna(False) | rows["backbone"].isin(RIVAL_LINES)]
    labels = {name: wrapped(name, 1.5) for name in shown["backbone"].unique()}
    height = max(1.7, sum(LINE * (lines_of(label) + 0.1) for label in labels.values()))
    probes = shown.groupby("probe", sort=False)
    figure = new_figure(0.5 + len(probes) * (height + 0.4), title)
    panels = figure.subplots(len(probes), 2, width_ratios=(4, 3), squeeze=False)
    # Whole powers of ten, so that the axis has at least two labels.
    limits = (
        10 ** np.floor(np.log10(shown["flops"].min() / 1.2)),
        10 ** np.ceil(np.log10(shown["flops"].max() * 1.2)),
    )
    for (axes, names), (probe, part) in zip(panels, probes, strict=True):
        part = part.sort_values("value")
        axes.set_title(PROBE_NAMES[probe], fontsize=9)
        axes.set(xscale="log", xlim=limits, ylabel=_score_label(rows))
        axes.xaxis.set(major_formatter=EngFormatter(), major_locator=LogLocator(numticks=5))
        axes.tick_params(which="minor", labelbottom=False)
        lines = np.array([lines_of(labels[name]) + 0.1 for name in part["backbone"]])
        names.set(ylim=(0, lines.sum()))
        names.axis("off")
        for row, y in zip(part.itertuples(), lines.cumsum() - lines / 2, strict=True):
            if style := RIVAL_LINES.get(row.backbone):
                point = (limits[1], 100 * row.value)
                axes.axhline(point[1], color=GREY, linestyle=style)
            else:
                point = (row.flops, 100 * row.value)
                axes.plot(*point, **_look(0))
            names.text(0.08, y, labels[row.backbone], fontsize=8, va="center", in_layout=False)
            leader = ConnectionPatch(
                point,
                (0.06, y),
                axes.transData,
                names.transData,
                color=LIGHT_GREY,
                linewidth=0.7,
                zorder=-1,
                in_layout=False,
            )
            figure.add_artist(leader)
        axes.patch.set_alpha(0)
    panels[-1, 0].set_xlabel("FLOPs for one chip")
    return figure


def curves(rows: pd.DataFrame, title: str) -> Figure:
    """`rows` are one dataset's and one probe's."""
    spreads = {
        str(name): 100 * part.groupby("n_train")["value"].agg(["mean", "min", "max"])
        for name, part in rows.groupby("backbone", sort=False)
    }
    is_crowded = len(spreads) > len(COLOURS)
    if is_crowded:
        figure, panels = _panel_each(list(spreads), title, 0.5)
    else:
        labels = [wrapped(name, 1.7) for name in spreads]
        figure = new_figure(3 + _legend_height(labels), title)
        panels = [figure.subplots()] * len(spreads)
    lines = []
    for number, (axes, spread) in enumerate(zip(panels, spreads.values(), strict=True)):
        look = _look(0 if is_crowded else number)
        if is_crowded:
            others = pd.concat([other["mean"] for other in spreads.values()], axis=1)
            axes.add_collection(
                LineCollection(
                    [np.c_[others.index, own] for own in others.to_numpy().T],
                    color=LIGHT_GREY,
                    linewidth=0.6,
                )
            )
        lines += axes.plot(spread.index, spread["mean"], **look)
        axes.fill_between(
            spread.index, spread["min"], spread["max"], color=look["color"], alpha=0.15
        )
    counts = _apart(np.unique(rows["n_train"]), 2.2 if is_crowded else 6)
    panels[0].set_xscale("log")
    panels[0].set_xticks(counts, [f"{count:,}" for count in counts])
    panels[0].minorticks_off()
    x_label = "train samples with labels; bands span the seeds"
    if is_crowded:
        figure.supxlabel(x_label, fontsize=9)
        figure.supylabel(_score_label(rows), fontsize=9)
    else:
        panels[0].set(xlabel=x_label, ylabel=_score_label(rows))
        figure.legend(lines, labels, loc="outside lower center", ncols=2)
    return figure


def drift(rows: pd.DataFrame, title: str) -> Figure:
    """Each edition shares other samples with the paper's, so each has a reference of its own."""
    editions = sorted(rows["edition"].unique())
    figure, panels = _panel_each(list(rows["backbone"].unique()), title, 1.5)
    for axes, (_, part) in zip(panels, rows.groupby("backbone", sort=False), strict=True):
        x = part["edition"].map(editions.index)
        for column, (label, colour, style, shape) in DRIFT_LINES.items():
            size = 12 if column == "paper" else 4
            axes.plot(
                x,
                100 * part[column],
                style,
                color=colour,
                marker=shape,
                markersize=size,
                label=label,
            )
        axes.tick_params(axis="x", labelrotation=90)
    # The newest edition always has its name.
    shown = range(len(editions) - 1, -1, -(len(editions) // 7 + 1))
    panels[0].set_xticks(
        shown, [editions[position].removeprefix("landsat-9-") for position in shown]
    )
    panels[0].set_xlim(-0.5, len(editions) - 0.5)
    figure.supylabel(_score_label(rows), fontsize=9)
    figure.legend(handles=panels[0].lines, loc="outside lower center")
    return figure


def _panel_each(names: list[str], title: str, below: float) -> tuple[Figure, list[Any]]:
    """Panels on the same scales, with `below` inches left under them."""
    across = min(len(names), 3)
    down = -(-len(names) // across)
    labels = [wrapped(name, 3.6 / across) for name in names]
    heads = sum(
        max(map(lines_of, labels[first : first + across])) for first in range(0, len(names), across)
    )
    figure = new_figure(below + max(0.95 * down, 2) + LINE * heads, title)
    panels = list(figure.subplots(down, across, sharex=True, sharey=True, squeeze=False).ravel())
    for axes, label in zip(panels, labels, strict=False):
        axes.set_title(label, fontsize=8)
        axes.tick_params(labelsize=7)
    for axes in panels[len(names) - across : len(names)]:
        axes.tick_params(labelbottom=True)
    for axes in panels[len(names) :]:
        axes.remove()
    panels[0].yaxis.set_major_locator(MaxNLocator(4))
    return figure, panels[: len(names)]


def _apart(counts: Any, across: float) -> list[int]:
    """From the largest down, the counts whose labels fit on a log axis that holds `across` of them."""
    least_gap, kept = np.log(counts[-1] / counts[0]) / across / 1.5, [counts[-1]]
    for count in counts[-2::-1]:
        if np.log(kept[-1] / count) >= least_gap:
            kept.append(count)
    return kept


def _look(number: int) -> dict[str, Any]:
    return {"color": COLOURS[number], "marker": SHAPES[number], "markersize": 4}


def _score_label(rows: pd.DataFrame) -> str:
    metric = METRICS[rows["metric"].iloc[0]]
    return wrapped(f"{metric.title} ({metric.unit})", 2, 9)


def _legend_height(labels: Sequence[str]) -> float:
    """For two columns."""
    half = -(-len(labels) // 2)
    columns = (labels[:half], labels[half:])
    return max(sum(LINE * lines_of(label) + 0.04 for label in column) for column in columns)
