"""Building each family of backbone as a module that takes scaled images."""

import importlib
import sys
from collections.abc import Callable
from functools import reduce
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any, cast

import timm
import torch
from timm.models import adapt_input_conv
from torch import Tensor, nn

from landsat_bench.domain.backbones import Backbone
from landsat_bench.domain.bands import MICROMETRES
from landsat_bench.embed.checkpoints import load_strictly, read_state
from landsat_bench.embed.imports import current_imports
from landsat_bench.errors import InputError, did_you_mean
from landsat_bench.storage import files, objects
from landsat_bench.storage.store import Store
from landsat_bench.storage.temporary import temporary_folder

SATLAS_BANDS = 11


def build(backbone: Backbone, store: Store) -> nn.Module:
    builders = {
        "timm": _timm,
        "dofa": _dofa,
        "satlas": _satlas,
        "prithvi": _prithvi,
        "factory": _factory,
    }
    if backbone.family not in builders:
        raise InputError(
            f"Backbone {backbone.name!r} was an object in memory. Call `landsat_bench.evaluate`"
            " again."
        )
    # Whatever a factory leaves random must be the same in every pod.
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        return builders[backbone.family](backbone, store)


class _Call(nn.Module):
    """A model whose features come from something other than its plain call."""

    def __init__(self, model: nn.Module, call: Callable[[Any, Tensor], Tensor]) -> None:
        super().__init__()
        self.model, self._call = model, call

    def forward(self, images: Tensor) -> Tensor:
        return self._call(self.model, images)


def check_architecture(backbone: Backbone) -> None:
    name = backbone.architecture
    if ":" in name or not timm.is_model(name):
        nearest = did_you_mean(name, timm.list_models(f"{name[:3]}*")[:200] or ["resnet18"])
        raise InputError(f"Backbone {backbone.name!r}: timm has no model {name!r}. {nearest}")


def _timm(backbone: Backbone, store: Store) -> nn.Module:
    check_architecture(backbone)
    name = backbone.architecture
    default = timm.get_pretrained_cfg(name)
    fixed = (
        default is not None
        and default.fixed_input_size
        and default.input_size[-1] != backbone.input_size
    )
    options: dict[str, Any] = {"img_size": backbone.input_size} if fixed else {}
    model: Any = timm.create_model(name, in_chans=len(backbone.bands), num_classes=0, **options)
    state = read_state(backbone, store)

    def layers(role: str) -> list[str]:
        names = model.pretrained_cfg.get(role) or []
        return [names] if isinstance(names, str) else list(names)

    for key in (f"{layer}.weight" for layer in layers("first_conv") if backbone.rgb_weights):
        if key in state and state[key].shape[1] == 3:
            state[key] = adapt_input_conv(len(backbone.bands), state[key])
    load_strictly(model, state, backbone, head=layers("classifier"))
    if backbone.pooling == "model":
        return cast(nn.Module, model)

    def unpooled(model: Any, images: Tensor) -> Tensor:
        features: Tensor = model.forward_features(images)
        if getattr(model, "output_fmt", "") == "NHWC":
            return features.permute(0, 3, 1, 2)
        # `patch-mean` drops one token, and the register tokens must go too.
        leading = getattr(model, "num_prefix_tokens", 0)
        if features.ndim == 3 and backbone.pooling != "mean" and not leading:
            raise InputError(f"Backbone {backbone.name!r} has no class token. Set `pooling: mean`.")
        return (
            features[:, leading - 1 :]
            if features.ndim == 3 and backbone.pooling == "patch-mean"
            else features
        )

    return _Call(model, unpooled)


def _dofa(backbone: Backbone, store: Store) -> nn.Module:
    import torchgeo.models

    model = getattr(torchgeo.models, backbone.architecture)(num_classes=0)
    # Pretraining had no final norm for pooled tokens, so torchgeo starts it as the identity scale.
    load_strictly(
        model, read_state(backbone, store), backbone, head=["head"], optional=("fc_norm.",)
    )
    wavelengths = [MICROMETRES[band] for band in backbone.bands]
    return _Call(model, lambda model, images: model.forward_features(images, wavelengths))


def _satlas(backbone: Backbone, store: Store) -> nn.Module:
    from torchvision.models import swin_v2_b

    model = swin_v2_b()
    model.features[0][0] = nn.Conv2d(SATLAS_BANDS, model.features[0][0].out_channels, 4, 4)
    model.head = nn.Identity()
    load_strictly(model, read_state(backbone, store), backbone, head=["head"])
    # Level-2 has no bands 8 to 11, which the authors left at zero.
    padding = (0, 0, 0, 0, 0, SATLAS_BANDS - len(backbone.bands))
    return _Call(model, lambda model, images: model(nn.functional.pad(images, padding)))


def _prithvi(backbone: Backbone, store: Store) -> nn.Module:
    try:
        from terratorch.models.backbones import prithvi_vit
    except ImportError:
        raise InputError(
            f"Backbone {backbone.name!r} needs terratorch: pip install '.[prithvi]'."
        ) from None

    model = getattr(prithvi_vit, backbone.architecture)(pretrained=False, num_frames=1)
    state = {
        key.removeprefix("encoder."): value
        for key, value in read_state(backbone, store).items()
        if not key.startswith(("decoder", "mask_token"))
    }
    # The position embedding is a fixed function of the number of frames.
    load_strictly(model, state | {"pos_embed": model.pos_embed}, backbone)
    return _Call(model, lambda model, images: model.forward_features(images)[-1])


def _factory(backbone: Backbone, store: Store) -> nn.Module:
    with current_imports():
        model = _call_factory(backbone, store)
    if backbone.weights:
        load_strictly(model, read_state(backbone, store), backbone)
    return model


def _call_factory(backbone: Backbone, store: Store) -> nn.Module:
    path, _, function = backbone.architecture.rpartition(":")
    try:
        if backbone.code_object:
            module = _import_source(
                objects.load(store, backbone.code_object), f"factory_{backbone.code_sha256}"
            )
        else:
            module = importlib.import_module(path)
            if files.file_digest(Path(module.__file__ or "")) != backbone.code_sha256:
                raise InputError(
                    f"Backbone {backbone.name!r}: {path} is not the code that was planned. Stage or"
                    " run again."
                )
        factory: Any = reduce(getattr, function.split("."), module)
    except (ImportError, AttributeError, SyntaxError) as error:
        raise InputError(f"Backbone {backbone.name!r}: cannot load its factory: {error}.") from None
    model = factory()
    if not isinstance(model, nn.Module):
        raise InputError(
            f"Backbone {backbone.name!r}: the factory gave a {type(model).__name__}, not a"
            " torch.nn.Module."
        )
    return model


def _import_source(source: memoryview, name: str) -> Any:
    with temporary_folder() as folder:
        path = Path(folder, f"{name}.py")
        path.write_bytes(source)
        spec: Any = spec_from_file_location(name, path)
        module = sys.modules[name] = module_from_spec(spec)
        spec.loader.exec_module(module)
    return module
