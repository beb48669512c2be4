"""What defines a backbone, and the built-in ones."""

from typing import Any, Literal

from landsat_bench.domain.bands import REFLECTANCE_GAIN, REFLECTANCE_OFFSET, SR_BANDS
from landsat_bench.errors import BenchError, InputError, ServiceError
from landsat_bench.storage.keys import Record

Family = Literal["zonal", "timm", "dofa", "satlas", "prithvi", "factory", "object"]
Pooling = Literal["model", "cls", "mean", "patch-mean"]
Precision = Literal["auto", "float32", "float16", "bfloat16"]


class Scaling(Record):
    """(DN - mean) / std, then clipped. One value stands for every band."""

    mean: list[float]
    std: list[float]
    clip: tuple[float, float] | None = None


# None stands for the train split's own statistics.
SCALINGS: dict[str, Scaling | None] = {
    "z-score": None,
    "ssl4eo": Scaling(mean=[7272.727], std=[10909.091]),
    "ssl4eo-clipped": Scaling(mean=[7272.727], std=[10909.091], clip=(0, 1)),
    "reflectance": Scaling(
        mean=[-REFLECTANCE_OFFSET / REFLECTANCE_GAIN], std=[1 / REFLECTANCE_GAIN]
    ),
    "none": Scaling(mean=[0], std=[1]),
}
FETCH_FAULT = ("unavailable", "is_refused")


def scaling_name(scaling: Scaling | None) -> str:
    return next((name for name, known in SCALINGS.items() if known == scaling), "custom")


class Backbone(Record):
    """A model and its preprocessing, with nothing left to defaults."""

    name: str
    family: Family
    architecture: str = ""
    bands: tuple[str, ...] = SR_BANDS
    scaling: Scaling | None = None
    input_size: int = 224
    pooling: Pooling = "model"
    rgb_weights: bool = False
    prefix: str = ""
    ignore_keys: tuple[str, ...] = ()
    version: str = ""
    # Where the weights and the factory's code come from, and their copies in the store.
    weights: str | None = None
    weights_sha256: str | None = None
    # What the config demands of them. `weights_sha256` is what a built-in's download must have.
    sha256: str | None = None
    weights_object: str | None = None
    code_object: str | None = None
    code_sha256: str | None = None
    # Why the weights could not be fetched, and whether that will last. The table then has a hole.
    unavailable: str | None = None
    is_refused: bool = False
    # Whether it reads large chips themselves, because their copy has fewer pixels than its input.
    reads_native: bool = False

    @property
    def needs_statistics(self) -> bool:
        return self.family != "zonal" and self.scaling is None

    @property
    def fetch_error(self) -> BenchError | None:
        if self.unavailable is None:
            return None
        return (InputError if self.is_refused else ServiceError)(self.unavailable)

    @property
    def is_published(self) -> bool:
        """Whether this is a row of the paper's Table 2, unchanged."""
        fetched = {"weights_object", "sha256", *FETCH_FAULT}
        return self.name in PAPER_BACKBONES and (
            self.model_dump(exclude=fetched) == BUILT_IN[self.name].model_dump(exclude=fetched)
        )


_SSL4EO = "hf://torchgeo/ssl4eo_landsat@1c88bb51b6e17a21dde5230738fa38b74bd74f76"
_DOFA = "hf://torchgeo/dofa@b8db318b64a90b9e085ec04ba8851233c5893666"
_SATLAS = "hf://torchgeo/satlas@081d6607431bf36bdb59c223777cbb267131b8f2"
_PRITHVI = "hf://ibm-nasa-geospatial/Prithvi-EO"


def _paper_rows(
    short: str, tag: str, revision: str, sha256: str, moco: str, simclr: str
) -> list[Backbone]:
    common: dict[str, Any] = {"family": "timm", "architecture": tag.partition(".")[0]}
    imagenet = Backbone(
        name=f"{short}-imagenet",
        weights=f"hf://timm/{tag}@{revision}/model.safetensors",
        weights_sha256=sha256,
        rgb_weights=True,
        **common,
    )
    return [imagenet] + [
        Backbone(
            name=f"{short}-{method}",
            weights=f"{_SSL4EO}/{short.replace('-', '')}_landsat_oli_sr_{method}-{suffix}.pth",
            scaling=SCALINGS["ssl4eo"],
            **common,
        )
        for method, suffix in (("moco", moco), ("simclr", simclr))
    ]


def _prithvi(name: str, architecture: str, model: str, revision: str) -> Backbone:
    file = f"Prithvi_EO_V{model.replace('.0-', '_')}.pt"
    return Backbone(
        name=name,
        family="prithvi",
        architecture=architecture,
        weights=f"{_PRITHVI}-{model}@{revision}/{file}",
        bands=SR_BANDS[1:],
        pooling="patch-mean",
    )


def _hls(mean: list[int], std: list[int]) -> Scaling:
    """Statistics of reflectance x 10,000, as digital numbers."""
    return Scaling(
        mean=[(value / 1e4 - REFLECTANCE_OFFSET) / REFLECTANCE_GAIN for value in mean],
        std=[value / 1e4 / REFLECTANCE_GAIN for value in std],
    )


_PAPER = [
    Backbone(name="zonal-stats", family="zonal"),
    *_paper_rows(
        "resnet18",
        "resnet18.a1_in1k",
        "491b427b45c94c7fb0e78b5474cc919aff584bbf",
        "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
        "660e82ed",
        "7bced5be",
    ),
    *_paper_rows(
        "resnet50",
        "resnet50.a1_in1k",
        "767268603ca0cb0bfe326fa87277f19c419566ef",
        "773525d5821de224f8f30c33377b7a795d7863e08522698200d3217d3f2a41bb",
        "ff580dad",
        "94f78913",
    ),
    *_paper_rows(
        "vit-s16",
        "vit_small_patch16_224.augreg_in21k_ft_in1k",
        "7e2c55630205e1266030f18370f4c6ed1a514b52",
        "79c03c635cdfd798a364a9d8c4e5c0b7255b975ea2c9616046d4f77ab01435aa",
        "c9b8898d",
        "4e8f6102",
    ),
]
_LEADERBOARD = [
    Backbone(
        name="dofa-b",
        family="dofa",
        architecture="dofa_base_patch16_224",
        weights=f"{_DOFA}/dofa_base_patch16_224-a0275954.pth",
    ),
    Backbone(
        name="dofa-l",
        family="dofa",
        architecture="dofa_large_patch16_224",
        weights=f"{_DOFA}/dofa_large_patch16_224-0ff904d3.pth",
    ),
    Backbone(
        name="satlas-swin-v2-b",
        family="satlas",
        architecture="swin_v2_b",
        weights=f"{_SATLAS}/landsat_swinb_si-4af978f6.pth",
        scaling=Scaling(mean=[4000], std=[16320], clip=(0, 1)),
        input_size=256,
    ),
    _prithvi(
        "prithvi-eo-1-100m",
        "prithvi_eo_v1_100",
        "1.0-100M",
        "f3a9ea7a1723621b0aeceb4de993093704d712c5",
    ),
    _prithvi(
        "prithvi-eo-2-300m",
        "prithvi_eo_v2_300",
        "2.0-300M",
        "9eb1b1102806593963daa333bcc491b1c6f8562f",
    ),
    _prithvi(
        "prithvi-eo-2-600m",
        "prithvi_eo_v2_600",
        "2.0-600M",
        "2a5cf6cedea1c0b31734021e2a5ac90082825414",
    ),
]

BUILT_IN = {backbone.name: backbone for backbone in (*_PAPER, *_LEADERBOARD)}
PAPER_BACKBONES = tuple(backbone.name for backbone in _PAPER)
BASELINES = ("label-prior", "location-only")

_PRITHVI_2 = _hls([1087, 1342, 1433, 2734, 1958, 1363], [2248, 2179, 2178, 1850, 1242, 1049])
# Where a model was pretrained with another scaling than the authors gave it.
PRETRAINING_SCALINGS = {
    **{
        name: SCALINGS["ssl4eo-clipped"] for name in BUILT_IN if name.endswith(("-moco", "-simclr"))
    },
    "prithvi-eo-1-100m": _hls(
        [775, 1081, 1229, 2497, 2204, 1611], [1282, 1270, 1399, 1368, 1292, 1155]
    ),
    "prithvi-eo-2-300m": _PRITHVI_2,
    "prithvi-eo-2-600m": _PRITHVI_2,
}
