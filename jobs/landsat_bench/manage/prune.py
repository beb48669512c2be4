"""`prune`: which runs are kept, and the removal of whatever none of them needs."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from landsat_bench.errors import InputError, did_you_mean
from landsat_bench.formats.plan import Plan
from landsat_bench.formats.run import Run, run_names
from landsat_bench.manage.inventory import own_entries
from landsat_bench.manage.needs import Needs
from landsat_bench.readers.runs import all_runs
from landsat_bench.storage import objects
from landsat_bench.storage.keys import key_of, time_of
from landsat_bench.storage.store import Entry, Store

NEVER_PRUNED = ("sources/", "staged/")


@dataclass(frozen=True)
class Keep:
    """With nothing given, every run is kept."""

    editions: Sequence[str] = ()
    last_editions: int | None = None
    runs: int | None = None

    @property
    def limits_editions(self) -> bool:
        return bool(self.editions) or self.last_editions is not None

    @property
    def everything(self) -> bool:
        return not self.limits_editions and self.runs is None


def prune(store: Store, keep: Keep, *, dry_run: bool) -> tuple[list[Run], list[Entry]]:
    """The runs kept, and the objects removed."""
    # Listed before the runs are read, so that what a running job adds meanwhile is left alone.
    candidates = own_entries(store)
    runs = list(all_runs(store))
    kept = _kept_runs(store, runs, keep)
    needs = Needs(store)
    records = {key_of(name): name for name in run_names(store)}
    plans = {key_of(name): name for name in objects.nested_listing(store, "plans")}
    for run in kept:
        needs.add_run(run)
        if record := records.get(run.key):
            needs.names.add(record)
            if plan_name := plans.get(record.split("/")[1]):
                needs.add_plan(plan_name, finished=True)

    finished = {name.split("/")[1] for name in records.values()}
    for key, name in plans.items():
        if key not in finished and _may_resume(Plan.load(store, name), runs, keep):
            needs.add_plan(name, finished=False)
    needs.close()

    unused = [
        entry
        for entry in candidates
        if entry.name not in needs.names and not entry.name.startswith(NEVER_PRUNED)
    ]
    if not dry_run:
        for _, group in groupby(unused, lambda entry: entry.name.partition("/")[0]):
            store.delete([entry.name for entry in group])
    return kept, unused


def _kept_runs(store: Store, runs: list[Run], keep: Keep) -> list[Run]:
    editions = sorted({run.edition for run in runs})
    for name in keep.editions:
        if name not in (*editions, "paper"):
            raise InputError(f"{store.uri} has no edition {name!r}. {did_you_mean(name, editions)}")
    if keep.limits_editions:
        # Only a finished run makes an edition count, so a refused one pushes out no other.
        monthly = sorted(
            {run.edition for run in runs if run.kind == "run"} - {"paper"}, reverse=True
        )
        editions = ["paper", *keep.editions, *monthly[: keep.last_editions or 0]]
    kept = []
    counts: Counter[tuple[str, str]] = Counter()
    for run in runs:
        counts[run.edition, run.kind] += 1
        is_recent = keep.runs is None or (
            run.kind != "unfinished" and counts[run.edition, run.kind] <= keep.runs
        )
        if run.edition in editions and is_recent:
            kept.append(run)
    return kept


def _may_resume(plan: Plan, runs: list[Run], keep: Keep) -> bool:
    """A plan's work waits for a later run of its config or, under any limit, for any later run."""
    later = [run for run in runs if run.finished > time_of(plan.key)]
    if not keep.everything:
        return not any(run.kind == "run" for run in later)
    return not any(
        run.config == plan.config_fields and run.edition == plan.edition for run in later
    )
