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
from landsat_bench.formats.manifest import STORAGE_COLUMNS
from landsat_bench.formats.run import Run
from landsat_bench.pipeline import run_job
from landsat_bench.prepare.backbones import check_inputs, declared
from landsat_bench.readers.chips import native_chips, with_chips
from landsat_bench.readers.embeddings import load_features
from landsat_bench.readers.runs import find_dataset, find_embedded, find_results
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
        _config(config).model_dump(exclude_none=True)
        if config
        else {"store": "store", "datasets": []}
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


def load_results(
    store: Location, *, edition: str | None = None, run: str | None = None
) -> pd.DataFrame:
    """results.csv of the latest finished run, of an edition's latest, or of the run that is named."""
    opened = open_store(fspath(store))
    return _results(opened, find_results(opened, edition, run))


def load_chips(
    store: Location,
    dataset: str,
    *,
    split: str | None = None,
    edition: str | None = None,
    run: str | None = None,
) -> pd.DataFrame:
    """By sample id: labels, provenance, and `pixels`, a uint16 array of bands x height x width."""
    opened = open_store(fspath(store))
    manifest = find_dataset(opened, dataset, edition, run)[1].load_manifest(opened)
    table = with_chips(manifest.read(opened), split)
    pixels = {row: chip.copy() for row, chip in native_chips(opened, manifest, table)}
    classes = manifest.labelling.classes
    if "crs" in table and table["crs"].isna().all():  # Nearly every scene has an EPSG code.
        del table["crs"]
    return (
        table.assign(
            labels=table["labels"].map(lambda labels: [classes[label] for label in labels]),
            pixels=pd.Series(pixels, dtype=object),
        )
        .drop(columns=STORAGE_COLUMNS, errors="ignore")
        .set_index("id")
    )


def load_embeddings(
    store: Location,
    dataset: str,
    backbone: str,
    *,
    split: str | None = None,
    edition: str | None = None,
    run: str | None = None,
) -> pd.DataFrame:
    """By sample id, one float32 column for each feature, before any standardising."""
    opened = open_store(fspath(store))
    found = find_embedded(opened, dataset, backbone, edition, run)
    table = found.load_manifest(opened).read(opened, ["id", "status", "split", "content"])
    table = with_chips(table, split)
    names = found.embedding_objects(opened, backbone)
    features = load_features(opened, names, table["content"].to_numpy())[0]
    return pd.DataFrame(features, index=pd.Index(table["id"]), copy=False)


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
