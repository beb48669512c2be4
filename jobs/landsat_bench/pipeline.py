"""The five steps in order, on one machine. Argo calls the same steps in pods."""

from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

from landsat_bench.config.schema import Config
from landsat_bench.domain.backbones import BUILT_IN, Backbone
from landsat_bench.errors import BenchError, DamagedError, ServiceError
from landsat_bench.formats.plan import open_plan
from landsat_bench.formats.results import Run
from landsat_bench.prepare.seal import seal
from landsat_bench.prepare.step import prepare
from landsat_bench.progress import log
from landsat_bench.reduce.step import reduce
from landsat_bench.storage.files import make_folder
from landsat_bench.storage.objects import rebuilding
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
    if out:
        make_folder(out)

    def attempt() -> Finished:
        plan_uri = acquire_all(config, as_of, [in_memory[1]] if in_memory else [])
        failures = _embed_all(plan_uri, in_memory[0] if in_memory else None)
        store, run = reduce(plan_uri)
        if out:
            run.copy_to(store, out)
        return Finished(store, run, failures)

    return rebuilding(attempt)


def acquire_all(config: Config, as_of: date, extra: list[Backbone]) -> str:
    plan_uri = prepare(config, as_of, extra=extra)
    plan = open_plan(plan_uri)[1]
    if not plan.shards:  # A run with nothing to fetch skips the imports below.
        return plan_uri
    for backbone in plan.backbones:
        # `prepare` runs without timm, and a misspelt name should not wait for the imagery.
        if backbone.family == "timm" and backbone.name not in BUILT_IN:
            from landsat_bench.embed.models import check_architecture

            check_architecture(backbone)
    from landsat_bench.acquire.step import acquire

    for shard in range(len(plan.shards)):
        acquire(plan_uri, shard)
    return plan_uri


def _embed_all(plan_uri: str, model: Any) -> list[Exception]:
    """One backbone's failure does not cost the others' results."""
    from landsat_bench.embed.step import embed

    plan = open_plan(plan_uri)[1]
    failures: list[Exception] = []
    for job in seal(plan_uri):
        dataset, backbone = plan.jobs[job]
        try:
            embed(plan_uri, job, model=model if backbone.family == "object" else None)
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
    return failures + [
        ServiceError(backbone.unavailable) for backbone in plan.backbones if backbone.unavailable
    ]
