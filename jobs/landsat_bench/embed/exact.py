"""Keeping float32 whole, whatever the calling program has set for its own training."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import torch


@contextmanager
def exact_inference(device: torch.device) -> Iterator[None]:
    """cuDNN rounds float32 to ten bits by default, and many programs let matrix products do so."""
    with torch.no_grad(), torch.autocast(device.type, enabled=False), ExitStack() as undo:

        def override(switch: Any, name: str, value: object) -> None:
            undo.callback(setattr, switch, name, getattr(switch, name))
            setattr(switch, name, value)

        # cuDNN would time its kernels again for each last batch.
        override(torch.backends.cudnn, "benchmark", False)
        # torch refuses to read its older switches once a program has set the newer ones.
        with suppress(RuntimeError):
            override(torch.backends.cudnn, "allow_tf32", False)
        with suppress(RuntimeError):
            if (precision := torch.get_float32_matmul_precision()) != "highest":
                undo.callback(torch.set_float32_matmul_precision, precision)
                torch.set_float32_matmul_precision("highest")
        for switch in _newer_switches():
            if switch.fp32_precision not in ("none", "ieee"):
                override(switch, "fp32_precision", "ieee")
        yield


def _newer_switches() -> list[Any]:
    """Each comes before those that inherit from it."""
    every: Any = torch.backends
    gpu = [every.cudnn, every.cuda.matmul, every.cudnn.conv, every.cudnn.rnn]
    return [every, *gpu, every.mkldnn.matmul, every.mkldnn.conv, every.mkldnn.rnn]
