"""A file of STAC items, or a static catalogue: files that link to further files."""

import json
import posixpath
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote, urljoin, urlsplit
from urllib.request import url2pathname

import pyarrow.parquet as pq
import shapely

from landsat_bench.catalogs.listing import Listing
from landsat_bench.domain.scenes import Item, Scene, one_for_each_id, parse_items
from landsat_bench.errors import InputError
from landsat_bench.storage import files, objects
from landsat_bench.storage.clients import aws_session
from landsat_bench.storage.keys import sha256
from landsat_bench.storage.network import redact
from landsat_bench.storage.s3_imagery import S3Signer, is_unsigned_asked

# Every run reads each of them. An archive of more has an API.
MOST_FILES = 50_000


class _File(NamedTuple):
    location: str
    sha256: str
    items: list[Item]
    links: list[str]


def read_stac(location: str) -> Listing:
    read = partial(_read, unsigned=_is_public(location))
    found, seen, waiting = list[_File](), {location}, [location]
    while waiting:
        level = objects.in_threads(read, waiting)
        found += level
        waiting = sorted({link for file in level for link in file.links} - seen)
        seen.update(waiting)
        if len(seen) > MOST_FILES:
            raise InputError(
                f"{location} links to more than {MOST_FILES:,} files, which is the limit. Name one"
                " of its children, or its API."
            )
    scenes = one_for_each_id(
        with_absolute_hrefs(scene, file.location)
        for file in found
        for scene in parse_items(file.items, file.location)
    )
    if len(found) == 1:
        return Listing(scenes, found[0].sha256)
    digest = sha256("".join(file.sha256 for file in found).encode())
    return Listing(scenes, digest, as_one_file=partial(_as_one_file, found))


def _as_one_file(found: list[_File]) -> bytes:
    items = [_anywhere(item, file.location) for file in found for item in file.items]
    return json.dumps(items, default=str).encode()


def _is_public(location: str) -> bool:
    """Whether a catalogue on S3 is to be read without credentials. The store's own never is."""
    if not location.startswith("s3://") or files.STAGED.search(location):
        return False
    from botocore.exceptions import BotoCoreError

    try:
        return is_unsigned_asked() or aws_session().get_credentials() is None
    except BotoCoreError:  # The signed read says what is wrong with them.
        return False


def _read(location: str, *, unsigned: bool) -> _File:
    is_open = unsigned and location.startswith("s3://")
    with files.local_copy(S3Signer().address(location) if is_open else location) as path:
        try:
            items, hrefs = _items_and_links(path)
        except (OSError, ValueError, KeyError, AttributeError, TypeError) as error:
            raise InputError(f"{redact(location)} is not a file of STAC items: {error}") from None
        links = [_absolute(href, location) for href in hrefs]
        return _File(location, files.file_digest(path), items, links)


def _items_and_links(path: Path) -> tuple[list[Item], list[str]]:
    if path.suffix.lower() in (".parquet", ".geoparquet"):
        rows = pq.read_table(path).to_pylist()
        return [
            {**row, "properties": row, "geometry": shapely.from_wkb(row["geometry"])}
            for row in rows
        ], []
    content: Any = json.loads(path.read_bytes())
    if isinstance(content, list):
        return content, []
    # Before STAC 1.0 a catalogue had no type.
    if content.get("type") not in ("Catalog", "Collection") and content.keys() & {
        "features",
        "assets",
    }:
        return content.get("features", [content]), []
    hrefs = [link["href"] for link in content["links"] if link["rel"] in ("child", "item")]
    return [], hrefs


def _anywhere(item: Item, location: str) -> Item:
    assets = {
        key: asset | {"href": _absolute(asset["href"], location)} if asset else asset
        for key, asset in item["assets"].items()
    }
    return item | {"assets": assets}


def with_absolute_hrefs(scene: Scene, catalog: str) -> Scene:
    return replace(
        scene, hrefs={band: _absolute(href, catalog) for band, href in scene.hrefs.items()}
    )


def _absolute(href: str, catalog: str) -> str:
    """Only a catalogue on this machine may name files on this machine."""
    if files.is_local(catalog):
        path = url2pathname(urlsplit(href).path) if href.startswith("file:") else href
        return files.resolve(path, files.folder_of(catalog))
    if href.startswith("file:"):
        raise InputError(f"{redact(catalog)} is remote, and names a local file: {unquote(href)}.")
    if catalog.startswith(("http://", "https://")):
        return urljoin(catalog, href)
    if "://" in href:
        return href
    scheme, _, folder = files.folder_of(catalog).partition("://")
    return f"{scheme}://{posixpath.normpath(f'{folder}/{href}')}"
