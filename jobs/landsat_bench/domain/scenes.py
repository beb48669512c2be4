"""Scenes: the few facts that the rules need, from any catalogue's STAC items."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely.geometry import mapping, shape

from landsat_bench.domain.bands import ASSET_KEYS, THERMAL_BAND
from landsat_bench.domain.identity import FINGERPRINT_PART
from landsat_bench.domain.product import asset_objection, item_objection
from landsat_bench.errors import InputError
from landsat_bench.storage.keys import make_key
from landsat_bench.storage.network import redact
from landsat_bench.storage.s3_imagery import USGS_BUCKET

Item = dict[str, Any]
SIMULATED = "landsat_bench:simulated"
PRESUMED_CLEAR, CUT_TO = "landsat_bench:presumed_clear", "landsat_bench:cut_to"
PRODUCT_ID = re.compile(r"L[CO]0\d_L2S[PR]_\d{6}_\d{8}_\d{8}_\d\d_\w\w")
LANDSATLOOK = "https://landsatlook.usgs.gov/data/"


@dataclass(frozen=True)
class Scene:
    id: str
    platform: str
    acquired: datetime
    cloud: float | None
    geometry: shapely.Geometry
    hrefs: dict[str, str]
    epsg: int | None
    simulated: bool
    # What the item says of its files' version, if anything.
    updated: str = ""
    # The digest of the files that are on this machine, if there are any.
    content: str = ""
    # Why the item is of another product, if it is.
    objection: str = ""
    # Whether `cloud` is 0 only because nothing says what it is.
    is_presumed_clear: bool = False
    # The part of the footprint that is not fill, where that is known.
    data_area: shapely.Geometry | None = None
    # An export's files hold only its own chips, which have this side, or 0 for footprints.
    cut_to: int | None = None

    @property
    def known_cloud(self) -> float | None:
        return None if self.is_presumed_clear else self.cloud

    @cached_property
    def fingerprint(self) -> str:
        """Changes when the scene's pixels may have: its id, then its files, then their version."""
        # A local file is known by its content, so moving it changes nothing.
        places = {band: redact(href) for band, href in self.hrefs.items() if "://" in href}
        return "".join(
            make_key(part)[:FINGERPRINT_PART]
            for part in (
                self.id,
                [sorted(self.hrefs), places, self.product_id, self.epsg],
                [self.updated, self.content + self.objection],
            )
        )

    @cached_property
    def is_local(self) -> bool:
        return bool(self.content) and not any("://" in href for href in self.hrefs.values())

    def is_known_as(self, fingerprint: str) -> bool:
        """A record may have only the start of a fingerprint, which says nothing of local files."""
        if self.content:
            return self.fingerprint == fingerprint
        return self.fingerprint.startswith(fingerprint)

    @cached_property
    def day(self) -> np.datetime64:
        return np.datetime64(self.acquired.date())

    @cached_property
    def product_id(self) -> str:
        """Unlike an item's id, this tells one processing of a scene from another."""
        found = PRODUCT_ID.search(self.hrefs.get("SR_B4", ""))
        return found[0] if found else self.id

    @cached_property
    def footprint(self) -> shapely.Geometry:
        """The geometry in one piece, which may run past 180 degrees."""
        west, _, east, _ = self.geometry.bounds
        footprint = self.geometry
        if east - west > 180:
            joined = shapely.transform(footprint, lambda xy: np.c_[xy[:, 0] % 360, xy[:, 1]])
            if joined.convex_hull.area > 0 and joined.bounds[2] - joined.bounds[0] < 90:
                footprint = joined.convex_hull
        shapely.prepare(footprint)
        return footprint

    def covers(self, lon: NDArray[np.float64], lat: NDArray[np.float64]) -> NDArray[np.bool_]:
        """A convex footprint that misses a chip's centre covers under half of the chip."""
        west = self.footprint.bounds[0]
        return np.asarray(
            shapely.intersects_xy(self.footprint, lon - 360 * ((lon - west) // 360), lat)
        )

    def to_item(self) -> Item:
        """A STAC item that gives this scene again, without any token."""
        return {
            "type": "Feature",
            "stac_version": "1.0.0",
            "id": self.id,
            "geometry": mapping(self.geometry),
            "bbox": self.geometry.bounds,
            "properties": {
                "datetime": self.acquired.isoformat(),
                "platform": self.platform,
                "eo:cloud_cover": self.known_cloud,
                "proj:epsg": self.epsg,
                SIMULATED: self.simulated,
                **({PRESUMED_CLEAR: True} if self.is_presumed_clear else {}),
                **({} if self.cut_to is None else {CUT_TO: self.cut_to}),
            },
            "links": [],
            "assets": {
                ASSET_KEYS[band]: {"href": redact(href)} for band, href in self.hrefs.items()
            },
        }


def parse_item(item: Item) -> Scene:
    properties = item["properties"]
    acquired = datetime.fromisoformat(str(properties["datetime"] or properties["start_datetime"]))
    platform = properties.get("platform") or properties.get("eo:platform") or ""
    is_presumed_clear = bool(properties.get(PRESUMED_CLEAR))
    cloud = 0 if is_presumed_clear else properties.get("eo:cloud_cover")
    code = properties.get("proj:epsg") or (properties.get("proj:code") or "").removeprefix("EPSG:")
    assets = {
        band: asset
        for band, key in ASSET_KEYS.items()
        if (asset := next(filter(None, map(item["assets"].get, (key, band, f"{band}.TIF"))), None))
    }
    # Only a run with `thermal` needs that band, and it passes over a scene that lacks it.
    if THERMAL_BAND in assets and asset_objection(THERMAL_BAND, assets[THERMAL_BAND]):
        del assets[THERMAL_BAND]
    return Scene(
        id=item["id"],
        platform=re.sub("[_ ]", "-", platform.lower()),
        acquired=acquired.astimezone(UTC) if acquired.tzinfo else acquired.replace(tzinfo=UTC),
        cloud=float(cloud) if cloud is not None and cloud >= 0 else None,
        geometry=shapely.force_2d(shape(item["geometry"])),
        hrefs=_hrefs(assets),
        epsg=int(code) if str(code).isdigit() else None,
        simulated=bool(properties.get(SIMULATED)),
        updated=_updated(item),
        objection=item_objection(item, assets),
        is_presumed_clear=is_presumed_clear,
        cut_to=properties.get(CUT_TO),
    )


def _updated(item: Item) -> str:
    assets = (item["assets"].get(key) or {} for key in (*ASSET_KEYS.values(), *ASSET_KEYS))
    signs = [item["properties"].get("updated"), *(asset.get("file:checksum") for asset in assets)]
    return " ".join(str(sign) for sign in signs if sign)


def _hrefs(assets: dict[str, Any]) -> dict[str, str]:
    hrefs = {band: str(asset["href"]) for band, asset in assets.items()}
    red = hrefs.get("SR_B4", "")
    if red.startswith(LANDSATLOOK):
        # LandsatLook lists the thermal band in another collection, and its web links need a login.
        if "_L2SP_" in red:
            hrefs.setdefault(THERMAL_BAND, red.replace("_SR_B4.", f"_{THERMAL_BAND}."))
        return {band: href.replace(LANDSATLOOK, USGS_BUCKET) for band, href in hrefs.items()}
    return hrefs


def parse_items(items: Iterable[Item], source: str) -> list[Scene]:
    scenes = []
    for number, item in enumerate(items, 1):
        try:
            scenes.append(parse_item(item))
        except (
            KeyError,
            TypeError,
            ValueError,
            AttributeError,
            shapely.errors.ShapelyError,
        ) as error:
            raise InputError(
                f"{redact(source)}: item {number} is not a STAC item with an id, a datetime, "
                f"a geometry and assets ({type(error).__name__}: {error})."
            ) from None
    return one_for_each_id(scenes)


def one_for_each_id(scenes: Iterable[Scene]) -> list[Scene]:
    """In the order of ids. Of two Level-2 processings, the later is kept."""
    ordered = sorted(
        scenes,
        key=lambda scene: (
            scene.id,
            not scene.objection,
            scene.product_id,
            -(scene.cloud or 0),
            str(scene.hrefs),
        ),
    )
    return list({scene.id: scene for scene in ordered}.values())
