"""Byte ranges of imagery. This is where a broken file is told from a failing service."""

import asyncio
import os
from functools import cached_property, partial

import aiohttp
from yarl import URL

from landsat_bench.acquire.credentials import S3Signer, SasToken
from landsat_bench.config.schema import CatalogConfig
from landsat_bench.errors import InputError
from landsat_bench.storage.network import (
    RateLimit,
    TransientError,
    check_status,
    failed_try,
    redact,
    retried_if_needed,
    timeout_seconds,
)

CONNECTIONS = 192


class BrokenError(Exception):
    """The file itself is absent or unusable, so its scene is passed over. Holds no address."""


class Fetcher:
    def __init__(self, catalog: CatalogConfig) -> None:
        silence = timeout_seconds()
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=CONNECTIONS),
            timeout=aiohttp.ClientTimeout(sock_connect=silence, sock_read=silence),
            headers={"Accept-Encoding": "identity", "User-Agent": "landsat-bench"},
            cookie_jar=aiohttp.DummyCookieJar(),
            read_bufsize=4 << 20,
            # Looking for a proxy costs a thread switch for each request.
            trust_env=any(name.lower() in ("http_proxy", "https_proxy") for name in os.environ),
        )
        self._signed_prefix, self._token = catalog.signed_prefix, SasToken(self._session)
        self._rate = RateLimit(catalog.reads_per_second)
        self.bytes_read = 0

    async def aclose(self) -> None:
        await self._session.close()

    async def read(self, href: str, start: int, stop: int) -> tuple[bytes, int]:
        """The bytes from `start` to `stop` or the file's end, and the file's length."""
        if "://" in href:
            request = partial(self._remote, href, start, stop)
            try:
                data, length = await retried_if_needed(request)
            except BrokenError:  # One 404 may be the server's doing.
                data, length = await retried_if_needed(request)
        else:
            data, length = _local(href, start, stop)
        self.bytes_read += len(data)
        return data, length

    @cached_property
    def _s3(self) -> S3Signer:
        return S3Signer()

    async def _remote(self, href: str, start: int, stop: int) -> tuple[bytes, int]:
        if delay := self._rate.delay():
            await asyncio.sleep(delay)
        url, headers, token = href, dict[str, str](), ""
        if href.startswith("s3://"):
            url, headers = self._s3.sign(href)
        elif href.startswith(self._signed_prefix):
            token = await self._token.get()
            url = f"{href.partition('?')[0]}?{token}"
        elif not href.startswith(("http://", "https://")):
            raise InputError(f"Cannot read {redact(href)}: imagery must be on http(s):// or s3://.")
        signed = url != href
        try:
            async with self._session.get(
                URL(url, encoded=signed or "?" in url),
                headers={**headers, "Range": f"bytes={start}-{stop - 1}"},
                allow_redirects=not headers,
            ) as reply:
                data = await reply.read()
        except (aiohttp.ClientError, TimeoutError) as error:
            raise TransientError(f"{redact(href)}: {type(error).__name__}") from None

        if reply.status in (404, 410, 416):
            raise BrokenError("is cut short" if reply.status == 416 else "is absent")
        if reply.status == 403 and token:
            self._token.refused(token)
        if reply.status == 400 and headers:  # S3's answer to expired credentials.
            raise failed_try(href, reply.status, reply.headers)
        check_status(href, reply.status, reply.headers)
        if reply.status == 200:
            return data[start:stop], len(data)
        span, _, total = reply.headers.get("Content-Range", "").partition("/")
        if (
            not total.isdigit()
            or not span.startswith(f"bytes {start}-")
            or len(data) != min(stop, int(total)) - start
        ):
            raise TransientError(f"{redact(href)} sent another range than was asked for")
        return data, int(total)


def _local(path: str, start: int, stop: int) -> tuple[bytes, int]:
    try:
        with open(path, "rb") as file:
            file.seek(start)
            return file.read(stop - start), os.fstat(file.fileno()).st_size
    except FileNotFoundError:
        raise BrokenError("is absent") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
