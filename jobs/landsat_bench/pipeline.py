"""The five steps in order, on one machine. Argo calls the same steps in pods."""

from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

from landsat_bench.config.schema import Config
from landsat_bench.domain.backbones import BUILT_IN, Backbone
from landsat_bench.errors import BenchError, DamagedError
from landsat_bench.formats.plan import Plan
from landsat_bench.formats.run import Run
from landsat_bench.prepare.seal import seal
from landsat_bench.prepare.step import prepare
from landsat_bench.progress import log
from landsat_bench.reduce.step import reduce
from landsat_bench.report.folder import copy_results, report_files, results_folder
from landsat_bench.storage.objects import open_store, rebuilding
from landsat_bench.storage.store import Store


@dataclass(frozen=True)
class Finished:
    store: Store
    run: Run
    # What stopped the backbones that have no score.
    failures: list[Exception]

    def raise_for_holes(self) -> None:
        first = self.failures[0] if self.failures else None
        self.run.raise_for_holes(type(first) if isinstance(first, BenchError) else BenchError)


def run_job(
    config: Config,
    as_of: date,
    out: Path | None = None,
    *,
    in_memory: tuple[Any, Backbone] | None = None,
) -> Finished:
    folder = results_folder(out, report_files(config, len(config.datasets))) if out else None
    store = open_store(config.store, create=True)

    def attempt() -> Finished:
        if in_memory:
            plan = prepare(store, config, as_of, "evaluate", extra=[in_memory[1]])
        else:
            plan = prepare(store, config, as_of)
        acquire_all(store, plan)
        failures = _embed_all(store, plan, in_memory[0] if in_memory else None)
        run = reduce(store, plan)
        if folder:
            copy_results(store, run, folder)
        return Finished(store, run, failures)

    return rebuilding(attempt)


def acquire_all(store: Store, plan: Plan) -> int:
    """Save the plan and acquire its shards. Return how many chips are new or have changed."""
    plan.publish(store)
    if not plan.shards:  # A run with nothing to fetch skips the imports below.
        return 0
    for backbone in plan.backbones:
        # `prepare` runs without timm, and a misspelt name should not wait for the imagery.
        if plan.fetch_bytes and backbone.family == "timm" and backbone.name not in BUILT_IN:
            from landsat_bench.embed.models import check_architecture

            check_architecture(backbone)
    from landsat_bench.acquire.step import acquire

    return sum(acquire(store, plan, shard) for shard in range(len(plan.shards)))


def _embed_all(store: Store, plan: Plan, model: Any) -> list[Exception]:
    """One backbone's failure does not cost the others' results."""
    from landsat_bench.embed.step import embed

    failures: list[Exception] = []
    for job in seal(store, plan):
        dataset, backbone = plan.jobs[job]
        try:
            embed(store, plan, job, model=model if backbone.family == "object" else None)
        except DamagedError:
            raise
        except Exception as error:
            if backbone.family == "object":
                raise
            log.error(
                "%s failed on %s: %s",
                backbone.name,
                dataset.name,
                error,
                exc_info=not isinstance(error, BenchError),
            )
            # The traceback would keep the model in the device's memory.
            failures.append(error.with_traceback(None))
    return failures + [backbone.fetch_error for backbone in plan.backbones if backbone.fetch_error]
