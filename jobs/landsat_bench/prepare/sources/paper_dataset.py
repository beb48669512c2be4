"""What each of the paper's datasets must say of itself."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import PurePosixPath

from landsat_bench.prepare.draft import Draft
from landsat_bench.prepare.sources.archive import Download, NameCheck
from landsat_bench.prepare.sources.split_lists import SplitLists


@dataclass(frozen=True, kw_only=True)
class PaperDataset:
    # The original's archive, and the authors' Landsat chips.
    official: Download
    published: Download | None
    lists: SplitLists | None
    # Patterns for the names of the files that are read, and of the chips among them.
    wanted: str
    chips: str
    sample_id: Callable[[PurePosixPath], str]
    # Takes the source, the split of each listed name, and `published`.
    read: Callable[..., Draft]
    # These refuse a dataset that is mistaken for this one: by where it is, or by an archive's names.
    check_place: Callable[[str], None] | None = None
    check_names: NameCheck | None = None
