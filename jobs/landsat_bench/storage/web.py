"""A file at a web address."""

import io
from typing import TYPE_CHECKING, Any, NamedTuple

from landsat_bench.errors import InputError
from landsat_bench.storage.clients import web_session
from landsat_bench.storage.network import (
    check_status,
    failed_request,
    redact,
    retried,
    timeout_seconds,
)

if TYPE_CHECKING:
    from urllib3 import BaseHTTPResponse


class RangeAnswer(NamedTuple):
    takes_ranges: bool
    # Empty if the server does not say when the file changes.
    version: list[str | None]


@retried
def ask_for_range(url: str) -> RangeAnswer:
    """Ask for a file's first byte."""
    import requests

    headers = {"Range": "bytes=0-0", "Accept-Encoding": "identity"}
    try:
        with (
            web_session() as session,
            session.get(url, headers=headers, stream=True, timeout=timeout_seconds()) as reply,
        ):
            check_status(url, reply.status_code, reply.headers)
    except requests.RequestException as error:
        raise failed_request(url, error) from None
    signs = [reply.headers.get(name) for name in ("ETag", "Last-Modified", "Content-Range")]
    return RangeAnswer(reply.status_code == 206, signs if any(signs[:2]) else [])


class WebFile(io.RawIOBase):
    """A download that resumes where a failure cut it, because source archives are large."""

    def __init__(self, url: str) -> None:
        if not url.startswith(("http://", "https://")):
            raise InputError(
                f"{redact(url)}: use a path, or http(s)://, hf://, s3://, gs:// or az://."
            )
        self._url, self._position = url, 0
        self._body: BaseHTTPResponse | None = None
        self._session = web_session()
        self.version: list[str | None] = []

    def close(self) -> None:
        if body := getattr(self, "_body", None):
            body.close()
        if session := getattr(self, "_session", None):
            session.close()
        super().close()

    def readable(self) -> bool:
        return True

    @retried
    def readinto(self, buffer: Any) -> int:
        import requests
        import urllib3

        try:
            if self._body is None:
                headers = {"Accept-Encoding": "identity"}
                if self._position:
                    headers["Range"] = f"bytes={self._position}-"
                reply = self._session.get(
                    self._url, headers=headers, stream=True, timeout=timeout_seconds()
                )
                check_status(self._url, reply.status_code, reply.headers)
                self._body = reply.raw
                self.version = self.version or [
                    reply.headers.get(name) for name in ("ETag", "Last-Modified", "Content-Length")
                ]
                # A server without ranges starts again from the first byte.
                for done in range(0, self._position if reply.status_code == 200 else 0, 1 << 20):
                    reply.raw.read(min(1 << 20, self._position - done))
            count = self._body.readinto(buffer)
        except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
            self._body = None
            raise failed_request(self._url, error) from None
        self._position += count
        return count
