"""Finding the run that a reader means. Only a finished run is ever recorded."""

from collections.abc import Callable, Iterable, Iterator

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
            if not run.edition.startswith(edition or ""):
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
    runs: Iterable[Run] = (run for run in all_runs(store) if run.edition.startswith(edition or ""))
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
    searched = (
        [found]
        if found
        else [run for run in all_runs(store) if run.edition.startswith(edition or "")]
    )
    names = {dataset.name: None for run in searched for dataset in run.datasets}
    hint = did_you_mean(name, names) if names else "Run `landsat-bench run` first."
    where = f"run {run}" if run else f"a finished run of edition {edition}"
    raise InputError(f"{store.uri} has no dataset {name!r} in {where}. {hint}")


def find_embedded(
    store: Store, name: str, backbone: str, edition: str | None, run: str | None
) -> RunDataset:
    """The dataset that `find_dataset` gives, from a run that embedded just that with a backbone."""
    found, dataset = find_dataset(store, name, edition, run)
    if backbone in dataset.embeddings:
        return dataset
    if run:
        hint = did_you_mean(backbone, dataset.embeddings) if dataset.embeddings else "It has none."
        raise InputError(f"Run {run} has no embeddings of {name!r} by {backbone!r}. {hint}")
    wanted = dataset.identity(store)

    def has_backbone(run: Run) -> RunDataset | None:
        theirs = run.dataset(name)
        return theirs if theirs and backbone in theirs.embeddings else None

    def has_both(run: Run) -> bool:
        theirs = has_backbone(run)
        return theirs is not None and theirs.identity(store) == wanted

    same = newest_run(store, found.edition, has_both)
    if same and (theirs := has_backbone(same)):
        return theirs
    if other := newest_run(store, found.edition, has_backbone):
        raise InputError(
            f"{backbone!r} has not been run on {name!r} as it is now, in run {found.name}. Run it"
            f" again, or give the loaders `run={other.name!r}` for the dataset as it was."
        )
    hint = did_you_mean(backbone, dataset.embeddings) if dataset.embeddings else "Run it first."
    raise InputError(f"{backbone!r} has not been run on {name!r}, or did not finish. {hint}")
