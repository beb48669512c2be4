"""Benchmark Landsat foundation models. The PyTorch datasets are in `landsat_bench.datasets`."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from landsat_bench.api import evaluate, load_chips, load_embeddings, load_results, run

__all__ = ["evaluate", "load_chips", "load_embeddings", "load_results", "run"]


def __getattr__(name: str) -> Any:
    # On demand, so that the command line starts at once and each image needs only its own libraries.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from importlib import import_module

    return getattr(import_module("landsat_bench.api"), name)
