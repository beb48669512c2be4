"""Progress: a bar on a terminal, plain log lines elsewhere, and a count for the Argo UI."""

import logging
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

log = logging.getLogger("landsat_bench")

Advance = Callable[[int], None]
SECONDS_BETWEEN_LINES = 10


@contextmanager
def progress(title: str, total: int) -> Iterator[Advance]:
    """Yield a function to call with each amount of work done."""
    with (_bar if sys.stderr.isatty() else _lines)(title, total) as advance:
        yield advance


@contextmanager
def _bar(title: str, total: int) -> Iterator[Advance]:
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as bars:
        task = bars.add_task(escape(title), total=total)
        yield lambda amount: bars.advance(task, amount)


@contextmanager
def _lines(title: str, total: int) -> Iterator[Advance]:
    argo_file = os.environ.get("ARGO_PROGRESS_FILE")
    done, last_line = 0, time.monotonic()

    def advance(amount: int) -> None:
        nonlocal done, last_line
        done += amount
        if done < total and time.monotonic() - last_line < SECONDS_BETWEEN_LINES:
            return
        last_line = time.monotonic()
        log.info("%s: %d/%d", title, done, total)
        if argo_file:
            Path(argo_file).write_text(f"{done}/{total}\n")

    yield advance
