"""The one policy for outside services: time-outs, back-off and rate limits."""

import os
import threading
import time
from collections.abc import Awaitable, Callable, Mapping
from email.utils import parsedate_to_datetime
from typing import Any, NoReturn, TypeVar
from urllib.parse import urlsplit

from tenacity import (
    RetryCallState,
    retry,
    retry_if_exception_type,
    wait_random_exponential,
)

from landsat_bench.errors import InputError, ServiceError

T = TypeVar("T")

LONGEST_WAIT = 300
_back_off = wait_random_exponential(multiplier=0.5, max=20)


class TransientError(Exception):
    """One failed try of a request. The message never holds a token."""

    def __init__(self, message: str, *, status: int = 0, retry_after: float = 0) -> None:
        super().__init__(message)
        self.status, self.retry_after = status, retry_after


def timeout_seconds() -> float:
    """How long a server may stay silent. The Planetary Computer gives up after 30."""
    return float(os.environ.get("LANDSAT_BENCH_TIMEOUT", "45"))


def redact(url: str) -> str:
    """A URL without its query and user name, where secrets travel."""
    if "://" not in url:
        return url
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def failed_try(url: str, status: int, headers: Mapping[str, str]) -> TransientError:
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
    return TransientError(f"{redact(url)} answered {status}", status=status, retry_after=seconds)


def check_status(url: str, status: int, headers: Mapping[str, str]) -> None:
    """Raise for any reply but a success."""
    if status in (403, 408, 429) or status >= 500:
        raise failed_try(url, status, headers)
    if status >= 300:
        raise InputError(
            f"{redact(url)} answered {status}. Check the address and your access.", status=status
        )


def _failure(state: RetryCallState) -> Any:
    return state.outcome.exception() if state.outcome else None


def _wait(state: RetryCallState) -> float:
    return max(_back_off(state), float(_failure(state).retry_after))


def _stop(state: RetryCallState) -> bool:
    tries = int(os.environ.get("LANDSAT_BENCH_TRIES", "8"))
    return state.attempt_number >= tries or _failure(state).retry_after > LONGEST_WAIT


def _give_up(state: RetryCallState) -> NoReturn:
    raise ServiceError(
        f"{_failure(state)} (tried {state.attempt_number} times). "
        "Finished work is kept: run again to resume.",
        status=_failure(state).status,
    ) from _failure(state)


retried = retry(
    retry=retry_if_exception_type(TransientError),
    wait=_wait,
    stop=_stop,
    retry_error_callback=_give_up,
)


async def retried_if_needed(request: Callable[[], Awaitable[T]]) -> T:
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
