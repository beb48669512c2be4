"""The inference loop, on whichever device there is."""

from importlib.metadata import version
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from landsat_bench.config.schema import Config
from landsat_bench.domain.arrays import Features, Pixels
from landsat_bench.domain.backbones import Backbone
from landsat_bench.embed.device import pick_device
from landsat_bench.embed.exact import exact_inference
from landsat_bench.embed.preprocess import Preprocess, pool
from landsat_bench.embed.rewrite import faster
from landsat_bench.embed.size import measure
from landsat_bench.errors import BenchError, InputError
from landsat_bench.formats.embeddings import ModelSize
from landsat_bench.progress import Advance, log

# For 224 px. A CPU is fastest while a batch fits its cache; a GPU starts high and halves on demand.
BATCH_SIZES = {"cpu": 4, "mps": 64, "cuda": 512}
# `auto` keeps half precision if it moves features by less than this share of their spread.
HALF_PRECISION_ERROR = 0.01
TRIAL_CHIPS = 32
FAMILY_LIBRARIES = {"dofa": ["torchgeo"], "satlas": ["torchvision"], "prithvi": ["terratorch"]}


class Network:
    """Integer chips go to the device. Scaling, resizing and the model all run there."""

    def __init__(self, model: nn.Module, backbone: Backbone, config: Config) -> None:
        if backbone.scaling is None:
            raise BenchError(f"{backbone.name} was given no band statistics.")
        self._backbone, self._config, self._device = backbone, config, pick_device(config.device)
        self._preprocess = Preprocess(backbone.scaling, backbone.input_size).to(self._device)
        self._model: Any = model.eval().float().to(self._device)
        self._is_set_up = False
        libraries = ("timm", *FAMILY_LIBRARIES.get(backbone.family, ()))
        self._versions = {"torch": str(torch.__version__)} | {
            name: version(name) for name in libraries
        }
        self._layout = torch.contiguous_format
        self._dtype = (
            torch.float32 if config.precision == "auto" else getattr(torch, config.precision)
        )
        self.batch_size = config.batch_size or max(
            1, int(BATCH_SIZES[self._device.type] * min(224 / backbone.input_size, 8) ** 2)
        )
        self._copies = torch.cuda.Stream(self._device) if self._device.type == "cuda" else None

    @property
    def ran(self) -> dict[str, str]:
        device = torch.cuda.get_device_name(self._device) if self._copies else self._device.type
        return {
            "device": device,
            "precision": str(self._dtype).removeprefix("torch."),
            **self._versions,
        }

    def size(self) -> ModelSize:
        """Call it before the model is first rewritten."""
        side = self._backbone.input_size
        images = torch.zeros((2, len(self._backbone.bands), side, side), device=self._device)
        with torch.no_grad():
            return measure(self._model, images)

    def __call__(self, chips: Pixels, advance: Advance) -> Features:
        with exact_inference(self._device):
            if not self._is_set_up:
                self._set_up(chips)
            features = self._features(chips, advance)
            if (
                self._config.precision == "auto"
                and self._dtype != torch.float32
                and not np.isfinite(features).all()
            ):
                log.warning(
                    "%s overflows half precision, and goes on in float32.", self._backbone.name
                )
                self._dtype = torch.float32
                features = self._features(chips, lambda _: None)
        return features

    def exactly(self, chips: Pixels) -> Features:
        """A few chips' features in float32. Call it before the model is first rewritten."""
        # In twos, as in `_set_up`: a model may squeeze away a batch of one.
        pairs = chips[np.arange(len(chips) + len(chips) % 2) % len(chips)].reshape(
            -1, 2, *chips.shape[1:]
        )
        with exact_inference(self._device):
            parts = [self._plainly(self._preprocess(self._upload(pair))) for pair in pairs]
        return np.asarray(torch.cat(parts).float().cpu().numpy()[: len(chips)])

    def _plainly(self, images: Tensor) -> Tensor:
        try:
            return pool(self._model(images), self._backbone, len(images))
        except (RuntimeError, AssertionError, ValueError, TypeError) as error:
            if isinstance(error, torch.OutOfMemoryError):
                raise
            raise InputError(
                f"Backbone {self._backbone.name!r} fails on images of shape {tuple(images.shape)}:"
                f" {str(error).rstrip('.')}. Check `bands` and `input_size`."
            ) from None

    def _set_up(self, chips: Pixels) -> None:
        images = self._preprocess(self._upload(chips[:2]))
        self._plainly(images)
        self._model, self._layout = faster(self._model, images)
        self._is_set_up = True
        if self._config.precision == "auto" and self._copies:
            self.try_half_precision(chips[:TRIAL_CHIPS])
        if self._config.compile:
            self._model = torch.compile(self._model)

    def try_half_precision(self, chips: Pixels) -> None:
        """Keep float16 if these chips' features barely notice it."""
        exact = self._features(chips, lambda _: None)
        self._dtype = torch.float16
        error = np.linalg.norm(self._features(chips, lambda _: None) - exact)
        spread = np.linalg.norm(exact - exact.mean(axis=0))
        if not error < HALF_PRECISION_ERROR * spread:
            self._dtype = torch.float32

    def _features(self, chips: Pixels, advance: Advance) -> Features:
        """Features stay on the device until the end, so the host runs ahead and never waits."""
        parts: list[Tensor] = []
        done = 0
        while done < len(chips):
            batch = chips[done : done + self.batch_size]
            try:
                parts.append(self._forward(self._upload(batch)))
            except RuntimeError as error:
                # MPS has no error type for it.
                if not isinstance(error, torch.OutOfMemoryError) and "out of memory" not in str(
                    error
                ):
                    raise
                if len(batch) == 1:
                    raise BenchError(
                        f"{self._backbone.name} does not fit on {self._device}, even for one chip."
                    ) from None
                self.batch_size = len(batch) // 2
                continue
            done += len(batch)
            advance(len(batch))
        return np.asarray(torch.cat(parts).cpu().numpy())

    def _upload(self, chips: Pixels) -> Tensor:
        batch = torch.from_numpy(np.ascontiguousarray(chips).view(np.int16))
        if self._copies is None:
            return batch.to(self._device)
        # On a stream of its own, this batch's copy overlaps the last one's compute.
        compute = torch.cuda.current_stream(self._device)
        with torch.cuda.stream(self._copies):
            batch = batch.pin_memory().to(self._device, non_blocking=True)
        compute.wait_stream(self._copies)
        batch.record_stream(compute)
        return batch

    def _forward(self, chips: Tensor) -> Tensor:
        images = self._preprocess(chips.contiguous(memory_format=self._layout))
        with torch.autocast(self._device.type, self._dtype, enabled=self._dtype != torch.float32):
            output = self._model(images.contiguous(memory_format=self._layout))
        # A copy, because a class token is a view that would keep all the tokens alive.
        return pool(output, self._backbone, len(chips)).to(torch.float32, copy=True)
