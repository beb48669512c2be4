"""One command for each step: what the pods run."""

import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Option

from landsat_bench.cli.options import AsOf, Copy, Names, Override

if TYPE_CHECKING:
    from landsat_bench.storage.out_folder import OutFolder

app = typer.Typer()

PlanUri = Annotated[str, Argument(metavar="PLAN", help="The URI that `prepare` printed.")]
Outputs = Annotated[
    Path | None,
    Option(metavar="DIR", help="Also write each printed value to a file here, for Argo."),
]


def _output_folder(folder: Path | None, step: str, names: list[str]) -> OutFolder | None:
    from landsat_bench.formats.format1.folders import old_step_outputs
    from landsat_bench.storage.out_folder import OutFolder

    if folder is None:
        return None
    out = OutFolder(folder, step, lambda path: set(old_step_outputs(path)) & set(names))
    out.claim(names)
    return out


def _emit(values: dict[str, object], folder: OutFolder | None) -> None:
    print(json.dumps(values))
    if folder:
        folder.write(
            (name, (value if isinstance(value, str) else json.dumps(value)).encode())
            for name, value in values.items()
        )


@app.command()
def prepare(
    config: Annotated[
        str,
        Argument(
            metavar="[CONFIG]", help="Without one, the paper's whole table.", show_default=False
        ),
    ] = "",
    store: Override = "",
    edition: Override = "",
    datasets: Names = "",
    backbones: Names = "",
    as_of: AsOf = "",
    refresh: Annotated[
        Literal["true", "false"], Option(help="Ask the catalogue again about every sample.")
    ] = "false",
    outputs: Outputs = None,
) -> None:
    """Step 1: plan. Prints the plan's URI and the shards to acquire."""
    from landsat_bench.config.file import load_config
    from landsat_bench.domain.editions import parse_as_of
    from landsat_bench.prepare.step import prepare as step
    from landsat_bench.storage.objects import open_store, rebuilding

    settled = load_config(
        config, {"store": store, "edition": edition, "datasets": datasets, "backbones": backbones}
    )
    folder = _output_folder(outputs, "prepare", ["plan", "shards"])
    day, opened = parse_as_of(as_of), open_store(settled.store, create=True)
    plan = rebuilding(lambda: step(opened, settled, day, refresh=refresh == "true"))
    _emit({"plan": plan.publish(opened), "shards": list(range(len(plan.shards)))}, folder)


@app.command()
def acquire(plan: PlanUri, shard: int) -> None:
    """Step 2: fetch the chips of one shard."""
    # The step has threads of its own, and BLAS's would only spin beside them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from landsat_bench.acquire.step import acquire as step
    from landsat_bench.formats.plan import open_plan

    step(*open_plan(plan), shard)


@app.command()
def seal(plan: PlanUri, outputs: Outputs = None) -> None:
    """Step 3: write the manifests. Prints the jobs to embed, by whether they use a GPU."""
    from landsat_bench.formats.plan import open_plan
    from landsat_bench.prepare.seal import seal as step

    folder = _output_folder(outputs, "seal", ["cpu-jobs", "gpu-jobs"])
    store, planned = open_plan(plan)
    jobs = step(store, planned)
    cpu = [job for job in jobs if planned.jobs[job][1].family == "zonal"]
    _emit({"cpu-jobs": cpu, "gpu-jobs": [job for job in jobs if job not in cpu]}, folder)


@app.command()
def embed(plan: PlanUri, job: int) -> None:
    """Step 4: embed one dataset with one backbone."""
    from landsat_bench.embed.step import embed as step
    from landsat_bench.formats.plan import open_plan

    step(*open_plan(plan), job)


@app.command()
def reduce(plan: PlanUri, out: Copy = None) -> None:
    """Step 5: fit the probes, and write the tables and the report."""
    from landsat_bench.formats.plan import open_plan
    from landsat_bench.reduce.step import reduce as step
    from landsat_bench.report.folder import copy_results, report_files, results_folder, show_results

    store, planned = open_plan(plan)
    folder = (
        results_folder(out, report_files(planned.config, len(planned.datasets))) if out else None
    )
    run = step(store, planned)
    if folder:
        copy_results(store, run, folder)
    show_results(store, run, out)
    run.raise_for_holes()
