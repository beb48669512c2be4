"""Choosing the device, and saying why a GPU cannot be used."""

import os
import warnings

import torch

from landsat_bench.errors import InputError

# The workflow sets this in the pods that ask for a GPU.
NEEDS_GPU = "LANDSAT_BENCH_NEEDS_GPU"


def pick_device(name: str) -> torch.device:
    needs_gpu = os.environ.get(NEEDS_GPU) == "true"
    if name == "auto":
        if torch.cuda.is_available() or needs_gpu:
            name = "cuda"
        else:
            name = "mps" if torch.backends.mps.is_available() else "cpu"
    device = torch.device(name)
    if device.type == "mps" and not torch.backends.mps.is_available():
        raise InputError("There is no mps device here. Set `device: auto`.")
    if device.type == "cuda" and (fault := _cuda_fault(device)):
        who = "This pod asked for a GPU, and" if needs_gpu else "torch"
        raise InputError(
            f"{who} cannot use a {name} device: {fault} To run on CPUs, set `device: cpu`, or"
            " `gpu.enabled: false` in the chart."
        )
    return device


def _cuda_fault(device: torch.device) -> str | None:
    """With an old driver torch only finds no GPU, and with an old card only a kernel fails."""
    if torch.version.cuda is None and torch.version.hip is None:
        return "this build of torch has no CUDA. Install one that has."
    if 0 < (count := torch.cuda.device_count()) <= (device.index or 0):
        return f"this machine has {count} GPU{'s' * (count > 1)}, counted from `cuda:0`."
    try:
        with warnings.catch_warnings(action="ignore"):
            (torch.ones(1, device=device) + 1).item()
    except (RuntimeError, AssertionError) as error:
        return (
            f"{str(error).splitlines()[0].rstrip('.')}. This torch is built for CUDA"
            f" {torch.version.cuda}, and CUDA 13 needs driver 580 and a card of sm_75 (T4), or newer"
            " ones. Upgrade the driver, or install a torch that fits: for the image, `make push"
            " TORCH_BACKEND=cu126`."
        )
    return None
