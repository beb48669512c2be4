"""Bytes under names, in a folder or in object storage. `formats` gives them meaning."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, cast
from urllib.parse import urlsplit

import obstore.store
from obstore import exceptions

from landsat_bench.errors import BenchError, InputError
from landsat_bench.storage.clients import aws_session, named_certificates, user_agent
from landsat_bench.storage.network import (
    failed_request,
    redact,
    retried,
    timeout_seconds,
)

if TYPE_CHECKING:
    from obstore import ReadableFile
    from obstore.store import ClientConfig, ObjectStore, RetryConfig, S3Config

REFUSAL = re.compile(
    r"Permission denied|not permitted|Read-only|Not a directory|status code: 40[134]"
    r"|InvalidBucketName|configured region"
)
CLOUD_SCHEMES = ("s3://", "gs://", "az://")
# Enough to save an upload whose one part fails. obstore's own ten would run inside each of our tries.
OWN_RETRIES: RetryConfig = {"max_retries": 2, "retry_timeout": timedelta(seconds=5)}


@cache
def _first_user() -> int:
    return os.getpid()


def is_forked() -> bool:
    """Whether this process inherited obstore's threads in name only, so that any call would hang."""
    return _first_user() != os.getpid()


@dataclass(frozen=True)
class Entry:
    name: str
    size: int
    modified: datetime


class Store:
    """Every write appears whole or not at all. An absent name raises FileNotFoundError."""

    def __init__(self, uri: str) -> None:
        if redact(uri) != uri:
            raise InputError(
                f"{redact(uri)}: a store's address may hold no key. Give keys in the environment."
            )
        self.is_local = "://" not in uri
        self.uri = str(Path(uri).absolute()) if self.is_local else uri.rstrip("/")
        if not self.is_local and not uri.startswith(CLOUD_SCHEMES):
            raise InputError(f"{uri}: a store is a local path, or s3://, gs:// or az://.")
        try:
            self._backend = _connect(self.uri)
        except (OSError, ValueError, exceptions.BaseError) as error:
            raise InputError(
                f"Cannot open {uri}: {_summary(error)}. Check the path and your credentials."
            ) from None

    def get(self, name: str) -> memoryview:
        return self._call(name, lambda: memoryview(self._backend.get(name).bytes()))

    def put(self, name: str, data: bytes | memoryview | Path) -> None:
        # Parts let a slow link retry less. On a disk they only cost copies.
        in_parts = False if self.is_local and not isinstance(data, Path) else None
        self._call(
            name,
            lambda: self._backend.put(
                name, data, use_multipart=in_parts, chunk_size=16 << 20, max_concurrency=4
            ),
        )

    def download(self, name: str, target: Path) -> None:
        """Copy an object of any size to a file."""

        def copy() -> None:
            with target.open("wb") as file:
                file.writelines(self._backend.get(name).stream())

        self._call(name, copy)

    def read_part[T](self, name: str, read: Callable[[ReadableFile], T]) -> T:
        """Call `read` on a seekable view of an object, which fetches only what is read."""
        return self._call(
            name, lambda: read(obstore.open_reader(self._backend, name, buffer_size=1 << 16))
        )

    def entries(self, folder: str) -> list[Entry]:
        """Everything below a folder, in the order of names."""
        listed = self._call(folder, lambda: self._backend.list(folder).collect())
        entries = (Entry(meta["path"], meta["size"], meta["last_modified"]) for meta in listed)
        return sorted(entries, key=lambda entry: entry.name)

    def version(self, name: str) -> object:
        """Changes whenever an object is replaced."""
        meta = self._call(name, lambda: self._backend.head(name))
        return meta["e_tag"], meta["size"]

    def move(self, name: str, new_name: str) -> None:
        self._call(name, lambda: self._backend.rename(name, new_name))

    def delete(self, names: list[str]) -> None:
        self._call("", lambda: self._backend.delete(names))

    def _call[T](self, name: str, action: Callable[[], T]) -> T:
        if is_forked():
            raise BenchError(
                "A store cannot be used in a fork of a process that used one. Use multiprocessing's"
                " `spawn`."
            )
        return cast(T, self._try(name, action))

    @retried
    def _try(self, name: str, action: Callable[[], object]) -> object:
        try:
            return action()
        except exceptions.PermissionDeniedError, exceptions.UnauthenticatedError:
            raise InputError(f"No access to {self.uri}/{name}. Check your credentials.") from None
        except exceptions.BaseError as error:
            message = f"{self.uri}/{name}: {_summary(error)}"
            # A listing reports every refusal as a generic error.
            if REFUSAL.search(str(error)):
                raise InputError(f"{message}. Check the path and your access.") from None
            if self.is_local:
                raise BenchError(f"{message}. Finished work is kept.") from None
            raise failed_request(f"{self.uri}/{name}", error, _summary(error)) from None


def _summary(error: Exception) -> str:
    # S3's error bodies quote the access key.
    return re.split(r"\n|: ?<", str(error))[0]


def _connect(uri: str) -> ObjectStore:
    if "://" not in uri:
        return obstore.store.LocalStore(uri, mkdir=True, automatic_cleanup=True)
    silence = timedelta(seconds=timeout_seconds())
    options: ClientConfig = {
        "connect_timeout": silence,
        "read_timeout": silence,
        "timeout": timedelta(hours=1),
        "user_agent": user_agent(),
        # The clouds' own addresses use TLS. Only an endpoint that the user names can be plain.
        "allow_http": True,
    }
    if certificates := named_certificates():
        options["root_certificate"] = certificates
    if not uri.startswith("s3://"):
        return obstore.store.from_url(uri, client_options=options, retry_config=OWN_RETRIES)

    from botocore.exceptions import BotoCoreError, ClientError
    from obstore.auth.boto3 import Boto3CredentialProvider

    try:
        session = aws_session()
        if session.get_credentials() is None:
            raise ValueError("no AWS credentials were found")
        # boto3 knows when its credentials expire, so obstore must not keep them.
        credentials = Boto3CredentialProvider(session, ttl=timedelta(0))
        client = session.client("s3").meta
    except (BotoCoreError, ClientError) as error:
        raise ValueError(str(error)) from None
    config: S3Config = {"region": session.region_name or os.environ.get("AWS_REGION", "us-east-1")}
    if not urlsplit(client.endpoint_url).netloc.endswith(".amazonaws.com"):
        config["endpoint"] = client.endpoint_url
    return obstore.store.S3Store.from_url(
        uri,
        config=config,
        client_options=options,
        retry_config=OWN_RETRIES,
        credential_provider=credentials,
    )
