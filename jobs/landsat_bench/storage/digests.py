"""The content of local files, remembered in the user's cache so that each is read only once."""

import json
import os
import time
from contextlib import suppress
from pathlib import Path

import xxhash

from landsat_bench.storage.keys import make_key

# A file that changed this recently could change again without a change in its times.
SETTLED_SECONDS = 2

_remembered: dict[str, str] = {}


def content_digest(*paths: str) -> str:
    """One digest for the bytes of these files, in this order."""
    states = [os.stat(path) for path in paths]
    # `cp -p` and archives restore a file's time of writing, but not its inode's time of change.
    stamp = make_key(
        paths,
        [(state.st_size, state.st_mtime_ns, state.st_ctime_ns, state.st_ino) for state in states],
    )
    if stamp in _remembered:
        return _remembered[stamp]
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    note = Path(cache, "landsat-bench", "digests", make_key(paths))
    with suppress(OSError, ValueError):
        noted_stamp, digest = json.loads(note.read_bytes())
        if noted_stamp == stamp:
            return _remembered.setdefault(stamp, digest)

    now = time.time()
    times = (moment for state in states for moment in (state.st_ctime, state.st_mtime))
    has_settled = all(abs(now - moment) > SETTLED_SECONDS for moment in times)
    digest = make_key([file_checksum(path) for path in paths])
    if has_settled:
        _remembered[stamp] = digest
        with suppress(OSError):  # Without a cache, files are only read more often.
            note.parent.mkdir(parents=True, exist_ok=True)
            note.write_text(json.dumps([stamp, digest]))
    return str(digest)


def file_checksum(path: str | Path) -> str:
    """The `checksum` of a file of any size."""
    digest = xxhash.xxh3_128()
    with open(path, "rb") as file:
        while part := file.read(1 << 20):
            digest.update(part)
    return digest.hexdigest()
