"""Loading weights so that no code runs and nothing is left at its random start."""

import hashlib
import io
from collections.abc import Iterable, Mapping
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from landsat_bench.domain.backbones import Backbone
from landsat_bench.errors import InputError, first_few
from landsat_bench.storage import objects
from landsat_bench.storage.store import Store

State = dict[str, Tensor]


def read_state(backbone: Backbone, store: Store) -> State:
    data = objects.load(store, backbone.weights_object or "")
    state: Any
    try:
        if bytes(data[8:9]) == b"{":  # A safetensors file is eight bytes of length and then JSON.
            state = safetensors.torch.load(bytes(data))
        else:
            state = torch.load(io.BytesIO(data), map_location="cpu", weights_only=True)
    except Exception as error:  # Each format fails in its own way.
        raise InputError(
            f"Backbone {backbone.name!r}: {backbone.weights} is not a file of tensors alone"
            f" ({type(error).__name__}). Save `model.state_dict()` with safetensors or torch.save."
        ) from None
    for wrapper in ("state_dict", "model", "model_state_dict"):
        if isinstance(state, Mapping) and isinstance(state.get(wrapper), Mapping):
            state = state[wrapper]
    if not isinstance(state, Mapping):
        raise InputError(f"Backbone {backbone.name!r}: {backbone.weights} holds no state dict.")
    # A prefix selects the backbone, so what lies beside it is not expected in the model.
    return {
        key.removeprefix(backbone.prefix): value
        for key, value in state.items()
        if key.startswith(backbone.prefix)
    }


def load_strictly(
    model: nn.Module,
    state: State,
    backbone: Backbone,
    *,
    head: Iterable[str] = (),
    optional: tuple[str, ...] = (),
) -> None:
    """`head` names layers that we do not use, and `optional` ones that the publisher left out."""
    own = model.state_dict()
    unused = (*(f"{name}." for name in head), *backbone.ignore_keys)
    state = {key: value for key, value in state.items() if key in own or not key.startswith(unused)}
    problems = []
    if missing := [
        key
        for key in own
        if key not in state
        and not key.startswith(optional)
        and not key.endswith("num_batches_tracked")
    ]:
        problems.append(f"it lacks {first_few(missing)}")
    if unexpected := [key for key in state if key not in own]:
        problems.append(f"the model has no {first_few(unexpected)}")
    for key, value in state.items():
        if key in own and (shape := tuple(getattr(value, "shape", ()))) != own[key].shape:
            problems.append(f"{key} has shape {shape}, and the model's {tuple(own[key].shape)}")
    if problems:
        prefixes = [
            key.removesuffix(missing[0])
            for key in unexpected
            if missing and key.endswith(missing[0])
        ]
        fix = (
            f"Set `prefix: {backbone.prefix}{prefixes[0]}`."
            if prefixes
            else (
                f"Check the architecture, `bands` ({len(backbone.bands)}), `input_size`,"
                " `rgb_weights`, `prefix` and `ignore_keys`."
            )
        )
        raise InputError(
            f"Backbone {backbone.name!r}: {backbone.weights} does not fit:"
            f" {'; '.join(problems[:3])}. {fix}"
        )
    model.load_state_dict(state, strict=False)


def state_digest(model: nn.Module) -> str:
    digest = hashlib.sha256()
    for key, value in model.state_dict().items():
        if isinstance(value, Tensor):
            digest.update(key.encode())
            digest.update(
                value.detach().cpu().contiguous().flatten().view(torch.uint8).numpy().data
            )
    return digest.hexdigest()
