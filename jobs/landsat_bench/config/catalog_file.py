"""A catalogue that is a file of STAC items."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote, urljoin, urlsplit
from urllib.request import url2pathname

import pyarrow.parquet as pq
import shapely

from landsat_bench.domain.bands import QA_BAND
from landsat_bench.domain.scenes import Scene, parse_items
from landsat_bench.errors import InputError
from landsat_bench.storage import files
from landsat_bench.storage.digests import content_digest
from landsat_bench.storage.keys import make_key
from landsat_bench.storage.network import redact


def read_scenes(path: Path, source: str) -> list[Scene]:
    """The scenes of a JSON or stac-geoparquet file, with hrefs as they are written."""
    try:
        if path.suffix.lower() in (".parquet", ".geoparquet"):
            items = [
                {**row, "properties": row, "geometry": shapely.from_wkb(row["geometry"])}
                for row in pq.read_table(path).to_pylist()
            ]
        else:
            content = json.loads(path.read_bytes())
            items = content if isinstance(content, list) else content.get("features", [content])
    except (OSError, ValueError, KeyError, AttributeError) as error:
        raise InputError(f"{redact(source)} is not a file of STAC items: {error}") from None
    return parse_items(items, source)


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


def open_catalog_file(location: str) -> tuple[list[Scene], str]:
    """The file's scenes, with absolute hrefs, and its SHA-256."""
    with files.local_copy(location) as path:
        scenes = [with_absolute_hrefs(scene, location) for scene in read_scenes(path, location)]
        return scenes, files.file_digest(path)


def local_content(scene: Scene, bands: Sequence[str]) -> str:
    """The digest of the files on this machine that a chip would read. Empty if there are none."""
    digests: dict[str, str | None] = {}
    for band in (*bands, QA_BAND):
        if (href := scene.hrefs.get(band)) and files.is_local(href):
            try:
                digests[band] = content_digest(href)
            except FileNotFoundError:
                digests[band] = None
            except OSError as error:
                raise InputError(f"Cannot read {href}: {error.strerror}.") from None
    return make_key(digests) if digests else ""
