"""Backbones against timm, torchgeo and terratorch, on checkpoints of the published form."""

import argparse
import re
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
import torchgeo.models
from safetensors.torch import save_file
from torch import nn
from torch.nn.functional import interpolate

import landsat_bench
from landsat_bench.config.schema import BackboneConfig, Config
from landsat_bench.demo.landscape import example_chips
from landsat_bench.domain.backbones import BUILT_IN, SCALINGS, Backbone, Scaling
from landsat_bench.embed.encoder import encode, make_encoder, stacked
from landsat_bench.embed.in_memory import freeze
from landsat_bench.embed.rewrite import faster
from landsat_bench.errors import InputError, ServiceError
from landsat_bench.prepare import backbones
from landsat_bench.storage import hub
from landsat_bench.storage.objects import open_store
from networks import FACTORY, TRAINING_SETTINGS, Z_SCORE, Scaled, network, trained
from support import TINY, cover, demo_config, listing

CHIPS = np.stack(example_chips(3, 7, 22))
CHIPS[0, :, :4], CHIPS[1, :, :2] = 0, 65_454


def embedded(folder, entry, chips=CHIPS, **options):
    config = Config(store=str(folder / "store"), **options)
    store = open_store(config.store, create=True)
    backbone = backbones.fetch(
        backbones.define(BackboneConfig.model_validate(entry), config), store
    )
    backbone = backbone.model_copy(update={"scaling": backbone.scaling or Z_SCORE})
    return encode(
        make_encoder(backbone, store, config),
        stacked(list(chips), backbone, config.bands),
        lambda _: None,
    )


def images(scaling=Z_SCORE, side=224, bands=np.s_[:]):
    values = (CHIPS[:, bands] - np.reshape(scaling.mean, (-1, 1, 1))) / np.reshape(
        scaling.std, (-1, 1, 1)
    )
    values = np.clip(values, *scaling.clip) if scaling.clip else values
    return interpolate(torch.tensor(values).float(), side, mode="bilinear", align_corners=True)


def saved(state, path):
    torch.save(state, path)
    return str(path)


def assert_close(ours, expected):
    assert np.linalg.norm(ours - expected.numpy()) < 1e-4 * np.linalg.norm(expected)


@pytest.mark.parametrize("name", ["resnet18-imagenet", "resnet50-imagenet", "vit-s16-imagenet"])
def test_imagenet_backbones_are_timms(name, tmp_path):
    tag = BUILT_IN[name].weights.split("/")[3].split("@")[0]
    model = (
        timm.create_model(tag, pretrained=True, in_chans=7, num_classes=0)
        .eval()
        .requires_grad_(False)
    )
    assert_close(embedded(tmp_path, name), model(images()))


@pytest.mark.parametrize(
    "torchgeo_name", [name for name in backbones.TORCHGEO_NAMES if "LANDSAT_OLI" in name]
)
def test_ssl4eo_backbones_are_torchgeos(torchgeo_name, tmp_path, monkeypatch):
    weights, built_in = (
        torchgeo.models.get_weight(torchgeo_name),
        BUILT_IN[backbones.TORCHGEO_NAMES[torchgeo_name]],
    )
    assert built_in.weights == weights.url.replace("https://hf.co/", "hf://").replace(
        "/resolve/", "@"
    )
    assert (list(built_in.bands), built_in.architecture) == (
        list(weights.meta["bands"]),
        weights.meta["model"],
    )
    model = trained(torchgeo.models.get_model(weights.meta["model"], in_chans=7, num_classes=0))
    path = saved(model.state_dict(), tmp_path / "weights.pth")
    monkeypatch.setattr(
        hub, "download", lambda uri: Path(path)
    )  # The Hub is not reachable from everywhere.
    assert_close(
        embedded(tmp_path, built_in.name), model(images(Scaling(mean=[7272.727], std=[10909.091])))
    )
    tuned = embedded(tmp_path, {"name": "mine", "torchgeo": torchgeo_name}, protocol="tuned")
    assert_close(tuned, model(images(Scaling(mean=[7272.727], std=[10909.091], clip=(0, 1)))))


@pytest.mark.long
def test_dofa(tmp_path):
    for name in (
        "DOFABase16_Weights.DOFA_MAE",
        "DOFALarge16_Weights.DOFA_MAE",
        "Swin_V2_B_Weights.LANDSAT_SI_SATLAS",
    ):
        url = torchgeo.models.get_weight(name).url
        assert BUILT_IN[backbones.TORCHGEO_NAMES[name]].weights == url.replace(
            "https://hf.co/", "hf://"
        ).replace("/resolve/", "@")
    model = torchgeo.models.dofa_base_patch16_224().eval().requires_grad_(False)
    path = saved(
        {
            key: value
            for key, value in model.state_dict().items()
            if not key.startswith(("fc_norm", "head"))
        },
        tmp_path / "a.pth",
    )
    expected = model.forward_features(images(), [0.443, 0.482, 0.561, 0.655, 0.865, 1.61, 2.2])
    assert_close(embedded(tmp_path, {"name": "dofa-b", "weights": path}), expected)


@pytest.mark.long
def test_satlas(tmp_path):
    model = torchgeo.models.swin_v2_b()
    model.features[0][0] = nn.Conv2d(11, 128, 4, 4)
    path = saved(trained(model).state_dict(), tmp_path / "a.pth")
    model.head = nn.Identity()
    scaled = images(Scaling(mean=[4000], std=[16320], clip=(0, 1)), 256)
    assert_close(
        embedded(tmp_path, {"name": "satlas-swin-v2-b", "weights": path}),
        model(torch.cat([scaled, 0 * scaled[:, :4]], 1)),
    )


@pytest.mark.long
def test_prithvi(tmp_path):
    from terratorch.models.backbones import prithvi_vit

    for model in (known for known in BUILT_IN.values() if known.family == "prithvi"):
        assert re.sub(
            "@[0-9a-f]{40}", "", model.weights
        ) == "hf://{hf_hub_id}/{hf_hub_filename}".format(
            **prithvi_vit.pretrained_weights[model.architecture]
        )
    path = saved(
        trained(prithvi_vit.prithvi_eo_v1_100(encoder_only=False, num_frames=3)).state_dict(),
        tmp_path / "a.pt",
    )
    model = (
        prithvi_vit.prithvi_eo_v1_100(pretrained=True, ckpt_path=path).eval().requires_grad_(False)
    )
    reflectance = torch.tensor(CHIPS[:, 1:] * 0.275 - 2000).float()
    mean, std = (
        torch.tensor(values).view(6, 1, 1)
        for values in (prithvi_vit.PRITHVI_V1_MEAN, prithvi_vit.PRITHVI_V1_STD)
    )
    expected = model(
        interpolate((reflectance - mean) / std, 224, mode="bilinear", align_corners=True)
    )[-1][:, 1:].mean(1)
    assert_close(
        embedded(tmp_path, {"name": "prithvi-eo-1-100m", "weights": path}, protocol="tuned"),
        expected,
    )


def test_a_timm_checkpoint_by_url_with_its_own_bands_size_and_pooling(serve, tmp_path):
    model = trained(timm.create_model("vit_tiny_patch16_224", in_chans=3, img_size=64))
    save_file(
        {f"backbone.{key}": value for key, value in model.state_dict().items()}
        | {"projector": torch.ones(1)},
        tmp_path / "a",
    )
    entry = {
        "name": "mine",
        "timm": "vit_tiny_patch16_224",
        "weights": f"{serve(tmp_path).url}/a",
        "bands": ["SR_B4", "SR_B3", "SR_B2"],
    }
    entry |= {"scaling": "reflectance", "input_size": 64, "pooling": "patch-mean"}
    with pytest.raises(InputError, match=r"Set `prefix: backbone\.`"):
        embedded(tmp_path, entry)
    expected = model.forward_features(images(SCALINGS["reflectance"], 64, [3, 2, 1]))[:, 1:].mean(1)
    assert_close(embedded(tmp_path, entry | {"prefix": "backbone."}), expected)


MISFITS = {
    "it lacks layer4.1.bn2.running_var": lambda state: {
        key: value for key, value in state.items() if key != "layer4.1.bn2.running_var"
    },
    "the model has no layer1.2.conv1.weight": lambda state: (
        state | {"layer1.2.conv1.weight": torch.ones(1)}
    ),
    r"conv1.weight has shape \(64, 3, 7, 7\)": lambda state: (
        state | {"conv1.weight": state["conv1.weight"][:, :3]}
    ),
    "not a file of tensors alone": lambda state: {
        "state_dict": state,
        "options": argparse.Namespace(),
    },
}


@pytest.mark.parametrize("message", MISFITS)
def test_a_checkpoint_that_does_not_fit_is_an_error(message, tmp_path):
    path = saved(
        MISFITS[message](timm.create_model("resnet18", in_chans=7).state_dict()), tmp_path / "a.pth"
    )
    with pytest.raises(InputError, match=message):
        embedded(tmp_path, {"name": "resnet18-moco", "weights": path})


@pytest.mark.parametrize(
    ("message", "entry"),
    [
        (
            "other bands, at the top of the atmosphere",
            {"torchgeo": "ResNet18_Weights.LANDSAT_TM_TOA_MOCO"},
        ),
        ("trained on other bands", {"torchgeo": "ResNet18_Weights.LANDSAT_ETM_SR_MOCO"}),
        ("not a torchgeo weights name", {"torchgeo": "ResNet18_Weights.NOPE"}),
        ("Set `thermal: true`", {"base": "dofa-b", "bands": ["ST_B10"]}),
        ("one value, or one for each", {"base": "dofa-b", "scaling": {"mean": [1, 2], "std": [1]}}),
        ("cannot import 'no_such_module'", {"factory": "no_such_module:build", "scaling": "none"}),
    ],
)
def test_a_mismatch_is_found_before_any_download(message, entry, tmp_path):
    with pytest.raises(InputError, match=message):
        embedded(tmp_path, {"name": "mine"} | entry)


def test_a_misspelt_timm_name_costs_no_imagery(archive, cli, tmp_path):
    entry = {
        "name": "mine",
        "timm": "resnett18",
        "weights": saved({}, tmp_path / "a.pth"),
        "scaling": "z-score",
    }
    assert (
        "Did you mean 'resnet18'?"
        in cli("run", demo_config(tmp_path, archive, backbones=[entry]), code=2).err
    )
    assert not listing(tmp_path / "store", "chips")


def test_other_torchgeo_weights_become_a_timm_model():
    entry = BackboneConfig(
        name="a",
        torchgeo="ResNet18_Weights.SENTINEL2_RGB_MOCO",
        bands=("SR_B4", "SR_B3", "SR_B2"),
        scaling="reflectance",
    )
    backbone = backbones.define(entry, Config(store="unused"))
    assert (backbone.family, backbone.architecture) == ("timm", "resnet18")
    assert backbone.weights.startswith("hf://torchgeo/resnet18_sentinel2_rgb_moco@")


def test_a_factory_is_keyed_by_its_source_and_version(archive, cli, tmp_path):
    def models_after(source, **entry):
        (tmp_path / "model.py").write_text(source)
        cli("run", demo_config(tmp_path, archive, backbones=[TINY | entry]))
        return len({name.split("/")[1] for name in listing(tmp_path / "store", "embeddings")})

    assert [
        models_after(FACTORY),
        models_after(FACTORY, name="renamed"),
        models_after(FACTORY, version="2"),
    ] == [1, 1, 2]
    assert models_after(FACTORY.replace("ReLU", "Tanh")) == 3
    printed = cli("check", tmp_path / "bench.yaml").out
    assert "16 from cover" in printed
    assert "features: 24, finite" in printed


@pytest.mark.parametrize(
    ("message", "change"),
    [
        ("NaN or infinity", ("nn.ReLU()", "nn.Threshold(0, float('nan'))")),
        ("nearly the same features", ("nn.ReLU()", "nn.Threshold(1e9, 1)")),
        ("in another batch", ("nn.ReLU()", "nn.BatchNorm2d(24, track_running_stats=False)")),
        ("Check `bands` and `input_size`", ("Conv2d(7", "Conv2d(3")),
        ("`pooling: mean` cannot use", ("nn.Dropout()", "nn.Flatten()")),
    ],
)
def test_check_finds_a_broken_model(message, change, archive, cli, tmp_path):
    (tmp_path / "model.py").write_text(FACTORY.replace(*change))
    assert message in cli("check", demo_config(tmp_path, archive, backbones=[TINY]), code=2).err


def test_failed_backbones_leave_marked_holes(archive, cli, tmp_path, monkeypatch):
    def unreachable(uri):
        raise ServiceError("Cannot download")

    monkeypatch.setattr(hub, "download", unreachable)
    (tmp_path / "model.py").write_text(
        FACTORY.replace("nn.ReLU()", "nn.Threshold(0, float('nan'))")
    )
    for failing, code in ((TINY, 2), ("resnet18-moco", 75)):
        cli(
            "run",
            demo_config(tmp_path, archive, backbones=[failing, "zonal-stats"]),
            "--out",
            tmp_path,
            code=code,
        )
        results = landsat_bench.load_results(tmp_path / "store")
        assert results.groupby("backbone", sort=False)["status"].first().to_list() == [
            "ok",
            "ok",
            "failed",
            "ok",
        ]
        assert results["value"].isna().equals(results["status"] == "failed")
        assert "| failed" in (tmp_path / "results.md").read_text()


def test_evaluate_scores_an_object_and_notices_every_change(archive, tmp_path):
    model, options = (
        Scaled().train(),
        {"scaling": "z-score", "input_size": 22, "config": demo_config(tmp_path, archive)},
    )
    results = landsat_bench.evaluate(model, "cover", **options)
    assert list(results["backbone"].unique()) == ["label-prior", "location-only", "model"]
    assert model.training
    model.power = 2
    landsat_bench.evaluate(model, cover(archive), **options)
    chips = landsat_bench.load_chips(tmp_path / "store", "cover", split="train")
    pixels = torch.tensor(np.stack(chips["pixels"]).astype(np.float32))
    expected = model(
        (pixels - pixels.mean((0, 2, 3), keepdim=True)) / pixels.std((0, 2, 3), keepdim=True)
    ).detach()
    assert_close(
        landsat_bench.load_embeddings(tmp_path / "store", "cover", "model")
        .loc[chips.index]
        .to_numpy(),
        expected,
    )


@pytest.mark.parametrize("architecture", ["resnet10t", "vit_tiny_patch16_224"])
def test_the_usual_architectures_get_their_fastest_form(architecture):
    model = trained(timm.create_model(architecture, in_chans=7, num_classes=0))
    rewritten, _ = faster(model, images())
    assert not {nn.Linear, nn.BatchNorm2d} & set(map(type, rewritten.modules()))
    assert_close(rewritten(images()[:1]).numpy(), model(images()[:1]))


@pytest.mark.parametrize("setting", TRAINING_SETTINGS)
def test_a_programs_training_settings_reach_no_feature_and_no_key(setting):
    class Watchful(Scaled):
        def forward(self, images):
            for switch in (torch.backends.cuda.matmul, torch.backends.cudnn.conv):
                assert switch.fp32_precision in ("none", "ieee")
            return super().forward(images)

    def key_and_features():
        frozen, keyed = freeze(model, Backbone(name="a", family="object", input_size=22))
        return keyed.code_sha256, network(frozen)(CHIPS, int).tolist()

    model = Watchful()
    expected = key_and_features()
    with TRAINING_SETTINGS[setting]("cpu"):
        assert key_and_features() == expected


def test_the_batch_halves_until_it_fits():
    class Cramped(Scaled):
        def forward(self, images):
            if len(images) > 5:
                raise torch.OutOfMemoryError
            return super().forward(images)

    chips, model, counted = np.stack(example_chips(37, 7, 22)), Cramped(), []
    cramped = network(model, batch_size=32)
    np.testing.assert_allclose(
        cramped(chips, counted.append), network(model, batch_size=1)(chips, int), atol=1e-6
    )
    assert (cramped.batch_size, sum(counted)) == (4, 37)


@pytest.mark.parametrize(
    ("bias", "precision"), [(0, "float16"), (1000, "float32"), (1e6, "float32")]
)
def test_half_precision_is_kept_only_where_it_is_harmless(bias, precision):
    chips, model = np.stack(example_chips(32, 7, 22)), Scaled()
    nn.init.constant_(model.layer.bias, bias)
    runner = network(model)
    with torch.no_grad():
        runner.try_half_precision(chips)
    assert runner.ran["precision"] == precision


def test_half_precision_that_overflows_later_falls_back():
    chips, model = np.stack(example_chips(32, 7, 22)), Scaled()
    model.power = 5
    nn.init.constant_(model.layer.weight, 0.02)
    runner = network(model)
    with torch.no_grad():
        runner.try_half_precision(chips)
    assert runner.ran["precision"] == "float16"
    assert np.isfinite(runner(np.full_like(chips, 65_000), int)).all()
    assert runner.ran["precision"] == "float32"


@pytest.mark.slow
def test_compilation_changes_no_feature():
    model = Scaled()
    np.testing.assert_allclose(
        network(model, compile=True)(CHIPS, int), network(model)(CHIPS, int), atol=1e-5
    )
