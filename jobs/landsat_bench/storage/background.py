"""Calls that may wait long for a server, and that nothing has to wait for in turn."""

from collections.abc import Callable
from concurrent.futures import Future
from threading import Thread


def in_background[**P, T](function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> Future[T]:
    """Python waits for an executor's threads when it exits, even after Ctrl-C, but not for this one."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def call() -> None:
        try:
            future.set_result(function(*args, **kwargs))
        except BaseException as error:  # A cancelled task's error is no Exception.
            future.set_exception(error)

    Thread(target=call, daemon=True).start()
    return future
