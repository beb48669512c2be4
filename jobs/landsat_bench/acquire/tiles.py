"""The tile reader: many windows of one scene, with each tile fetched and decoded once."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby, product

import numpy as np
from cachetools import LRUCache

from landsat_bench.acquire.fetch import BrokenError, Fetcher
from landsat_bench.acquire.header import Header, read_header
from landsat_bench.acquire.windows import Piece, Windows, pieces_by_tile
from landsat_bench.domain.arrays import Pixels

# A tile's compressed bytes, or why they cannot be had.
Encoded = dict[int, memoryview | str]
# Layer to chip to what is wrong with it.
Problems = dict[int, dict[int, str]]

TILES_PER_REQUEST = 8
# GDAL leaves eight bytes between tiles.
WIDEST_GAP = 64
# For samples that come to a scene late, after their first choice failed.
CACHE_BYTES = 128 << 20
STRIPS_IN_FLIGHT = 32


async def all_of[T](awaitables: Iterable[Awaitable[T]]) -> list[T]:
    """Like `asyncio.gather`, but the first failure stops the rest."""
    tasks = [asyncio.ensure_future(awaitable) for awaitable in awaitables]
    try:
        return await asyncio.gather(*tasks)
    except BaseException:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        raise


class TileReader:
    def __init__(self, fetcher: Fetcher, decoders: ThreadPoolExecutor) -> None:
        self._fetcher, self._decoders = fetcher, decoders
        self._headers: LRUCache[str, asyncio.Future[Header]] = LRUCache(1024)
        self._tiles: LRUCache[tuple[str, int], memoryview] = LRUCache(CACHE_BYTES, len)
        # Held until a strip is decoded, which bounds memory when the network outruns the decoder.
        self._in_flight = asyncio.Semaphore(STRIPS_IN_FLIGHT)

    async def header(self, href: str) -> Header:
        if href not in self._headers:
            self._headers[href] = asyncio.ensure_future(read_header(self._fetcher, href))
        return await self._headers[href]

    async def fill(
        self, headers: Mapping[int, Header], windows: Windows, chips: Sequence[Pixels]
    ) -> Problems:
        """Read each window of each file into a layer of its chip. `headers` is by layer."""
        problems: Problems = defaultdict(dict)
        strips = []
        for shape in {header.tile_shape for header in headers.values()}:
            alike = {
                layer: header for layer, header in headers.items() if header.tile_shape == shape
            }
            pieces = pieces_by_tile(next(iter(alike.values())).grid, shape, windows)
            strips += [
                self._strip(alike, {tile: pieces[tile] for tile in strip}, chips, problems)
                for strip in _strips(sorted(pieces))
            ]
        await all_of(strips)
        return problems

    async def _strip(
        self,
        headers: Mapping[int, Header],
        pieces: Mapping[int, list[Piece]],
        chips: Sequence[Pixels],
        problems: Problems,
    ) -> None:
        """A few adjoining tiles in every band, so that each piece of a chip is copied once."""
        loop = asyncio.get_running_loop()
        async with self._in_flight:
            fetched = await all_of(
                self._encoded(header, list(pieces)) for header in headers.values()
            )
            encoded = dict(zip(headers, fetched, strict=True))
            failed = await loop.run_in_executor(
                self._decoders, _paste, headers, encoded, pieces, chips
            )
            # Bad bytes may be the network's doing, and a second time they are the file's.
            if failed:
                for layer, tile in failed:
                    self._tiles.pop((headers[layer].href, tile), None)
                    encoded[layer] |= await self._encoded(headers[layer], [tile])
                for layer, tile in await loop.run_in_executor(
                    self._decoders, _paste, headers, encoded, pieces, chips
                ):
                    encoded[layer][tile] = "does not decode"
        for layer, tiles in encoded.items():
            for tile, problem in tiles.items():
                for piece in pieces[tile] if isinstance(problem, str) else ():
                    problems[layer][piece.chip] = min(
                        str(problem), problems[layer].get(piece.chip, str(problem))
                    )

    async def _encoded(self, header: Header, tiles: list[int]) -> Encoded:
        encoded: Encoded = {}
        wanted = []
        for tile in tiles:
            if header.offsets[tile] + header.sizes[tile] > header.length:
                encoded[tile] = "is cut short"
            elif (data := self._tiles.get((header.href, tile))) is not None:
                encoded[tile] = data
            elif header.sizes[tile]:  # A tile of no bytes is all fill.
                wanted.append(tile)
        for run in _runs(header, wanted):
            start, stop = header.offsets[run[0]], header.offsets[run[-1]] + header.sizes[run[-1]]
            try:
                data = memoryview((await self._fetcher.read(header.href, start, stop))[0])
            except BrokenError as error:
                encoded |= dict.fromkeys(run, str(error))
                continue
            for tile in run:
                encoded[tile] = part = data[header.offsets[tile] - start :][: header.sizes[tile]]
                if len(part) < CACHE_BYTES:
                    self._tiles[header.href, tile] = part
        return encoded


def _paste(
    headers: Mapping[int, Header],
    encoded: Mapping[int, Encoded],
    pieces: Mapping[int, list[Piece]],
    chips: Sequence[Pixels],
) -> list[tuple[int, int]]:
    """Return the layers and tiles that do not decode."""
    failed = []
    for tile, parts in pieces.items():
        decoded = {}
        for layer, header in headers.items():
            if isinstance(data := encoded[layer].get(tile), memoryview):
                if (pixels := header.decode(data, tile)) is None:
                    failed.append((layer, tile))
                else:
                    decoded[layer] = pixels
        if len(parts) > 2 and list(decoded) == list(range(len(decoded))) and decoded:
            together = np.array(list(decoded.values()))
            for chip, in_chip, in_tile in parts:
                chips[chip][: len(together), *in_chip] = together[:, *in_tile]
        else:
            for (layer, pixels), (chip, in_chip, in_tile) in product(decoded.items(), parts):
                chips[chip][layer, *in_chip] = pixels[in_tile]
    return failed


def _strips(tiles: list[int]) -> Iterator[list[int]]:
    for _, group in groupby(enumerate(tiles), lambda pair: pair[1] - pair[0]):
        adjoining = [tile for _, tile in group]
        yield from (
            adjoining[first : first + TILES_PER_REQUEST]
            for first in range(0, len(adjoining), TILES_PER_REQUEST)
        )


def _runs(header: Header, tiles: list[int]) -> Iterator[list[int]]:
    """Tiles that adjoin in the file share a request."""
    run: list[int] = []
    for tile in tiles:
        if (
            run
            and not 0
            <= header.offsets[tile] - header.offsets[run[-1]] - header.sizes[run[-1]]
            <= WIDEST_GAP
        ):
            yield run
            run = []
        run.append(tile)
    if run:
        yield run
