"""Plots of a dataset itself: where its samples are, and how their acquisition went."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from landsat_bench.report.figures import COLOURS, GREY, encode, new_figure, styled


def data_plots(number: int, samples: pd.DataFrame, title: str) -> dict[str, bytes]:
    with styled():
        files: dict[str, bytes] = {}
        if samples["lon"].notna().all():
            files |= encode(f"{number}-map", sample_map(samples, title), ("png",))
        return files | encode(f"{number}-acquisition", acquisition(samples, title), ("png",))


def sample_map(samples: pd.DataFrame, title: str) -> Figure:
    figure = new_figure(3.2, title)
    axes = figure.subplots()
    for status, colour, marker, size in (
        ("ok", COLOURS[0], ".", 3),
        ("missing", COLOURS[1], "x", 4),
    ):
        part = samples.loc[samples["status"] == status, ["lon", "lat"]]
        part = part.iloc[:: len(part) // 30_000 + 1]
        axes.plot(part["lon"], part["lat"], marker, color=colour, markersize=size, label=status)
    axes.set(xlabel="longitude", ylabel="latitude")
    axes.set_aspect(1 / max(np.cos(np.radians(samples["lat"].median())), 0.2), adjustable="datalim")
    axes.xaxis.set_major_locator(MaxNLocator(5))
    axes.grid(alpha=0.25)
    figure.legend(loc="outside lower center", ncols=2)
    return figure


def acquisition(samples: pd.DataFrame, title: str) -> Figure:
    """Counts are on a log scale, because the few bad chips are what matters."""
    figure, has_chip = new_figure(3.2, title), samples["status"] == "ok"
    panels = {
        "chip cloud (%)": 100 * samples["cloud_ratio"],
        "chip fill (%)": 100 * (1 - samples["valid_ratio"]),
        "days from target": samples["days_from_target"],
        "scene cloud (%)": samples["scene_cloud"],
        "step of the rules": samples["step"],
    }
    grid = figure.subplots(2, 3, sharey=True).ravel()
    for axes, (label, column) in zip(grid, panels.items(), strict=False):
        values = column[has_chip].dropna().astype(float)
        axes.set_xlabel(label)
        if values.empty:
            axes.text(0.5, 0.5, "not recorded", ha="center", color=GREY, transform=axes.transAxes)
            axes.set_xticks([])
            continue
        low, high = np.floor(min(values.min(), 0)), np.ceil(max(values.max(), 4))
        width = np.ceil((high - low + 1) / 20)
        counts, edges = np.histogram(values, np.arange(low - 0.5, high + width, width))
        axes.stairs(counts, edges, fill=True, color=COLOURS[0])
        axes.xaxis.set_major_locator(MaxNLocator(3, integer=True))
    grid[-1].remove()
    grid[0].set(yscale="log", ylim=(0.5, 2 * has_chip.sum() + 10))
    grid[0].yaxis.set_major_formatter("{x:,.0f}")
    grid[0].minorticks_off()
    figure.supylabel("chips", fontsize=9)
    return figure
