"""`verify`: every stored object against its digest."""

from itertools import compress

from landsat_bench.errors import DamagedError
from landsat_bench.manage.inventory import own_entries
from landsat_bench.readers.runs import all_runs
from landsat_bench.storage import files, objects
from landsat_bench.storage.keys import digest_of
from landsat_bench.storage.store import Store


def verify(store: Store) -> tuple[int, list[str]]:
    """How many objects were read, and the damaged ones, which are set aside for a run to rebuild."""
    names = [entry.name for entry in own_entries(store) if not entry.name.startswith("damaged/")]
    digests = {name: digest_of(name) for name in names if objects.NAME.fullmatch(name)}
    digests |= {name: staged[1] for name in names if (staged := files.STAGED.match(name))}
    damaged = _damaged(store, digests)
    # A report's digests are in its run, which is now known to be sound.
    reports = {
        name: digest
        for run in all_runs(store)
        if run.report
        for name, digest in run.report.digests.items()
    }
    reports = {name: reports[name] for name in reports.keys() & names}
    return len(digests) + len(reports), sorted(damaged + _damaged(store, reports))


def _damaged(store: Store, digests: dict[str, str]) -> list[str]:
    def is_damaged(name: str) -> bool:
        try:
            objects.load(store, name, digests[name])
        except DamagedError:
            return True
        return False

    return list(compress(digests, objects.in_threads(is_damaged, digests, threads=4)))
