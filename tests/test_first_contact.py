"""Certificates, proxies, refusals, signals and the preflight, on loopback."""

import asyncio
import json
import os
import re
import signal
import ssl
import subprocess
import sys

import pytest
import torch
from aiohttp import web

from landsat_bench.domain.backbones import BUILT_IN
from landsat_bench.embed.device import NEEDS_GPU, pick_device
from landsat_bench.errors import InputError, ServiceError
from landsat_bench.manage import check
from landsat_bench.storage import files
from landsat_bench.storage.clients import BUNDLE_VARIABLES
from landsat_bench.storage.store import Store
from servers import wait_for
from support import (
    CLI,
    SMALL,
    TINY,
    changed,
    listing,
    points,
    program,
    scene,
    write_config,
    write_items,
)

FACTORY = "from torch import nn\nbuild = lambda: nn.Conv2d(7, 16, 3)"


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    """A certificate that no system trusts, and a server's context for it."""
    folder = tmp_path_factory.mktemp("tls")
    request = "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out ca.pem -days 2 -subj /CN=test"
    command = [program("openssl"), *request.split(), "-addext", "subjectAltName=IP:127.0.0.1"]
    command += ["-addext", "basicConstraints=critical,CA:FALSE"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "ca.pem", folder / "key.pem")
    return folder / "ca.pem", context


@pytest.fixture
def no_bundles(monkeypatch):
    for name in BUNDLE_VARIABLES:
        monkeypatch.delenv(name, raising=False)


def job_on(url, folder, monkeypatch):
    """A table, a catalogue, a token and imagery, all at one address."""
    write_items(folder, [scene(folder, "a", place=SMALL)])
    monkeypatch.setenv("PC_SDK_SAS_URL", f"{url}/token")
    return write_config(
        folder,
        catalog={"url": url, "signed_prefix": f"{url}/scenes/"},
        datasets=[points(folder) | {"samples": f"{url}/samples.csv"}],
        backbones=[],
    )


async def tokens(request, handler):
    if request.path.startswith("/token"):
        return web.json_response({"msft:expiry": "2099-01-01T00:00:00Z", "token": "sig=1"})
    return None


@pytest.mark.parametrize("variable", BUNDLE_VARIABLES)
@pytest.mark.long
def test_every_client_trusts_a_named_bundle_and_names_the_product(
    variable, authority, no_bundles, serve, seaweedfs, s3, cli, monkeypatch, tmp_path
):
    server = serve(tmp_path, tokens, tls=authority[1])
    bucket = serve(upstream=seaweedfs.url, tls=authority[1])
    monkeypatch.setenv("AWS_ENDPOINT_URL", bucket.url)
    monkeypatch.setenv(variable, str(authority[0]))
    cli("prepare", changed(job_on(server.url, tmp_path, monkeypatch), store=s3))
    cli(
        "export",
        changed(tmp_path / "bench.yaml", store="store"),
        "--dataset",
        "points",
        "--out",
        tmp_path / "out",
    )
    assert all(map(server.count, ("/samples.csv", "/search", "/landsat-c2", ".TIF")))
    agents = {request.headers["User-Agent"] for request in server.requests + bucket.requests}
    assert [agent.partition("/")[0] for agent in agents] == ["landsat-bench"]


@pytest.mark.parametrize("part", ["table", "catalogue", "token", "imagery", "store"])
def test_an_untrusted_certificate_exits_2_at_once(
    part, authority, no_bundles, serve, cli, monkeypatch, tmp_path
):
    plain, untrusted = serve(tmp_path, tokens).url, serve(tmp_path, tokens, tls=authority[1]).url
    config = job_on(plain, tmp_path, monkeypatch)
    if part == "table":
        changed(config, datasets=[points(tmp_path) | {"samples": f"{untrusted}/samples.csv"}])
    elif part == "catalogue":
        changed(config, catalog=untrusted)
    elif part == "token":
        monkeypatch.setenv("PC_SDK_SAS_URL", f"{untrusted}/token")
    elif part == "imagery":
        items = tmp_path / "items.json"
        items.write_text(items.read_text().replace('"scenes/', f'"{untrusted}/scenes/'))
    else:
        monkeypatch.setenv("AWS_ENDPOINT_URL", untrusted)
        changed(config, store="s3://bucket/store")
    error = cli("run", config, code=2).err
    assert "REQUESTS_CA_BUNDLE" in error
    assert "tried" not in error


def test_a_bundle_that_is_absent_is_named(no_bundles, monkeypatch):
    monkeypatch.setenv("CURL_CA_BUNDLE", "absent.pem")
    with pytest.raises(InputError, match=r"absent\.pem, which CURL_CA_BUNDLE names"):
        files.ask_for("https://127.0.0.1:9/a")


def test_the_hubs_client_follows_the_same_rules(authority, no_bundles, serve, tmp_path):
    async def hub(request, handler):
        headers = {"X-Repo-Commit": "0" * 40, "ETag": '"1"'}
        status = {"good": 200, "refused": 403, "busy": 503}[request.path.rpartition("/")[2]]
        return web.Response(status=status, body=b"weights", headers=headers)

    server = serve(tmp_path, hub, tls=authority[1])
    code = (
        "import os\nfrom landsat_bench.storage import hub\n"
        "calls = hub.ask_for, hub.download, hub.download, hub.ask_for\n"
        "for call, name in zip(calls, ('good', 'good', 'refused', 'busy')):\n"
        "    try: call(f'hf://a/b/{name}'); print(0)\n"
        "    except Exception as error: print(error.exit_code)\n"
        "    if 'REQUESTS_CA_BUNDLE' not in os.environ: break\n"
        "print(os.environ.get('SSL_CERT_FILE'))"
    )
    environment = os.environ | {"HF_ENDPOINT": server.url, "HF_HOME": str(tmp_path / "hub")}

    def outcomes(**more):
        return subprocess.check_output(
            [sys.executable, "-c", code], env=environment | more, text=True
        ).split()

    assert outcomes() == ["2", "None"]
    assert outcomes(REQUESTS_CA_BUNDLE=str(authority[0])) == ["0", "0", "2", "75", "None"]
    assert all("landsat-bench" in request.headers["User-Agent"] for request in server.requests)


@pytest.mark.parametrize("variable", ["http_proxy", "HTTP_PROXY", "ALL_PROXY"])
def test_every_client_takes_the_same_proxy(variable, serve, cli, monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    proxy = serve(tmp_path, tokens)
    monkeypatch.setenv(variable, proxy.url)
    cli("check", job_on("http://127.0.0.1:9", tmp_path, monkeypatch))
    assert all(map(proxy.count, ("/samples.csv", "/search", "/landsat-c2", ".TIF")))

    with pytest.raises(FileNotFoundError):
        Store("s3://bucket/store").get("absent")
    assert proxy.count("/absent")

    proxy.requests.clear()
    monkeypatch.setenv("NO_PROXY", "127.0.0.0/8")
    cli("check", job_on(serve(tmp_path, tokens).url, tmp_path, monkeypatch))
    assert not proxy.requests


@pytest.mark.parametrize(
    ("path", "fix"),
    [
        ("/samples.csv", "your access"),
        ("/search", "your access"),
        ("/landsat-c2", "PC_SDK"),
        (".TIF", "PC_SDK"),
    ],
)
@pytest.mark.parametrize(("statuses", "code"), [([403], 2), ([503, 403], 75)])
def test_a_lasting_refusal_exits_2_and_a_troubled_server_75(
    path, fix, statuses, code, serve, cli, impatient, monkeypatch, tmp_path
):
    async def refuse(request, handler):
        if request.path.endswith(path):
            tries = sum(other.path == request.path for other in server.requests)
            return web.Response(status=statuses[(tries - 1) % len(statuses)])
        return await tokens(request, handler)

    server = serve(tmp_path, refuse)
    error = cli("run", job_on(server.url, tmp_path, monkeypatch), code=code).err
    assert "answered 403" in error
    assert (fix in error) == (code == 2)


def test_s3_imagery_that_is_refused_names_the_rights(
    local, serve, cli, impatient, monkeypatch, tmp_path
):
    async def refuse(request, handler):
        return web.Response(status=403)

    items = tmp_path / "items.json"
    items.write_text(items.read_text().replace('"scenes/', '"s3://usgs-landsat/'))
    server = serve(tmp_path, refuse)
    for name in ("AWS_ENDPOINT_URL", "LANDSAT_BENCH_IMAGERY_ENDPOINT_URL"):
        monkeypatch.setenv(name, server.url)
    assert "s3:ListBucket" in cli("run", local, code=2).err


@pytest.mark.parametrize("scheme", ["az", "gs"])
def test_other_clouds_retry_little_inside_each_try(scheme, serve, monkeypatch, tmp_path):
    async def busy(request, handler):
        return web.Response(status=503)

    server = serve(tmp_path, busy)
    account = {"gcs_base_url": server.url, "disable_oauth": True}
    account |= dict.fromkeys(("client_email", "private_key", "private_key_id"), "")
    settings = {
        "LANDSAT_BENCH_TRIES": "1",
        "AZURE_STORAGE_ACCOUNT_NAME": "dummy",
        "AZURE_STORAGE_ACCOUNT_KEY": "ZHVtbXk=",
        "AZURE_STORAGE_ENDPOINT": server.url,
        "GOOGLE_SERVICE_ACCOUNT_KEY": json.dumps(account),
        # Keys are given, so these only make sure that no metadata address is asked.
        "AZURE_MSI_ENDPOINT": server.url,
        **dict.fromkeys(
            ("GCE_METADATA_HOST", "GCE_METADATA_IP"), server.url.removeprefix("http://")
        ),
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(ServiceError):
        Store(f"{scheme}://bucket/store").get("name")
    assert len(server.requests) == 3


@pytest.mark.parametrize("way", ["command", "python"])
@pytest.mark.parametrize("path", ["/", "/search"])
def test_ctrl_c_does_not_wait_for_a_reply(way, path, local, serve, tmp_path):
    async def never(request, handler):
        if request.path == path:
            await asyncio.Event().wait()

    server = serve(tmp_path, never)
    config = changed(local, catalog=server.url)
    script = f"import landsat_bench; landsat_bench.run({str(config)!r})"
    command = [*CLI, "run", config] if way == "command" else [sys.executable, "-c", script]
    with subprocess.Popen(
        command,
        stderr=subprocess.DEVNULL,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            wait_for(lambda: server.count(path))
            process.send_signal(signal.SIGINT)
            # The reply never comes, and a request gives up only after 45 s.
            assert process.wait(20) in (130, -signal.SIGINT)
        finally:
            process.kill()


def test_a_pod_that_asked_for_a_gpu_and_has_none_fails(local, cli, monkeypatch, tmp_path):
    monkeypatch.setenv(NEEDS_GPU, "true")
    (tmp_path / "model.py").write_text(FACTORY)
    plan = json.loads(cli("prepare", changed(local, backbones=[TINY])).out)["plan"]
    cli("acquire", plan, 0)
    cli("seal", plan)
    done = subprocess.run(
        [*CLI, "embed", plan, "0"],
        env=os.environ | {"CUDA_VISIBLE_DEVICES": ""},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 2
    assert "asked for a GPU" in done.stderr
    assert "CUDA" in done.stderr
    assert not listing(tmp_path / "store", "embeddings")
    assert pick_device("cpu").type == "cpu"


def test_a_card_that_is_too_old_is_not_used(monkeypatch):
    def no_kernel(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device")

    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", no_kernel)
    with pytest.raises(InputError, match=r"no kernel image.*sm_75"):
        pick_device("auto")


def test_built_in_weights_are_pinned():
    for backbone in BUILT_IN.values():
        assert backbone.family == "zonal" or re.match(r"hf://[^@]+@[0-9a-f]{40}/", backbone.weights)
    assert BUILT_IN["prithvi-eo-2-300m"].weights.endswith("8562f/Prithvi_EO_V2_300M.pt")


def test_check_tries_everything_once_and_leaves_no_trace(serve, cli, monkeypatch, tmp_path):
    server = serve(tmp_path, tokens)
    (tmp_path / "model.py").write_text(FACTORY)
    config = changed(job_on(server.url, tmp_path, monkeypatch), backbones=["zonal-stats", TINY])
    verdicts = [line for line in cli("check", config).out.splitlines() if not line.startswith(" ")]
    subjects = [
        "store",
        "dataset points",
        "catalogue",
        "token",
        "imagery",
        "device",
        "zonal-stats",
        "tiny",
    ]
    assert sorted(verdicts) == sorted(f"{subject}: ok" for subject in subjects)
    assert (server.count("/search"), server.count("SR_B4.TIF")) == (1, 2)
    assert {name.partition("/")[0] for name in listing(tmp_path / "store")} == {
        "landsat-bench.json",
        "samples",
        "code",
    }


def test_check_reports_every_problem_at_once(serve, cli, monkeypatch, tmp_path):
    async def refuse(request, handler):
        return web.Response(status=403) if request.path.startswith("/token") else None

    server = serve(tmp_path, refuse)
    config = job_on(server.url, tmp_path, monkeypatch)
    (tmp_path / "a file").touch()
    (tmp_path / "model.py").write_text("def build(): raise KeyError('oops')")
    datasets = [
        points(tmp_path),
        {"name": "absent", "samples": "absent.csv", "chip_size": 8},
        {"name": "eurosat-l", "source": f"{server.url}/absent.zip", "splits": server.url},
    ]
    backbones = [
        {"name": "resnet18-moco", "weights": f"{server.url}/absent.pth"},
        TINY,
        "zonal-stats",
    ]
    reply = cli(
        "check",
        changed(
            config, store="a file/store", datasets=datasets, backbones=backbones, device="cuda:99"
        ),
        code=2,
    )
    problems = {
        "store": "Check the path",
        "dataset absent": "Fix the path",
        "dataset eurosat-l": "absent.zip answered 404",
        "token": "PC_SDK_SUBSCRIPTION_KEY",
        "imagery": "answered 403",
        "device": "`device: cpu`",
        "resnet18-moco": "absent.pth answered 404",
        "tiny": "oops",
    }
    found = dict(part.split(": ", 1) for part in reply.err.split("\n- ")[1:])
    assert found.keys() == problems.keys()
    assert all(words in found[subject] for subject, words in problems.items())
    assert "eurosat-test.txt" in found["dataset eurosat-l"]
    assert "zonal-stats: ok" in reply.out


def test_check_waits_for_no_silent_server_and_no_long_download(
    local, serve, cli, monkeypatch, tmp_path
):
    async def slow(request, handler):
        if request.path == "/search" or (
            server.count(".pth") > 1 and request.path.endswith(".pth")
        ):
            await asyncio.sleep(10)

    cli("check", local)  # Its imports would otherwise use up the time.
    monkeypatch.setattr(check, "ANSWERS_BY", 5)
    monkeypatch.setattr(check, "MODELS_BY", 4)
    (tmp_path / "a.pth").write_bytes(b"weights")
    server = serve(tmp_path, slow)
    backbones = [{"name": "resnet18-moco", "weights": f"{server.url}/a.pth"}, "zonal-stats"]
    reply = cli("check", changed(local, catalog=server.url, backbones=backbones), code=75)
    assert "catalogue: No answer" in reply.err
    assert "resnet18-moco: not tried" in reply.out
    assert "zonal-stats: ok" in reply.out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--probes", "knn,knn"], "lists 'knn' twice"),
        (["--probes", ""], "probes"),
        (["--seed", -1], "seed"),
        (["--seed", 2**32, "--solver", "sag"], "seed"),
        (["--bootstrap", -1], "bootstrap"),
    ],
)
def test_scores_options_follow_the_configs_rules(arguments, message, cli, tmp_path):
    assert message in cli("score", "a.npz", "--out", tmp_path, *arguments, code=2).err


def test_other_options_are_checked_too(local, cli, monkeypatch, tmp_path):
    cli("run", local)
    for seed in (-1, 2**32):
        assert (
            "seed"
            in cli("compare", local, "zonal-stats", "label-prior", "--seed", seed, code=2).err
        )
    for rate in ("nan", "inf", "1e-320"):
        cli("inference-time", "--images-per-second", rate, code=2)
    cli("demo-archive", tmp_path / "demo", "--serve", "127.0.0.1:99999", code=2)
    assert "seed" in cli("run", changed(local, seed=2**32), code=2).err
    monkeypatch.setenv("LANDSAT_BENCH_TIMEOUT", "45s")
    assert "LANDSAT_BENCH_TIMEOUT" in cli("check", changed(local, seed=0), code=2).err
