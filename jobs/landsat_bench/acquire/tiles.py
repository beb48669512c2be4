"""The tile reader: many windows of one file, with each tile fetched and decoded once."""

import asyncio
from collections.abc import Awaitable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from cachetools import LRUCache

from landsat_bench.acquire.fetch import CONNECTIONS, BrokenError, Fetcher
from landsat_bench.acquire.header import Header, read_header
from landsat_bench.acquire.windows import Piece
from landsat_bench.formats.chips import Pixels

T = TypeVar("T")

LONGEST_REQUEST = 1 << 20
# GDAL leaves eight bytes between tiles.
WIDEST_GAP = 64
# For samples that come to a scene late, after their first choice failed.
CACHE_BYTES = 128 << 20


async def all_of(awaitables: Iterable[Awaitable[T]]) -> list[T]:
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
        # Held until a reply is decoded, which bounds memory when the network outruns the decoder.
        self._in_flight = asyncio.Semaphore(CONNECTIONS)

    async def header(self, href: str) -> Header:
        if href not in self._headers:
            self._headers[href] = asyncio.ensure_future(read_header(self._fetcher, href))
        return await self._headers[href]

    async def fill(
        self, header: Header, pieces: Mapping[int, list[Piece]], planes: Sequence[Pixels]
    ) -> dict[int, str]:
        """Copy the pieces into each chip's plane. Return what is wrong for the chips that got none."""
        problems: dict[int, str] = {}

        def paste(encoded: Mapping[int, memoryview]) -> list[int]:
            failed = []
            for tile, data in encoded.items():
                if (pixels := header.decode(data, tile)) is None:
                    failed.append(tile)
                    continue
                for chip, in_chip, in_tile in pieces[tile]:
                    planes[chip][in_chip] = pixels[in_tile]
            return failed

        async def read(run: list[int], held: dict[int, memoryview], *, again: bool = True) -> None:
            try:
                async with self._in_flight:
                    encoded = held or await self._fetch(header, run)
                    failed = await asyncio.get_running_loop().run_in_executor(
                        self._decoders, paste, encoded
                    )
            except BrokenError as error:
                problems.update(dict.fromkeys(run, str(error)))
                return
            if again:
                await all_of(read([tile], {}, again=False) for tile in failed)
            else:
                problems.update(dict.fromkeys(failed, "does not decode"))

        held, wanted = {}, []
        for tile in pieces:
            if header.offsets[tile] + header.sizes[tile] > header.length:
                problems[tile] = "is cut short"
            elif (data := self._tiles.get((header.href, tile))) is not None:
                held[tile] = data
            elif header.sizes[tile]:  # A tile of no bytes is all fill.
                wanted.append(tile)
        await all_of(
            [
                *(read(run, {}) for run in _runs(header, wanted)),
                *([read(list(held), held)] if held else []),
            ]
        )
        return {piece.chip: problems[tile] for tile in sorted(problems) for piece in pieces[tile]}

    async def _fetch(self, header: Header, run: list[int]) -> dict[int, memoryview]:
        start, stop = header.offsets[run[0]], header.offsets[run[-1]] + header.sizes[run[-1]]
        data = memoryview((await self._fetcher.read(header.href, start, stop))[0])
        encoded = {tile: data[header.offsets[tile] - start :][: header.sizes[tile]] for tile in run}
        if len(data) < CACHE_BYTES:
            self._tiles.update({(header.href, tile): part for tile, part in encoded.items()})
        return encoded


def _runs(header: Header, tiles: list[int]) -> Iterator[list[int]]:
    """Tiles that adjoin in the file share a request."""
    run: list[int] = []
    for tile in sorted(tiles, key=header.offsets.__getitem__):
        start = header.offsets[tile]
        if run and (
            start - header.offsets[run[-1]] - header.sizes[run[-1]] > WIDEST_GAP
            or start - header.offsets[run[0]] > LONGEST_REQUEST
        ):
            yield run
            run = []
        run.append(tile)
    if run:
        yield run
