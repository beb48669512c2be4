"""What catalogues and image servers really do, on loopback."""

import asyncio
import json
import logging
import time
from datetime import UTC, datetime, timedelta

import boto3
import numpy as np
import pytest
from aiohttp import web

from landsat_bench.storage.network import RateLimit
from landsat_bench.storage.s3_imagery import S3Signer
from landsat_bench.storage.store import Store
from servers import KEYS, cut_short
from support import (
    PLACE,
    acquired,
    assert_same_chips,
    listing,
    scene,
    write_config,
    write_items,
    write_points,
)

TOKEN = "sig=SECRET%2Btoken"


@pytest.fixture
def job(tmp_path, serve):
    """A server, a way to acquire from it, and a clean run's chips. Each step's scene wins somewhere."""
    items = [
        scene(tmp_path, f"cloudy-{number}", cloud=90, qa=None, bands=["SR_B1"])
        for number in range(3)
    ]
    items += [
        scene(tmp_path, "best", fill=np.s_[:100]),
        scene(tmp_path, "second", "2019-06-25", fill=np.s_[:50]),
    ]
    items.append(scene(tmp_path, "late", "2019-09-01"))
    random = np.random.default_rng(0)
    dataset = write_points(tmp_path, *PLACE.lon_lat(*random.integers(10, 290, (2, 200))))
    clean = acquired(
        write_config(
            tmp_path, store="clean", catalog=write_items(tmp_path, items), datasets=[dataset]
        )
    )
    assert set(clean["item_id"]) == {"best", "second", "late"}
    server = serve(tmp_path)

    def config(**catalog):
        return write_config(
            tmp_path,
            catalog={"url": server.url, "searches_per_second": 100} | catalog,
            datasets=[dataset],
        )

    return server, config, clean


def once(applies, answer):
    """A fault that strikes the first request that it applies to."""

    async def fault(request, handler):
        if not fault.struck and await applies(request):
            fault.struck = True
            return await answer(request, handler) if callable(answer) else answer
        return None

    fault.struck = False
    return fault


def searching(test):
    async def applies(request):
        return request.path == "/search" and test(await request.json())

    return applies


async def a_tile(request):
    return request.path.endswith("best/SR_B4.TIF") and request.http_range.start > 0


async def a_header(request):
    return request.path.endswith("best/SR_B4.TIF")


async def garbled(request, handler):
    reply = await handler(request)
    return web.Response(
        status=206,
        headers=reply.headers,
        body=b"x" * (request.http_range.stop - request.http_range.start),
    )


async def stall(request, handler):
    await asyncio.sleep(3)


PASSING_FAULTS = {
    "504 on page 2": lambda: once(
        searching(lambda body: "token" in body),
        web.Response(status=504, text="The request timed out"),
    ),
    "429 at the wider step": lambda: once(
        searching(lambda body: body["datetime"] < "2019-04"), web.Response(status=429)
    ),
    "a search answers HTML": lambda: once(searching(bool), web.Response(text="<html>")),
    "a search answers no page": lambda: once(
        searching(bool), web.json_response({"message": "busy"})
    ),
    "a search is cut short": lambda: once(searching(bool), cut_short),
    "503 on a header": lambda: once(a_header, web.Response(status=503)),
    "403 on a tile": lambda: once(a_tile, web.Response(status=403)),
    "a tile is cut short": lambda: once(a_tile, cut_short),
    "a tile is garbled once": lambda: once(a_tile, garbled),
    "a header is garbled once": lambda: once(a_header, garbled),
    "a tile stalls": lambda: once(a_tile, stall),
}


@pytest.mark.parametrize("name", PASSING_FAULTS)
def test_a_passing_fault_changes_no_choice(name, job, monkeypatch):
    monkeypatch.setenv("LANDSAT_BENCH_TIMEOUT", "1")
    server, config, clean = job
    server.fault = PASSING_FAULTS[name]()
    assert_same_chips(acquired(config(page_size=1)), clean)
    assert server.fault.struck


def test_a_clean_run_searches_by_area_and_fetches_each_tile_once(job):
    server, config, clean = job
    assert_same_chips(acquired(config()), clean)
    assert server.count("/search") == 2
    assert not server.repeated_ranges()
    assert not any("cloudy" in request.path for request in server.requests)


def test_retry_after_is_honoured(job):
    server, config, _ = job
    times = []

    async def fault(request, handler):
        if request.path == "/search":
            times.append(time.monotonic())
        return web.Response(status=429, headers={"Retry-After": "1"}) if len(times) == 1 else None

    server.fault = fault
    acquired(config())
    assert times[1] - times[0] >= 1


def test_the_rate_limit_spaces_requests_after_a_burst():
    limit = RateLimit(10)
    delays = [limit.delay() for _ in range(41)]
    assert delays[:10] == [0] * 10
    assert delays[-1] == pytest.approx(3, abs=0.5)


@pytest.mark.parametrize("status", [400, 502])
def test_a_refused_page_length_and_a_link_after_the_last_item(status, job, impatient):
    server, config, clean = job

    async def fault(request, handler):
        if request.path != "/search":
            return None
        body = await request.json()
        if body["limit"] > 30:
            return web.Response(status=status, text="limit is too large")
        page = json.loads((await handler(request)).body)
        page["links"] = [
            {
                "rel": "next",
                "method": "POST",
                "href": str(request.url),
                "body": body | {"token": body.get("token", 0) + body["limit"]},
            }
        ]
        return web.json_response(page)

    server.fault = fault
    assert_same_chips(acquired(config()), clean)


@pytest.mark.parametrize("path", ["/search", "second/SR_B2.TIF"])
def test_a_lasting_outage_exits_75_and_the_next_run_resumes(path, job, cli, impatient, tmp_path):
    server, config, clean = job

    async def fault(request, handler):
        return web.Response(status=503) if request.path.endswith(path) else None

    server.fault = fault
    assert "answered 503" in cli("run", config(), code=75).err
    assert not listing(tmp_path / "store", "manifests")
    server.fault = None
    assert_same_chips(acquired(config()), clean)


DAMAGE = {
    "is not a GeoTIFF": lambda path: path.write_text("<html>Server busy</html>"),
    "is absent": lambda path: path.unlink(),
    "is cut short": lambda path: path.write_bytes(path.read_bytes()[:-20]),
    "does not decode": lambda path: path.write_bytes(path.read_bytes()[:-20] + bytes(20)),
}


@pytest.mark.parametrize("problem", DAMAGE)
def test_a_broken_band_costs_only_the_samples_that_need_it(problem, job, tmp_path):
    _, config, clean = job
    DAMAGE[problem](tmp_path / "scenes/best/SR_B6.TIF")
    (tmp_path / "scenes/late/QA_PIXEL.TIF").unlink()
    chips = acquired(config())
    needs_it = clean["item_id"] == "best"
    if problem in ("is cut short", "does not decode"):  # Only the last tile is hurt.
        corner = np.stack(clean["transform"])[:, [2, 5]]
        needs_it &= (corner[:, 0] > PLACE.west + 236 * 30) & (corner[:, 1] < PLACE.north - 236 * 30)
    assert needs_it.any()
    assert set(chips["item_id"][needs_it]) == {"second"}
    assert set(chips["passed_over"][needs_it]) == {f"best: SR_B6 {problem}"}
    assert chips["item_id"][~needs_it].equals(clean["item_id"][~needs_it])
    assert chips["cloud_ratio"].isna().equals(chips["item_id"] == "late")


def test_missing_samples_can_be_tried_again(job, cli, tmp_path):
    _, config, clean = job
    (tmp_path / "scenes/late").rename(tmp_path / "away")
    assert "missing" in set(acquired(config())["status"])
    (tmp_path / "away").rename(tmp_path / "scenes/late")
    cli("retry-missing", config())
    assert_same_chips(acquired(config()), clean)


def issue_tokens(server, monkeypatch, *, life=2700, good_for=10**9):
    """Only the `best` scene needs the token. Each works for so many reads."""
    monkeypatch.setenv("PC_SDK_SAS_URL", f"{server.url}/token")
    state = {"issued": 0, "reads": 0}

    async def fault(request, handler):
        if request.path == "/token/landsateuwest/landsat-c2":
            state.update(issued=state["issued"] + 1, reads=0)
            expiry = datetime.now(UTC) + timedelta(seconds=life)
            return web.json_response(
                {"msft:expiry": expiry.isoformat(), "token": f"n={state['issued']}&{TOKEN}"}
            )
        if "/best/" in request.path:
            # A late read with the last token must not use up this one.
            is_current = request.rel_url.raw_query_string == f"n={state['issued']}&{TOKEN}"
            state["reads"] += is_current
            if not is_current or state["reads"] > good_for:
                return web.Response(status=403, text="AuthenticationFailed")
        return None

    server.fault = fault
    return state


@pytest.mark.parametrize(("good_for", "most_tokens"), [(10**9, 1), (9, 2)])
def test_one_token_serves_all_reads_until_it_is_refused(good_for, most_tokens, job, monkeypatch):
    server, config, clean = job
    state = issue_tokens(server, monkeypatch, good_for=good_for)
    assert_same_chips(acquired(config(signed_prefix=f"{server.url}/scenes/best/")), clean)
    assert state["issued"] == most_tokens
    assert all(
        ("SECRET" in str(request.url)) == ("/best/" in request.path) for request in server.requests
    )


def test_a_token_is_renewed_before_it_expires(job, monkeypatch):
    server, config, _ = job
    state = issue_tokens(server, monkeypatch, life=2)
    signing, refusals = server.fault, []

    async def slow_headers(request, handler):
        reply = await signing(request, handler)
        refusals.append(reply is not None and reply.status == 403)
        if "/best/" in request.path and not request.http_range.start:
            await asyncio.sleep(1.2)
        return reply

    server.fault = slow_headers
    acquired(config(signed_prefix=f"{server.url}/scenes/best/"))
    assert state["issued"] == 2
    assert not any(refusals)


@pytest.mark.long
def test_no_secret_is_logged_or_stored(job, s3, cli, monkeypatch, caplog, impatient, tmp_path):
    server, config, _ = job
    caplog.set_level(logging.INFO, "landsat_bench")
    items = json.loads((tmp_path / "items.json").read_text())["features"]
    for asset in items[-1]["assets"].values():
        asset["href"] += "?sig=SECRET-of-the-catalogue"
    write_items(tmp_path, items)
    path = config(signed_prefix=f"{server.url}/scenes/best/")
    path.write_text(
        path.read_text().replace(
            str(tmp_path / "samples.csv"), f"{server.url}/samples.csv?sig=SECRET-of-the-table"
        )
    )
    issue_tokens(server, monkeypatch, good_for=0)
    texts = [cli("run", path, "--store", s3, code=2).err]
    issue_tokens(server, monkeypatch)
    texts += [cli("run", path, "--store", s3).out, cli("stage", path, "--store", s3).out]
    store = Store(s3)
    texts += [bytes(store.get(entry.name)).decode("latin-1") for entry in store.entries("")]
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "SECRET-but-wrong")
    texts += [cli("run", path, "--store", s3, code=2).err, caplog.text]
    assert not [
        text[:200] for text in texts if "SECRET" in text or any(key in text for key in KEYS[0])
    ]


@pytest.mark.parametrize("href", ["file://{}", "{}", "../../../../../..{}"])
def test_a_remote_catalogue_cannot_name_local_files(href, job, cli, tmp_path):
    server, config, _ = job
    item = scene(tmp_path, "local")
    for asset in item["assets"].values():
        asset["href"] = href.format(tmp_path / asset["href"])
    write_items(tmp_path, [item])
    for url in (server.url, f"{server.url}/items.json"):
        error = cli("run", config(url=url), code=2).err
        assert "names a local file" in error or "have no chip" in error


def test_a_next_link_cannot_name_a_local_file(job, cli, tmp_path):
    server, config, _ = job

    async def fault(request, handler):
        if request.path == "/search":
            return web.json_response(
                json.loads((await handler(request)).body)
                | {"links": [{"rel": "next", "href": f"file://{tmp_path}/items.json"}]}
            )
        return None

    server.fault = fault
    assert "not a web address" in cli("run", config(), code=2).err


def test_requester_pays_imagery_with_its_own_rotating_credentials(
    job, seaweedfs, s3, serve, cli, monkeypatch, tmp_path
):
    _, config, clean = job
    boto3.client("s3").create_bucket(Bucket="usgs-landsat")
    s3 = "s3://usgs-landsat/collection02"
    bucket, items = Store(s3), json.loads((tmp_path / "items.json").read_text())["features"]
    for asset in (asset for item in items for asset in item["assets"].values()):
        bucket.put(asset["href"], tmp_path / asset["href"])
        asset["href"] = f"{s3}/{asset['href']}"
    write_items(tmp_path, items)
    assert "the imagery needs its own" in cli("run", config(), code=2).err

    def issue(number):
        expiry = (datetime.now(UTC) + timedelta(minutes=5)).isoformat()
        keys = {
            "Version": 1,
            "AccessKeyId": KEYS[number][0],
            "SecretAccessKey": KEYS[number][1],
            "Expiration": expiry,
        }
        (tmp_path / "keys.json").write_text(json.dumps(keys))

    async def rotate(request, handler):
        assert request.headers["x-amz-request-payer"] == "requester"
        if len(proxy.requests) == 10:
            issue(1)
        stale = len(proxy.requests) >= 10 and KEYS[0][0] in request.headers["Authorization"]
        return web.Response(status=400, text="ExpiredToken") if stale else None

    issue(0)
    proxy = serve(fault=rotate, upstream=seaweedfs.url)
    (tmp_path / "aws").write_text(
        f"[profile imagery]\ncredential_process = cat {tmp_path / 'keys.json'}\n"
    )
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "aws"))
    monkeypatch.setenv("LANDSAT_BENCH_IMAGERY_PROFILE", "imagery")
    monkeypatch.setenv("LANDSAT_BENCH_IMAGERY_ENDPOINT_URL", proxy.url)
    assert_same_chips(acquired(config()), clean)
    assert KEYS[1][0] in proxy.requests[-1].headers["Authorization"]


def test_only_usgss_bucket_may_bill_the_user(monkeypatch):
    monkeypatch.setenv("LANDSAT_BENCH_IMAGERY_ENDPOINT_URL", "http://127.0.0.1:9")
    headers = [
        S3Signer().sign(f"s3://{bucket}/a.TIF")[1] for bucket in ("usgs-landsat", "usgs-landsat-2")
    ]
    assert ["x-amz-request-payer" in sent for sent in headers] == [True, False]


def test_the_kept_scenes_rebuild_the_same_chips(job, cli, tmp_path):
    server, config, clean = job
    cli("export", config(), "--dataset", "points", "--out", tmp_path / "out", "--no-images")
    write_items(tmp_path, [scene(tmp_path, "added-since", cloud=0)])
    server.requests.clear()
    rebuilt = acquired(config(url=str(tmp_path / "out/items.json")))
    assert_same_chips(rebuilt, clean)
    assert not server.count("/search")
