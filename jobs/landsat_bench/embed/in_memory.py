"""A model that the caller holds in memory, as a backbone with a key."""

import copy
import inspect
from contextlib import suppress

import torch
from torch import nn

from landsat_bench.domain.backbones import Backbone
from landsat_bench.embed.checkpoints import state_digest
from landsat_bench.embed.exact import exact_inference
from landsat_bench.embed.preprocess import pool
from landsat_bench.errors import InputError
from landsat_bench.storage.keys import make_key


def freeze(model: object, backbone: Backbone) -> tuple[nn.Module, Backbone]:
    """A copy to run, and the backbone keyed by the model's weights, code and behaviour."""
    if not isinstance(model, nn.Module):
        raise InputError(f"The model is a {type(model).__name__}, not a torch.nn.Module.")
    frozen = copy.deepcopy(model).cpu().float().eval()
    shape = (2, len(backbone.bands), backbone.input_size, backbone.input_size)
    images = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    try:
        with exact_inference(images.device):
            # A plain attribute changes the features and is in no state dict.
            behaviour = pool(frozen(images), backbone, len(images)).float().numpy().tobytes()
    except (RuntimeError, AssertionError, ValueError, TypeError) as error:
        raise InputError(
            f"The model fails on images of shape {shape}: {str(error).rstrip('.')}. Check `bands`"
            " and `input_size`."
        ) from None
    code = ""
    with suppress(OSError, TypeError):  # A notebook's classes have no source file.
        code = inspect.getsource(type(frozen))
    return frozen, backbone.model_copy(
        update={"code_sha256": make_key(state_digest(frozen), code, behaviour)}
    )
