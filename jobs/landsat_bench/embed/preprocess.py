"""What surrounds a model on its device: scaling and resizing before it, and pooling after."""

import torch
from torch import Tensor, nn

from landsat_bench.domain.backbones import Backbone, Scaling
from landsat_bench.errors import InputError


class Preprocess(nn.Module):
    """From uint16 chips, carried as int16, to the images that the model expects."""

    mean: Tensor
    std: Tensor

    def __init__(self, scaling: Scaling, side: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(scaling.mean).view(1, -1, 1, 1))
        self.register_buffer("std", torch.tensor(scaling.std).view(1, -1, 1, 1))
        self._clip, self._side = scaling.clip, side

    def forward(self, chips: Tensor) -> Tensor:
        images = ((chips.to(torch.int32) & 0xFFFF).float() - self.mean) / self.std
        if self._clip:
            images = images.clamp(*self._clip)
        size = (self._side, self._side)
        if images.shape[2:] == size:
            return images
        shrink = max(images.shape[2:]) > self._side
        return nn.functional.interpolate(
            images, size, mode="bilinear", align_corners=not shrink, antialias=shrink
        )


def pool(output: object, backbone: Backbone, chips: int) -> Tensor:
    """One vector a chip. A wrong guess at an output's layout would go unnoticed, so none is made."""
    if isinstance(output, Tensor) and output.ndim and len(output) == chips:
        match backbone.pooling, output.ndim:
            case "model", 2:
                return output
            case "cls", 3:
                return output[:, 0]
            case "patch-mean", 3:
                return output[:, 1:].float().mean(dim=1)
            case "mean", 3:
                return output.float().mean(dim=1)
            case "mean", 4:
                return output.float().mean(dim=(2, 3))
    gave = (
        f"shape {tuple(output.shape)}"
        if isinstance(output, Tensor)
        else f"a {type(output).__name__}"
    )
    raise InputError(
        f"Backbone {backbone.name!r} gave {gave} for {chips} chips, which `pooling:"
        f" {backbone.pooling}` cannot use. Use `model` for (chips, features); `cls`, `patch-mean`"
        " or `mean` for (chips, tokens, features); `mean` for (chips, features, height, width)."
    )
