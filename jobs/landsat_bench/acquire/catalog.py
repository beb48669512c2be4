"""Catalogues: which scenes might show some places between two days."""

import os
from dataclasses import replace
from typing import Protocol
from urllib.parse import unquote, urljoin, urlsplit
from urllib.request import url2pathname

import numpy as np
from numpy.typing import NDArray

from landsat_bench import files
from landsat_bench.config import CatalogConfig
from landsat_bench.errors import InputError
from landsat_bench.formats.rules import Rules
from landsat_bench.formats.scenes import Scene, read_scenes

Floats = NDArray[np.float64]


class Catalog(Protocol):
    def search(
        self, lon: Floats, lat: Floats, first: np.datetime64, last: np.datetime64, rules: Rules
    ) -> list[Scene]:
        """At least every scene that the rules could choose. The caller filters."""


def open_catalog(config: CatalogConfig, sha256: str | None) -> Catalog:
    if config.is_file:
        return FileCatalog(config.url, sha256)
    from landsat_bench.acquire.stac_api import ApiCatalog

    return ApiCatalog(config)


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


def with_absolute_hrefs(scene: Scene, catalog: str) -> Scene:
    """Only a catalogue on this machine may name files on this machine."""

    def absolute(href: str) -> str:
        if files.is_local(catalog):
            path = url2pathname(urlsplit(href).path) if href.startswith("file:") else href
            return files.resolve(path, files.folder_of(catalog))
        if href.startswith("file:"):
            raise InputError(
                f"{catalog} is remote, and its item {scene.id} names a local file: {unquote(href)}."
            )
        if catalog.startswith(("http://", "https://")):
            return urljoin(catalog, href)
        return (
            href
            if "://" in href
            else f"{files.folder_of(catalog)}/{href.removeprefix('./').lstrip('/')}"
        )

    return replace(scene, hrefs={band: absolute(href) for band, href in scene.hrefs.items()})
