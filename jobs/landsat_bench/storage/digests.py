"""Facts about local files, remembered in the user's cache so that each is read only once."""

import json
import os
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import xxhash

from landsat_bench.storage.bundles import locate, stat
from landsat_bench.storage.keys import make_key

# A file that changed this recently could change again without a change in its times.
SETTLED_SECONDS = 2

_remembered: dict[str, Any] = {}


def content_digest(*paths: str) -> str:
    """One digest for the bytes of these files, in this order."""
    return str(remembered("digests", paths, lambda: make_key(list(map(file_checksum, paths)))))


def file_stamp(*paths: str) -> str:
    """Changes when any of these files is written, replaced or moved."""
    return _stamp(paths, list(map(stat, paths)))


def remembered(kind: str, paths: Sequence[str], compute: Callable[[], Any]) -> Any:
    """What `compute` gives for these files, which must be JSON. `kind` names the computation."""
    states = list(map(stat, paths))
    stamp = f"{kind} {_stamp(paths, states)}"
    if stamp in _remembered:
        return _remembered[stamp]
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    note = Path(cache, "landsat-bench", kind, make_key(paths))
    with suppress(OSError, ValueError):
        noted_stamp, found = json.loads(note.read_bytes())
        if noted_stamp == stamp:
            return _remembered.setdefault(stamp, found)

    now = time.time()
    times = (moment for state in states for moment in (state.st_ctime, state.st_mtime))
    has_settled = all(abs(now - moment) > SETTLED_SECONDS for moment in times)
    found = compute()
    if has_settled:
        _remembered[stamp] = found
        with suppress(OSError):  # Without a cache, files are only read more often.
            note.parent.mkdir(parents=True, exist_ok=True)
            note.write_text(json.dumps([stamp, found]))
    return found


def _stamp(paths: Sequence[str], states: Sequence[os.stat_result]) -> str:
    # `cp -p` and archives restore a file's time of writing, but not its inode's time of change.
    return make_key(
        paths,
        [(state.st_size, state.st_mtime_ns, state.st_ctime_ns, state.st_ino) for state in states],
    )


def file_checksum(path: str | Path) -> str:
    """The `checksum` of a file of any size, also of one in a bundle."""
    digest, span = xxhash.xxh3_128(), locate(str(path))
    with open(span.path, "rb") as file:
        file.seek(span.offset)
        for done in range(0, span.size, 1 << 20):
            digest.update(file.read(min(1 << 20, span.size - done)))
    return digest.hexdigest()
