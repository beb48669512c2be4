"""Byte ranges of imagery. This is where a broken file is told from a failing service."""

import asyncio
from functools import cache, cached_property, partial

import aiohttp
from yarl import URL

from landsat_bench.acquire.credentials import TOKEN_FIX, SasToken
from landsat_bench.config.schema import CatalogConfig
from landsat_bench.errors import InputError
from landsat_bench.storage import bundles
from landsat_bench.storage.clients import proxy_for, tls_context, user_agent
from landsat_bench.storage.network import (
    REFUSED,
    RateLimit,
    TransientError,
    check_status,
    failed_request,
    failed_try,
    redact,
    retried_if_needed,
    timeout_seconds,
)
from landsat_bench.storage.s3_imagery import S3Signer

CONNECTIONS = 192


class BrokenError(Exception):
    """The file itself is absent or unusable, so its scene is passed over. Holds no address."""


class Fetcher:
    def __init__(self, catalog: CatalogConfig) -> None:
        silence = timeout_seconds()
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=CONNECTIONS, ssl=tls_context()),
            timeout=aiohttp.ClientTimeout(sock_connect=silence, sock_read=silence),
            headers={"Accept-Encoding": "identity", "User-Agent": user_agent()},
            cookie_jar=aiohttp.DummyCookieJar(),
            read_bufsize=4 << 20,
        )
        self._signed_prefix, self._token = catalog.signed_prefix, SasToken(self._session)
        self._rate = RateLimit(catalog.reads_per_second)
        self._proxy_for = cache(proxy_for)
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

    async def get_token(self) -> None:
        await self._token.get()

    @cached_property
    def _s3(self) -> S3Signer:
        return S3Signer()

    async def _remote(self, href: str, start: int, stop: int) -> tuple[bytes, int]:
        if delay := self._rate.delay():
            await asyncio.sleep(delay)
        url, headers, token, fix = href, dict[str, str](), "", REFUSED
        if is_on_s3 := href.startswith("s3://"):
            url, headers, fix = self._s3.sign(href)
        elif href.startswith(self._signed_prefix):
            token = await self._token.get()
            url, fix = f"{href.partition('?')[0]}?{token}", TOKEN_FIX
        elif not href.startswith(("http://", "https://")):
            raise InputError(f"Cannot read {redact(href)}: imagery must be on http(s):// or s3://.")
        address = URL(url, encoded=url != href or "?" in url)
        try:
            async with self._session.get(
                address,
                proxy=self._proxy_for(f"{address.scheme}://{address.host_port_subcomponent}"),
                headers={**headers, "Range": f"bytes={start}-{stop - 1}"},
                allow_redirects=not is_on_s3,
            ) as reply:
                data = await reply.read()
        except (aiohttp.ClientError, TimeoutError) as error:
            raise failed_request(href, error) from None

        if reply.status in (404, 410, 416):
            raise BrokenError("is cut short" if reply.status == 416 else "is absent")
        if reply.status == 403 and token:
            self._token.refused(token)
        region = reply.headers.get("x-amz-bucket-region", "")
        if is_on_s3 and reply.status in (301, 400) and self._s3.learn_region(href, region):
            raise failed_try(href, reply.status, reply.headers, fix)
        if reply.status == 400 and headers:  # S3's answer to expired credentials.
            raise failed_try(href, reply.status, reply.headers, fix)
        check_status(href, reply.status, reply.headers, fix)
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
        return bundles.read(path, start, stop)
    except FileNotFoundError:
        raise BrokenError("is absent") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
