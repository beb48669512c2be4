"""How large a model is, and how much arithmetic one chip costs it."""

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from landsat_bench.formats.embeddings import ModelSize


def measure(model: nn.Module, images: Tensor) -> ModelSize:
    """Matrix products and convolutions count, each multiply-add as two operations."""
    parameters = sum(parameter.numel() for parameter in model.parameters())
    # Fused attention hides its products from the counter.
    was_fused = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
            model(images)
    except Exception:  # A user's model may do anything, and its scores do not depend on this.
        return ModelSize(parameters=parameters, flops=None)
    finally:
        torch.backends.mha.set_fastpath_enabled(was_fused)
    return ModelSize(parameters=parameters, flops=counter.get_total_flops() // len(images))
