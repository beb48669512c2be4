"""What a catalogue contributes to chip keys."""

import os
from functools import cached_property

import numpy as np

from landsat_bench.config.catalog_file import read_scenes
from landsat_bench.config.schema import CatalogConfig
from landsat_bench.domain.arrays import Floats
from landsat_bench.domain.rules import Rules
from landsat_bench.domain.scenes import Scene
from landsat_bench.prepare.blocks import CatalogKey
from landsat_bench.storage import files
from landsat_bench.storage.network import redact


class CatalogIdentity:
    """An API is known by its address. A file is known by the scenes that matter to each block,
    so moving it changes no key, and adding this month's scenes changes only this month's."""

    def __init__(self, catalog: CatalogConfig) -> None:
        self._catalog = catalog
        self.sha256: str | None = None
        if catalog.is_file:
            with files.local_copy(catalog.url) as path:
                self.sha256 = files.file_digest(path)
        self.whole = self.sha256 or [catalog.url.rstrip("/"), catalog.collection]

    @cached_property
    def _scenes(self) -> list[Scene]:
        with files.local_copy(self._catalog.url) as path:
            return read_scenes(path, self._catalog.url)

    def for_blocks(self, rules: Rules) -> CatalogKey:
        if not self._catalog.is_file:
            return lambda *_: self.whole
        scenes = [
            scene
            for scene in self._scenes
            if scene.platform == rules.platform and scene.cloud is not None
        ]
        days = np.array([scene.day for scene in scenes], "datetime64[D]")
        west, south, east, north = np.reshape(
            [scene.footprint.bounds for scene in scenes], (-1, 4)
        ).T
        facts = [_facts(scene) for scene in scenes]

        def key(lon: Floats, lat: Floats, first: np.datetime64, last: np.datetime64) -> object:
            near = (first <= days) & (days <= last) & (south <= lat.max()) & (lat.min() <= north)
            near &= np.any(
                [
                    (west <= lon.max() + turn) & (lon.min() + turn <= east)
                    for turn in (-360, 0, 360)
                ],
                axis=0,
            )
            return [facts[position] for position in np.flatnonzero(near)]

        return key


def _facts(scene: Scene) -> str:
    hrefs = [
        os.path.basename(href) if os.path.isabs(href) else redact(href)
        for href in scene.hrefs.values()
    ]
    return (
        f"{scene.id} {scene.acquired} {scene.cloud} {scene.epsg} {scene.simulated}"
        f" {scene.geometry.wkb_hex} {hrefs}"
    )
