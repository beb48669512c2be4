"""The Python API."""

import io
from collections.abc import Mapping, Sequence
from datetime import date
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import pandas as pd

from landsat_bench.config.file import load_config, parse_config, validate
from landsat_bench.config.schema import BackboneConfig, Config
from landsat_bench.domain.backbones import Backbone, Pooling
from landsat_bench.domain.editions import parse_as_of
from landsat_bench.errors import InputError
from landsat_bench.formats.embeddings import find_embeddings, load_features
from landsat_bench.formats.results import Run, latest_run
from landsat_bench.pipeline import run_job
from landsat_bench.prepare.backbones import check_inputs, declared
from landsat_bench.readers.lookup import find_dataset, native_chips, with_chips
from landsat_bench.storage.objects import open_store
from landsat_bench.storage.store import Store

Location = str | PathLike[str]


def run(
    config: Location | Mapping[str, Any],
    *,
    out: Location | None = None,
    as_of: date | str | None = None,
) -> pd.DataFrame:
    """Run the whole job for a config file, or a dict of the same keys. Returns results.csv."""
    finished = run_job(_config(config), parse_as_of(as_of), Path(out) if out else None)
    finished.raise_for_holes()
    return _results(finished.store, finished.run)


def evaluate(
    model: Any,
    dataset: str | Mapping[str, Any],
    *,
    scaling: str | Mapping[str, Any],
    name: str = "model",
    bands: Sequence[str] | None = None,
    input_size: int | None = None,
    pooling: Pooling | None = None,
    config: Location | Mapping[str, Any] | None = None,
    out: Location | None = None,
    as_of: date | str | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Score a `torch.nn.Module` on one dataset, beside the no-image baselines.

    `dataset` is a config's dataset entry, or the name of one in `config`. `options` are config
    keys, such as `store` or `backbones`. The model itself is left as it is.
    """
    from landsat_bench.embed.in_memory import freeze

    fields: dict[str, Any] = (
        _config(config).model_dump() if config else {"store": "store", "datasets": []}
    )
    entry = next((known for known in fields["datasets"] if known["name"] == dataset), dataset)
    settled = _config(fields | {"datasets": [entry], "backbones": []} | options)
    described = {
        "name": name,
        "scaling": scaling,
        "bands": bands,
        "input_size": input_size,
        "pooling": pooling,
    }
    backbone = Backbone(
        family="object",
        **declared(validate(BackboneConfig, described | {"factory": "in:memory"}, "evaluate")),
    )
    if any(other.name == name for other in settled.backbones):
        raise InputError(f"`backbones` also has a {name!r}. Give the model another `name`.")
    check_inputs(backbone, settled)
    finished = run_job(
        settled, parse_as_of(as_of), Path(out) if out else None, in_memory=freeze(model, backbone)
    )
    finished.raise_for_holes()
    return _results(finished.store, finished.run)


def load_results(store: Location, *, edition: str | None = None) -> pd.DataFrame:
    """results.csv of the latest run, or of an edition's latest."""
    opened = open_store(fspath(store))
    return _results(opened, latest_run(opened, edition))


def load_chips(
    store: Location, dataset: str, *, split: str | None = None, edition: str = "paper"
) -> pd.DataFrame:
    """By sample id: labels, provenance, and `pixels`, a uint16 array of bands x height x width."""
    opened = open_store(fspath(store))
    manifest = find_dataset(opened, dataset, edition).manifest
    table = with_chips(manifest.read(opened), split)
    pixels = {row: chip.copy() for row, chip in native_chips(opened, manifest, table)}
    classes = manifest.labelling.classes
    return (
        table.assign(
            labels=table["labels"].map(lambda labels: [classes[label] for label in labels]),
            pixels=pd.Series(pixels, dtype=object),
        )
        .drop(columns=["block", "row"])
        .set_index("id")
    )


def load_embeddings(
    store: Location,
    dataset: str,
    backbone: str,
    *,
    split: str | None = None,
    edition: str = "paper",
) -> pd.DataFrame:
    """By sample id, one float32 column for each feature, before any standardising."""
    opened = open_store(fspath(store))
    found = find_dataset(opened, dataset, edition, backbone)
    wanted = [known for known in found.plan.backbones if known.name == backbone]
    [embeddings] = find_embeddings(found.manifests, found.plan, found.dataset, wanted)
    if not (names := embeddings.names(found.manifest)):
        raise InputError(f"{backbone!r} has not finished embedding {dataset!r}. Run the job again.")
    ids = with_chips(found.manifest.read(opened, ["id", "status", "split"]), split)["id"]
    return pd.DataFrame(load_features(opened, names, ids)[0], index=pd.Index(ids), copy=False)


def _config(config: Location | Mapping[str, Any]) -> Config:
    return (
        parse_config(_plain(config), "config", ".")
        if isinstance(config, Mapping)
        else load_config(fspath(config))
    )


def _plain(value: Any) -> Any:
    """Paths as text, at any depth."""
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return fspath(value) if isinstance(value, PathLike) else value


def _results(store: Store, finished: Run) -> pd.DataFrame:
    return pd.read_parquet(io.BytesIO(finished.read(store, "results.parquet")))
