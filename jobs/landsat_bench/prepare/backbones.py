"""From a config's backbones to full definitions, with their weights in the store."""

import hashlib
import re
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from landsat_bench.config.schema import BackboneConfig, Config
from landsat_bench.domain.backbones import (
    BUILT_IN,
    PRETRAINING_SCALINGS,
    SCALINGS,
    Backbone,
    Scaling,
)
from landsat_bench.domain.bands import SR_BANDS
from landsat_bench.errors import BenchError, InputError, ServiceError
from landsat_bench.progress import log
from landsat_bench.storage import files, objects
from landsat_bench.storage.keys import digest_of, make_key
from landsat_bench.storage.network import redact
from landsat_bench.storage.store import Store

BUILT_IN_WEIGHTS = {backbone.weights for backbone in BUILT_IN.values()}
SSL4EO_ENUMS = {"ResNet18": "resnet18", "ResNet50": "resnet50", "ViTSmall16": "vit-s16"}
TORCHGEO_NAMES = {
    **{
        f"{enum}_Weights.LANDSAT_OLI_SR_{method.upper()}": f"{short}-{method}"
        for enum, short in SSL4EO_ENUMS.items()
        for method in ("moco", "simclr")
    },
    "DOFABase16_Weights.DOFA_MAE": "dofa-b",
    "DOFALarge16_Weights.DOFA_MAE": "dofa-l",
    "Swin_V2_B_Weights.LANDSAT_SI_SATLAS": "satlas-swin-v2-b",
}


def define(entry: BackboneConfig, config: Config) -> Backbone:
    """Settle every default, and check all that can be checked without a download."""
    entry = without_torchgeo(entry)
    fields: dict[str, Any] = {}
    if entry.built_in:
        fields = dict(BUILT_IN[entry.built_in])
        if config.protocol == "tuned":
            fields["scaling"] = PRETRAINING_SCALINGS.get(entry.built_in, fields["scaling"])
        if entry.weights:
            # A checkpoint of one's own has the model's bands, unless it says otherwise.
            fields |= {
                "weights_sha256": None,
                "rgb_weights": fields["rgb_weights"] and not entry.base,
            }
    elif entry.timm:
        fields = {"family": "timm", "architecture": entry.timm}
    elif entry.factory:
        fields = {"family": "factory", "architecture": entry.factory}
    fields |= declared(entry)
    if fields["family"] == "zonal":
        if fields.keys() & (declared(entry).keys() - {"name", "bands"}):
            raise InputError(
                f"Backbone {entry.name!r}: zonal stats read raw numbers, and take only `bands`."
            )
        fields["bands"] = entry.bands or config.bands
    backbone = Backbone(**fields)
    check_inputs(backbone, config)
    if backbone.sha256 and not backbone.weights:
        raise InputError(f"Backbone {entry.name!r} has a `sha256` but no `weights`. Drop the key.")
    if backbone.family == "factory":
        backbone = backbone.model_copy(update={"code_sha256": _code_digest(backbone)})
    if backbone.weights and files.is_local(backbone.weights):
        with files.local_copy(backbone.weights) as path:
            if not path.is_file():
                raise InputError(
                    f"Backbone {entry.name!r}: {path} is a folder. Name the weights file in it."
                )
        if backbone.sha256:
            _check_digest(backbone, files.file_digest(path))
    return backbone


def declared(entry: BackboneConfig) -> dict[str, Any]:
    fields = {
        key: value for key, value in entry if value is not None and key in Backbone.model_fields
    }
    if isinstance(entry.scaling, str):
        fields["scaling"] = SCALINGS[entry.scaling]
    elif entry.scaling:
        fields["scaling"] = Scaling(**dict(entry.scaling))
    return fields


def check_inputs(backbone: Backbone, config: Config) -> None:
    if absent := [band for band in backbone.bands if band not in config.bands]:
        raise InputError(
            f"Backbone {backbone.name!r} reads {absent[0]}, which is not acquired. Set `thermal: true`."
        )
    if backbone.family == "satlas" and backbone.bands != SR_BANDS:
        raise InputError(
            f"Backbone {backbone.name!r}: Satlas reads exactly {', '.join(SR_BANDS)}. Drop `bands`."
        )
    if (scaling := backbone.scaling) and not {len(scaling.mean), len(scaling.std)} <= {
        1,
        len(backbone.bands),
    }:
        raise InputError(
            f"Backbone {backbone.name!r} has {len(backbone.bands)} bands. Give `mean` and `std` one"
            " value, or one for each."
        )


def without_torchgeo(entry: BackboneConfig) -> BackboneConfig:
    """The same backbone as a built-in or timm one, which no later step needs torchgeo for."""
    if not entry.torchgeo:
        return entry
    if entry.torchgeo in TORCHGEO_NAMES:
        return entry.model_copy(update={"torchgeo": None, "base": TORCHGEO_NAMES[entry.torchgeo]})
    where = f"Backbone {entry.name!r}: {entry.torchgeo}"
    if "_TOA_" in entry.torchgeo:
        raise InputError(
            f"{where} was trained on other bands, at the top of the atmosphere. Use LANDSAT_OLI_SR"
            " weights."
        )
    if find_spec("torchgeo") is None:
        raise InputError(
            f"{where} can only be looked up where torchgeo is installed. Run `landsat-bench stage`"
            " there."
        )
    from torchgeo.models import get_weight

    try:
        weights = get_weight(entry.torchgeo)
    except KeyError, ValueError:
        raise InputError(
            f"{where} is not a torchgeo weights name, such as ResNet18_Weights.LANDSAT_OLI_SR_MOCO."
        ) from None
    if not re.match("ResNet|ViT", entry.torchgeo):
        raise InputError(f"{where} is not a timm model. Build it in a `factory`.")
    trained_on = weights.meta.get("bands") or weights.meta["in_chans"]
    if entry.scaling is None or len(entry.bands or ()) != weights.meta["in_chans"]:
        raise InputError(
            f"{where} was trained on other bands ({trained_on}). Declare the matching Landsat"
            " `bands`, and a `scaling`."
        )
    source = re.sub(
        r"https://(?:hf|huggingface)\.co/([^/]+/[^/]+)/resolve/", r"hf://\1@", weights.url
    )
    return entry.model_copy(
        update={"torchgeo": None, "timm": weights.meta["model"], "weights": entry.weights or source}
    )


def _code_digest(backbone: Backbone) -> str:
    module = backbone.architecture.rpartition(":")[0]
    if module.endswith(".py"):
        with files.local_copy(module) as path:
            return files.file_digest(path)
    try:
        spec = find_spec(module)
    except ImportError:
        spec = None
    if spec and spec.origin:
        return hashlib.sha256(Path(spec.origin).read_bytes()).hexdigest()
    if backbone.code_sha256:
        return backbone.code_sha256
    raise InputError(
        f"Backbone {backbone.name!r}: cannot import {module!r}. Install it, or write `factory:"
        " ./file.py:function`. For a cluster, run `landsat-bench stage` where it is installed."
    )


def fetch(backbone: Backbone, store: Store, *, dry: bool = False) -> Backbone:
    """Put the weights and a factory's file in the store. A dry fetch only looks for them there."""
    update: dict[str, Any] = {}
    module, _, function = backbone.architecture.rpartition(":")
    if module.endswith(".py"):
        update = {
            "code_object": _stored(store, "code", module, None, dry=dry),
            "architecture": f":{function}",
        }
    if source := backbone.weights:
        update["weights"] = redact(source)
        try:
            update["weights_object"] = _stored(
                store, "weights", source, backbone.weights_sha256, dry=dry
            )
        except BenchError as error:
            if source not in BUILT_IN_WEIGHTS and not isinstance(error, ServiceError):
                raise
            log.error("%s has no weights, so its row will be empty: %s", backbone.name, error)
            update |= {"unavailable": str(error), "is_refused": isinstance(error, InputError)}
    if stored := update.get("weights_object"):
        _check_digest(backbone, digest_of(stored))
    return backbone.model_copy(update=update)


def _check_digest(backbone: Backbone, digest: str) -> None:
    if backbone.sha256 and digest != backbone.sha256.lower():
        raise InputError(
            f"Backbone {backbone.name!r}: {redact(backbone.weights or '')} has SHA-256 {digest}, and"
            f" `sha256` asks for {backbone.sha256}. Get the right file or, if this one is meant,"
            " change `sha256`."
        )


def held_copy(store: Store, folder: str, source: str) -> str | None:
    """Only a pinned download is known by its address: any other may have been replaced."""
    return objects.index(store, folder).get(make_key(source)) if _is_pinned(source) else None


def _is_pinned(source: str) -> bool:
    return bool(
        source in BUILT_IN_WEIGHTS
        or files.STAGED.search(source)
        or re.match(r"hf://.*@[0-9a-f]{40}/", source)
    )


def _stored(store: Store, folder: str, source: str, sha256: str | None, *, dry: bool) -> str | None:
    if name := held_copy(store, folder, source):
        return name
    if dry and not files.is_local(source):
        return None
    with files.local_copy(source) as path:
        digest = files.file_digest(path)
        if sha256 and digest != sha256:
            raise ServiceError(f"{source} arrived with SHA-256 {digest}, and not {sha256}.")
        key, held = make_key(source if _is_pinned(source) else digest), objects.index(store, folder)
        if key in held or dry:
            return held.get(key)
        return objects.save(store, folder, key, "py" if folder == "code" else "bin", path)
