"""Opening a raster of labels with GDAL, wherever it is, and telling when it has changed."""

import os
import secrets
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from urllib.parse import urlsplit

import rasterio
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.session import AWSSession

from landsat_bench.errors import InputError, ServiceError
from landsat_bench.storage import files, objects
from landsat_bench.storage.clients import aws_session, trust_by_environment, user_agent
from landsat_bench.storage.digests import content_digest, file_stamp
from landsat_bench.storage.network import redact, timeout_seconds
from landsat_bench.storage.web import ask_for_range

# A larger map is known by its files' sizes and times, so that nothing ever reads all of it.
MOST_HASHED_BYTES = 256 << 20
# Two bands of a continent's strips fit. GDAL's default grows with the machine's memory.
CACHE_BYTES = 400 << 20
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
        self._secret = urlsplit(location).query if "://" in location else ""
        self._location = location
        stack.enter_context(trust_by_environment)
        # Under the name of each of its files: a VRT's tiles may be at an address.
        self._parts = self._files_of(self._path)

    @property
    def is_remote(self) -> bool:
        return any(part.startswith(tuple(PREFIXES)) for part in self._parts)

    @contextmanager
    def open(self, path: str | None = None) -> Iterator[Any]:
        """Each thread needs its own. GDAL's errors, also while reading, become ours."""
        try:
            with (
                self._environment(),
                warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning),
            ):
                # An overview may hold the mean of some codes, which is another code.
                raster = rasterio.open(path or self._path, OVERVIEW_LEVEL="NONE")
            with self._environment(), raster:
                yield raster
        except RasterioError as error:
            while isinstance(error.__cause__, Exception):
                error = error.__cause__
            cause = str(error).replace(self._location, self.name)
            cause = cause.replace(self._secret, "") if self._secret else cause
            # GDAL does not say whether a file is broken or its server failed.
            if not path and hasattr(self, "_parts") and self.is_remote:
                raise ServiceError(f"Cannot read {self.name}: {cause}. Run again.") from None
            raise InputError(f"Cannot read {self.name} as a raster: {cause}") from None

    def fingerprint(self) -> object:
        local = [part for part in self._parts if os.path.isfile(part)]
        others = objects.in_threads(_version, [part for part in self._parts if part not in local])
        is_small = sum(map(os.path.getsize, local)) <= MOST_HASHED_BYTES
        return [content_digest(*local) if is_small else file_stamp(*local), others]

    def _files_of(self, path: str) -> list[str]:
        with self.open(path) as raster:
            found = list(raster.files)
        inner = [part for part in found[1:] if part.lower().endswith(".vrt")]
        return list(
            dict.fromkeys([*found, *(own for part in inner for own in self._files_of(part))])
        )

    def _environment(self) -> Any:
        options: dict[str, Any] = {
            "GDAL_CACHEMAX": CACHE_BYTES,
            "GDAL_HTTP_TIMEOUT": round(timeout_seconds()) + 1,
            "GDAL_HTTP_MAX_RETRY": 4,
            "GDAL_HTTP_RETRY_DELAY": 0.5,
            "GDAL_HTTP_RETRY_CODES": "ALL",
            "GDAL_HTTP_USERAGENT": user_agent(),
            "CPL_VSIL_CURL_USE_HEAD": "NO",  # A signed address is signed for GET.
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
        return rasterio.Env(**options)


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
