"""Small networks for the tests, on a CPU and on a GPU."""

from contextlib import contextmanager

import torch
from torch import nn

from landsat_bench.config.schema import Config
from landsat_bench.domain.backbones import Backbone, Scaling
from landsat_bench.embed.inference import Network

Z_SCORE = Scaling(mean=list(range(9000, 16_000, 1000)), std=[3000])
FACTORY = """
from torch import nn

def build():
    return nn.Sequential(nn.Conv2d(7, 24, 3), nn.BatchNorm2d(24), nn.ReLU(), nn.Dropout())
"""


class Scaled(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.power = nn.Conv2d(7, 16, 3), 1

    def forward(self, images):
        return self.layer(images).pow(self.power).mean((2, 3))


def trained(model):
    """So that a layer which stayed at its start would show."""
    for name, value in model.state_dict().items():
        if value.ndim == 1 and value.is_floating_point():
            value += (
                0.1
                * torch.rand_like(value)
                * (1 if "var" in name else torch.randn_like(value).sign())
            )
    return model.eval().requires_grad_(False)


def network(model, side=22, **options):
    return Network(
        model,
        Backbone(name="a", family="object", scaling=Z_SCORE, input_size=side),
        Config(store="unused", **options),
    )


@contextmanager
def older_switch(precision):
    torch.set_float32_matmul_precision(precision)
    try:
        yield
        assert torch.get_float32_matmul_precision() == precision
    finally:
        torch.set_float32_matmul_precision("highest")


@contextmanager
def newer_switch(switch):
    before, switch.fp32_precision = switch.fp32_precision, "tf32"
    try:
        yield
        assert switch.fp32_precision == "tf32"
    finally:
        switch.fp32_precision = before


# How training programs trade precision for speed. Each checks that its setting is left as it was.
TRAINING_SETTINGS = {
    "high": lambda device: older_switch("high"),
    "medium": lambda device: older_switch("medium"),
    "tf32": lambda device: newer_switch(torch.backends),
    "tf32 products": lambda device: newer_switch(torch.backends.cuda.matmul),
    "autocast": lambda device: torch.autocast(device, torch.bfloat16),
}
