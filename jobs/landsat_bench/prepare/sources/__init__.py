"""The paper's three datasets, from their sources to sample tables."""

from landsat_bench.config.dataset import DatasetConfig
from landsat_bench.domain import identity
from landsat_bench.errors import InputError
from landsat_bench.formats.format1.keys import old_source_key
from landsat_bench.prepare.sources import bigearthnet, eurosat, lc100
from landsat_bench.prepare.sources.archive import Source
from landsat_bench.prepare.sources.paper_dataset import PaperDataset
from landsat_bench.prepare.sources.split_lists import FoundLists
from landsat_bench.progress import log
from landsat_bench.storage import files, objects, parquet
from landsat_bench.storage.store import Store

READERS: dict[str | None, PaperDataset] = {
    "eurosat-l": eurosat.DATASET,
    "bigearthnet-l": bigearthnet.DATASET,
    "lc100-l": lc100.DATASET,
}


def source_of(dataset: DatasetConfig) -> Source:
    reader = READERS[dataset.paper_name]
    official = reader.published if dataset.published else reader.official
    location = dataset.source or (official.url if official else None)
    if location is None:
        raise InputError(
            f"Dataset {dataset.name!r}: download the authors' archive, and name it as `source`."
        )
    if reader.check_place:
        for place in filter(None, (dataset.source, dataset.splits)):
            reader.check_place(place)
    return Source(location, official, reader.wanted, reader.check_names)


def files_to_read(store: Store, dataset: DatasetConfig) -> list[str]:
    """Where the source and its split lists are, unless a run would not need them."""
    if _staged_table(store, dataset):
        return [dataset.source or ""]
    source, lists = source_of(dataset), _lists_of(dataset)
    # A local source's key would take a reading of all its bytes.
    is_quick = _are_pinned_or_local(source, lists) and not files.is_local(source.location)
    if is_quick and not dataset.published and _find(store, dataset, source, lists)[1]:
        return []
    return [source.location, *(lists.locations.values() if lists else ())]


def _staged_table(store: Store, dataset: DatasetConfig) -> str | None:
    own = (dataset.source or "").removeprefix(f"{store.uri}/")
    return own if own.startswith("sources/") and objects.NAME.fullmatch(own) else None


def _lists_of(dataset: DatasetConfig) -> FoundLists | None:
    lists = READERS[dataset.paper_name].lists
    return lists.find(dataset) if lists else None


def _are_pinned_or_local(source: Source, lists: FoundLists | None) -> bool:
    return source.is_pinned_or_local and (lists is None or lists.is_pinned_or_local)


def _find(
    store: Store, dataset: DatasetConfig, source: Source, lists: FoundLists | None
) -> tuple[str, str | None]:
    """The key of a source's table, and its name if the store has it."""
    key = identity.key(
        "source",
        dataset=dataset.paper_name,
        published=dataset.published,
        source=source.fingerprint(),
        lists=lists and lists.fingerprint(),
    )
    held = objects.index(store, "sources")
    if key not in held and held and _are_pinned_or_local(source, lists):
        places = list(lists.locations.values()) if lists else None
        old_key = old_source_key(
            dataset.paper_name, dataset.published, source.old_fingerprint(), places
        )
        return key, held.get(old_key or "")
    return key, held.get(key)


def stored_table(store: Store, dataset: DatasetConfig) -> str:
    """The name of the dataset's whole table, which is read from its source only once."""
    if name := _staged_table(store, dataset):
        return name
    reader, source, lists = READERS[dataset.paper_name], source_of(dataset), _lists_of(dataset)
    key, name = _find(store, dataset, source, lists)
    if name:
        return name
    log.info("%s: reading %s", dataset.name, source)
    try:
        draft = reader.read(source, lists and lists.read(), published=dataset.published)
    except (KeyError, ValueError, OSError) as error:
        raise InputError(
            f"{source} is not {dataset.paper_name}'s source as expected ({type(error).__name__}:"
            f" {error})."
        ) from None
    if (repeated := draft.frame["id"].duplicated()).any():
        raise InputError(
            f"{source} holds {draft.frame['id'][repeated].iloc[0]} twice. Name a folder with one"
            " copy."
        )
    table, labelling = draft.to_table(str(source))
    return parquet.save_table(store, "sources", key, table, labelling=labelling.model_dump())
