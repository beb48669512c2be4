"""A GeoTIFF's header: where each tile is, from tifffile, and where its pixels are, from GDAL."""

import io
import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
import tifffile
from rasterio import MemoryFile

from landsat_bench.acquire.fetch import BrokenError, Fetcher
from landsat_bench.catalogs.georeferencing import Declared, Grid, declared_by, open_image
from landsat_bench.catalogs.listing import with_sidecars
from landsat_bench.domain.arrays import Pixels
from landsat_bench.storage.files import is_local

# A full scene's tile index ends before this in USGS's files.
FIRST_READ = 1 << 14
# GeoTIFF's scale, tie points, matrix and keys, and GDAL's metadata and nodata.
GDAL_TAGS = (33550, 33920, 33922, 34264, 34735, 34736, 34737, 42112, 42113)

logging.getLogger("tifffile").setLevel(logging.CRITICAL)


@dataclass(frozen=True)
class Header:
    href: str
    length: int
    declared: Declared
    tile_shape: tuple[int, int]
    offsets: tuple[int, ...]
    sizes: tuple[int, ...]
    _decode: Callable[..., Any]

    @property
    def grid(self) -> Grid:
        return self.declared.grid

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
    if not len(page.dataoffsets) == len(page.databytecounts) == np.prod(page.chunked):
        raise BrokenError("is cut short")
    if is_local(href) and len(with_sidecars(href)) > 1:
        with open_image(href) as raster:
            declared = declared_by(raster)
    else:
        tags = tuple(tag.astuple() for tag in page.tags.values() if tag.code in GDAL_TAGS)
        declared = _declared_by_tags(tags, page.parent.byteorder)
    if declared.grid.transform is None:
        raise BrokenError("has no position")
    grid = replace(declared.grid, height=page.imagelength, width=page.imagewidth)
    tile_height, tile_width = page.chunks
    return Header(
        href,
        file.length,
        declared._replace(grid=grid),
        (tile_height, tile_width),
        page.dataoffsets,
        page.databytecounts,
        page.decode,
    )


@lru_cache(256)  # A scene's bands share their tags.
def _declared_by_tags(tags: tuple[Any, ...], byte_order: Any) -> Declared:
    """GDAL reads a file of one pixel that has these tags, and so needs no network of its own."""
    stand_in = io.BytesIO()
    tifffile.imwrite(
        stand_in, np.zeros((1, 1), np.uint16), byteorder=byte_order, extratags=tags, metadata=None
    )
    with MemoryFile(stand_in.getvalue()) as memory, open_image(memory.name) as raster:
        return declared_by(raster)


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
