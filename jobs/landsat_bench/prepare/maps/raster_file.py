"""Opening a raster of labels with GDAL, wherever it is, and telling when it has changed."""

import logging
import os
import secrets
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cached_property
from itertools import chain
from typing import Any
from urllib.parse import urlsplit

import rasterio
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.session import AWSSession

from landsat_bench.errors import InputError, ServiceError
from landsat_bench.storage import files, objects
from landsat_bench.storage.clients import aws_session, trust_by_environment, user_agent
from landsat_bench.storage.digests import content_digest, file_stamp
from landsat_bench.storage.network import most_tries, redact, timeout_seconds
from landsat_bench.storage.web import ask_for_range

# A larger map is known by its files' sizes and times, so that nothing ever reads all of it.
MOST_HASHED_BYTES = 256 << 20
# Two bands of a continent's strips fit. GDAL's default grows with the machine's memory.
CACHE_BYTES = 400 << 20
LOCAL_THREADS, REMOTE_THREADS = 2, 8
GDAL_LOGS = ("rasterio._base", "rasterio._env", "rasterio._err", "rasterio._io", "rasterio.env")
PREFIXES = {"/vsicurl/": "", "/vsis3/": "s3://"}


class RasterFile:
    def __init__(self, location: str, stack: ExitStack) -> None:
        self.name = redact(location)
        if location.startswith(("http://", "https://")) and ask_for_range(location).takes_ranges:
            self._path = f"/vsicurl/{location}"
        elif location.startswith("s3://"):
            files.ask_for(location)
            self._path = location.replace("s3://", "/vsis3/", 1)
        else:
            self._path = str(stack.enter_context(files.local_copy(location)))
        self._location, self._parts = location, list[str]()
        stack.enter_context(trust_by_environment)
        for name in GDAL_LOGS:
            logging.getLogger(name).addFilter(self._is_safe_to_log)
            stack.callback(logging.getLogger(name).removeFilter, self._is_safe_to_log)
        self._parts = self._files_of(self._path)

    @property
    def is_remote(self) -> bool:
        return any(part.startswith(tuple(PREFIXES)) for part in self._parts)

    @contextmanager
    def open(self, path: str | None = None) -> Iterator[Any]:
        with self._reading():
            with warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning):
                raster = rasterio.open(path or self._path)
            with raster:
                yield raster

    def in_threads[T, R](self, read: Callable[[Any, T], R], jobs: Iterable[T]) -> list[R]:
        """Call `read` with an open dataset for each job. The results come in any order."""
        unread = list(jobs)
        waiting = iter(unread)

        def work(raster: Any) -> list[R]:
            try:
                with self._reading():
                    return [read(raster, job) for job in waiting]
            finally:
                unread.clear()  # After a failure, the other threads stop too.

        threads = min(REMOTE_THREADS if self.is_remote else LOCAL_THREADS, len(unread))
        with ExitStack() as stack, ThreadPoolExecutor(threads or 1) as pool:
            rasters = [stack.enter_context(self.open()) for _ in range(threads)]
            # rasterio looks for masks while it holds the GIL. Were another thread fetching the same
            # bytes, each would wait for the other, so every dataset looks before any thread starts.
            for raster in rasters:
                _ = raster.mask_flag_enums
            return list(chain(*pool.map(work, rasters)))

    @contextmanager
    def _reading(self) -> Iterator[None]:
        """GDAL's settings for this thread. Its errors become ours."""
        try:
            with rasterio.Env(**self._options):
                yield
        except RasterioError as error:
            cause: BaseException = error
            while cause.__cause__:
                cause = cause.__cause__
            words = self._without_secret(str(cause))
            # Once it has opened, GDAL does not say whether a file is broken or its server failed.
            if self.is_remote:
                raise ServiceError(f"Cannot read {self.name}: {words}. Run again.") from None
            raise InputError(f"Cannot read {self.name} as a raster: {words}") from None

    def fingerprint(self) -> object:
        local = [part for part in self._parts if os.path.isfile(part)]
        others = objects.in_threads(_version, [part for part in self._parts if part not in local])
        is_small = sum(map(os.path.getsize, local)) <= MOST_HASHED_BYTES
        return [content_digest(*local) if is_small else file_stamp(*local), others]

    def _without_secret(self, text: str) -> str:
        """GDAL quotes a signed address in full, or from its file's name on."""
        if self._location == self.name:
            return text
        return text.replace(self._location, self.name).replace(urlsplit(self._location).query, "")

    def _is_safe_to_log(self, record: logging.LogRecord) -> bool:
        return self._without_secret(text := record.getMessage()) == text

    def _files_of(self, path: str) -> list[str]:
        with self.open(path) as raster:
            found = list(raster.files)
        inner = [part for part in found[1:] if part.lower().endswith(".vrt")]
        return list(
            dict.fromkeys([*found, *(own for part in inner for own in self._files_of(part))])
        )

    @cached_property
    def _options(self) -> dict[str, Any]:
        options: dict[str, Any] = {
            "GDAL_CACHEMAX": CACHE_BYTES,
            "GDAL_HTTP_TIMEOUT": round(timeout_seconds()) + 1,
            "GDAL_HTTP_MAX_RETRY": round(most_tries()) - 1,
            "GDAL_HTTP_RETRY_DELAY": 0.2,
            "GDAL_HTTP_USERAGENT": user_agent(),
            # Or else GDAL remembers a failure, and a file that has since been replaced.
            "CPL_VSIL_CURL_NON_CACHED": "/vsicurl/http:/vsis3/",
        }
        if bundle := os.environ.get("SSL_CERT_FILE"):
            options["GDAL_CURL_CA_BUNDLE"] = bundle
        if self._path.startswith(tuple(PREFIXES)):
            options["GDAL_DISABLE_READDIR_ON_OPEN"] = "EMPTY_DIR"
        if self._path.startswith("/vsis3/"):
            session = aws_session()
            options["session"] = AWSSession(session)
            endpoint = session.client("s3").meta.endpoint_url
            if not endpoint.endswith(".amazonaws.com"):
                options |= {"AWS_S3_ENDPOINT": endpoint, "AWS_VIRTUAL_HOSTING": "FALSE"}
        return options


def _version(part: str) -> object:
    """A file that does not say whether it has changed counts as changed."""
    location = part
    for prefix, scheme in PREFIXES.items():
        if part.startswith(prefix):
            location = scheme + part.removeprefix(prefix)
    if location.startswith("s3://"):
        return [location, files.remote_version(location)]
    if location.startswith(("http://", "https://")) and (
        version := ask_for_range(location).version
    ):
        return [redact(location), version]
    return secrets.token_hex(8)
