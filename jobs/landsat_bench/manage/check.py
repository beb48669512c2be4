"""`check`: all that a run needs, tried within a minute, with every problem reported at once."""

import secrets
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack
from dataclasses import dataclass, field
from datetime import date
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from landsat_bench.acquire import first_chip
from landsat_bench.acquire.catalog import Catalog, FileCatalog
from landsat_bench.acquire.stac_api import ApiCatalog
from landsat_bench.acquire.trial import Targets
from landsat_bench.catalogs import open_listing
from landsat_bench.catalogs.listing import Listing
from landsat_bench.config.dataset import DatasetConfig
from landsat_bench.config.schema import PLANETARY_CONTAINER, BackboneConfig, Config
from landsat_bench.domain.backbones import Backbone
from landsat_bench.domain.editions import target_dates
from landsat_bench.errors import BenchError, InputError, ServiceError
from landsat_bench.formats.chip_keys import read_targets
from landsat_bench.manage.check_model import try_model
from landsat_bench.prepare import backbones, sources
from landsat_bench.prepare.tables import checked_samples
from landsat_bench.progress import log
from landsat_bench.storage import files, objects
from landsat_bench.storage.background import in_background
from landsat_bench.storage.network import in_a_hurry
from landsat_bench.storage.store import Store
from landsat_bench.storage.temporary import temporary_folder

# Seconds after which the store holds up nothing else, no model is started, and no answer is awaited.
STORE_BY, MODELS_BY, ANSWERS_BY = 10, 35, 50
SAMPLES_TRIED = 4
# Imported before any thread starts, because two that import one package may see half of it.
LIBRARIES = (
    "boto3",
    "geopandas",
    "huggingface_hub.file_download",
    "planetary_computer",
    "pyogrio",
    "rasterio",
    "torch",
)
# Where a config has no table of its own: a place and a season of EuroSAT's.
USUAL_PLACE, USUAL_DAYS = (8.5, 49.0), ("2018-03-01", "2018-08-31")


@dataclass(frozen=True)
class Finding:
    subject: str
    problem: Exception | None = None
    details: dict[str, str] = field(default_factory=dict)
    # Why there is no answer, where that is no fault.
    not_tried: str = ""


class _Weights(NamedTuple):
    """Whether a backbone's weights can be had, and then the backbone with the store that has them."""

    asked: Future[tuple[Store, Backbone]]
    fetched: Future[tuple[Store, Backbone]]


def check(config: Config, as_of: date, *, every_model: bool) -> Iterator[Finding]:
    """With `every_model`, the models are tried however long that takes."""
    with in_a_hurry(), ExitStack() as stack:
        yield from _Preflight(config, as_of, stack).findings(every_model=every_model)


def as_one(problems: Iterable[BaseException], lines: Iterable[str]) -> BenchError:
    """Another try is worth it only if every problem may pass."""
    are_passing = all(isinstance(problem, ServiceError) for problem in problems)
    return (ServiceError if are_passing else InputError)("\n".join(lines))


class _Preflight:
    """Whatever waits for a server runs side by side. The models run here, one after another."""

    def __init__(self, config: Config, as_of: date, stack: ExitStack) -> None:
        self._config, self._as_of, self._started = config, as_of, time.monotonic()
        self._rules = config.rules(config.edition, first_chip.SIDE)
        for library in LIBRARIES:
            import_module(library)
        if any(entry.torchgeo for entry in config.backbones):
            import_module("torchgeo.models")
        self._written = in_background(_try_store, config.store)
        self._spare = Store(str(stack.enter_context(temporary_folder())))
        self._tables = {
            dataset.name: in_background(self._table, dataset)
            for dataset in config.datasets
            if dataset.is_own
        }

    def findings(self, *, every_model: bool) -> Iterator[Finding]:
        config = self._config
        answers: dict[str, Future[Any]] = {"store": self._written}
        for dataset in config.datasets:
            answers[f"dataset {dataset.name}"] = self._tables.get(dataset.name) or in_background(
                self._ask_for_source, dataset
            )
        if not all(dataset.published for dataset in config.datasets):
            answers |= self._ask_for_imagery()
        # The user's own models come first: they are the likeliest to be wrong.
        entries = sorted(config.backbones, key=lambda entry: not (entry.weights or entry.factory))
        weights = {entry.name: self._get_weights(entry) for entry in entries}

        device = _attempt("device", partial(_try_device, config))
        yield device
        if device.problem:
            config = config.model_copy(update={"device": "cpu"})
        yield from self._try_models(weights, config, every_model=every_model)
        for subject, answer in answers.items():
            yield self._finding(subject, answer)

    def _finding(self, subject: str, answer: Future[Any]) -> Finding:
        if not wait([answer], self._left(ANSWERS_BY)).done:
            return Finding(
                subject,
                ServiceError(f"No answer in {ANSWERS_BY} s. Check the connection, or try later."),
            )
        if isinstance(error := answer.exception(), _NotReached):
            return Finding(subject, not_tried=str(error))
        return _attempt(
            subject, lambda: found if isinstance(found := answer.result(), dict) else {}
        )

    def _left(self, seconds: float) -> float:
        return max(self._started + seconds - time.monotonic(), 0)

    @property
    def _store(self) -> Store:
        """The config's, or else a stand-in, so that its fault hides no other."""
        if wait([self._written], self._left(STORE_BY)).done and not self._written.exception():
            return self._written.result()
        return self._spare

    def _table(self, dataset: DatasetConfig) -> pa.Table:
        store = self._store
        samples, _ = checked_samples(store, dataset, self._config, self._as_of, needs_paper=False)
        return read_targets(store, samples, self._rules, self._as_of)

    def _ask_for_source(self, dataset: DatasetConfig) -> None:
        places = sources.files_to_read(self._store, dataset)
        answers = [in_background(files.ask_for, place) for place in places]
        if errors := [error for answer in answers if (error := answer.exception())]:
            fix = "If you have these files, name them as `source` and `splits`."
            raise as_one(errors, [*map(str, errors), fix])

    def _ask_for_imagery(self) -> dict[str, Future[Any]]:
        catalog = self._config.catalog
        search = in_background(self._search)

        def read() -> dict[str, str]:
            if search.exception():
                raise _NotReached("it needs the catalogue")
            if not search.result():
                raise _NotReached("the search needs a sound table of your own, to find a scene")
            scene = first_chip.read_one(catalog, search.result(), self._rules)
            return {"read": f"a tile of each band of {scene.id}"}

        answers: dict[str, Future[Any]] = {"catalogue": search}
        # Elsewhere, reading a tile gets a token if one is needed.
        if (
            catalog.public_name == "planetary-computer"
            or catalog.signed_prefix != PLANETARY_CONTAINER
        ):
            answers["token"] = in_background(first_chip.get_token, catalog)
        return answers | {"imagery": in_background(read)}

    def _search(self) -> list[first_chip.Trial]:
        config, rules = self._config.catalog, self._rules
        listing = open_listing(config.url) if config.is_static else Listing([], "")
        for note in listing.notes:
            log.warning("%s: %s", config.url, note)
        scenes = listing.scenes
        catalog: Catalog = FileCatalog(scenes) if config.is_static else ApiCatalog(config)
        for table in self._tables.values():
            if not table.exception():
                return first_chip.search_once(catalog, _a_few(table.result()), rules)
        # With no table to go by, any place will do that the catalogue may have.
        if admitted := [scene for scene in scenes if rules.admits(scene.platform, scene.cloud)]:
            (lon, lat), days = admitted[0].footprint.centroid.coords[0], [admitted[0].day] * 2
            start, end = np.array(days)[:, None]
        else:
            (lon, lat), season = USUAL_PLACE, np.array(USUAL_DAYS, "datetime64[D]")[:, None]
            start, end = target_dates(rules.edition, self._as_of, *season)
        target = Targets(np.array([lon]), np.array([lat]), start, end, np.full(1, None))
        return first_chip.search_once(
            catalog, target, rules, may_be_empty=not (config.public_name or config.is_static)
        )

    def _get_weights(self, entry: BackboneConfig) -> _Weights:
        def ask() -> tuple[Store, Backbone]:
            backbone, store = backbones.define(entry, self._config), self._store
            if backbone.weights and not backbones.held_copy(store, "weights", backbone.weights):
                files.ask_for(backbone.weights)
            return store, backbone

        def fetch() -> tuple[Store, Backbone]:
            store, backbone = asked.result()
            fetched = backbones.fetch(backbone, store)
            if fetched.fetch_error:
                raise fetched.fetch_error
            return store, fetched

        asked = in_background(ask)
        return _Weights(asked, in_background(fetch))

    def _try_models(
        self, waiting: dict[str, _Weights], config: Config, *, every_model: bool
    ) -> Iterator[Finding]:
        """Each as soon as its weights are there, so that a slow server holds up no other."""

        def trial(weights: _Weights) -> dict[str, str]:
            return try_model(*weights.fetched.result(), config)

        while waiting and (every_model or self._left(MODELS_BY)):
            fetches = [weights.fetched for weights in waiting.values()]
            done = wait(
                fetches, None if every_model else self._left(MODELS_BY), FIRST_COMPLETED
            ).done
            if name := next((name for name in waiting if waiting[name].fetched in done), None):
                yield _attempt(name, partial(trial, waiting.pop(name)))
        for name, weights in waiting.items():
            finding = self._finding(
                name, weights.fetched if weights.fetched.done() else weights.asked
            )
            late = f"its weights are there, but time ran out. Add `--backbones {name}`"
            yield finding if finding.problem else Finding(name, not_tried=late)


class _NotReached(Exception):
    """Another problem keeps this from being tried."""


def _attempt(subject: str, action: Callable[[], dict[str, str]]) -> Finding:
    try:
        return Finding(subject, details=action())
    except BenchError as error:
        return Finding(subject, error)
    except Exception as error:  # A user's own code may fail in any way.
        return Finding(subject, InputError(f"{type(error).__name__}: {error}"))


def _try_store(uri: str) -> Store:
    store, name = objects.open_store(uri, create=True), f"checks/{secrets.token_hex(8)}"
    store.put(name, b"check")
    try:
        is_read = bytes(store.get(name)) == b"check"
        if not (is_read and name in [entry.name for entry in store.entries("checks")]):
            raise InputError(f"{uri} does not give back what was written to it. Use another store.")
    finally:
        store.delete([name])
    return store


def _try_device(config: Config) -> dict[str, str]:
    from landsat_bench.embed.device import pick_device

    return {"chosen": str(pick_device(config.device))}


def _a_few(table: pa.Table) -> Targets:
    """Of one year, so that one search lists few scenes."""
    years = table["end"].to_numpy().astype("datetime64[Y]")
    rows = np.flatnonzero(years == years[len(years) // 2])
    return Targets.from_table(table.take(rows[:: -(-len(rows) // SAMPLES_TRIED)]))
