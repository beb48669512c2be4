"""The lists that say which split a source's sample is in."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from landsat_bench.config.dataset import DatasetConfig
from landsat_bench.domain.labels import SPLITS
from landsat_bench.errors import InputError
from landsat_bench.prepare.sources.archive import Download
from landsat_bench.storage import files
from landsat_bench.storage.keys import make_key


@dataclass(frozen=True)
class FoundLists:
    locations: dict[str, str]
    downloads: dict[str, Download]

    @property
    def is_pinned_or_local(self) -> bool:
        return all(
            files.is_local(place) or place == self.downloads[split].url
            for split, place in self.locations.items()
        )

    def fingerprint(self) -> list[str]:
        """An official list has a known MD5, so its address says what it holds."""
        found = []
        for split, place in self.locations.items():
            if place == self.downloads[split].url:
                found.append(place)
            else:
                with files.local_copy(place) as path:
                    found.append(files.file_digest(path))
        return found

    def read(self) -> pd.Series[str]:
        """The split of each name."""
        parts = []
        for split, location in self.locations.items():
            with files.local_copy(location) as path:
                if location == self.downloads[split].url:
                    self.downloads[split].check(location, files.file_digest(path, "md5"))
                names = pd.read_csv(path, header=None, usecols=[0], dtype=str)[0]
            parts.append(
                pd.Series(
                    split,
                    names.str.strip().str.removesuffix(".jpg").str.removesuffix(".tif"),
                    "str",
                )
            )
        splits = pd.concat(parts)
        if splits.index.has_duplicates:
            raise InputError(
                f"The split lists name {splits.index[splits.index.duplicated()][0]} twice."
            )
        return splits


@dataclass(frozen=True)
class SplitLists:
    """`names` are the spellings that a list has on disk; `{}` stands for the split."""

    names: tuple[str, ...]
    url: str
    md5s: tuple[str, str, str]

    def find(self, dataset: DatasetConfig) -> FoundLists:
        downloads = {
            split: Download(self.url.format(split), md5)
            for split, md5 in zip(SPLITS, self.md5s, strict=True)
        }
        if dataset.splits and not files.is_local(dataset.splits):
            return FoundLists(
                {split: f"{dataset.splits}/{self.names[0].format(split)}" for split in SPLITS},
                downloads,
            )
        folders = [Path(dataset.splits)] if dataset.splits else []
        if not folders and dataset.source and files.is_local(dataset.source):
            source = Path(dataset.source)
            folders = [
                root / inner
                for root in (source, source.parent)
                for inner in ("", "splits", "lists")
            ]
        for folder in folders:
            for name in self.names:
                paths = {split: folder / name.format(split) for split in SPLITS}
                if all(path.is_file() for path in paths.values()):
                    return FoundLists(
                        {split: str(path) for split, path in paths.items()}, downloads
                    )
        if dataset.splits:
            raise InputError(
                f"{dataset.splits} lacks {self.names[0].format('train')} or its val and test. Check"
                " `splits`."
            )
        return FoundLists({split: download.url for split, download in downloads.items()}, downloads)


def is_official(splits: pd.Series[str], held: pd.Series[str], official_key: str) -> bool:
    """Whether these are the paper's splits, whatever their line ends, and nearly all are held."""
    ordered = splits.sort_index()
    return (
        make_key(ordered.index.to_list(), ordered.to_list()) == official_key
        and splits.index.isin(held).mean() > 0.999
    )
