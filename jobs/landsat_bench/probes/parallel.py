"""Threads over blocks of rows, so that the work between matrix products is parallel too."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache

from threadpoolctl import ThreadpoolController


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@cache
def threads() -> int:
    """As many as BLAS would use, so that OMP_NUM_THREADS governs both."""
    return max((int(library["num_threads"]) for library in _blas().info()), default=1)


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads())


def over_blocks[T](function: Callable[[slice], T], rows: int, block_rows: int) -> list[T]:
    """The blocks do not depend on the number of threads, so neither does the result."""
    blocks = [slice(first, min(first + block_rows, rows)) for first in range(0, rows, block_rows)]
    if len(blocks) == 1:
        return [function(blocks[0])]
    pool = _pool()
    with _blas().limit(limits=1):
        return list(pool.map(function, blocks))
