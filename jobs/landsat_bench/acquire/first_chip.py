"""One search and one chip, with the code that `acquire` uses, to see that both can be had."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing

import numpy as np

from landsat_bench.acquire.catalog import Catalog
from landsat_bench.acquire.choose import rank
from landsat_bench.acquire.fetch import Fetcher
from landsat_bench.acquire.step import run_in_own_loop
from landsat_bench.acquire.tiles import TileReader
from landsat_bench.acquire.trial import Targets, try_scene
from landsat_bench.config.schema import CatalogConfig
from landsat_bench.domain.absence import reason
from landsat_bench.domain.rules import LAST_STEP, Rules
from landsat_bench.domain.scenes import Scene
from landsat_bench.errors import InputError, first_few
from landsat_bench.formats.packs import Chip

# One sample may lie at a scene's edge, and one scene may be broken.
MOST_TRIALS = 8
# A chip this small nearly always lies in one tile.
SIDE = 2

Trial = tuple[Scene, Targets]


def search_once(
    catalog: Catalog, targets: Targets, rules: Rules, *, may_be_empty: bool = False
) -> list[Trial]:
    """Scenes to try, each with its sample: every sample's best first."""
    first, last = rules.window(targets.start, targets.end, LAST_STEP)
    scenes = catalog.search(targets.lon, targets.lat, first.min(), last.max(), rules)
    found = rank(scenes, targets, rules, LAST_STEP)
    if not len(found.sample) and not may_be_empty:
        raise InputError(
            f"None of the {len(targets.lon)} samples that were tried has a scene:"
            f" {reason(int(catalog.lacks(targets, rules).max()), rules)}. Check `catalog` and its"
            " `collection`, and the samples' places and dates."
        )
    preference = np.arange(len(found.sample)) - np.searchsorted(found.sample, found.sample)
    order = np.argsort(preference, kind="stable")[:MOST_TRIALS]
    return [(scenes[found.scene[turn]], targets[found.sample[[turn]]]) for turn in order]


def read_one(config: CatalogConfig, trials: list[Trial], rules: Rules) -> Scene:
    """The first scene that gives a chip."""
    small = rules.model_copy(update={"chip_size": SIDE, "max_chip_cloud": None})

    async def read() -> Scene:
        objections = {}
        with ThreadPoolExecutor(1) as decoder:
            async with aclosing(Fetcher(config)) as fetcher:
                reader = TileReader(fetcher, decoder)
                for scene, target in trials:
                    outcome = scene.objection or (await try_scene(reader, scene, target, small))[0]
                    if isinstance(outcome, Chip):
                        return scene
                    objections[scene.id] = f"{scene.id}: {outcome}"
        raise InputError(
            f"No scene gave a chip: {first_few(objections.values(), 3)}. Check the catalogue's hrefs,"
            " and that they lead to Collection 2 Level-2 files."
        )

    return run_in_own_loop(read())


def get_token(config: CatalogConfig) -> None:
    async def get() -> None:
        async with aclosing(Fetcher(config)) as fetcher:
            await fetcher.get_token()

    run_in_own_loop(get())
