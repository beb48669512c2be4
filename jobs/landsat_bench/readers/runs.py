"""Finding the run that a reader means. Only a finished run is ever recorded."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache

from landsat_bench.errors import InputError, did_you_mean, first_few
from landsat_bench.formats.format1.runs import old_runs
from landsat_bench.formats.run import KINDS, Run, RunDataset, run_names
from landsat_bench.storage.store import Store


def all_runs(store: Store) -> Iterator[Run]:
    """Newest first. Each is read only when it is reached."""
    for name in run_names(store):
        yield Run.load(store, name)
    yield from old_runs(store)


def named_run(store: Store, name: str, edition: str | None) -> Run:
    known = []
    for run in all_runs(store):
        if run.name == name:
            if not run.is_of(edition):
                raise InputError(f"Run {name} is of edition {run.edition}, and not {edition}.")
            return run
        known.append(run.name)
    raise InputError(
        f"{store.uri} has no run {name!r}. `landsat-bench status` lists its runs:"
        f" {first_few(known) or 'none yet'}."
    )


def newest_run(store: Store, edition: str | None, has: Callable[[Run], object]) -> Run | None:
    """An `evaluate` or an `export` counts only where no run has what is asked for.

    `landsat-9` means the latest of those editions.
    """
    runs: Iterable[Run] = (run for run in all_runs(store) if run.is_of(edition))
    if edition not in (None, "paper"):
        runs = sorted(runs, key=lambda run: run.edition, reverse=True)
    others = []
    for run in runs:
        if run.kind != "run":
            others.append(run)
        elif has(run):
            return run
    return next(filter(has, sorted(others, key=lambda run: KINDS.index(run.kind))), None)


def find_results(store: Store, edition: str | None, run: str | None) -> Run:
    if run:
        return named_run(store, run, edition)
    if found := newest_run(store, edition, lambda run: run.report):
        return found
    which = f" of edition {edition}" if edition else ""
    raise InputError(f"{store.uri} has no results{which}. Run `landsat-bench run` first.")


def find_dataset(
    store: Store, name: str, edition: str | None, run: str | None
) -> tuple[Run, RunDataset]:
    """A dataset as the named run had it, or else as it was last run in an edition."""
    if run:
        found: Run | None = named_run(store, run, edition)
    else:
        edition = edition or "paper"
        found = newest_run(store, edition, lambda run: run.dataset(name))
    if found and (dataset := found.dataset(name)):
        return found, dataset
    searched = [found] if found else [run for run in all_runs(store) if run.is_of(edition)]
    names = {dataset.name: None for run in searched for dataset in run.datasets}
    hint = did_you_mean(name, names) if names else "Run `landsat-bench run` first."
    where = f"run {run}" if run else f"a finished run of edition {edition}"
    raise InputError(f"{store.uri} has no dataset {name!r} in {where}. {hint}")


def find_embedded(
    store: Store, name: str, backbone: str, edition: str | None, run: str | None
) -> RunDataset:
    """The dataset that `find_dataset` gives, from the last run that tried a backbone on just that."""
    found, dataset = find_dataset(store, name, edition, run)
    wanted = cache(lambda: dataset.identity(store))

    def tried_it(run: Run) -> bool:
        theirs = run.dataset(name)
        if theirs is None or backbone not in (*theirs.embeddings, *theirs.failed):
            return False
        return run.key == found.key or theirs.identity(store) == wanted()

    def has_it(run: Run) -> bool:
        theirs = run.dataset(name)
        return theirs is not None and backbone in theirs.embeddings

    last = found if run or tried_it(found) else newest_run(store, found.edition, tried_it)
    if last and has_it(last):
        return last.dataset(name) or dataset
    # After a failure, an earlier run's features may be those of another checkpoint.
    if last and tried_it(last):
        problem = f"{backbone!r} failed on {name!r} in run {last.name}."
    else:
        problem = f"{backbone!r} has not been run on {name!r} as it is in run {found.name}."
    if other := newest_run(store, found.edition, has_it):
        hint = f"Run it again, or give the loaders `run={other.name!r}` for what that run had."
    else:
        hint = did_you_mean(backbone, dataset.embeddings) if dataset.embeddings else "Run it first."
    raise InputError(f"{problem} {hint}")
