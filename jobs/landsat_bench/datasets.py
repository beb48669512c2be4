"""PyTorch datasets over a store, with torchgeo's conventions."""

from collections.abc import Callable, Sequence
from os import PathLike, fspath
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn.functional import interpolate
from torch.utils.data import Dataset

from landsat_bench.domain.arrays import Pixels
from landsat_bench.domain.bands import SR_BANDS, TRUE_COLOUR
from landsat_bench.domain.labels import label_matrix, with_primaries
from landsat_bench.domain.pictures import true_colour
from landsat_bench.domain.split_rules import check_locations, check_series_stay_apart
from landsat_bench.errors import InputError, did_you_mean
from landsat_bench.formats.manifest import Manifest
from landsat_bench.readers.chips import with_chips
from landsat_bench.readers.random_access import InStore, Unpacked
from landsat_bench.readers.runs import find_dataset
from landsat_bench.readers.statistics import measure
from landsat_bench.storage.objects import open_store
from landsat_bench.storage.store import Store

# `plot` quotes this name, so that `inspect.signature` works on it.
if TYPE_CHECKING:
    from matplotlib.figure import Figure

__all__ = ["LC100L", "BigEarthNetL", "EuroSATL", "LandsatDataset"]

Sample = dict[str, Tensor]
MODES = ("samples", "static", "time-series")


class LandsatDataset(Dataset[Sample]):
    """Any dataset that has been run. Samples without a chip are left out.

    `image` is float32 digital numbers, bands x height x width, with a leading axis of dates in
    the time-series mode. `label` is a class index, or a vector of 0 and 1.
    """

    all_band_names = SR_BANDS
    rgb_bands = TRUE_COLOUR
    default_name = ""

    def __init__(
        self,
        root: str | PathLike[str] = "store",
        split: str = "train",
        bands: Sequence[str] | None = None,
        transforms: Callable[[Sample], Sample] | None = None,
        *,
        name: str | None = None,
        edition: str | None = None,
        run: str | None = None,
        mode: Literal["samples", "static", "time-series"] | None = None,
        size: int | None = None,
    ) -> None:
        store = open_store(fspath(root))
        found, dataset = find_dataset(store, name or self.default_name, edition, run)
        self.run, manifest = found.name, dataset.load_manifest(store)
        self.root, self.split, self.transforms = store.uri, split, transforms
        self.bands, self.mode = tuple(bands or manifest.bands), mode or manifest.labelling.mode
        for given, known in ((self.bands, manifest.bands), ([self.mode], MODES)):
            if unknown := [word for word in given if word not in known]:
                word = unknown[0]
                raise InputError(f"This dataset has no {word!r}. {did_you_mean(word, known)}")
        self.classes = manifest.labelling.classes
        self.size = size or manifest.copy_side

        samples = with_primaries(manifest.read_arrow(store))
        check_locations(samples, self.mode, dataset.name)
        if (
            self.mode == "time-series"
            and found.edition != "paper"
            and not manifest.labelling.fixed_classes
        ):
            check_series_stay_apart(samples, dataset.name)
        table = samples.to_pandas()
        if self.mode == "static":
            table = table[table["primary"]]
        layers = [manifest.bands.index(band) for band in self.bands]
        statistics = self._statistics(store, manifest, with_chips(table, "train"))
        self.mean, self.std = statistics[:, layers]
        table = with_chips(table, split)
        unit = "location" if self.mode == "time-series" else "id"
        table = table.sort_values([unit, "start"], kind="stable").reset_index(drop=True)
        firsts = np.flatnonzero(~table[unit].duplicated())
        self.ids: list[str] = table[unit].iloc[firsts].to_list()
        self._rows = np.c_[firsts, np.r_[firsts, len(table)][1:]]
        truth = label_matrix(table["labels"].iloc[firsts], len(self.classes))
        self._labels = manifest.labelling.task.targets(truth)

        self._chips: InStore | Unpacked = (InStore if manifest.has_large_chips else Unpacked)(
            store, manifest, table, layers
        )

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, index: int) -> Sample:
        first, stop = self._rows[index].tolist()
        image = _resized(self._chips[first], self._shape)
        if self.mode == "time-series":
            # Dates from different scenes may differ by a few pixels.
            later = (_resized(self._chips[row], image.shape[1:]) for row in range(first + 1, stop))
            image = torch.stack([image, *later])
        sample = {"image": image, "label": torch.from_numpy(np.array(self._labels[index]))}
        return self.transforms(sample) if self.transforms else sample

    @property
    def _shape(self) -> tuple[int, int] | None:
        return (self.size, self.size) if self.size else None

    def _statistics(self, store: Store, manifest: Manifest, train: pd.DataFrame) -> Tensor:
        """Each band's mean and standard deviation, over the train pixels that this dataset returns."""
        is_static = [mode == "static" for mode in (self.mode, manifest.labelling.mode)]
        has_other_dates = is_static[0] != is_static[1] and not train["location"].equals(train["id"])
        is_resized = self.size and (train[["height", "width"]] != self.size).any(axis=None)
        scaling = manifest.z_score(manifest.bands)
        if len(train) and (has_other_dates or is_resized or manifest.has_large_chips):
            scaling = measure(
                store, manifest, train, self.size, lambda chip: _resized(chip, self._shape).numpy()
            )
        return torch.tensor([scaling.mean, scaling.std])

    def plot(
        self, sample: Sample, show_titles: bool = True, suptitle: str | None = None
    ) -> "Figure":  # noqa: UP037
        """True colour, of a sample whose image is still in digital numbers."""
        from matplotlib import pyplot

        if not set(TRUE_COLOUR) <= set(self.bands):
            raise InputError(f"A plot needs the bands {', '.join(TRUE_COLOUR)}.")
        images = sample["image"].reshape(-1, *sample["image"].shape[-3:]).cpu().numpy()
        figure, axes = pyplot.subplots(
            1, len(images), figsize=(4 * len(images), 4), squeeze=False, layout="constrained"
        )
        for panel, image in zip(axes[0], images, strict=True):
            panel.imshow(true_colour(image, self.bands))
            panel.axis("off")
        if show_titles:
            lines = [
                f"{key.capitalize()}: {self._names(sample[key])}"
                for key in ("label", "prediction")
                if key in sample
            ]
            axes[0, 0].set_title("\n".join(lines), parse_math=False, wrap=True)
        if suptitle:
            figure.suptitle(suptitle, parse_math=False)
        return figure

    def _names(self, label: Tensor) -> str:
        positions = (label > 0.5).nonzero().flatten().tolist() if label.ndim else [int(label)]
        return "; ".join(self.classes[position] for position in positions)


def _resized(chip: Pixels, shape: Sequence[int] | None) -> Tensor:
    image = torch.from_numpy(chip.astype(np.float32))
    if shape is None or image.shape[1:] == shape:
        return image
    return interpolate(image[None], tuple(shape), mode="bilinear", antialias=True)[0]


class EuroSATL(LandsatDataset):
    default_name = "eurosat-l"


class BigEarthNetL(LandsatDataset):
    default_name = "bigearthnet-l"


class LC100L(LandsatDataset):
    """960 px by default, as in the paper. `size=None` gives each chip's own size."""

    default_name = "lc100-l"

    def __init__(self, *args: Any, size: int | None = 960, **options: Any) -> None:
        super().__init__(*args, size=size, **options)
