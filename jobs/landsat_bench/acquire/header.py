"""A GeoTIFF's header: its grid, and where each tile is. tifffile does the parsing."""

import io
import logging
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import tifffile

from landsat_bench.acquire.fetch import BrokenError, Fetcher
from landsat_bench.domain.arrays import Pixels

# A full scene's tile index ends before this in USGS's files.
FIRST_READ = 1 << 14
PIXEL_IS_POINT, USER_DEFINED = 2, 32767

logging.getLogger("tifffile").setLevel(logging.CRITICAL)


@dataclass(frozen=True)
class Grid:
    """North up. `west` and `north` are the outer edges of the first pixel."""

    epsg: int | None
    west: float
    north: float
    pixel_width: float
    pixel_height: float
    height: int
    width: int


@dataclass(frozen=True)
class Header:
    href: str
    length: int
    grid: Grid
    tile_shape: tuple[int, int]
    offsets: tuple[int, ...]
    sizes: tuple[int, ...]
    # What GDAL's tags declare: the gain and offset, and the value of fill.
    scale: tuple[float, float]
    nodata: float
    _decode: Callable[..., Any]

    def decode(self, data: bytes | memoryview, tile: int) -> Pixels | None:
        """None if the bytes are not this tile. Deflate's checksum catches a flipped bit."""
        try:
            pixels: Pixels = self._decode(data, tile)[0][0, :, :, 0]
        except ValueError, RuntimeError:
            return None
        return pixels


async def read_header(fetcher: Fetcher, href: str) -> Header:
    problem = ""
    for _ in range(2):  # A bad reply may be the network's doing, and a second one is the file's.
        data, length = await fetcher.read(href, 0, FIRST_READ)
        file = _FetchedParts({0: data}, length)
        while True:
            try:
                return _parse(file, href)
            except _NotFetched as wanted:
                start, stop = wanted.args
                file.parts[start], _ = await fetcher.read(
                    href, start, max(stop, start + FIRST_READ)
                )
            except BrokenError as error:
                problem = str(error)
                break
            except Exception:  # Arbitrary bytes can fail a parser in arbitrary ways.
                problem = "is not a GeoTIFF"
                break
    raise BrokenError(problem)


def _parse(file: _FetchedParts, href: str) -> Header:
    file.seek(0)
    page = tifffile.TiffFile(file, name="band", size=file.length).pages.first
    if page.dtype != np.uint16 or page.samplesperpixel != 1:
        raise BrokenError("is not one band of uint16")
    keys = page.geotiff_tags or {}
    pixel_width, pixel_height, _ = keys["ModelPixelScale"]
    column, row, _, x, y, _ = keys["ModelTiepoint"]
    # USGS ties the first pixel's centre, where others tie its corner.
    shift = 0.5 if keys.get("GTRasterTypeGeoKey") == PIXEL_IS_POINT else 0
    epsg = int(keys.get("ProjectedCSTypeGeoKey", USER_DEFINED))
    grid = Grid(
        epsg=None if epsg == USER_DEFINED else epsg,
        west=x - (column + shift) * pixel_width,
        north=y + (row + shift) * pixel_height,
        pixel_width=pixel_width,
        pixel_height=pixel_height,
        height=page.imagelength,
        width=page.imagewidth,
    )
    if not len(page.dataoffsets) == len(page.databytecounts) == np.prod(page.chunked):
        raise BrokenError("is cut short")
    tile_height, tile_width = page.chunks
    return Header(
        href,
        file.length,
        grid,
        (tile_height, tile_width),
        page.dataoffsets,
        page.databytecounts,
        _declared_scale(page),
        float(page.tags.valueof("GDAL_NODATA") or 0),
        page.decode,
    )


def _declared_scale(page: tifffile.TiffPage) -> tuple[float, float]:
    metadata = page.tags.valueof("GDAL_METADATA") or ""
    items = dict(
        re.findall(r'<Item name="(SCALE|OFFSET|scale_factor|add_offset)"[^>]*>([^<]+)<', metadata)
    )
    gain = items.get("SCALE") or items.get("scale_factor") or 1
    offset = items.get("OFFSET") or items.get("add_offset") or 0
    return float(gain), float(offset)


class _NotFetched(BaseException):
    """Not an Exception, which tifffile would take for a bad tag and skip."""


class _FetchedParts(io.BytesIO):
    """A file of which only some ranges are here."""

    def __init__(self, parts: dict[int, bytes], length: int) -> None:
        super().__init__()
        self.parts, self.length = parts, length

    def read(self, size: int | None = -1) -> bytes:
        start = self.tell()
        stop = self.length if size is None or size < 0 else min(start + size, self.length)
        if start >= stop:
            return b""
        for first, data in self.parts.items():
            if first <= start and stop <= first + len(data):
                self.seek(stop)
                return data[start - first : stop - first]
        if len(self.parts) > 50:
            raise BrokenError("is not a GeoTIFF")
        raise _NotFetched(start, stop)

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer).cast("B")
        data = self.read(len(view))
        view[: len(data)] = data
        return len(data)
