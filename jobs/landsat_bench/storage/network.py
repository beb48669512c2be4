"""The one policy for outside services: time-outs, back-off, rate limits, and which faults last."""

import os
import re
import threading
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from email.utils import parsedate_to_datetime
from typing import Any, NoReturn
from urllib.parse import urlsplit
from weakref import WeakSet

from tenacity import (
    RetryCallState,
    retry,
    retry_if_exception_type,
    wait_random_exponential,
)

from landsat_bench.errors import InputError, ServiceError

LONGEST_WAIT = 300
# A token or a role may take a moment to count, and no longer.
LONGEST_WAIT_AFTER_REFUSAL = 2
# While a preflight runs: the most tries, seconds of silence, and seconds of `Retry-After`.
QUICK_TRIES, QUICK_TIMEOUT, QUICK_WAIT = 2, 20, 3
REFUSED = "Check your access to it, and that no proxy or firewall blocks it."
TRUST = "If your network inspects TLS, name its authority's PEM file in REQUESTS_CA_BUNDLE."
# How the HTTP libraries word the faults that another try cannot mend, and the fix for each.
LASTING_FAULTS = {
    r"CERTIFICATE_VERIFY_FAILED|SSLCertVerificationError|[iI]nvalid ?(peer )?[cC]ertificate": (
        f"its certificate is not trusted, has expired, or is for another host. {TRUST}"
    ),
    r"WRONG_VERSION_NUMBER|RECORD_LAYER_FAILURE": "it does not speak TLS. Check its scheme and port.",
    r"Tunnel connection failed: 40[37]|ClientHttpProxyError: 40[37]|ProxyError: 40[37]": (
        "the proxy refuses it. Check the user and password in HTTPS_PROXY, or list the host in"
        " NO_PROXY."
    ),
    r"TooManyRedirects|InvalidURL|InvalidSchema": "the address leads nowhere. Check it, and any proxy's.",
}

_hurry = threading.Event()
_was_in_trouble: WeakSet[RetryCallState] = WeakSet()
_back_off = wait_random_exponential(multiplier=0.5, max=20)


class TransientError(Exception):
    """One failed try of a request. The message never holds a token.

    A refusal has a `fix`, for when every try is refused.
    """

    def __init__(
        self, message: str, *, status: int = 0, retry_after: float = 0, fix: str = ""
    ) -> None:
        super().__init__(message)
        self.status, self.retry_after, self.fix = status, retry_after, fix


@contextmanager
def in_a_hurry() -> Iterator[None]:
    """Every request of this process gives up within seconds."""
    _hurry.set()
    try:
        yield
    finally:
        _hurry.clear()


def timeout_seconds() -> float:
    """How long a server may stay silent. The Planetary Computer gives up after 30."""
    seconds = _setting("LANDSAT_BENCH_TIMEOUT", 45)
    return min(seconds, QUICK_TIMEOUT) if _hurry.is_set() else seconds


def most_tries() -> float:
    tries = _setting("LANDSAT_BENCH_TRIES", 8)
    return min(tries, QUICK_TRIES) if _hurry.is_set() else tries


def _setting(name: str, default: float) -> float:
    text = os.environ.get(name) or str(default)
    with suppress(ValueError):
        if 0 < float(text) <= 1e9:
            return float(text)
    raise InputError(f"{name} is {text!r}. Give a number above 0.")


def redact(url: str) -> str:
    """A URL without its query and user name, where secrets travel."""
    if "://" not in url:
        return url
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def failed_request(
    url: str, error: BaseException, summary: str = ""
) -> InputError | TransientError:
    """The error for a request that got no reply. A library's own words may hold a token."""
    words = " ".join(f"{type(cause).__name__}: {cause}" for cause in _causes(error))
    for pattern, fix in LASTING_FAULTS.items():
        if re.search(pattern, words):
            return InputError(f"Cannot reach {redact(url)}: {fix}")
    return TransientError(f"{redact(url)}: {summary or type(error).__name__}")


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__


def failed_try(url: str, status: int, headers: Mapping[str, str], fix: str = "") -> TransientError:
    """The error for a reply that is worth another try, with the wait that it asks for."""
    asked = headers.get("Retry-After", "0")
    try:
        seconds = (
            float(asked)
            if asked.isdigit()
            else parsedate_to_datetime(asked).timestamp() - time.time()
        )
    except ValueError:
        seconds = 0
    return TransientError(
        f"{redact(url)} answered {status}",
        status=status,
        retry_after=seconds,
        fix="" if seconds > 0 else fix,
    )


def check_status(url: str, status: int, headers: Mapping[str, str], fix: str = REFUSED) -> None:
    """Raise for any reply but a success. `fix` is what to do if access is refused for good."""
    if status in (403, 408, 429) or status >= 500:
        raise failed_try(url, status, headers, fix if status == 403 else "")
    if status >= 300:
        advice = fix if status in (401, 407) else "Check the address and your access."
        raise InputError(f"{redact(url)} answered {status}. {advice}", status=status)


def _failure(state: RetryCallState) -> Any:
    return state.outcome.exception() if state.outcome else None


def _wait(state: RetryCallState) -> float:
    seconds = max(_back_off(state), float(_failure(state).retry_after))
    return min(seconds, LONGEST_WAIT_AFTER_REFUSAL) if _failure(state).fix else seconds


def _stop(state: RetryCallState) -> bool:
    longest_wait = QUICK_WAIT if _hurry.is_set() else LONGEST_WAIT
    return state.attempt_number >= most_tries() or _failure(state).retry_after > longest_wait


def _give_up(state: RetryCallState) -> NoReturn:
    failure = _failure(state)
    message = f"{failure} (tried {state.attempt_number} times)."
    if failure.fix and state not in _was_in_trouble:
        raise InputError(f"{message} {failure.fix}", status=failure.status) from failure
    advice = (
        "Check the address, your connection and any proxy, or try later."
        if _hurry.is_set()
        else "Finished work is kept: run again to resume."
    )
    raise ServiceError(f"{message} {advice}", status=failure.status) from failure


def _remember(state: RetryCallState) -> None:
    """A refusal among other faults is more likely one of them than a verdict."""
    if not _failure(state).fix:
        _was_in_trouble.add(state)


retried = retry(
    retry=retry_if_exception_type(TransientError),
    after=_remember,
    wait=_wait,
    stop=_stop,
    retry_error_callback=_give_up,
)


async def retried_if_needed[T](request: Callable[[], Awaitable[T]]) -> T:
    """`retried`, whose bookkeeping a first try does not pay: it costs a tenth of a tile's read."""
    try:
        return await request()
    except TransientError as error:
        failures = [error]

    async def again() -> T:
        if failures:
            raise failures.pop()
        return await request()

    return await retried(again)()


class RateLimit:
    """Allows a second's worth of requests at once, and then a steady rate."""

    def __init__(self, per_second: float) -> None:
        self._gap = 1 / per_second
        self._next = 0.0
        self._lock = threading.Lock()

    def delay(self) -> float:
        """Take the next slot, and return how long to wait for it."""
        with self._lock:
            now = time.monotonic()
            slot = max(self._next, now - 1)
            self._next = slot + self._gap
            return max(0.0, slot - now)
