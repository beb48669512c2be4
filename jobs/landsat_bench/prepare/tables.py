"""A dataset's sample table: made once, and then found in the store."""

from collections.abc import Iterable
from datetime import date

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from landsat_bench.config.dataset import DatasetConfig
from landsat_bench.config.schema import Config
from landsat_bench.domain import identity
from landsat_bench.domain.arrays import Days
from landsat_bench.domain.editions import FIRST_DAYS, PLATFORMS, Edition, parse_as_of, target_dates
from landsat_bench.domain.labels import Labelling
from landsat_bench.domain.split_rules import split_notes
from landsat_bench.errors import InputError
from landsat_bench.formats.samples import labelling_of
from landsat_bench.prepare.sample_source import open_source, read_as
from landsat_bench.prepare.splits import arrange
from landsat_bench.progress import log
from landsat_bench.storage import objects, parquet
from landsat_bench.storage.store import Store


def stored_samples(
    store: Store, dataset: DatasetConfig, config: Config, *, scoring: bool = True
) -> str:
    """The name of the dataset's checked table."""
    with open_source(store, dataset, config) as source:
        key = identity.key(
            "samples",
            origin=source.fingerprint(),
            read_as=read_as(dataset, config),
            limit=dataset.limit,
            mode=dataset.mode,
            block_km=dataset.block_km,
            seed=config.seed,
            needs_val=config.protocol == "tuned",
            # A stored table has passed the checks that these call for.
            checked_for=[config.edition, dataset.overlap] if scoring else None,
        )
        if name := objects.index(store, "samples").get(key):
            return name
        table, labelling = arrange(*source.read(), dataset, config, source.name, scoring=scoring)
    if unscored := table["split"].null_count:
        log.info("%s: %d samples have no split, and will not be scored.", dataset.name, unscored)
    return parquet.save_table(store, "samples", key, table, labelling=labelling.model_dump())


def checked_samples(
    store: Store,
    dataset: DatasetConfig,
    config: Config,
    as_of: date,
    *,
    needs_paper: bool,
    scoring: bool = True,
) -> tuple[str, Labelling]:
    """`stored_samples` and its labelling, with what must be checked or said again on every run."""
    samples = stored_samples(store, dataset, config, scoring=scoring)
    table = parquet.load_table(store, samples, ["id", "start", "end"])
    labelling = labelling_of(table.schema)
    editions: list[Edition] = [config.edition, "paper"] if needs_paper else [config.edition]
    _check_dates(table, dataset.name, dict.fromkeys(editions), as_of)
    for note in labelling.notes if dataset.is_own else ():
        log.warning("%s: %s", dataset.name, note)
    for note in split_notes(dataset.name, labelling, config.protocol):
        log.warning("%s", note)
    return samples, labelling


def _check_dates(table: pa.Table, name: str, editions: Iterable[Edition], as_of: date) -> None:
    """No search could find a scene for such a date, and the sample would only seem missing."""
    start, end = table["start"].to_numpy(), table["end"].to_numpy()

    def refuse(wrong: NDArray[np.bool_], days: Days, problem: str) -> None:
        if wrong.any():
            first = int(wrong.argmax())
            raise InputError(
                f"{name}: {wrong.sum():,} of {len(wrong):,} samples, such as"
                f" {table['id'][first].as_py()!r} on {days[first]}, {problem}"
            )

    today = np.datetime64(max(as_of, parse_as_of(None)))
    refuse(start > today, start, "have a date in the future. Check `time`.")
    for edition in editions:
        _, last = target_dates(edition, as_of, start, end)
        satellite = PLATFORMS[edition].replace("-", " ").capitalize()
        fix = "Check `time`, or remove them." if edition == "paper" else "Give a later `--as-of`."
        refuse(
            last < np.datetime64(FIRST_DAYS[edition]),
            last,
            f"have a date before {satellite} flew: its scenes start on {FIRST_DAYS[edition]}. {fix}",
        )
