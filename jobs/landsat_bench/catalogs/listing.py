"""All the scenes of a catalogue, and the content of those on this machine."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from landsat_bench.domain.bands import QA_BAND
from landsat_bench.domain.scenes import Scene
from landsat_bench.errors import InputError
from landsat_bench.storage import files
from landsat_bench.storage.digests import content_digest
from landsat_bench.storage.keys import make_key

# An export's folder of what it cut from scenes. Those are no further scenes.
EXCERPTS = "exported-scenes"
WORLD_FILES = (".tfw", ".TFW", ".tifw", ".TIFW", ".wld", ".WLD", ".tab", ".TAB")


class NoScenesError(InputError):
    """The catalogue is absent, or is a folder without any imagery."""


@dataclass(frozen=True)
class Listing:
    # With absolute hrefs.
    scenes: list[Scene]
    # Changes with what the catalogue says, and not when it is moved.
    sha256: str
    # What a user should hear, such as which files were skipped.
    notes: Sequence[str] = ()
    # For a catalogue of many files, makes the same as one. Only `stage` needs that.
    as_one_file: Callable[[], bytes] | None = None
    is_gone: bool = False


def with_sidecars(path: str) -> list[str]:
    """A local image, and the files beside it that GDAL may take its position from."""
    stem = os.path.splitext(path)[0]
    beside = (f"{path}.aux.xml", *(stem + suffix for suffix in WORLD_FILES))
    return [path, *filter(os.path.isfile, beside)]


def local_content(scene: Scene, bands: Sequence[str]) -> str:
    """The digest of the files on this machine that a chip would read. Empty if there are none."""
    digests: dict[str, str | None] = {}
    for band in (*bands, QA_BAND):
        if (href := scene.hrefs.get(band)) and files.is_local(href):
            try:
                digests[band] = "".join(map(content_digest, with_sidecars(href)))
            except FileNotFoundError:
                digests[band] = None
            except OSError as error:
                raise InputError(f"Cannot read {href}: {error.strerror}.") from None
    return make_key(digests) if digests else ""
