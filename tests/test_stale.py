"""A used store gives what an empty one gives, whatever has changed since."""

import json
import os
import shutil
import sqlite3
import sys
import tarfile
import zipfile
from contextlib import closing
from datetime import UTC, date, datetime, timedelta
from functools import partial

import geopandas
import numpy as np
import pandas as pd
import pytest
import rasterio
import torch
from aiohttp import web

import landsat_bench
from landsat_bench.config.file import load_config
from landsat_bench.domain import identity, protocols
from landsat_bench.domain.arrays import DAY
from landsat_bench.domain.backbones import BUILT_IN, Backbone
from landsat_bench.domain.bands import SR_BANDS
from landsat_bench.domain.rules import NEVER, Rules
from landsat_bench.errors import InputError
from landsat_bench.pipeline import run_job
from landsat_bench.probes import fit
from landsat_bench.report import render
from landsat_bench.storage import digests
from landsat_bench.storage.keys import checksum
from landsat_bench.storage.store import Store
from support import (
    ROOT,
    SMALL,
    TINY,
    acquired,
    assert_as_empty_store,
    demo_config,
    edit_band,
    illinois,
    listing,
    made_by,
    points,
    scene,
    tiles_asked,
    write_config,
    write_items,
    written_by,
)


def scenes_of(config):
    landsat_bench.run(config)
    return set(landsat_bench.load_chips(config.parent / "store", "points")["item_id"])


@pytest.fixture
def remote(tmp_path, serve):
    """A near scene whose left part is fill, a far one, and a config that searches for them."""
    items = [
        scene(tmp_path, "near", "2019-06-16", place=SMALL, fill=np.s_[:, :40]),
        scene(tmp_path, "far", "2019-10-01", place=SMALL),
    ]
    write_items(tmp_path, items)
    server = serve(tmp_path)
    catalog = {"url": server.url, "searches_per_second": 1000}
    return server, write_config(tmp_path, catalog=catalog, datasets=[points(tmp_path)]), items


def absent(ending):
    async def fault(request, handler):
        return web.Response(status=404) if request.path.endswith(ending) else None

    return fault


@pytest.mark.long
def test_two_folders_with_the_same_file_names(data, tmp_path):
    """The second is the real Illinois scene upside down, so its chips no longer fit their labels."""
    second = shutil.copytree(data / "illinois", tmp_path / "second", copy_function=shutil.copyfile)
    for path in second.glob("*_SR_B?.TIF"):
        with rasterio.open(path) as band:
            profile, pixels = band.profile, band.read()
        with rasterio.open(path, "w", **profile) as band:
            band.write(pixels[:, ::-1])
    accuracies = []
    for folder in (data / "illinois", second, data / "illinois"):
        config = write_config(tmp_path, catalog=folder / "items.json", datasets=illinois(data)[:1])
        results = landsat_bench.run(config).query("metric == 'oa' and backbone == 'zonal-stats'")
        accuracies.append((100 * results["value"]).round(1).to_list())
        if folder == second:
            assert_as_empty_store(config, "single")
    assert accuracies[0] == accuracies[2] == [82.0, 90.4]
    assert max(accuracies[1]) < 60


def test_a_replaced_band_is_read_again_even_with_its_size_and_time(local, monkeypatch):
    monkeypatch.setattr(digests, "SETTLED_SECONDS", 0)
    folder, band = local.parent, local.parent / "scenes/a/SR_B4.TIF"
    with rasterio.open(band) as source:
        profile, pixels = source.profile | {"compress": None}, source.read()
    for added in (0, 500):
        with rasterio.open(band, "w", **profile) as target:
            target.write(pixels + added)
        os.utime(band, (1e9, 1e9))
        assert made_by(lambda: landsat_bench.run(local), folder / "store") == (24, 24)
    assert_as_empty_store(local)


def test_only_the_chips_whose_pixels_changed_are_stored_and_embedded_again(local):
    landsat_bench.run(local)
    corners = np.stack(landsat_bench.load_chips(local.parent / "store", "points")["transform"])
    touched = int((corners[:, 2] < SMALL.west + 30 * 30).sum())
    edit_band(local.parent / "scenes/a/SR_B4.TIF", lambda band: band + (np.arange(120) < 30))
    assert 0 < touched < 24
    assert made_by(lambda: landsat_bench.run(local), local.parent / "store") == (touched, touched)
    assert_as_empty_store(local)


def test_a_files_digest_is_remembered(tmp_path, monkeypatch):
    monkeypatch.setattr(digests, "SETTLED_SECONDS", 0)
    (tmp_path / "a").write_text("pixels")
    first = digests.content_digest(str(tmp_path / "a"))
    monkeypatch.setattr(digests, "_remembered", {})
    monkeypatch.setattr(digests, "file_checksum", None)
    assert digests.content_digest(str(tmp_path / "a")) == first


def test_a_band_that_changes_after_the_plan_is_refused(local, cli):
    plan = json.loads(cli("prepare", local).out)["plan"]
    edit_band(local.parent / "scenes/a/SR_B4.TIF", lambda band: band + 1)
    assert "changed since the plan" in cli("acquire", plan, 0, code=2).err
    assert not listing(local.parent / "store", "chips")


def test_imagery_that_is_gone_gives_this_configs_last_chips_and_no_others(local, cli, caplog):
    folder = local.parent
    other, unseen = (
        shutil.copytree(folder, folder / name, ignore=shutil.ignore_patterns("other"))
        for name in ("other", "unseen")
    )
    landsat_bench.run(local)
    edit_band(folder / "scenes/a/SR_B4.TIF", lambda band: band + 1)
    landsat_bench.run(local)
    expected = landsat_bench.load_chips(folder / "store", "points")
    edit_band(other / "scenes/a/SR_B4.TIF", lambda band: band + 2)
    shared = {"store": folder / "store", "datasets": [points(folder)]}
    landsat_bench.run(write_config(other, catalog="items.json", **shared))
    for gone in (folder, unseen):
        shutil.rmtree(gone / "scenes")

    landsat_bench.run(local)
    assert "are gone" in caplog.text
    pd.testing.assert_frame_equal(landsat_bench.load_chips(folder / "store", "points"), expected)
    (folder / "items.json").rename(folder / "away.json")
    cli("export", local, "--dataset", "points", "--out", folder / "out")
    (folder / "away.json").rename(folder / "items.json")
    never_run = write_config(unseen, catalog="items.json", **shared)
    assert "None of the images" in cli("run", never_run, code=2).err
    points(folder, 25)
    assert "None of the images" in cli("run", local, code=2).err


def test_a_new_scene_in_a_file_fetches_only_the_chips_that_it_wins(remote, cli, tmp_path):
    server, _, items = remote
    config = write_config(tmp_path, catalog=f"{server.url}/items.json", datasets=[points(tmp_path)])
    landsat_bench.run(config)
    won = (landsat_bench.load_chips(tmp_path / "store", "points")["item_id"] == "far").sum()
    write_items(tmp_path, [*items, scene(tmp_path, "between", "2019-07-01", place=SMALL)])
    server.requests.clear()
    assert made_by(lambda: cli("run", config), tmp_path / "store") == (won, won)
    assert all("between" in path for path in tiles_asked(server))
    assert_as_empty_store(config)


@pytest.mark.parametrize("band", ["SR_B4", "QA_PIXEL"])
def test_the_next_run_mends_what_an_absent_file_decided(band, remote):
    server, config, _ = remote
    server.fault = absent(f"near/{band}.TIF")
    assert scenes_of(config) == ({"far"} if band == "SR_B4" else {"near", "far"})
    server.fault = None
    server.requests.clear()
    landsat_bench.run(config)
    assert all("near" in path for path in tiles_asked(server))
    assert_as_empty_store(config)


def test_one_404_is_asked_about_once_more(remote):
    server, config, _ = remote

    async def fault(request, handler):
        is_first = server.count("near/SR_B4.TIF") == 1 and "near/SR_B4" in request.path
        return web.Response(status=404) if is_first else None

    server.fault = fault
    assert scenes_of(config) == {"near", "far"}


@pytest.mark.parametrize("empty_pages", [1, 2, 4, 6])
def test_empty_pages_decide_nothing_for_good(empty_pages, remote):
    server, config, _ = remote

    async def fault(request, handler):
        if request.path == "/search" and server.count("/search") <= empty_pages:
            return web.json_response({"type": "FeatureCollection", "features": [], "links": []})
        return None

    server.fault = fault
    first = acquired(config)
    assert set(first["item_id"].dropna()) == (set() if empty_pages == 6 else {"near", "far"})
    assert_as_empty_store(config)


def test_the_same_outcome_twice_settles_a_chip_and_a_pods_retry_is_no_second_look(remote, cli):
    server, config, _ = remote
    server.fault = absent("near/SR_B4.TIF")
    plan = json.loads(cli("prepare", config).out)["plan"]
    asked = []
    for command in (("acquire", plan, 0), ("acquire", plan, 0), ("run", config), ("run", config)):
        server.requests.clear()
        cli(*command)
        asked.append({path.split("/")[2] for path in tiles_asked(server)})
    assert asked == [{"near", "far"}, set(), {"near"}, set()]
    assert not server.requests

    server.fault = None
    assert scenes_of(config) == {"far"}
    cli("refresh", config)
    assert_as_empty_store(config)


def test_a_recheck_that_changes_nothing_scores_nothing_again(remote, cli, tmp_path):
    server, config, _ = remote
    server.fault = absent("near/SR_B4.TIF")
    cli("run", config)
    written = written_by(lambda: cli("run", config), tmp_path / "store")
    assert "provenance" in written
    assert not {"chips", "embeddings", "predictions", "scores", "reports"} & set(written.index)


def test_a_seal_without_its_recheck_is_refused(remote, cli):
    server, config, _ = remote
    server.fault = absent("near/SR_B4.TIF")
    cli("run", config)
    assert "not acquired" in cli("seal", json.loads(cli("prepare", config).out)["plan"], code=1).err


def test_a_scene_that_is_published_later_wins(remote, tmp_path):
    server, config, _ = remote

    def ago(days):
        return str(datetime.now(UTC).date() - timedelta(days))

    items = [scene(tmp_path, "older", ago(20), place=SMALL)]
    write_items(tmp_path, items)
    points(tmp_path, time=ago(7))
    assert [scenes_of(config) for _ in range(3)] == [{"older"}] * 3
    assert server.count("older/SR_B4.TIF") == 2  # Its header and its tile, in the first run.
    write_items(tmp_path, [*items, scene(tmp_path, "newer", ago(6), place=SMALL)])
    assert scenes_of(config) == {"newer"}


@pytest.mark.parametrize("edition", ["paper", "landsat-9"])
def test_doubt_lasts_just_while_an_unpublished_scene_could_win(edition):
    """Against every day on which a clear scene could be taken."""
    rules = Rules(edition=edition, bands=(), chip_size=1, max_chip_cloud=None)
    random = np.random.default_rng(0)
    for _ in range(40):
        start = np.array(["2020-06-01"], "datetime64[D]")
        end = start + random.choice([0, 45]) * DAY
        winner = rules.first_step(
            start, end, start[0] + random.integers(-420, 420) * DAY, random.choice([5, 15])
        )
        step, days = (value.item() for value in winner)
        rivals = start[0] + np.arange(-420, 460) * DAY
        steps, distances = rules.first_step(start, end, rivals, 0)
        beats = (steps != NEVER) & (
            (steps < step) | ((steps == step) & (abs(distances) <= abs(days)))
        )
        last = rivals[beats].max().item() + timedelta(14)
        doubted = [
            rules.could_be_beaten(start, end, *winner, last + timedelta(later)).item()
            for later in (0, 1)
        ]
        assert doubted == [True, False]


@pytest.mark.parametrize("sign", ["href", "updated"])
def test_refresh_fetches_only_what_was_processed_again(sign, remote, cli, tmp_path):
    server, config, (near, far) = remote
    cli("run", config)
    chips = landsat_bench.load_chips(tmp_path / "store", "points")
    changing = (chips["item_id"] == "far").sum()
    server.requests.clear()
    assert cli("refresh", config).out == "0 of 24 chips changed.\n"
    if sign == "href":
        far["assets"] = scene(tmp_path, "far-again", place=SMALL)["assets"]
    else:
        far["properties"]["updated"] = "2026-01-01T00:00:00Z"
        edit_band(tmp_path / "scenes/far/SR_B1.TIF", lambda band: band + 1)
    near["properties"]["eo:cloud_cover"] = 2
    write_items(tmp_path, [near, far])

    before = listing(tmp_path / "store")
    assert cli("refresh", config, "--dry-run").out.startswith(f"{changing} of 24 chips may change")
    assert (listing(tmp_path / "store"), tiles_asked(server)) == (before, set())
    assert cli("refresh", config).out.startswith(f"{changing} of 24 chips changed")
    assert all("far" in path for path in tiles_asked(server))
    pd.testing.assert_frame_equal(landsat_bench.load_chips(tmp_path / "store", "points"), chips)
    cli("prune", config, "--keep-runs", 1)
    assert made_by(lambda: cli("run", config), tmp_path / "store") == (0, changing)
    assert_as_empty_store(config)


def test_prepare_can_refresh_for_a_cluster(remote, cli):
    _, config, _ = remote
    cli("run", config)
    shards = [
        json.loads(cli("prepare", config, f"--refresh={on}").out)["shards"]
        for on in ("false", "true")
    ]
    assert shards == [[], [0]]


def test_prune_does_not_bring_back_a_verdict_that_was_replaced(remote, cli, tmp_path):
    _, config, (near, far) = remote
    cli("run", config)
    chips = landsat_bench.load_chips(tmp_path / "store", "points")
    far["assets"] = scene(tmp_path, "far-again", place=SMALL)["assets"]
    write_items(tmp_path, [near, far])
    whole = pd.read_csv(tmp_path / "samples.csv", dtype=str)
    whole[(chips["item_id"] == "far").to_numpy()].to_csv(tmp_path / "far.csv", index=False)
    whole[(chips["item_id"] == "near").to_numpy()].to_csv(tmp_path / "near.csv", index=False)
    fields = json.loads(config.read_text())
    for command, table in (("refresh", "far.csv"), ("run", "near.csv")):
        part = fields["datasets"][0] | {"samples": tmp_path / table}
        cli(
            command,
            write_config(tmp_path / "part", **fields | {"store": "../store", "datasets": [part]}),
        )
    cli("prune", config, "--keep-runs", 1)
    assert_as_empty_store(config)


@pytest.mark.long
def test_retry_missing_harms_no_edition_and_no_drift(own_archive, serve, cli, tmp_path):
    with (own_archive / "cover.csv").open("a") as table:
        table.write("lost,8.6,48.5,2019-06-15,test,town\n")
    server, store = serve(own_archive), tmp_path / "store"
    config = demo_config(tmp_path, own_archive, catalog=server.url, edition="landsat-9")
    cli("run", config, "--edition", "paper")
    for as_of in ("2026-07-17", "2026-08-17", "2026-08-17"):
        cli("run", config, "--as-of", as_of, "--out", tmp_path / "out")
    drift, before = (tmp_path / "out/drift.csv").read_text(), listing(store)
    cli("retry-missing", config)
    assert before.items() <= listing(store).items()
    assert len(landsat_bench.load_chips(store, "cover", edition="landsat-9-2026-05")) == 529
    server.requests.clear()
    cli("run", config, "--as-of", "2026-08-17", "--out", tmp_path / "out")
    assert (server.count("/search") > 0, tiles_asked(server)) == (True, set())
    assert (tmp_path / "out/drift.csv").read_text() == drift


def test_retry_missing_reopens_a_settled_sample(remote, cli, tmp_path):
    server, config, _ = remote
    server.fault = absent("far/SR_B4.TIF")
    for _ in range(2):
        assert "retry-missing" in cli("run", config, code=2).err
    server.fault = None
    cli("run", config, code=2)
    cli("retry-missing", config)
    assert_as_empty_store(config)


FACTORY = """
import helper_of_the_factory as helper
import torch
from torch import nn

class Model(nn.Conv2d):
    def forward(self, images):
        return helper.after(super().forward(images))

def build():
    model = Model(7, 8, 3)
    model.bias.data = torch.load({bias!r})
    return model
"""


@pytest.fixture
def factory(local, monkeypatch):
    folder = local.parent
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (folder / "model.py").write_text(FACTORY.format(bias=str(folder / "bias.pt")))
    (folder / "helper_of_the_factory.py").write_text("after = lambda x: x.relu()")
    torch.save(torch.zeros(8), folder / "bias.pt")
    yield write_config(folder, **json.loads(local.read_text()) | {"backbones": [TINY]})
    sys.modules.pop("helper_of_the_factory", None)


@pytest.mark.long
def test_what_a_factory_imports_or_loads_is_noticed(factory):
    folder, helper = factory.parent, factory.parent / "helper_of_the_factory.py"

    def embedded():
        count = made_by(lambda: landsat_bench.run(factory), folder / "store")[1]
        return count, landsat_bench.load_embeddings(folder / "store", "points", "tiny")

    count, first = embedded()
    assert (count, embedded()[0]) == (24, 0)
    helper.write_text("after = lambda x: 2 * x.relu()")
    count, doubled = embedded()
    assert count == 24
    np.testing.assert_allclose(doubled, 2 * first, rtol=1e-5)
    # No chip of this dataset is so bright, but the next one's may be.
    helper.write_text("after = lambda x: x.relu().clamp(max=5)")
    assert embedded()[0] == 24
    helper.write_text("after = lambda x: x.relu()  # As it was.")
    count, again = embedded()
    assert (count, again.equals(first)) == (0, True)
    torch.save(torch.ones(8), folder / "bias.pt")
    assert embedded()[0] == 24
    assert_as_empty_store(factory)


def test_a_factory_that_now_fails_leaves_a_hole_and_not_its_old_scores(factory, cli):
    cli("run", factory)
    (factory.parent / "helper_of_the_factory.py").write_text("import no_such_module")
    plan = json.loads(cli("prepare", factory).out)["plan"]
    assert json.loads(cli("seal", plan).out)["gpu-jobs"] == [0]
    cli("embed", plan, 0, code=2)
    assert "| failed" in cli("reduce", plan, code=1).out
    with pytest.raises(InputError, match=r"failed on 'points'.*run="):
        landsat_bench.load_embeddings(factory.parent / "store", "points", "tiny")


STEPS = {"samples", "chips", "embeddings", "predictions", "scores", "curves"}


@pytest.mark.parametrize(
    ("algorithm", "remade"),
    [
        ("samples", {"samples": 1}),
        ("chips", {"chips": 1}),
        ("network", {}),
        ("zonal", {"embeddings": 1}),
        ("knn", {"predictions": 2, "curves": 1}),
        ("newton", {"predictions": 2, "curves": 1}),
        ("sag", {}),
        ("metrics", {"scores": 5, "curves": 2}),
        ("intervals", {"scores": 5}),
        ("curves", {"curves": 2}),
    ],
)
def test_a_raised_revision_makes_again_only_what_it_touches(algorithm, remade, local, monkeypatch):
    """The algorithm gives what it gave, so nothing after it is made again either."""
    config = json.loads(local.read_text()) | {"label_efficiency": True, "label_seeds": 1}
    config = write_config(local.parent, **config)
    monkeypatch.setattr(render, "render", lambda *_: {"results.md": b""})
    run = partial(run_job, load_config(str(config)), date.today())
    run()
    monkeypatch.setitem(identity.REVISIONS, algorithm, 99)
    written = written_by(run, local.parent / "store")
    assert {name: count for name, count in written.items() if name in STEPS} == remade


def test_a_changed_constant_needs_no_revision(local, monkeypatch):
    landsat_bench.run(local)
    for module in (protocols, fit):
        monkeypatch.setattr(module, "PAPER_K", 3)
    assert set(landsat_bench.run(local)["k"].dropna()) == {3}


def test_the_keys_are_pinned_and_a_new_field_changes_none():
    """A change here makes users compute again. Raise a revision only when results change."""

    class WithMore(Backbone):
        option: str = "a new default"

    rules = Rules(edition="paper", bands=SR_BANDS, chip_size=22, max_chip_cloud=None)
    keys = [
        identity.scope(rules, ("https://host/stac", "landsat-c2-l2")),
        identity.model(WithMore(**dict(BUILT_IN["resnet18-moco"])), "auto"),
        identity.model(BUILT_IN["zonal-stats"], "auto"),
        identity.probe("linear", "paper", "newton", 0),
    ]
    assert keys == [
        "18a11a1903893494f4a6de7c",
        "9298923c047cf38da6a58dd7",
        "1b0e1fed5459798fe8963f38",
        "4091bff544aff2d53f40d704",
    ]


def test_a_geopackage_that_is_still_open_is_read_with_its_edits(local, tmp_path):
    table = pd.read_csv(tmp_path / "samples.csv")
    places = geopandas.points_from_xy(table.pop("lon"), table.pop("lat"))
    geopandas.GeoDataFrame(table, geometry=places, crs=4326).to_file(
        tmp_path / "a.gpkg", SPATIAL_INDEX="NO"
    )
    dataset = {"name": "points", "samples": "a.gpkg", "chip_size": 20, "overlap": "allow"}
    config = write_config(tmp_path, catalog="items.json", datasets=[dataset])
    with closing(sqlite3.connect(tmp_path / "a.gpkg", isolation_level=None)) as editor:
        editor.execute("PRAGMA journal_mode=WAL")
        landsat_bench.run(config)
        editor.execute("UPDATE a SET label = 'c' WHERE label = 'b'")
        landsat_bench.run(config)
    assert set(landsat_bench.load_chips(tmp_path / "store", "points")["labels"].str[0]) == {
        "a",
        "c",
    }


@pytest.mark.parametrize("place", ["disk", "http", pytest.param("s3", marks=pytest.mark.long)])
def test_a_source_or_its_lists_that_are_replaced_are_read_again(place, request, serve, tmp_path):
    with tarfile.open(ROOT / "tests/format-1/trials.tar.xz") as archive:
        archive.extractall(tmp_path / "files", filter="data")
    folder = root = tmp_path / "files"

    async def with_etag(request, handler):
        reply = await handler(request)
        reply.etag = checksum((folder / request.path[1:]).read_bytes())
        return reply

    if place != "disk":
        root = serve(folder, with_etag).url if place == "http" else request.getfixturevalue("s3")
    dataset = {
        "name": "eurosat-l",
        "source": f"{root}/chips.zip",
        "splits": root,
        "published": True,
    }

    def loaded():
        for path in (folder / "chips.zip", *folder.glob("*.txt")):
            os.utime(path, (1e9, 1e9))
            if place == "s3":
                Store(root).put(path.name, path)
        landsat_bench.run(write_config(tmp_path, datasets=[dataset], probes=["knn"]))
        return landsat_bench.load_chips(tmp_path / "store", "eurosat-l")

    first = loaded()
    with zipfile.ZipFile(folder / "chips.zip") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(folder / "chips.zip", "w") as archive:
        for name, content in zip(members, reversed(members.values()), strict=True):
            archive.writestr(name, content)
    np.testing.assert_array_equal(loaded()["pixels"]["Forest_0"], first["pixels"]["River_8"])

    train, test = folder / "eurosat-train.txt", folder / "eurosat-test.txt"
    names = train.read_text()
    train.write_text(test.read_text())
    test.write_text(names)
    assert (loaded()["split"] == "test").equals(first["split"] == "train")
