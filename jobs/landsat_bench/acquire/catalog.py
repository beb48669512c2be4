"""Catalogues: which scenes might show some places between two days."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Protocol, Self

import numpy as np

from landsat_bench.acquire.trial import Targets
from landsat_bench.catalogs import open_listing
from landsat_bench.catalogs.listing import local_content
from landsat_bench.domain.absence import lacks
from landsat_bench.domain.arrays import Floats, Integers
from landsat_bench.domain.rules import Rules
from landsat_bench.domain.scenes import Scene
from landsat_bench.errors import InputError
from landsat_bench.formats.plan import Plan


class Catalog(Protocol):
    def search(
        self, lon: Floats, lat: Floats, first: np.datetime64, last: np.datetime64, rules: Rules
    ) -> list[Scene]:
        """At least every scene that the rules could choose. The caller filters."""

    def lacks(self, targets: Targets, rules: Rules) -> Integers:
        """Why each of these samples has no candidate."""


class FileCatalog:
    def __init__(self, scenes: list[Scene]) -> None:
        self._scenes = scenes

    @classmethod
    def as_planned(cls, plan: Plan) -> Self:
        """The file, and the local images, must be those that the plan's keys were made from."""
        location = plan.config.catalog.url
        listing = open_listing(location)
        if listing.sha256 != plan.catalog_sha256:
            raise InputError(f"{location} has changed since the plan was made. Run again.")
        return cls(
            [
                replace(scene, content=plan.local_scenes.get(scene.id, ""))
                for scene in listing.scenes
            ]
        )

    def search(
        self, lon: Floats, lat: Floats, first: np.datetime64, last: np.datetime64, rules: Rules
    ) -> list[Scene]:
        return [scene for scene in self._scenes if first <= scene.day <= last]

    def lacks(self, targets: Targets, rules: Rules) -> Integers:
        return lacks(self._scenes, targets.lon, targets.lat, targets.start, targets.end, rules)


def check_unchanged(scenes: Iterable[Scene], bands: Sequence[str]) -> None:
    """Pixels from a file that was replaced meanwhile must not be stored under the old one's key."""
    for scene in scenes:
        if scene.content and local_content(scene, bands) != scene.content:
            raise InputError(
                f"The files of {scene.id} have changed since the plan was made. Run again."
            )
