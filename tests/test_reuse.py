"""A change redoes exactly what it touches."""

import shutil

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import landsat_bench
from landsat_bench.domain.arrays import DAY
from landsat_bench.domain.rules import Rules
from landsat_bench.prepare import packing
from support import cover, demo_config, listing, made_by, written_by


@pytest.fixture
def config(own_archive, tmp_path, cli):
    path = demo_config(tmp_path, own_archive)
    cli("run", path)
    return path


def test_changing_a_label_fetches_and_embeds_nothing(config, own_archive, cli):
    table = pd.read_csv(own_archive / "cover.csv")
    table.loc[table["split"] == "test", "label"] = "town"
    table.sample(frac=1, random_state=0).to_csv(own_archive / "cover.csv", index=False)
    shutil.rmtree(own_archive / "scenes")
    written = written_by(lambda: cli("run", config), config.parent / "store")
    assert "chips" not in written
    assert "embeddings" not in written
    assert written["scores"] == 5  # The label prior is the same for both probes.


def test_adding_a_sample_fetches_and_embeds_one_chip(config, own_archive, cli):
    with (own_archive / "cover.csv").open("a") as file:
        file.write("new,7.95,48.5,2019-10-05,test,town\n")
    assert made_by(lambda: cli("run", config), config.parent / "store") == (1, 1)


def test_a_subset_or_a_new_split_fetches_and_embeds_nothing(config, own_archive, cli):
    for options in ({"limit": 100}, {"split": "spatial", "block_km": 2}):
        demo_config(config.parent, own_archive, datasets=[cover(own_archive, **options)])
        assert made_by(lambda: cli("run", config), config.parent / "store") == (0, 0)


def test_a_new_backbone_embeds_only_the_subset_that_is_scored(config, own_archive, cli):
    # Chips that are all cloud are the same, and are embedded once.
    pixels = landsat_bench.load_chips(config.parent / "store", "cover")["pixels"]
    distinct = len({chip.tobytes() for chip in pixels})
    red = {"name": "red", "base": "zonal-stats", "bands": ["SR_B4"]}
    subset = cover(own_archive, limit=100)
    demo_config(config.parent, own_archive, datasets=[subset], backbones=[red])
    assert made_by(lambda: cli("run", config), config.parent / "store") == (0, 100)
    demo_config(config.parent, own_archive, backbones=[red])
    assert made_by(lambda: cli("run", config), config.parent / "store") == (0, distinct - 100)


def test_adding_a_backbone_computes_only_that_backbone(config, own_archive, cli):
    visible = {"name": "visible", "base": "zonal-stats", "bands": ["SR_B2", "SR_B3", "SR_B4"]}
    demo_config(config.parent, own_archive, backbones=["zonal-stats", visible])
    assert "visible" in cli("status", config).out.split("\n")[4]
    written = written_by(lambda: cli("run", config), config.parent / "store")
    assert "chips" not in written
    assert (written["embeddings"], written["scores"]) == (1, 2)
    assert "nothing" in cli("status", config).out


def test_paths_and_machine_settings_are_in_no_key(config, own_archive, cli, tmp_path):
    moved = own_archive.rename(tmp_path / "moved")
    (tmp_path / "store").rename(tmp_path / "elsewhere")
    demo_config(tmp_path, moved, store="elsewhere", batch_size=3, device="cpu")
    written = written_by(lambda: cli("run", config), tmp_path / "elsewhere")
    assert not {"chips", "embeddings", "scores"} & set(written.index)


@pytest.mark.long
def test_a_run_with_nothing_to_do_makes_no_request_for_each_sample(
    archive, s3, seaweedfs, serve, cli, tmp_path, monkeypatch
):
    proxy, counts = serve(upstream=seaweedfs.url), []
    monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.url)
    for limit in (50, 500):
        config = demo_config(
            tmp_path, archive, store=f"{s3}/{limit}", datasets=[cover(archive, limit=limit)]
        )
        cli("run", config)
        proxy.requests.clear()
        cli("run", config)
        counts.append(len(proxy.requests))
    assert counts[0] == counts[1] < 80


def test_a_dry_run_reads_no_imagery(archive, serve, cli, tmp_path):
    server = serve(archive)
    config = demo_config(
        tmp_path,
        archive,
        catalog=server.url,
        datasets=[cover(archive)],
        backbones=["zonal-stats", "resnet18-moco"],
    )
    printed = cli("run", config, "--dry-run").out
    assert all(part in printed for part in ("529", "1 shards", "6 pods", "MB"))
    assert not server.requests
    assert not listing(tmp_path / "store", "weights")
    assert (
        "requester-pays"
        in cli("run", demo_config(tmp_path, archive, catalog="usgs"), "--dry-run").out
    )


@pytest.mark.parametrize("seed", range(5))
def test_packs_partition_the_samples(seed, monkeypatch):
    monkeypatch.setattr(packing, "PACK_BYTES", 200_000)
    monkeypatch.setattr(packing, "JOINED_BYTES", 100_000)
    random = np.random.default_rng(seed)
    centres = np.r_[random.uniform((-179, -80), (179, 80), (4, 2)), [[180, 90], [-180, -90]]]
    places = centres[random.integers(6, size=900)] + random.normal(
        0, 0.5, (900, 2)
    ) * random.integers(2, size=(900, 1))
    lon, lat = np.clip(places, (-180, -90), (180, 90)).T
    days = np.datetime64("2019-01-20") + random.integers(30, size=900) * DAY
    ids = [f"{row:04}" for row in range(900)]
    table = pa.table(
        {"id": ids, "lon": lon, "lat": lat, "start": days, "end": days, "geometry": [b""] * 900}
    )
    rules = Rules(edition="paper", bands=("SR_B1",) * 7, chip_size=22, max_chip_cloud=None)

    packs, order = packing.divide(table, np.arange(900, dtype=np.uint64), rules, 1, recheck=False)
    assert sorted(order) == list(range(900))
    assert sum(pack.samples for pack in packs) == 900
    assert max(pack.pixel_bytes for pack in packs) <= 200_000
    assert len({pack.key for pack in packs}) == len(packs)


def test_scattered_samples_share_few_packs():
    random = np.random.default_rng(0)
    lon, lat = random.uniform((-180, -60), (180, 70), (20_000, 2)).T
    days = np.datetime64("2017-01-01") + random.integers(5 * 365, size=20_000) * DAY
    table = pa.table({"lon": lon, "lat": lat, "start": days, "end": days})
    rules = Rules(edition="paper", bands=("SR_B1",) * 7, chip_size=22, max_chip_cloud=None)
    packs, _ = packing.divide(table, np.arange(20_000, dtype=np.uint64), rules, 1, recheck=False)
    assert len(packs) < 20
