"""What the readers of all formats share: which of a file's tables is meant, and how long it may be."""

from collections.abc import Sequence
from pathlib import PurePosixPath

from landsat_bench.domain.labels import MOST_SAMPLES
from landsat_bench.errors import did_you_mean, first_few


def choose_layer(names: Sequence[str], wanted: str | None, kind: str) -> str:
    """`kind` is what the format calls them. A file in a zip is also known by its stem."""
    if not names:
        raise ValueError("it is empty.")
    if wanted in names:
        return str(wanted)
    found = [name for name in names if wanted in (None, PurePosixPath(name).stem)]
    if not found:
        raise ValueError(f"none of its {kind} is {wanted!r}. {did_you_mean(str(wanted), names)}")
    if len(found) > 1:
        raise ValueError(
            f"it has {len(found)} {kind} ({first_few(found, 12)}). Name one as `layer`, or save it"
            " alone."
        )
    return found[0]


def refuse_past_limit(rows: int) -> None:
    if rows > MOST_SAMPLES:
        raise ValueError(f"it has more than {MOST_SAMPLES:,} rows, which is the limit. Split it.")
