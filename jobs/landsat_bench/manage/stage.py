"""`stage`: a config and the local files that it names, copied to where pods can read them."""

import os
import re
from pathlib import Path

import yaml

from landsat_bench.catalogs import open_listing
from landsat_bench.catalogs.listing import Listing
from landsat_bench.config.dataset import DatasetConfig
from landsat_bench.config.schema import BackboneConfig, CatalogConfig, Config
from landsat_bench.errors import InputError
from landsat_bench.prepare import backbones, sources
from landsat_bench.prepare.own.table_file import TableFile
from landsat_bench.prepare.sample_source import is_staged_table, stage_table
from landsat_bench.prepare.tables import stored_samples
from landsat_bench.storage import files, objects
from landsat_bench.storage.keys import sha256
from landsat_bench.storage.network import redact
from landsat_bench.storage.store import Store


def stage(config: Config) -> str:
    """Return the URI of a config that names nothing on this machine."""
    entries = [_portable_backbone(entry, config) for entry in config.backbones]
    catalog, listing = config.catalog, _local_listing(config.catalog)
    store = objects.open_store(config.store, create=True)
    datasets = [_portable_dataset(store, dataset, config) for dataset in config.datasets]
    if listing and listing.as_one_file:
        items = listing.as_one_file()
        url = _put(store, sha256(items), "items.json", items)
        catalog = catalog.model_copy(update={"url": url})

    def copy(location: str) -> str:
        # A signed URL may not be stored, so its file is.
        if (
            location.startswith(f"{store.uri}/")
            or location == config.store
            or (not files.is_local(location) and redact(location) == location)
        ):
            return location
        with files.local_copy(location) as path:
            if path.is_dir():
                raise InputError(
                    f"{location} is a folder, and only files can be staged. Name the archive."
                )
            return _put(store, files.file_digest(path), path.name, path)

    portable = {"catalog": catalog, "datasets": datasets, "backbones": entries}
    staged = config.model_copy(update=portable).with_locations(copy)
    text = yaml.safe_dump(
        staged.model_dump(mode="json", exclude_none=True), sort_keys=False
    ).encode()
    return _put(store, sha256(text), "bench.yaml", text)


def _put(store: Store, digest: str, file_name: str, content: Path | bytes) -> str:
    name = f"staged/{digest}/{re.sub('[^A-Za-z0-9_.-]', '_', file_name)}"
    store.put(name, content)
    return f"{store.uri}/{name}"


def _portable_backbone(entry: BackboneConfig, config: Config) -> BackboneConfig:
    """The prepare image has neither torchgeo nor a factory's package, so both are looked up here."""
    entry = backbones.without_torchgeo(entry)
    return entry.model_copy(update={"code_sha256": backbones.define(entry, config).code_sha256})


def _portable_dataset(store: Store, dataset: DatasetConfig, config: Config) -> DatasetConfig:
    if dataset.is_own:
        return _portable_own(store, dataset, config)
    if not any(place and files.is_local(place) for place in (dataset.source, dataset.splits)):
        return dataset
    if dataset.published:
        raise InputError(
            f"Dataset {dataset.name!r}: a published archive cannot be staged. "
            "Upload it and its split lists, and give their addresses as `source` and `splits`."
        )
    return dataset.model_copy(
        update={"source": f"{store.uri}/{sources.stored_table(store, dataset)}", "splits": None}
    )


def _portable_own(store: Store, dataset: DatasetConfig, config: Config) -> DatasetConfig:
    """A table in one file is copied. A map may be huge or in many files, so its labels are stored."""
    places = {key: place for key in ("samples", "labels_from") if (place := getattr(dataset, key))}
    table = TableFile(Path(dataset.samples or ""), dataset.name)
    has_parts = os.path.isfile(table.path) and len(table.parts) > 1
    if (dataset.labels_from or has_parts) and not all(map(is_staged_table, places.values())):
        dataset = dataset.model_copy(
            update=dict.fromkeys(places, stage_table(store, dataset, config))
        )
    stored_samples(store, dataset, config)  # A mistake is cheaper to hear of here than from a pod.
    return dataset


def _local_listing(catalog: CatalogConfig) -> Listing | None:
    """The scenes of a catalogue on this machine, whose images pods must be able to reach."""
    if not files.is_local(catalog.url):
        return None
    listing = open_listing(catalog.url)
    for href in (href for scene in listing.scenes for href in scene.hrefs.values()):
        if not href.startswith(("http://", "https://", "s3://")) or redact(href) != href:
            raise InputError(
                f"{catalog.url} names {redact(href)}, which is local or signed. Pods need plain"
                " http(s):// or s3:// hrefs."
            )
    return listing
