"""Whether the chips that were found are fit to be scored."""

from collections import Counter

from landsat_bench.domain.protocols import scored_splits
from landsat_bench.domain.rules import TOO_MUCH_FILL
from landsat_bench.domain.split_rules import check_labels, labels_by_split
from landsat_bench.errors import InputError, first_few
from landsat_bench.formats.manifest import Manifest, SplitCount
from landsat_bench.formats.plan import Plan, PlannedDataset
from landsat_bench.progress import log
from landsat_bench.storage.store import Store

# One odd chip must not stop a large run.
MOST_UNSCALED = 0.001


def gate(store: Store, plan: Plan, dataset: PlannedDataset, manifest: Manifest, name: str) -> None:
    needed = scored_splits(plan.config.protocol)
    reasons = "; ".join(f"{reason} ({count:,})" for reason, count in manifest.reasons.items())
    excused = _drawn_on_fill(store, manifest)
    for split in needed:
        count = manifest.splits.get(split, SplitCount(present=0, missing=0))
        total = count.present + count.missing
        if not count.present or (count.missing - excused[split]) / total > plan.config.max_missing:
            raise InputError(
                f"{name}: {count.missing:,} of {total:,} samples in `{split}` have no chip, and"
                f" `max_missing` is {plan.config.max_missing}. Reasons: {reasons}."
                f"{_an_objection(store, manifest)} `landsat-bench export` lists them. Fix their"
                " places or dates, or raise `max_missing`. If the catalogue was at fault, run"
                " `landsat-bench retry-missing` once it is mended."
            )
    unscaled = sum(manifest.unscaled.values())
    if unscaled > MOST_UNSCALED * sum(count.present for count in manifest.splits.values()):
        raise InputError(
            f"{name}: {unscaled:,} chips from {first_few(manifest.unscaled)} are darker than any"
            " ground. Their files seem to hold another scale, such as reflectance x 10,000. Give"
            " Collection 2 Level-2 numbers: (reflectance + 0.2) / 0.0000275."
        )
    if reasons:
        log.warning("%s: some samples have no chip: %s.", name, reasons)
        if dataset.has_own_splits:
            table = manifest.read_arrow(store, ["split", "primary", "status", "labels"])
            splits = labels_by_split(table, manifest.labelling, needed)
            check_labels(splits, manifest.labelling, f"{name}, without its missing samples")


def _drawn_on_fill(store: Store, manifest: Manifest) -> Counter[str]:
    """By split. A footprint does not show where a scene's pixels end, and nobody chose these places."""
    if not manifest.labelling.is_drawn:
        return Counter()
    table = manifest.read(store, ["split", "reason", "passed_over"]).dropna()
    is_fill = table["passed_over"].map(
        lambda text: all(why.endswith(TOO_MUCH_FILL) for why in text.split("; "))
    )
    return Counter(table["split"][is_fill.astype(bool)])


def _an_objection(store: Store, manifest: Manifest) -> str:
    table = manifest.read(store, ["reason", "passed_over"]).dropna()
    if table.empty:
        return ""
    return f" Passed over, for one: {first_few(table['passed_over'].iloc[0].split('; '), 2)}."
