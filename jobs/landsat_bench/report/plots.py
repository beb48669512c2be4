"""The report's plots, each narrow enough for a phone or one column of a paper."""

import io
import warnings
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from landsat_bench.report.text import METRIC_NAMES, PROBE_NAMES

WIDTH = 4.8
BLUE, ORANGE, GREY = "#1f6fb2", "#d9730d", "#777777"
# `parse_math` would read a name with two dollar signs as a formula.
STYLE: Any = {
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}


def styled() -> Any:
    return rc_context(STYLE)


def encode(figure: Figure, kind: str) -> bytes:
    buffer = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # A name may have letters that the font lacks.
        figure.savefig(
            buffer, format=kind, dpi=150, metadata={"CreationDate": None} if kind == "pdf" else None
        )
    return buffer.getvalue()


def _axes(height: float, title: str) -> tuple[Figure, Any]:
    figure = Figure((WIDTH, height), layout="constrained")
    figure.suptitle(title, fontsize=10)
    return figure, figure.subplots()


def _short(name: str) -> str:
    return name if len(name) <= 26 else name[:25] + "…"


def scores(rows: pd.DataFrame, title: str) -> Figure:
    """`rows` are one dataset's headline results."""
    names = list(rows["backbone"].unique())
    figure, axes = _axes(1.4 + 0.28 * len(names), title)
    for (probe, part), colour, offset in zip(
        rows.groupby("probe"), (BLUE, ORANGE), (-0.15, 0.15), strict=False
    ):
        y = part["backbone"].map(names.index) + offset
        axes.hlines(y, 100 * part["ci_low"], 100 * part["ci_high"], color=colour)
        axes.plot(
            100 * part["value"], y, "o", color=colour, markersize=4, label=PROBE_NAMES[str(probe)]
        )
    axes.axvline(100 * rows["value"].iloc[0], color=GREY, linestyle=":", label="label prior")
    axes.set_yticks(range(len(names)), list(map(_short, names)))
    axes.set(
        xlabel=f"{METRIC_NAMES[rows['metric'].iloc[0]]} (%), with 95% intervals",
        ylim=(len(names) - 0.5, -0.5),
    )
    axes.grid(axis="x", alpha=0.25)
    figure.legend(loc="outside lower center", ncols=3)
    return figure


def sample_map(table: pd.DataFrame, title: str) -> Figure:
    figure, axes = _axes(3.4, title)
    for status, colour, marker in (("ok", BLUE, "."), ("missing", ORANGE, "x")):
        part = table[table["status"] == status]
        part = part.iloc[:: len(part) // 30_000 + 1]
        axes.plot(
            part["lon"],
            part["lat"],
            marker,
            color=colour,
            markersize=3 if status == "ok" else 4,
            label=status,
        )
    axes.set(xlabel="longitude", ylabel="latitude")
    axes.set_aspect(1 / max(np.cos(np.radians(table["lat"].median())), 0.2), adjustable="datalim")
    axes.xaxis.set_major_locator(MaxNLocator(5))
    axes.grid(alpha=0.25)
    figure.legend(loc="outside lower center", ncols=2)
    return figure


def acquisition(chips: pd.DataFrame, title: str) -> Figure:
    figure = Figure((WIDTH, 3.4), layout="constrained")
    figure.suptitle(title, fontsize=10)
    panels = {
        "days from the target date": chips["days_from_target"],
        "step of the scene rules": chips["step"],
        "scene cloud (%)": chips["scene_cloud"],
        "chip cloud (%)": 100 * chips["cloud_ratio"],
    }
    for axes, (label, column) in zip(figure.subplots(2, 2).flat, panels.items(), strict=True):
        values = column.dropna().astype(float)
        axes.set_xlabel(label)
        if values.empty:
            axes.text(0.5, 0.5, "not recorded", ha="center", color=GREY, transform=axes.transAxes)
            axes.set(xticks=[], yticks=[])
            continue
        low, high = np.floor(min(values.min(), 0)), np.ceil(max(values.max(), 1))
        width = np.ceil((high - low + 1) / 24)
        axes.hist(values, np.arange(low - 0.5, high + width, width), color=BLUE, rwidth=0.9)
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    figure.supylabel("chips", fontsize=9)
    return figure


def curves(rows: pd.DataFrame, title: str) -> Figure:
    figure, axes = _axes(3.2 + 0.08 * rows["backbone"].nunique(), title)
    lines = {}
    for name, part in rows.groupby("backbone", sort=False):
        spread = 100 * part.groupby("fraction")["value"].agg(["mean", "min", "max"])
        [lines[str(name)]] = axes.plot(100 * spread.index, spread["mean"], "o-", markersize=3)
        axes.fill_between(100 * spread.index, spread["min"], spread["max"], alpha=0.15)
    axes.set_xscale("log")
    shares = 100 * np.unique(rows["fraction"])
    axes.set_xticks(shares, [f"{share:g}" for share in shares])
    axes.set(
        xlabel="share of the train split (%); bands span the seeds",
        ylabel=f"{METRIC_NAMES[rows['metric'].iloc[0]]} (%)",
    )
    _legend(figure, lines)
    return figure


def drift(rows: pd.DataFrame, title: str) -> Figure:
    figure, axes = _axes(3.4 + 0.08 * rows["backbone"].nunique(), title)
    editions, lines = sorted(rows["edition"].unique()), {}
    for name, part in rows.groupby("backbone", sort=False):
        x, first = [0, *(part["edition"].map(editions.index) + 1)], part["paper"].iloc[-1]
        [line] = axes.plot(x, 100 * np.r_[first, part["value"]], "o-", markersize=3)
        axes.plot(x, 100 * np.r_[first, part["paper_probe"]], "--", color=line.get_color())
        lines[str(name)] = line
    axes.set_xticks(
        range(len(editions) + 1),
        ["paper", *(name.removeprefix("landsat-9-") for name in editions)],
        rotation=45,
    )
    axes.set(
        xlabel="edition; dashed: the paper edition's probe",
        ylabel=f"{METRIC_NAMES[rows['metric'].iloc[0]]} (%)",
    )
    _legend(figure, lines)
    return figure


def _legend(figure: Figure, lines: dict[str, Any]) -> None:
    figure.legend(lines.values(), list(map(_short, lines)), loc="outside lower center", ncols=2)
