"""Whether an item or a file is Collection 2 Level-2, going by what it says of itself.

Other products open just as well, and their numbers mean something else. Each function returns
an objection, or "" if nothing speaks against the product.
"""

import re
from collections.abc import Iterable, Mapping
from math import isclose
from typing import Any

from landsat_bench.domain.bands import PIXEL_METRES, SR_BANDS, gain_and_offset
from landsat_bench.domain.rules import OTHER_PRODUCT

LEVEL_1 = re.compile(r"L[COTEM]0\d_L1(TP|GT|GS)_")
COLLECTION_1 = re.compile(r"L[COTEM]0\d_L\w{3}_\d{6}_(\d{8}_){1,2}01_(T1|T2|RT)")
OTHER_COLLECTION = re.compile(r"landsat.*(l1|level.?1|c0?1|toa)(?![a-z\d])", re.IGNORECASE)


def name_objection(*names: str) -> str:
    """From an item's id and its files' names."""
    if any(map(LEVEL_1.search, names)):
        return f"it is Level-1{OTHER_PRODUCT}"
    if any(map(COLLECTION_1.search, names)):
        return f"it is from Collection 1{OTHER_PRODUCT}"
    return ""


def item_objection(item: Mapping[str, Any], assets: Mapping[str, Mapping[str, Any]]) -> str:
    """`assets` are by band."""
    properties = item["properties"]
    level = properties.get("landsat:correction") or properties.get("processing:level") or ""
    number = str(properties.get("landsat:collection_number") or 2)
    if str(level).upper().startswith("L1"):
        return f"it is Level-1{OTHER_PRODUCT}"
    if number.lstrip("0") != "2":
        return f"it is from Collection {number.lstrip('0')}{OTHER_PRODUCT}"
    if OTHER_COLLECTION.search(collection := str(item.get("collection") or "")):
        return f"it is from {collection}{OTHER_PRODUCT}"
    names = (str(asset["href"]).partition("?")[0].rpartition("/")[2] for asset in assets.values())
    declared = (asset_objection(band, assets[band]) for band in SR_BANDS if band in assets)
    return name_objection(str(item["id"]), *names) or next(filter(None, declared), "")


def asset_objection(band: str, asset: Mapping[str, Any]) -> str:
    # STAC 1.0 has `raster:bands`. In 1.1 the same facts are in `bands`, or on the asset.
    parts = [asset, *(asset.get("bands") or [])[:1], *(asset.get("raster:bands") or [])[:1]]
    facts = {
        key.removeprefix("raster:"): value
        for part in parts
        for key, value in part.items()
        if value is not None
    }
    sizes = [facts["spatial_resolution"]] if "spatial_resolution" in facts else []
    objection = band_objection(
        band, facts.get("data_type", "uint16"), sizes, facts.get("scale", 1), facts.get("offset", 0)
    )
    return objection and f"{band} {objection}"


def band_objection(
    band: str, data_type: str, pixel_sizes: Iterable[float], gain: float, offset: float
) -> str:
    """A gain of 1 and an offset of 0 are how a file leaves each unsaid."""
    if data_type != "uint16":
        return f"is {data_type}{OTHER_PRODUCT}"
    for size in pixel_sizes:
        if not has_our_pixels(size):
            return f"has pixels of {size:g} m{OTHER_PRODUCT}"
    declared = float(gain), float(offset)
    for value, unsaid, ours in zip(declared, (1, 0), gain_and_offset(band), strict=True):
        if value != unsaid and not isclose(value, ours, rel_tol=1e-3):
            return f"has the scale {declared[0]:g} and the offset {declared[1]:g}{OTHER_PRODUCT}"
    return ""


def has_our_pixels(size: float) -> bool:
    return isclose(size, PIXEL_METRES, rel_tol=0.01)
