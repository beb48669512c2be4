"""Kills, races, full disks, outages and damage: nothing is lost, and nothing is silently wrong."""

import asyncio
import json
import random
import resource
import shutil
import signal
import subprocess
import threading
import time
from datetime import UTC, datetime, timedelta

import pandas as pd
import pytest
from aiohttp import web

import landsat_bench
from children import finish, start
from landsat_bench.cli import invoke
from landsat_bench.storage.keys import digest_of
from landsat_bench.storage.store import Store
from servers import KEYS, cut_short, wait_for
from support import CLI, demo_config, listing, mixed


@pytest.fixture(scope="module")
def clean(archive, tmp_path_factory):
    config = demo_config(tmp_path_factory.mktemp("clean"), archive)
    return landsat_bench.run(config), config.parent / "store"


def assert_as_clean(store, clean):
    pd.testing.assert_frame_equal(landsat_bench.load_results(store), clean[0])
    # A name holds its content's digest.
    assert {digest_of(name) for name in listing(store, "embeddings")} == {
        digest_of(name) for name in listing(clean[1], "embeddings")
    }
    assert invoke(["verify", str(store)]) == 0


@pytest.mark.long
def test_each_step_killed_at_random_moments(any_store, archive, clean, tmp_path):
    seconds, chance, kills, attempt = {}, random.Random(0), {}, 0
    while min(kills.values(), default=0) < 6:
        store = f"{any_store}/{(attempt := attempt + 1)}"
        config = demo_config(tmp_path, archive, store=store)
        for step, *index in (("prepare",), ("acquire", 0), ("seal",), ("embed", 0), ("reduce",)):
            plan = None if step == "prepare" else (tmp_path / "plan").read_text()
            arguments = (step, plan, *index) if plan else (step, config, "--outputs", tmp_path)
            if step in seconds:
                process, started = start(*arguments), time.monotonic()
                process.join(chance.uniform(0, 0.9 * seconds[step]))
                if process.exitcode is not None:  # A cold server made the first timing too long.
                    seconds[step] = time.monotonic() - started
                process.kill()
                process.join()
                kills[step] = kills.get(step, 0) + (process.exitcode == -signal.SIGKILL)
            done = {
                name: at
                for folder in ("provenance", "embeddings", "scores")
                for name, at in listing(store, folder).items()
            }
            process, started = start(*arguments), time.monotonic()
            finish(process)
            seconds.setdefault(step, time.monotonic() - started)
            assert done.items() <= listing(store).items()
        assert_as_clean(store, clean)
        assert attempt < 40


@pytest.mark.long
def test_two_pods_on_one_shard_and_two_runs_on_one_store(any_store, archive, clean, cli, tmp_path):
    config = demo_config(tmp_path, archive, store=f"{any_store}/pods")
    plan = json.loads(cli("prepare", config).out)["plan"]
    for pod in [start("acquire", plan, 0) for _ in range(2)]:
        finish(pod)
    cli("run", config)
    assert_as_clean(f"{any_store}/pods", clean)
    for run in [start("run", config, "--store", f"{any_store}/runs") for _ in range(2)]:
        finish(run)
    assert_as_clean(f"{any_store}/runs", clean)


def test_sigterm_stops_a_step(archive, serve, tmp_path):
    async def hang(request, handler):
        await asyncio.sleep(60 * request.path.endswith(".TIF"))

    server = serve(archive, hang)
    with subprocess.Popen(
        [*CLI, "run", demo_config(tmp_path, archive, catalog=server.url)]
    ) as process:
        wait_for(lambda: server.count(".TIF"))
        process.terminate()
        assert process.wait(15) == 143


def test_a_write_that_finds_no_room_loses_nothing(archive, clean, cli, tmp_path):
    config = demo_config(tmp_path, archive)
    full = subprocess.run(
        [*CLI, "run", config],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20,) * 2),
    )
    assert full.returncode == 1
    assert "Finished work is kept" in full.stderr
    assert "Traceback" not in full.stderr
    cli("run", config)
    assert_as_clean(tmp_path / "store", clean)


@pytest.mark.long
def test_the_s3_server_goes_away_and_comes_back(
    s3, seaweedfs, archive, clean, cli, tmp_path, monkeypatch
):
    config = demo_config(tmp_path, archive, store=s3)
    plan = json.loads(cli("prepare", config).out)["plan"]
    seaweedfs.stop()
    monkeypatch.setenv("LANDSAT_BENCH_TRIES", "1")
    comeback = threading.Thread(target=seaweedfs.start)
    try:
        cli("acquire", plan, 0, code=75)
    finally:
        comeback.start()
    monkeypatch.setenv("LANDSAT_BENCH_TRIES", "30")
    cli("run", config)
    comeback.join()
    assert_as_clean(s3, clean)


@pytest.mark.long
def test_a_tenth_of_all_requests_fail_stall_or_are_cut_short(
    s3, seaweedfs, archive, clean, serve, cli, tmp_path, monkeypatch
):
    chance, struck = random.Random(1), []

    async def fault(request, handler):
        if chance.random() >= 0.1:
            return None
        struck.append(kind := chance.choice(["fail", "stall", "cut"]))
        if kind == "stall":
            await request.read()
            await asyncio.sleep(1.5)
        return await cut_short(request, handler) if kind == "cut" else web.Response(status=503)

    with monkeypatch.context() as patch:
        patch.setenv("AWS_ENDPOINT_URL", serve(fault=fault, upstream=seaweedfs.url).url)
        patch.setenv("LANDSAT_BENCH_TIMEOUT", "1")
        cli("run", demo_config(tmp_path, archive, store=s3, catalog=serve(archive, fault).url))
    assert set(struck) == {"fail", "stall", "cut"}
    assert_as_clean(s3, clean)


def test_a_store_that_rejects_checksum_headers_and_rotates_its_keys(
    s3, seaweedfs, archive, clean, serve, cli, tmp_path, monkeypatch
):
    def issue(number):
        expiry = (datetime.now(UTC) + timedelta(minutes=5)).isoformat()
        (tmp_path / "new").write_text(
            json.dumps(
                {
                    "Version": 1,
                    "AccessKeyId": KEYS[number][0],
                    "SecretAccessKey": KEYS[number][1],
                    "Expiration": expiry,
                }
            )
        )
        (tmp_path / "new").replace(tmp_path / "keys.json")

    async def fault(request, handler):
        if any("checksum" in name.lower() or "trailer" in name.lower() for name in request.headers):
            return web.Response(status=501, text="NotImplemented")
        if "/provenance/" in request.path:
            issue(1)
        stale = "/manifests/" in request.path and KEYS[0][0] in request.headers["Authorization"]
        return web.Response(status=403) if stale else None

    issue(0)
    (tmp_path / "aws").write_text(f"[default]\ncredential_process = cat {tmp_path / 'keys.json'}\n")
    with monkeypatch.context() as patch:
        patch.delenv("AWS_ACCESS_KEY_ID")
        patch.delenv("AWS_SECRET_ACCESS_KEY")
        patch.setenv("AWS_CONFIG_FILE", str(tmp_path / "aws"))
        patch.setenv("AWS_ENDPOINT_URL", serve(fault=fault, upstream=seaweedfs.url).url)
        cli("run", demo_config(tmp_path, archive, store=s3))
    assert_as_clean(s3, clean)


FOLDERS = [
    "samples",
    "chip-keys",
    "plans",
    "chips",
    "provenance",
    "manifests",
    "manifest-tables",
    "embeddings",
    "embedding-sets",
    "steps",
    "report-lists",
    "predictions",
    "scores",
    "runs",
    "reports",
]


def damage(path, how):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content if how == "flip" else content[:-9])


@pytest.mark.parametrize("folder", FOLDERS)
def test_verify_names_a_damaged_object_and_a_run_rebuilds_it(folder, archive, clean, cli, tmp_path):
    store = shutil.copytree(clean[1], tmp_path / "store")
    name = min(listing(store, folder))
    damage(store / name, ("flip", "truncate")[FOLDERS.index(folder) % 2])
    assert cli("verify", store, code=1).out == f"damaged: {name}\n"
    cli("run", demo_config(tmp_path, archive), "--out", tmp_path / "out")
    assert_as_clean(store, clean)
    assert (
        folder in ("plans", "steps", "runs", "reports", "report-lists", "provenance", "manifests")
        or (store / name).exists()
    )


def test_damage_is_never_scored_even_without_verify(archive, clean, cli, tmp_path):
    store = shutil.copytree(clean[1], tmp_path / "store")
    shutil.rmtree(store / "predictions")
    for folder in ("chips", "embeddings"):
        damage(store / min(listing(store, folder)), "flip")
    plan = json.loads(cli("prepare", demo_config(tmp_path, archive)).out)["plan"]
    cli("seal", plan)
    assert "is damaged" in cli("reduce", plan, code=1).err
    cli("run", tmp_path / "bench.yaml")
    cli(
        "verify",
        store,
        code=1 - len([name for name in listing(store, "damaged") if "/chips/" in name]),
    )
    cli("run", tmp_path / "bench.yaml")
    assert_as_clean(store, clean)


def test_an_unreadable_store_exits_2(s3, archive, cli, tmp_path):
    (tmp_path / "file").write_text("mine")
    for store in (
        tmp_path / "file",
        tmp_path / "file/below",
        "s3://No_Such..Bucket/x",
        "ftp://host/x",
    ):
        assert (
            str(store).removesuffix("/x")
            in cli("run", demo_config(tmp_path, archive, store=store), code=2).err
        )
    assert "not a landsat-bench store" in cli("verify", tmp_path / "absent", code=2).err
    assert (tmp_path / "file").read_text() == "mine"


def test_a_newer_format_is_refused_and_left_alone(archive, clean, cli, tmp_path):
    store = shutil.copytree(clean[1], tmp_path / "store")
    Store(str(store)).put("landsat-bench.json", b'{"format": 3}')
    before = listing(store)
    for command in ("run", "verify", "prune", "status"):
        assert (
            "store format 3"
            in cli(command, demo_config(tmp_path, archive, datasets=[mixed(archive)]), code=2).err
        )
    assert listing(store) == before


@pytest.mark.parametrize(("bad_reads", "code"), [(1, 0), (99, 75)])
def test_a_bad_read_does_not_set_a_healthy_object_aside(
    bad_reads, code, s3, seaweedfs, local, serve, cli, monkeypatch
):
    cli("run", local, "--store", s3)
    struck = []

    async def fault(request, handler):
        if "/chips/" not in request.path or request.method != "GET" or len(struck) == bad_reads:
            return None
        reply = await handler(request)
        struck.append(request)
        body = bytearray(reply.body)
        body[100 + len(struck)] ^= 1
        return web.Response(status=reply.status, headers=reply.headers, body=bytes(body))

    monkeypatch.setenv("AWS_ENDPOINT_URL", serve(fault=fault, upstream=seaweedfs.url).url)
    cli("verify", s3, code=code)
    assert struck
    assert not listing(s3, "damaged")
