"""Serves a simulated archive over HTTP: files by range, and a minimal STAC search."""

import json
from datetime import date
from pathlib import Path
from typing import Any, Protocol

import shapely
from aiohttp import web
from cachetools import LRUCache

from landsat_bench.domain.scenes import Item

STAC = "https://api.stacspec.org/v1.0.0"


class Archive(Protocol):
    def search(self, area: shapely.Geometry, first: date, last: date) -> list[Item]: ...

    def file(self, path: str) -> tuple[bytes, bytes] | None:
        """Bytes that replace the beginning of a file, and that file."""


class Folder:
    """An archive on disk, whose catalogue is its items.json."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder.resolve()

    def search(self, area: shapely.Geometry, first: date, last: date) -> list[Item]:
        items = json.loads((self._folder / "items.json").read_bytes())["features"]
        return [
            item
            for item in items
            if str(first) <= item["properties"]["datetime"][:10] <= str(last)
            and area.intersects(shapely.geometry.shape(item["geometry"]))
        ]

    def file(self, path: str) -> tuple[bytes, bytes] | None:
        # Lexically, so that the folder's own links are followed and `..` is not.
        file = self._folder / path
        return (
            (b"", file.read_bytes())
            if ".." not in file.parts and file.is_relative_to(self._folder) and file.is_file()
            else None
        )


def application(archive: Archive, *, query: bool = True, middlewares: Any = ()) -> web.Application:
    """Without `query`, a search that uses that extension finds nothing, as on some real servers."""

    async def landing(request: web.Request) -> web.Response:
        classes = [f"{STAC}/core", f"{STAC}/item-search"]
        if query:
            classes.append(f"{STAC}/item-search#query")
        links = [
            {
                "rel": "search",
                "type": "application/geo+json",
                "method": "POST",
                "href": f"{request.url.origin()}/search",
            }
        ]
        return web.json_response(
            {
                "type": "Catalog",
                "id": "simulated",
                "stac_version": "1.0.0",
                "description": "Simulated imagery",
                "conformsTo": classes,
                "links": links,
            }
        )

    def find(body: dict[str, Any]) -> list[Item]:
        area = (
            shapely.geometry.shape(body["intersects"])
            if "intersects" in body
            else shapely.box(*body["bbox"])
        )
        first, last = (date.fromisoformat(moment[:10]) for moment in body["datetime"].split("/"))
        items = archive.search(area, first, last)
        if "query" in body:
            items = [item for item in items if query and _matches(item, body["query"])]
        return items

    # Later pages come from the first page's search, which may have listed thousands of scenes.
    found: LRUCache[str, list[Item]] = LRUCache(8)

    async def search(request: web.Request) -> web.Response:
        body = await request.json()
        asked = json.dumps(body | {"token": None}, sort_keys=True)
        if "token" not in body or asked not in found:
            found[asked] = find(body)
        items = found[asked]
        start, stop = body.get("token", 0), body.get("token", 0) + body.get("limit", 10)
        links = []
        if stop < len(items):
            rest = body | {"token": stop}
            links.append({"rel": "next", "method": "POST", "href": str(request.url), "body": rest})
        return web.json_response(
            {"type": "FeatureCollection", "features": items[start:stop], "links": links}
        )

    async def file(request: web.Request) -> web.Response:
        if (found := archive.file(request.match_info["path"])) is None:
            raise web.HTTPNotFound
        head, whole = found
        start, stop, _ = request.http_range.indices(len(whole))
        body: Any = memoryview(whole)[start:stop]
        if start < len(head) and request.method == "GET":
            body = head[start:stop] + whole[len(head) : stop]
        if "Range" not in request.headers:
            return web.Response(body=body, headers={"Accept-Ranges": "bytes"})
        if start >= stop:
            raise web.HTTPRequestRangeNotSatisfiable
        return web.Response(
            body=body,
            status=206,
            headers={"Content-Range": f"bytes {start}-{stop - 1}/{len(whole)}"},
        )

    app = web.Application(middlewares=middlewares)
    app.add_routes(
        [web.get("/", landing), web.post("/search", search), web.get("/{path:.+}", file)]
    )
    return app


def _matches(item: Item, query: dict[str, dict[str, Any]]) -> bool:
    tests = {
        "lt": lambda value, limit: value is not None and value < limit,
        "in": lambda value, names: value in names,
    }
    return all(
        tests[test](item["properties"].get(name), wanted)
        for name, asked in query.items()
        for test, wanted in asked.items()
    )
