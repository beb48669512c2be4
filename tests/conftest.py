import os
import shutil
import uuid
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pytest

from landsat_bench.cli import invoke
from landsat_bench.demo.archive import write_archive
from servers import KEYS, SeaweedFS, Server
from support import SHARED, SMALL, need, points, program, scene, write_config, write_items

# No test may reach a live service, a metadata address or the user's own credentials.
for name in [name for name in os.environ if name.startswith(("AWS_", "PC_SDK_", "LANDSAT_BENCH_"))]:
    del os.environ[name]
os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    AWS_ACCESS_KEY_ID=KEYS[0][0],
    AWS_SECRET_ACCESS_KEY=KEYS[0][1],
    AWS_ENDPOINT_URL="http://127.0.0.1:9",
    AWS_CONFIG_FILE=os.devnull,
    AWS_SHARED_CREDENTIALS_FILE=os.devnull,
    PC_SDK_SAS_URL="http://127.0.0.1:9/token",
    HF_HUB_DISABLE_TELEMETRY="1",
    NO_ALBUMENTATIONS_UPDATE="1",
    MPLBACKEND="agg",
)
if os.environ.get("PYTEST_XDIST_WORKER"):
    os.environ["OMP_NUM_THREADS"] = "1"


@pytest.fixture(scope="session", autouse=True)
def _own_digest_cache(tmp_path_factory):
    """The Hub's downloads stay in the user's cache. The digests of the tests' files do not."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    os.environ.setdefault("HF_HOME", str(cache / "huggingface"))
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def data():
    need(SHARED.is_dir(), "../shared/data is absent")
    return SHARED


@pytest.fixture
def cli(capsys):
    """Runs a command in this process, and checks its exit code."""

    def run(*arguments, code=0):
        capsys.readouterr()
        actual = invoke(list(map(str, arguments)))
        out, err = capsys.readouterr()
        assert actual == code, err
        return SimpleNamespace(out=out, err=err)

    return run


@pytest.fixture(scope="session")
def archive(tmp_path_factory):
    """The demo's archive. Tests must not change it."""
    return write_archive(tmp_path_factory.mktemp("archive"), last_year=2026).parent


@pytest.fixture
def own_archive(archive, tmp_path):
    return shutil.copytree(archive, tmp_path / "archive")


@pytest.fixture
def serve():
    with ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(Server(*arguments, **options))


@pytest.fixture(scope="session")
def seaweedfs(tmp_path_factory):
    server = SeaweedFS(program("weed"), tmp_path_factory.mktemp("seaweedfs"))
    server.start()
    yield server
    server.stop()


@pytest.fixture
def s3(seaweedfs, monkeypatch):
    """The URI of an empty store on a real S3 server."""
    monkeypatch.setenv("AWS_ENDPOINT_URL", seaweedfs.url)
    return f"s3://{seaweedfs.bucket}/{uuid.uuid4().hex}"


@pytest.fixture(params=["local", "s3"])
def any_store(request, tmp_path):
    return request.getfixturevalue("s3") if request.param == "s3" else str(tmp_path / "store")


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setenv("LANDSAT_BENCH_TRIES", "2")


@pytest.fixture
def local(tmp_path):
    catalog = write_items(tmp_path, [scene(tmp_path, "a", place=SMALL)])
    return write_config(tmp_path, catalog=catalog, datasets=[points(tmp_path)])
