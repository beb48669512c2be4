"""From what the scene rules found to a verdict, and what an earlier verdict spares the next look.

A chip is in doubt if a passing fault may have decided it, until two looks agree. It also stays
in doubt while a scene that is not yet published could beat it.
"""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from landsat_bench.domain.identity import FINGERPRINT_PART
from landsat_bench.domain.rules import NEVER, Rules, is_firm
from landsat_bench.domain.scenes import Scene
from landsat_bench.formats.chips import read_rows
from landsat_bench.formats.packs import PIXEL_FIELDS, Chip, read_verdicts
from landsat_bench.storage.store import Store

# What a chip's own pixels decide, and a verdict that keeps them takes over.
FROM_PIXELS = [
    *("valid_ratio", "cloud_ratio", "shadow_ratio", "snow_ratio"),
    *("epsg", "crs", "transform", "height", "width", "qa_broken"),
]
AGREEMENT = ("status", "item_id", "passed_over")


class Outcome(NamedTuple):
    chip: Chip
    winner: Scene | None
    # The better candidates in order, each with what was wrong with it.
    passed_over: list[tuple[Scene, str]]


class Earlier:
    """A sample's last verdict."""

    def __init__(self, facts: dict[str, Any], *, refresh: bool) -> None:
        self.facts = facts
        self._rejected: dict[str, str] = json.loads(facts["rejected"] or "{}")
        if refresh:
            # A scene that is known by its id alone may have been processed again.
            self._rejected = {
                key: why for key, why in self._rejected.items() if len(key) > FINGERPRINT_PART
            }

    def result_for(self, scene: Scene) -> Chip | str | None:
        """What reading a scene would give, or None if only reading it can tell."""
        facts = self.facts
        if facts["scene"] and scene.is_known_as(facts["scene"]) and not facts["qa_broken"]:
            return Chip({name: facts[name] for name in (*FROM_PIXELS, *PIXEL_FIELDS)})
        return next((why for key, why in self._rejected.items() if scene.is_known_as(key)), None)


def read_earlier(store: Store, targets: pa.Table, *, refresh: bool) -> dict[int, Earlier]:
    """By row, for a batch of a shard's table."""
    if "earlier_table" not in targets.column_names:
        return {}
    names, tables = np.unique(targets["earlier_table"].to_numpy(), return_inverse=True)
    rows = targets["earlier_row"].to_numpy()
    verdicts = read_verdicts(store, names.tolist(), tables, rows).to_pylist()
    return {row: Earlier(facts, refresh=refresh) for row, facts in enumerate(verdicts)}


def judge(
    outcomes: Sequence[Outcome],
    targets: pa.Table,
    earlier: Mapping[int, Earlier],
    rules: Rules,
    *,
    asked_api_on: date | None,
) -> list[Chip]:
    """A catalogue that is a file is in the chips' keys, so only an API's answer can be doubted."""
    unpublished = np.zeros(len(outcomes), bool)
    if asked_api_on:
        step = np.array([outcome.chip.facts.get("step", NEVER) for outcome in outcomes])
        days = np.array([outcome.chip.facts.get("days_from_target", 0) for outcome in outcomes])
        start, end = targets["start"].to_numpy(), targets["end"].to_numpy()
        unpublished = rules.could_be_beaten(start, end, step, days, asked_api_on)

    names = zip(*(targets[name].to_pylist() for name in ("id", "key", "target")), strict=True)
    for row, ((chip, winner, passed_over), name) in enumerate(zip(outcomes, names, strict=True)):
        facts = chip.facts
        facts["id"], facts["key"], facts["target"] = name
        is_unfound = winner is None and asked_api_on is not None
        lacks_qa = winner is not None and facts["qa_broken"] and not winner.is_local
        doubted = is_unfound or lacks_qa
        if passed_over:
            facts["passed_over"] = "; ".join(f"{scene.id}: {why}" for scene, why in passed_over)
            # What is wrong with a local file is a fact about its content.
            firm = {
                scene.fingerprint: why
                for scene, why in passed_over
                if scene.is_local or is_firm(why)
            }
            facts["rejected"] = json.dumps(firm) if firm else None
            doubted = doubted or len(firm) < len(passed_over)
        if doubted and row in earlier:
            doubted = not _agree(facts, earlier[row].facts)
        facts["settled"] = not (doubted or unpublished[row])
    return [outcome.chip for outcome in outcomes]


def _agree(facts: dict[str, Any], earlier: dict[str, Any]) -> bool:
    same_qa = bool(facts.get("qa_broken")) == bool(earlier["qa_broken"])
    return same_qa and all(facts.get(name) == earlier[name] for name in AGREEMENT)


def keep_equal_pixels(
    store: Store, chips: Sequence[Chip], earlier: Mapping[int, Earlier]
) -> list[Chip]:
    """A chip that was read again and has not changed stays where it is, with its embeddings."""
    by_object = defaultdict(list)
    for row, verdict in earlier.items():
        if (
            chips[row].pixels is not None
            and verdict.facts["item_id"] == chips[row].facts["item_id"]
        ):
            by_object[verdict.facts["chips"]].append(row)
    kept = list(chips)
    for name, rows in by_object.items():
        stored = read_rows(store, name, [earlier[row].facts["row"] for row in rows])
        for row in rows:
            facts, pixels = chips[row].facts, chips[row].pixels
            if pixels is not None and np.array_equal(pixels, stored[facts["id"]]):
                kept[row] = Chip(
                    facts | {field: earlier[row].facts[field] for field in PIXEL_FIELDS}
                )
    return kept


def has_changed(chip: Chip, earlier: Earlier | None) -> bool:
    return (
        earlier is None
        or chip.pixels is not None
        or chip.facts["status"] != earlier.facts["status"]
    )
