"""What all our HTTP clients share: the product's name, the certificates to trust, and the proxies."""

import os
import ssl
import threading
from contextlib import ExitStack
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.request import getproxies

from landsat_bench.errors import InputError
from landsat_bench.storage.temporary import temporary_folder

if TYPE_CHECKING:
    import requests

PRODUCT = "landsat-bench"
# Each library reads some of these. We give all of them to every client.
BUNDLE_VARIABLES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE", "AWS_CA_BUNDLE")

_environment_lock = threading.RLock()


@cache
def user_agent() -> str:
    """Zenodo refuses a library's own."""
    return f"{PRODUCT}/{version(PRODUCT)}"


def named_certificates() -> bytes:
    """Those that the environment names, as PEM."""
    with _environment_lock:
        return b"\n".join(_read_bundle(Path(place), name) for place, name in _bundles().items())


def _bundles() -> dict[str, str]:
    return {os.environ[name]: name for name in BUNDLE_VARIABLES if os.environ.get(name)}


def _read_bundle(path: Path, variable: str) -> bytes:
    """A file, or a folder as `openssl rehash` leaves it."""
    try:
        files = sorted(path.glob("*.[0-9]")) if path.is_dir() else [path]
        bundle = b"\n".join(file.read_bytes() for file in files)
    except OSError as error:
        raise InputError(f"Cannot read {path}, which {variable} names: {error.strerror}.") from None
    if b"-----BEGIN CERTIFICATE-----" not in bundle:
        raise InputError(f"{path}, which {variable} names, holds no PEM certificate.")
    return bundle


def _trusted_certificates() -> bytes:
    """The named ones, the system's and the public ones."""
    import certifi

    usual = {certifi.where(), ssl.get_default_verify_paths().openssl_cafile} - _bundles().keys()
    bundles = [Path(path).read_bytes() for path in sorted(usual) if os.path.isfile(path)]
    return b"\n".join([named_certificates(), *bundles])


def tls_context() -> ssl.SSLContext:
    return _context(_trusted_certificates())


@cache
def _context(certificates: bytes) -> ssl.SSLContext:
    # Bundles have names with accents between their certificates, and `cadata` takes only ASCII.
    try:
        return ssl.create_default_context(cadata=certificates.decode("ascii", "ignore"))
    except ssl.SSLError:
        raise InputError(
            f"A certificate is damaged. Check {', '.join(_bundles().values())}."
        ) from None


class _TrustByEnvironment:
    """While any thread is inside, SSL_CERT_FILE names all that we trust, as the Hub's client needs."""

    def __init__(self) -> None:
        self._users, self._undo = 0, ExitStack()

    def __enter__(self) -> None:
        with _environment_lock:
            if not self._users and _bundles():
                certificates = _trusted_certificates()
                path = self._undo.enter_context(temporary_folder()) / "trusted.pem"
                path.write_bytes(certificates)
                if before := os.environ.get("SSL_CERT_FILE"):
                    self._undo.callback(os.environ.update, SSL_CERT_FILE=before)
                else:
                    self._undo.callback(os.environ.pop, "SSL_CERT_FILE")
                os.environ["SSL_CERT_FILE"] = str(path)
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with _environment_lock:
            self._users -= 1
            if not self._users:
                self._undo.close()


trust_by_environment = _TrustByEnvironment()


def web_session() -> requests.Session:
    import requests

    context = tls_context()

    class Trusting(requests.adapters.HTTPAdapter):
        def build_connection_pool_key_attributes(self, *args: Any, **kwargs: Any) -> Any:
            host, pool = super().build_connection_pool_key_attributes(*args, **kwargs)
            return host, {**pool, "ssl_context": context}

    session = requests.Session()
    session.headers["User-Agent"] = user_agent()
    session.mount("https://", Trusting())
    return session


def proxy_for(origin: str) -> str | None:
    """The proxy that requests would choose. aiohttp knows neither ALL_PROXY nor address ranges."""
    if not getproxies():
        return None
    from requests.utils import get_environ_proxies, prepend_scheme_if_needed, select_proxy

    proxy = select_proxy(origin, get_environ_proxies(origin))
    return prepend_scheme_if_needed(proxy, "http") if proxy else None


def aws_session(**options: Any) -> Any:
    """A boto3 session, whose own requests for credentials trust the first bundle that is named."""
    import boto3
    import botocore.session

    core = botocore.session.Session(profile=options.get("profile_name"))
    if not core.get_config_variable("ca_bundle"):
        core.set_config_variable("ca_bundle", next(iter(_bundles()), None))
    return boto3.Session(botocore_session=core, **options)
