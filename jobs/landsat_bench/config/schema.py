"""The typed configuration. docs/config.md describes every key."""

import copy
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from difflib import get_close_matches
from typing import Annotated, Any, Self

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from landsat_bench.config.dataset import DATASET_LOCATIONS, PAPER_CHIP_SIZES, DatasetConfig
from landsat_bench.config.section import Name, Section
from landsat_bench.domain.backbones import (
    BASELINES,
    BUILT_IN,
    PAPER_BACKBONES,
    SCALINGS,
    Pooling,
    Precision,
    Scaling,
)
from landsat_bench.domain.bands import ALL_BANDS, SR_BANDS
from landsat_bench.domain.editions import Edition
from landsat_bench.domain.protocols import USUAL_DRAWS, Probe, Protocol, Solver
from landsat_bench.domain.rules import Rules
from landsat_bench.domain.tasks import METRICS
from landsat_bench.errors import did_you_mean
from landsat_bench.storage.network import redact

Share = Annotated[float, Field(ge=0, le=1)]

PLANETARY_CONTAINER = "https://landsateuwest.blob.core.windows.net/landsat-c2/"
CATALOGS: dict[str, dict[str, Any]] = {
    "planetary-computer": {
        "url": "https://planetarycomputer.microsoft.com/api/stac/v1",
        "page_size": 250,
    },
    "usgs": {"url": "https://landsatlook.usgs.gov/stac-server", "collection": "landsat-c2l2-sr"},
    "earth-search": {"url": "https://earth-search.aws.element84.com/v1"},
}


class CatalogConfig(Section):
    url: str
    collection: str = "landsat-c2-l2"
    page_size: PositiveInt = 100
    searches_per_second: PositiveFloat = 4
    reads_per_second: PositiveFloat = 4000
    # The Planetary Computer's token goes to addresses below this one, and to no other.
    signed_prefix: str = Field(default=PLANETARY_CONTAINER, pattern=r"^https?://[^/]+/.+/$")

    @classmethod
    def _from_word(cls, word: str) -> dict[str, Any]:
        by_url = {known["url"]: known for known in CATALOGS.values()}
        return CATALOGS.get(word) or by_url.get(word.rstrip("/")) or {"url": word}

    @model_validator(mode="after")
    def _usable(self) -> Self:
        if redact(self.url) != self.url:
            raise ValueError(
                "a catalogue's address is stored, so it may hold no query or password."
            )
        if not self.is_static and not self.url.startswith(("http://", "https://")):
            raise ValueError(
                f"{self.url!r} is no STAC API, .json or .parquet file, or folder on this machine."
            )
        if re.fullmatch(r"[\w -]+", self.url) and get_close_matches(
            self.url.lower(), CATALOGS, cutoff=0.7
        ):
            raise ValueError(
                f"{self.url!r} is no known name. {did_you_mean(self.url.lower(), CATALOGS)} For a folder,"
                f" write ./{self.url}."
            )
        return self

    @property
    def is_static(self) -> bool:
        """Whether it is files, and no API."""
        suffixes = (".json", ".geojson", ".parquet", ".geoparquet")
        return "://" not in self.url or self.url.lower().endswith(suffixes)

    @property
    def api(self) -> tuple[str, str] | None:
        return None if self.is_static else (self.url, self.collection)

    @property
    def requester_pays(self) -> bool:
        return self.public_name in ("usgs", "earth-search")

    @property
    def public_name(self) -> str | None:
        return next(
            (name for name, known in CATALOGS.items() if known["url"] == self.url.rstrip("/")), None
        )


class ScalingConfig(Scaling):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    std: list[PositiveFloat]


class BackboneConfig(Section):
    name: Name
    base: str | None = None
    timm: str | None = None
    torchgeo: str | None = None
    factory: str | None = Field(default=None, pattern=r"^.+:[\w.]+$")
    weights: str | None = None
    sha256: str | None = Field(default=None, pattern=r"^[0-9a-fA-F]{64}$")
    bands: tuple[str, ...] | None = Field(default=None, min_length=1)
    scaling: str | ScalingConfig | None = None
    input_size: int | None = Field(default=None, ge=1, le=2048)
    pooling: Pooling | None = None
    rgb_weights: bool | None = None
    prefix: str | None = None
    ignore_keys: tuple[str, ...] | None = None
    version: str | None = None
    code_sha256: str | None = None

    @property
    def built_in(self) -> str | None:
        return None if self.timm or self.torchgeo or self.factory else self.base or self.name

    @model_validator(mode="after")
    def _fully_declared(self) -> Self:
        if sum(map(bool, (self.base, self.timm, self.torchgeo, self.factory))) > 1:
            raise ValueError("give only one of `base`, `timm`, `torchgeo` and `factory`.")
        if self.name in BASELINES or (self.name in BUILT_IN and self.built_in != self.name):
            raise ValueError(f"the name {self.name!r} belongs to a built-in row. Choose another.")
        if self.built_in is not None and self.built_in not in BUILT_IN:
            raise ValueError(
                f"unknown backbone {self.built_in!r}. {did_you_mean(self.built_in, BUILT_IN)} "
                "A model of your own needs `timm`, `torchgeo`, `factory` or `base`."
            )
        if (self.timm or self.factory) and self.scaling is None:
            raise ValueError(
                f"{self.name!r} needs `scaling`, the input scaling that it was trained with: "
                f"{', '.join(SCALINGS)}, or {{mean: [...], std: [...]}}."
            )
        if self.timm and not self.weights:
            raise ValueError(
                f"{self.name!r} needs `weights`: a file, a URL or hf://owner/repository/file."
            )
        if isinstance(self.scaling, str) and self.scaling not in SCALINGS:
            raise ValueError(
                f"unknown scaling {self.scaling!r}. {did_you_mean(self.scaling, SCALINGS)}"
            )
        for band in self.bands or ():
            if band not in ALL_BANDS:
                raise ValueError(f"unknown band {band!r}. Choose from: {', '.join(ALL_BANDS)}.")
        return self


def _listed(value: Any) -> Any:
    return [word.strip() for word in value.split(",")] if isinstance(value, str) else value


Listed = BeforeValidator(_listed)


def _refuse_repeats(key: str, names: Iterable[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise ValueError(f"`{key}` lists {name!r} twice. Remove or rename one.")


class Evaluation(Section):
    """How features become scores."""

    protocol: Protocol = "paper"
    probes: Annotated[list[Probe], Listed] = Field(default=["knn", "linear"], min_length=1)
    solver: Solver = "newton"
    seed: int = Field(default=0, ge=0, le=2**32 - 1)
    bootstrap: int = Field(default=USUAL_DRAWS, ge=0, le=100_000)
    metric: str | None = None

    @model_validator(mode="after")
    def _known_choices(self) -> Self:
        _refuse_repeats("probes", self.probes)
        if self.metric is not None and self.metric not in METRICS:
            raise ValueError(f"unknown metric {self.metric!r}. Choose from: {', '.join(METRICS)}.")
        return self


class Config(Evaluation):
    store: str = Field(min_length=1)
    catalog: CatalogConfig = CatalogConfig.model_validate("planetary-computer")
    edition: Edition = "paper"
    max_missing: Share = 0.01
    max_chip_cloud: Share | None = None
    thermal: bool = False
    datasets: Annotated[list[DatasetConfig], Listed] = Field(
        default=[DatasetConfig(name=name) for name in PAPER_CHIP_SIZES], min_length=1
    )
    backbones: Annotated[list[BackboneConfig], Listed] = Field(
        default=[BackboneConfig(name=name) for name in PAPER_BACKBONES]
    )
    label_efficiency: bool = False
    label_seeds: int = Field(default=3, ge=1, le=100)
    precision: Precision = "auto"
    device: str = Field(default="auto", pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$")
    batch_size: PositiveInt | None = None
    compile: bool = False

    @property
    def bands(self) -> tuple[str, ...]:
        return ALL_BANDS if self.thermal else SR_BANDS

    def rules(self, edition: Edition, chip_size: int | None) -> Rules:
        return Rules(
            edition=edition,
            bands=self.bands,
            chip_size=chip_size,
            max_chip_cloud=self.max_chip_cloud,
        )

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        _refuse_repeats("datasets", [dataset.name for dataset in self.datasets])
        _refuse_repeats("backbones", [backbone.name for backbone in self.backbones])
        if any(dataset.published for dataset in self.datasets) and (
            self.edition != "paper" or self.max_chip_cloud is not None
        ):
            raise ValueError(
                "published chips are fixed: they allow no other `edition` and no `max_chip_cloud`."
            )
        return self

    def with_locations(self, change: Callable[[str], str]) -> Self:
        return self.model_validate(change_locations(self.model_dump(), change))


def change_locations(config: Mapping[str, Any], change: Callable[[str], str]) -> dict[str, Any]:
    """A copy of a config's fields, with `change` applied to every path and URL."""
    fields = copy.deepcopy(dict(config))
    places = [(fields, "store")]
    if CatalogConfig.model_construct(**fields["catalog"]).is_static:
        places.append((fields["catalog"], "url"))
    places += [
        (entry, key) for entry in fields["datasets"] for key in DATASET_LOCATIONS if key in entry
    ]
    places += [(entry, "weights") for entry in fields["backbones"]]
    for section, key in places:
        section[key] = section[key] and change(section[key])
    for entry in fields["backbones"]:
        module, _, function = (entry["factory"] or "").rpartition(":")
        if module.endswith(".py"):
            entry["factory"] = f"{change(module)}:{function}"
    return fields
