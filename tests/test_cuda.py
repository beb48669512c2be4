"""Embedding on a real GPU, with simulated chips and random weights: `make test-gpu`."""

import copy

import numpy as np
import pytest
import timm
import torch
from torch import nn
from torch.nn.functional import interpolate

import landsat_bench
from landsat_bench.demo.landscape import Landscape
from landsat_bench.errors import InputError
from networks import FACTORY, TRAINING_SETTINGS, Z_SCORE, Scaled, network, trained
from support import TINY, changed, cover, demo_config, made_by, mixed, need

pytestmark = pytest.mark.gpu

ARCHITECTURES = ["resnet18", "resnet50", "vit_small_patch16_224"]


@pytest.fixture(autouse=True)
def _cuda():
    need(torch.cuda.is_available(), "there is no CUDA device")
    torch.manual_seed(0)


@pytest.fixture(scope="module")
def chips():
    """2,500 of 22 px, among them fill and numbers past int16."""
    pixels = Landscape(1100).see(np.random.default_rng(0), cloud=0.05)[0][:7]
    pixels[:, :4, :22], pixels[:, :2, 22:44] = 0, 65_454
    return pixels.reshape(7, 50, 22, 50, 22).transpose(1, 3, 0, 2, 4).reshape(-1, 7, 22, 22)


def random_model(architecture):
    return trained(timm.create_model(architecture, in_chans=7, num_classes=0))


def in_float64(model, chips, side):
    """The model as it was given, on the CPU."""
    scaled = (chips - np.reshape(Z_SCORE.mean, (-1, 1, 1))) / Z_SCORE.std
    shrink = chips.shape[-1] > side
    images = interpolate(
        torch.tensor(scaled), side, mode="bilinear", align_corners=not shrink, antialias=shrink
    )
    with torch.no_grad():
        return copy.deepcopy(model).double()(images).numpy()


def worst_error(ours, expected):
    return (np.linalg.norm(ours - expected, axis=1) / np.linalg.norm(expected, axis=1)).max()


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_each_precision_gives_timms_features(architecture, chips):
    model = random_model(architecture)
    expected = in_float64(model, chips[:37], 224)
    for precision, most in {
        "float32": 1e-5,
        "auto": 5e-3,
        "float16": 5e-3,
        "bfloat16": 4e-2,
    }.items():
        runner = network(copy.deepcopy(model), 224, precision=precision, batch_size=16)
        assert worst_error(runner(chips[:37], int), expected) < most, precision
        assert runner.ran["device"] == torch.cuda.get_device_name()
        assert runner.ran["precision"] == precision.replace("auto", "float16")


@pytest.mark.parametrize("side", [9, 22, 64])
@pytest.mark.parametrize("batch_size", [7, 100, None])
def test_every_chip_gets_its_own_features_while_copies_overlap(side, batch_size, chips):
    model = Scaled()
    expected = in_float64(model, chips, side)
    runner = network(model, side, precision="float32", batch_size=batch_size)
    for seed in range(3):
        order = np.random.default_rng(seed).permutation(len(chips))
        assert worst_error(runner(chips[order], int), expected[order]) < 1e-5


@pytest.mark.parametrize("setting", TRAINING_SETTINGS)
def test_float32_stays_exact_in_a_program_that_trains_with_less(setting, chips):
    model = random_model("vit_tiny_patch16_224")
    expected = in_float64(model, chips[:8], 224)
    with TRAINING_SETTINGS[setting]("cuda"):
        features = network(model, 224, precision="float32")(chips[:8], int)
    assert worst_error(features, expected) < 1e-5


def test_the_batch_halves_when_memory_really_runs_out(chips):
    model = random_model("resnet50")
    expected = network(copy.deepcopy(model), 224, precision="float32")(chips[:600], int)
    cramped, counted = network(model, 224, precision="float32", batch_size=512), []
    torch.cuda.empty_cache()
    # This limits only our own allocator.
    torch.cuda.set_per_process_memory_fraction(2e9 / torch.cuda.mem_get_info()[1])
    try:
        features = cramped(chips[:600], counted.append)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert cramped.batch_size < 512
    assert sum(counted) == 600
    assert worst_error(features, expected) < 1e-5


def test_auto_leaves_half_precision_when_a_later_chip_overflows(chips):
    model = Scaled()
    model.power = 5
    nn.init.constant_(model.layer.weight, 0.02)
    bright = np.full_like(chips[:4], 65_000)
    expected = in_float64(model, bright, 22)
    runner = network(model)
    runner(np.minimum(chips, 25_000), int)
    assert runner.ran["precision"] == "float16"
    assert worst_error(runner(bright, int), expected) < 1e-5
    assert runner.ran["precision"] == "float32"


def test_compilation_changes_no_feature(chips):
    model = random_model("resnet10t")
    expected = in_float64(model, chips[:50], 64)
    runner = network(model, 64, precision="float32", compile=True, batch_size=32)
    assert worst_error(runner(chips[:50], int), expected) < 1e-5


@pytest.mark.parametrize("architecture", ["resnet18", "vit_tiny_patch16_224"])
def test_a_gpu_gives_a_cpus_scores_and_size(architecture, archive, tmp_path):
    torch.save(random_model(architecture).state_dict(), tmp_path / "weights.pth")
    entry = {"name": "net", "timm": architecture, "weights": "weights.pth", "scaling": "z-score"}
    config = demo_config(
        tmp_path,
        archive,
        datasets=[cover(archive), mixed(archive)],
        backbones=[entry | {"input_size": 64}],
    )
    cpu, gpu = (
        landsat_bench.run(changed(config, device=device, store=device)).query(
            "headline and backbone == 'net'"
        )
        for device in ("cpu", "cuda")
    )
    assert len(gpu) == 4
    assert ((gpu["value"] - cpu["value"]).abs() <= np.maximum(0.002, 2 / cpu["n_test"])).all()
    assert gpu[["parameters", "flops"]].equals(cpu[["parameters", "flops"]])
    assert gpu["flops"].notna().all()


def test_what_a_factory_embedded_on_a_cpu_is_reused_on_a_gpu(archive, tmp_path):
    (tmp_path / "model.py").write_text(FACTORY)
    config = demo_config(tmp_path, archive, backbones=[TINY], device="cpu")
    landsat_bench.run(config)
    config = changed(config, device="cuda")
    assert made_by(lambda: landsat_bench.run(config), tmp_path / "store") == (0, 0)


def test_evaluate_leaves_a_model_on_its_gpu_and_in_its_precision(archive, tmp_path):
    model = Scaled().cuda().half().train()
    config = demo_config(tmp_path, archive)
    results = landsat_bench.evaluate(
        model, "cover", scaling="z-score", input_size=22, config=config
    )
    assert results.query("headline and backbone == 'model'")["value"].min() > 0.5
    weight = model.layer.weight
    assert (weight.device.type, weight.dtype, model.training) == ("cuda", torch.float16, True)


def test_a_gpu_that_is_not_there_is_refused():
    with pytest.raises(InputError, match=f"has {torch.cuda.device_count()} GPU"):
        network(Scaled(), device=f"cuda:{torch.cuda.device_count()}")
