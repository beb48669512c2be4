"""A dataset's sample table: made once, and then found in the store."""

import pyarrow as pa

from landsat_bench.config.schema import Config, DatasetConfig
from landsat_bench.domain.labels import Labelling
from landsat_bench.formats.samples import labelling_of
from landsat_bench.prepare import sources
from landsat_bench.prepare.splits import arrange, check_splits
from landsat_bench.prepare.user_table import read_samples
from landsat_bench.progress import log
from landsat_bench.storage import files, objects, parquet
from landsat_bench.storage.keys import digest_of, make_key
from landsat_bench.storage.network import redact
from landsat_bench.storage.store import Store


def stored_samples(store: Store, dataset: DatasetConfig, config: Config) -> tuple[str, Labelling]:
    """The name of the dataset's checked table, and what it says of itself."""
    source = redact(dataset.samples or dataset.source or dataset.name)
    options = [
        dataset.chip_size,
        dataset.limit,
        dataset.mode,
        dataset.split,
        dataset.block_km,
        config.seed,
        config.protocol,
    ]
    held = objects.index(store, "samples")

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
            key = make_key(files.file_digest(path) if path.is_file() else None, options)
            name = held.get(key) or save(key, read_samples(path, source, dataset).to_table(source))
    else:
        whole = sources.stored_table(store, dataset)
        key = make_key(digest_of(whole), options)
        if not (name := held.get(key, "")):
            table = parquet.load_table(store, whole)
            name = save(key, (table, labelling_of(table.schema)))
    return name, labelling_of(parquet.open_file(store, name).schema_arrow)
