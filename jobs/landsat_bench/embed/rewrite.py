"""Faster forms of a frozen model that compute the same function."""

import copy

import torch
from torch import Tensor, nn


def faster(model: nn.Module, images: Tensor) -> tuple[nn.Module, torch.memory_format]:
    """The model to run and the layout to give it: the rewritten one, if it agrees on `images`."""
    expected = model(images)
    try:
        rewritten = _fold_batch_norm(model)
        if images.device.type == "cpu":
            _linear_as_convolution(rewritten)
        rewritten = rewritten.to(memory_format=torch.channels_last)
        output = rewritten(images.contiguous(memory_format=torch.channels_last))
        if (output - expected).norm() <= 1e-4 * expected.norm():
            return rewritten, torch.channels_last
    except Exception:  # A user's model may do anything that these rewrites do not foresee.
        pass
    return model, torch.contiguous_format


def _fold_batch_norm(model: nn.Module) -> nn.Module:
    from torch.fx.experimental.optimization import fuse

    if any(type(layer) is nn.BatchNorm2d for layer in model.modules()):
        return fuse(model)
    return copy.deepcopy(model)


class _PointwiseLinear(nn.Module):
    """torch sends convolutions to oneDNN, whose kernels outrun its BLAS on many processors."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.weight, self.bias = linear.weight, linear.bias

    def forward(self, tokens: Tensor) -> Tensor:
        image = tokens.reshape(1, -1, 1, tokens.shape[-1]).permute(0, 3, 1, 2)
        output = nn.functional.conv2d(image, self.weight[:, :, None, None], self.bias)
        return output.permute(0, 2, 3, 1).reshape(*tokens.shape[:-1], -1)


def _linear_as_convolution(model: nn.Module) -> None:
    for parent in list(model.modules()):
        for name, child in parent.named_children():
            if type(child) is nn.Linear:
                setattr(parent, name, _PointwiseLinear(child))
