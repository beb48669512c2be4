"""Searching a STAC API politely: one search for many places, and every page tried again."""

import json
import time
from itertools import chain
from typing import Any
from urllib.parse import urljoin

import numpy as np
import pystac
import requests
import shapely
from pystac_client import ItemSearch
from pystac_client.stac_api_io import StacApiIO

from landsat_bench.acquire.trial import Targets
from landsat_bench.catalogs.stac_files import with_absolute_hrefs
from landsat_bench.config.schema import CatalogConfig
from landsat_bench.domain.absence import Lack, lacks
from landsat_bench.domain.arrays import DAY, Floats, Integers
from landsat_bench.domain.rules import LAST_STEP, Rules
from landsat_bench.domain.scenes import Scene, one_for_each_id, parse_items
from landsat_bench.errors import BenchError, InputError
from landsat_bench.storage.clients import web_session
from landsat_bench.storage.network import (
    RateLimit,
    TransientError,
    check_status,
    failed_request,
    redact,
    retried,
    timeout_seconds,
)

CELL_DEGREES = 0.5
SMALLEST_PAGE = 1
# How servers refuse a page that is too long: outright, or by failing once it passes 6 MB.
TOO_LONG, TOO_HEAVY, LIGHT_PAGE = (400, 413, 422), (500, 502), 25
NO_SUCH_METHOD = (404, 405, 501)
# A GET carries its area in its address, at twice this length, and servers cut those off at 4 or 8 kB.
LONGEST_AREA = 1200


class ApiCatalog:
    def __init__(self, config: CatalogConfig) -> None:
        self._config, self._page_size = config, config.page_size
        self._io = _PoliteIO(config.searches_per_second)
        landing = self._io.read_json(config.url)
        if "conformsTo" not in landing:
            raise InputError(f"{config.url} is not the root of a STAC API. Check `catalog`.")
        self._root = config.url.rstrip("/") + "/"
        links = [link for link in landing.get("links", []) if link["rel"] == "search"]
        self._search_url = urljoin(self._root, links[0]["href"] if links else "search")
        # POST is optional, and many servers that take it do not say so.
        self._method = "GET" if {link.get("method") for link in links} == {"GET"} else "POST"
        # A server without the extension may answer such a search with nothing.
        self._has_query = any(uri.endswith("#query") for uri in landing["conformsTo"])

    def search(
        self, lon: Floats, lat: Floats, first: np.datetime64, last: np.datetime64, rules: Rules
    ) -> list[Scene]:
        query = {
            "eo:cloud_cover": {"lt": rules.most_scene_cloud + 1},
            "platform": {"in": [rules.platform, rules.platform.upper().replace("-", "_")]},
        }
        return self._search(lon, lat, first, last, query)

    def lacks(self, targets: Targets, rules: Rules) -> Integers:
        first, last = rules.window(targets.start, targets.end, LAST_STEP)
        scenes = self._search(targets.lon, targets.lat, first.min(), last.max(), None)
        found = lacks(scenes, targets.lon, targets.lat, targets.start, targets.end, rules)
        # Other dates were not asked for, so the place alone cannot be blamed.
        return np.maximum(found, Lack.DATE.value)

    def _search(
        self,
        lon: Floats,
        lat: Floats,
        first: np.datetime64,
        last: np.datetime64,
        query: dict[str, Any] | None,
    ) -> list[Scene]:
        area = search_area(lon, lat)
        while True:
            page_size, method = self._page_size, self._method
            if method == "GET" and len(json.dumps(area)) > LONGEST_AREA and len(lon) > 1:
                halves = np.array_split(np.lexsort((lat, lon // CELL_DEGREES)), 2)
                found = (self._search(lon[rows], lat[rows], first, last, query) for rows in halves)
                return one_for_each_id(chain(*found))
            search = ItemSearch(
                self._search_url,
                method=method,
                stac_io=self._io,
                collections=[self._config.collection],
                intersects=area,
                datetime=f"{first}T00:00:00Z/{last + DAY}T00:00:00Z",
                query=query if self._has_query else None,
                limit=page_size,
            )
            try:
                scenes = parse_items(search.items_as_dicts(), self._search_url)
                return [with_absolute_hrefs(scene, self._root) for scene in scenes]
            except BenchError as error:
                if error.status in NO_SUCH_METHOD and method == "POST":
                    self._method = "GET"
                # Start again: a new length in mid-search would skip items where pages are numbered.
                elif error.status in TOO_LONG and page_size > SMALLEST_PAGE:
                    self._page_size = page_size // 2
                elif error.status in TOO_HEAVY and page_size > LIGHT_PAGE:
                    self._page_size = LIGHT_PAGE
                else:
                    raise


def search_area(lon: Floats, lat: Floats) -> dict[str, Any]:
    """The grid cells that hold the places."""
    corner = (
        np.floor(np.c_[np.minimum(lon, 179.9), np.minimum(lat, 89.9)] / CELL_DEGREES) * CELL_DEGREES
    )
    west, south = np.unique(corner, axis=0).T
    boxes = shapely.box(west, south, west + CELL_DEGREES, south + CELL_DEGREES)
    # A footprint that runs past 180 degrees is found only from the side that it starts on.
    near = (180 - np.abs(west + CELL_DEGREES / 2)) * np.cos(np.radians(south)) < 3
    edge = np.where(west[near] < 0, 180 - CELL_DEGREES, -180)
    across = shapely.box(
        edge,
        np.maximum(south[near] - 2, -90),
        edge + CELL_DEGREES,
        np.minimum(south[near] + 2.5, 90),
    )
    return dict(json.loads(shapely.to_geojson(shapely.union_all([*boxes, *across]).simplify(0))))


class _PoliteIO(StacApiIO):
    """pystac-client's own makes one try, has no time-out, and opens any link that is not a URL."""

    def __init__(self, per_second: float) -> None:
        super().__init__(max_retries=None)
        self.session, self._rate = web_session(), RateLimit(per_second)

    def read_text(self, source: Any, *args: Any, **kwargs: Any) -> str:
        href = source.href if isinstance(source, pystac.Link) else str(source)
        if not href.startswith(("http://", "https://")):
            raise InputError(f"The catalogue links to {redact(href)}, which is not a web address.")
        return super().read_text(source, *args, **kwargs)

    def read_json(self, source: Any, *args: Any, **kwargs: Any) -> dict[str, Any]:
        content = self._read_json(source, *args, **kwargs)
        # A server in trouble may answer a search with nothing, so an empty page is asked for twice.
        if "parameters" in kwargs and not content["features"]:
            return self._read_json(source, *args, **kwargs)
        return content

    @retried
    def _read_json(self, source: Any, *args: Any, **kwargs: Any) -> dict[str, Any]:
        try:
            content = super().read_json(source, *args, **kwargs)
        except ValueError:
            content = None
        # Anything but a page would read as "no scenes".
        if not isinstance(content, dict) or ("parameters" in kwargs and "features" not in content):
            raise TransientError("The catalogue answered with something other than STAC")
        return content

    def request(
        self,
        href: str,
        method: str | None = None,
        headers: dict[str, str] | None = None,
        parameters: dict[str, Any] | None = None,
    ) -> str:
        time.sleep(self._rate.delay())
        body: dict[str, Any] = {"json" if method == "POST" else "params": parameters}
        try:
            reply = self.session.request(
                method or "GET", href, headers=headers, timeout=timeout_seconds(), **body
            )
        except requests.RequestException as error:
            raise failed_request(href, error) from None
        check_status(href, reply.status_code, reply.headers)
        return reply.content.decode()
