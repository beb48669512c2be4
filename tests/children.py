"""Commands as child processes, which can be killed or run side by side."""

import multiprocessing
import os

from landsat_bench.cli import invoke

# Children start with everything imported, so that a kill lands in the work and not in the imports.
FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(
    [
        "landsat_bench.api",
        "landsat_bench.acquire.step",
        "landsat_bench.report.render",
        "boto3",
        "pytest",
    ]
)


def child(arguments, environment, started):
    os.environ.update(environment)
    started.set()
    os._exit(invoke(list(map(str, arguments))))


def start(*arguments):
    started = FORKS.Event()
    process = FORKS.Process(target=child, args=(arguments, dict(os.environ), started))
    process.start()
    started.wait()
    return process


def finish(process):
    process.join(120)
    assert process.exitcode == 0
