"""One command for each step: what the pods run."""

import json
import os
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from landsat_bench.cli.options import AsOf, Copy, Names, Override

app = typer.Typer()

PlanUri = Annotated[str, Argument(metavar="PLAN", help="The URI that `prepare` printed.")]
Outputs = Annotated[
    Path | None,
    Option(metavar="DIR", help="Also write each printed value to a file here, for Argo."),
]


def _emit(values: dict[str, object], folder: Path | None) -> None:
    print(json.dumps(values))
    if folder:
        folder.mkdir(parents=True, exist_ok=True)
        for name, value in values.items():
            (folder / name).write_text(value if isinstance(value, str) else json.dumps(value))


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
    outputs: Outputs = None,
) -> None:
    """Step 1: plan. Prints the plan's URI and the shards to acquire."""
    from landsat_bench.config.file import load_config
    from landsat_bench.domain.editions import parse_as_of
    from landsat_bench.formats.plan import open_plan
    from landsat_bench.prepare.step import prepare as step
    from landsat_bench.storage.objects import rebuilding

    settled = load_config(
        config, {"store": store, "edition": edition, "datasets": datasets, "backbones": backbones}
    )
    uri = rebuilding(lambda: step(settled, parse_as_of(as_of)))
    _emit({"plan": uri, "shards": list(range(len(open_plan(uri)[1].shards)))}, outputs)


@app.command()
def acquire(plan: PlanUri, shard: int) -> None:
    """Step 2: fetch the chips of one shard."""
    # The step has threads of its own, and BLAS's would only spin beside them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from landsat_bench.acquire.step import acquire as step

    step(plan, shard)


@app.command()
def seal(plan: PlanUri, outputs: Outputs = None) -> None:
    """Step 3: write the manifests. Prints the jobs to embed, by whether they use a GPU."""
    from landsat_bench.formats.plan import open_plan
    from landsat_bench.prepare.seal import seal as step

    jobs, pairs = step(plan), open_plan(plan)[1].jobs
    cpu = [job for job in jobs if pairs[job][1].family == "zonal"]
    _emit({"cpu-jobs": cpu, "gpu-jobs": [job for job in jobs if job not in cpu]}, outputs)


@app.command()
def embed(plan: PlanUri, job: int) -> None:
    """Step 4: embed one dataset with one backbone."""
    from landsat_bench.embed.step import embed as step

    step(plan, job)


@app.command()
def reduce(plan: PlanUri, out: Copy = None) -> None:
    """Step 5: fit the probes, and write the tables and the report."""
    from landsat_bench.reduce.step import reduce as step

    store, run = step(plan)
    if out:
        run.copy_to(store, out)
    run.show(store, out)
    run.raise_for_holes()
