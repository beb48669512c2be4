"""A dataset's sample table: made once, and then found in the store."""

import pyarrow as pa

from landsat_bench.config.schema import Config, DatasetConfig
from landsat_bench.domain import identity
from landsat_bench.domain.labels import Labelling
from landsat_bench.formats.samples import labelling_of
from landsat_bench.prepare import sources
from landsat_bench.prepare.splits import arrange, check_splits
from landsat_bench.prepare.user_table import read_samples
from landsat_bench.progress import log
from landsat_bench.storage import files, objects, parquet
from landsat_bench.storage.digests import file_checksum
from landsat_bench.storage.keys import digest_of
from landsat_bench.storage.network import redact
from landsat_bench.storage.store import Store


def stored_samples(store: Store, dataset: DatasetConfig, config: Config) -> tuple[str, Labelling]:
    """The name of the dataset's checked table, and what it says of itself."""
    source = redact(dataset.samples or dataset.source or dataset.name)
    held = objects.index(store, "samples")

    def key_for(origin: object) -> str:
        return identity.key(
            "samples",
            origin=origin,
            chip_size=dataset.chip_size,
            limit=dataset.limit,
            mode=dataset.mode,
            split=dataset.split,
            block_km=dataset.block_km,
            seed=config.seed,
            needs_val=config.protocol == "tuned",
        )

    def save(key: str, whole: tuple[pa.Table, Labelling]) -> str:
        table, labelling = arrange(*whole, dataset, config.seed, source)
        check_splits(table, labelling, source, needs_val=config.protocol == "tuned")
        if unscored := table["split"].null_count:
            log.info(
                "%s: %d samples have no split, and will not be scored.", dataset.name, unscored
            )
        return parquet.save_table(store, "samples", key, table, labelling=labelling.model_dump())

    if dataset.samples:
        with files.local_copy(dataset.samples) as path:
            # While QGIS has a GeoPackage open, its latest edits are in a file beside it.
            parts = [part for part in (path, path.with_name(f"{path.name}-wal")) if part.is_file()]
            key = key_for([file_checksum(part) for part in parts])
            name = held.get(key) or save(key, read_samples(path, source, dataset).to_table(source))
    else:
        whole = sources.stored_table(store, dataset)
        key = key_for([dataset.paper_name, digest_of(whole)])
        if not (name := held.get(key, "")):
            table = parquet.load_table(store, whole)
            name = save(key, (table, labelling_of(table.schema)))
    return name, labelling_of(parquet.open_file(store, name).schema_arrow)
