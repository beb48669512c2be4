"""Which files below a store's folder are the store's own. It may share that folder with anything."""

import re

from landsat_bench.report.folder import REPORT_FILE
from landsat_bench.storage.objects import KEY, MARKER, NAME
from landsat_bench.storage.store import Entry, Store

# What is found first comes first, so that an interrupted prune leaves nothing half there.
FOLDERS = (
    *("runs", "plans", "steps", "report-lists", "reports"),
    *("scores", "predictions", "curves", "drift", "inspections"),
    *("embedding-sets", "embeddings", "model-sizes", "references"),
    *("manifests", "manifest-tables", "provenance", "resized", "chips"),
    *(
        "shards",
        "layouts",
        "chip-keys",
        "samples",
        "weights",
        "code",
        "damaged",
        "sources",
        "staged",
    ),
)
_OTHER_FILES = re.compile(rf"reports/[\w-]+/{KEY}/{REPORT_FILE}|staged/[0-9a-f]{{64}}/[^/]+")


def own_entries(store: Store) -> list[Entry]:
    entries = [entry for folder in FOLDERS for entry in store.entries(folder)]
    other_stores = tuple(
        entry.name.removesuffix(MARKER) for entry in entries if entry.name.endswith(f"/{MARKER}")
    )

    def is_own(name: str) -> bool:
        if NAME.fullmatch(name):
            return True
        inner = name.removeprefix("damaged/")
        looks_so = NAME.fullmatch(inner) or _OTHER_FILES.fullmatch(inner)
        return bool(looks_so) and not name.startswith(other_stores)

    return [entry for entry in entries if is_own(entry.name)]
