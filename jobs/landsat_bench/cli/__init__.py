"""The command line. Commands import what they need when they run, so `--help` is instant."""

import gc
import io
import logging
import os
import signal
import sys
import threading
from collections.abc import Sequence
from typing import Annotated

import typer

from landsat_bench.cli import job, models, steps, store
from landsat_bench.errors import BenchError
from landsat_bench.progress import log
from landsat_bench.storage.temporary import remove_temporary_folders

# A progress bar hides it.
SHOW_CURSOR = b"\x1b[?25h\n"

app = typer.Typer(
    help=(
        "Benchmark Landsat foundation models: fetch chips, embed them, fit probes, publish tables."
    ),
    epilog=(
        "Exit codes: 0 done; 2 bad input; 75 an outside service failed, so try again; 1 anything"
        " else."
    ),
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for group in (job, models, store, steps):
    app.add_typer(group.app)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print(f"landsat-bench {version('landsat-bench')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def invoke(arguments: Sequence[str]) -> int:
    """Run one command and return its exit code."""
    try:
        app(list(arguments), prog_name="landsat-bench")
    except SystemExit as stop:
        return int(stop.code or 0)
    except (BenchError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return error.exit_code if isinstance(error, BenchError) else 1
    return 0


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # Names may have letters that the terminal lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%H:%M:%S"))
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    # The steps make millions of small objects and few cycles.
    gc.set_threshold(50_000)
    if sys.platform != "win32":
        _stop_on_signals()
    sys.exit(invoke(sys.argv[1:]))


def _stop_on_signals() -> None:
    """A container's first process ignores SIGTERM, and a handler would wait for the current C call.

    Stopping at once is safe, because every object appears whole or not at all.
    """
    signals = {signal.SIGTERM}
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:  # A shell's background jobs ignore it.
        signals.add(signal.SIGINT)

    def wait() -> None:
        number = signal.sigwait(signals)
        remove_temporary_folders()
        if sys.stderr.isatty():
            os.write(sys.stderr.fileno(), SHOW_CURSOR)
        os._exit(128 + number)

    signal.pthread_sigmask(signal.SIG_BLOCK, signals)
    threading.Thread(target=wait, daemon=True).start()
