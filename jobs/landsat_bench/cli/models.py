"""Commands about backbones."""

from typing import Annotated

import typer
from typer import Option

from landsat_bench.cli.options import ConfigFile, Names, Override
from landsat_bench.errors import InputError

app = typer.Typer()

LAND_KM2 = 1.49e8
SENSOR_METRES = {"Landsat": 30, "Sentinel-2": 10}


@app.command()
def backbones() -> None:
    """List the built-in backbones and their preprocessing."""
    import pandas as pd

    from landsat_bench.domain.backbones import (
        BUILT_IN,
        PRETRAINING_SCALINGS,
        scaling_name,
    )
    from landsat_bench.report.text import markdown

    rows = [("zonal-stats", "all", "none", "none", "native", "none")]
    rows += [
        (
            name,
            f"{model.bands[0]} to {model.bands[-1]}",
            scaling_name(model.scaling),
            scaling_name(PRETRAINING_SCALINGS.get(name, model.scaling)),
            f"{model.input_size} px",
            model.pooling,
        )
        for name, model in BUILT_IN.items()
        if model.family != "zonal"
    ]
    print(
        markdown(
            pd.DataFrame(
                rows,
                columns=[
                    "Backbone",
                    "Bands",
                    "Scaling: paper",
                    "Scaling: tuned",
                    "Input",
                    "Pooling",
                ],
            )
        )
    )


@app.command()
def check(
    config: ConfigFile,
    backbones: Names = "",
    store: Override = "",
    edition: Override = "",
    datasets: Names = "",
) -> None:
    """Try the store, tables, catalogue, imagery, device and backbones, within a minute."""
    from landsat_bench.config.file import load_config
    from landsat_bench.domain.editions import parse_as_of
    from landsat_bench.manage.check import as_one
    from landsat_bench.manage.check import check as preflight

    settled = load_config(
        config, {"store": store, "edition": edition, "datasets": datasets, "backbones": backbones}
    )
    problems = {}
    for finding in preflight(settled, parse_as_of(None), every_model=bool(backbones)):
        verdict = f"not tried: {finding.not_tried}." if finding.not_tried else "ok"
        print(
            f"{finding.subject}: {'FAILED' if finding.problem else verdict}",
            *(f"  {name}: {value}" for name, value in finding.details.items()),
            sep="\n",
            flush=True,
        )
        if finding.problem:
            problems[finding.subject] = finding.problem
    if problems:
        lines = [f"- {subject}: {problem}" for subject, problem in problems.items()]
        raise as_one(problems.values(), [f"{len(problems)} of the checks failed.", *lines])


@app.command()
def inference_time(
    images_per_second: Annotated[float, Option(help="As `embed` logs it.")],
    area_km2: Annotated[float, Option(help="Default: all land.", show_default=False)] = LAND_KM2,
    patch_size: Annotated[int, Option(help="Pixels a side.")] = 224,
) -> None:
    """The paper's Equation 1: the time to embed an area."""
    if not all(1e-9 <= value <= 1e12 for value in (images_per_second, area_km2, patch_size)):
        raise InputError(
            "The throughput, the area and the patch size must be above 0, and at most 1e12."
        )
    for sensor, metres in SENSOR_METRES.items():
        seconds = area_km2 * 1e6 / (metres**2 * patch_size**2 * images_per_second)
        print(f"{sensor} ({metres} m): {seconds / 3600:,.2f} hours ({seconds:,.0f} s)")
