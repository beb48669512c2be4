"""Catalogues: which scenes might show some places between two days."""

import os
from typing import Protocol

import numpy as np

from landsat_bench.config.catalog_file import read_scenes, with_absolute_hrefs
from landsat_bench.domain.arrays import Floats
from landsat_bench.domain.rules import Rules
from landsat_bench.domain.scenes import Scene
from landsat_bench.errors import InputError
from landsat_bench.storage import files


class Catalog(Protocol):
    def search(
        self, lon: Floats, lat: Floats, first: np.datetime64, last: np.datetime64, rules: Rules
    ) -> list[Scene]:
        """At least every scene that the rules could choose. The caller filters."""


class FileCatalog:
    def __init__(self, location: str, sha256: str | None) -> None:
        with files.local_copy(location) as path:
            if files.file_digest(path) != sha256:
                raise InputError(f"{location} has changed since the plan was made. Run again.")
            self._scenes = [
                with_absolute_hrefs(scene, location) for scene in read_scenes(path, location)
            ]
        hrefs = [href for scene in self._scenes for href in scene.hrefs.values()]
        # One absent scene is passed over. When all are absent, the fault is not the scenes'.
        if hrefs and all(files.is_local(href) and not os.path.exists(href) for href in hrefs):
            raise InputError(
                f"None of the images that {location} lists exists, such as {hrefs[0]}. Fix its"
                " hrefs."
            )

    def search(
        self, lon: Floats, lat: Floats, first: np.datetime64, last: np.datetime64, rules: Rules
    ) -> list[Scene]:
        return [scene for scene in self._scenes if first <= scene.day <= last]
