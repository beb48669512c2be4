"""A Lightning data module over a store, which torchgeo's tasks accept."""

from typing import TYPE_CHECKING, Any

from lightning.pytorch import LightningDataModule
from torch.utils.data import DataLoader

from landsat_bench.datasets import LandsatDataset, Sample

# `plot` quotes this name, so that `inspect.signature` works on it.
if TYPE_CHECKING:
    from matplotlib.figure import Figure

__all__ = ["LandsatDataModule"]


class LandsatDataModule(LightningDataModule):
    """Batches are z-scored on the device with the train split's statistics. `options` go to the dataset."""

    def __init__(
        self,
        dataset_class: type[LandsatDataset] = LandsatDataset,
        batch_size: int = 64,
        num_workers: int = 0,
        **options: Any,
    ) -> None:
        super().__init__()
        self.dataset_class, self.batch_size, self.num_workers, self.options = (
            dataset_class,
            batch_size,
            num_workers,
            options,
        )
        self._datasets: dict[str, LandsatDataset] = {}

    def dataset(self, split: str) -> LandsatDataset:
        if split not in self._datasets:
            self._datasets[split] = self.dataset_class(split=split, **self.options)
            # A later run may split the samples otherwise, so the other splits come from this one.
            self.options = self.options | {"run": self._datasets[split].run}
        return self._datasets[split]

    def train_dataloader(self) -> DataLoader[Sample]:
        return self._loader("train")

    def val_dataloader(self) -> DataLoader[Sample]:
        return self._loader("val")

    def test_dataloader(self) -> DataLoader[Sample]:
        return self._loader("test")

    def predict_dataloader(self) -> DataLoader[Sample]:
        return self._loader("test")

    def on_after_batch_transfer(self, batch: Sample, dataloader_idx: int) -> Sample:
        mean, std = self._statistics(batch)
        return batch | {"image": (batch["image"] - mean) / std}

    def plot(self, sample: Sample, **options: Any) -> "Figure":  # noqa: UP037
        """torchgeo's tasks call this with a z-scored sample."""
        mean, std = self._statistics(sample)
        return self._any_split.plot(sample | {"image": sample["image"] * std + mean}, **options)

    @property
    def _any_split(self) -> LandsatDataset:
        return self.dataset(next(iter(self._datasets), "train"))

    def _statistics(self, sample: Sample) -> list[Any]:
        return [
            values.to(sample["image"].device)[:, None, None]
            for values in (self._any_split.mean, self._any_split.std)
        ]

    def _loader(self, split: str) -> DataLoader[Sample]:
        workers = self.num_workers
        return DataLoader(
            self.dataset(split),
            self.batch_size,
            shuffle=split == "train",
            num_workers=workers,
            persistent_workers=workers > 0,
        )
