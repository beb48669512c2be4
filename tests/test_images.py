"""The rehearsal with each command inside its own image: `make test-images`."""

import os
import subprocess

import pytest
import requests

from rehearsal import (
    rehearse_a_map_and_a_workbook,
    rehearse_illinois,
    rehearse_the_kind_demo,
    workflow_on,
)
from servers import free_ports, wait_for
from support import program
from workflows.dag import USER, image

pytestmark = pytest.mark.slow
BUNDLE = "/etc/ssl/certs/ca-certificates.crt"


@pytest.fixture(scope="module")
def inside():
    """The command line that runs something in an image, with nothing but /tmp to write to."""
    buildah, containers = program("buildah"), {}

    def command(name, words, environment, scratch):
        if name not in containers:
            containers[name] = subprocess.check_output(
                [buildah, "from", "--pull-never", name], text=True
            ).strip()
            root = subprocess.check_output([buildah, "mount", containers[name]], text=True).strip()
            # buildah has no read-only root, so take away the only places that the user could write to.
            for folder in ("var/tmp", "run/lock"):
                os.chmod(f"{root}/{folder}", 0o755)
        os.chown(scratch, USER, USER)
        environment |= {
            key: value for key, value in os.environ.items() if key.startswith("HF_HUB_")
        } | {"SSL_CERT_FILE": BUNDLE}
        options = [
            f"--volume={scratch}:/tmp",
            f"--volume={BUNDLE}:{BUNDLE}:ro",
            *(f"--env={key}={value}" for key, value in environment.items()),
        ]
        return [buildah, "run", "--isolation=chroot", *options, containers[name], "--", *words]

    yield command
    subprocess.run([buildah, "rm", *containers.values()], check=True)


@pytest.fixture
def workflow(inside, seaweedfs):
    def run(container, *rest):
        return subprocess.run(
            inside(container["image"], *rest),
            capture_output=True,
            text=True,
            stdin=subprocess.DEVNULL,
        )

    return workflow_on(seaweedfs, run)


def test_illinois(workflow, data, s3, serve, cli, tmp_path):
    rehearse_illinois(workflow, data, s3, serve, cli, tmp_path / "config")


def test_a_map_and_a_workbook(workflow, archive, s3, serve, cli, tmp_path):
    rehearse_a_map_and_a_workbook(workflow, archive, s3, serve, cli, tmp_path / "config")


def test_the_kind_demo_from_the_images_own_archive(workflow, inside, s3, tmp_path):
    address = f"127.0.0.1:{free_ports(1)[0]}"
    command = inside(
        image("acquire"),
        ["landsat-bench", "demo-archive", "/tmp/archive", f"--serve={address}"],
        {},
        tmp_path,
    )
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True) as server:
        try:
            wait_for(
                lambda: requests.get(f"http://{address}", timeout=5).ok, requests.ConnectionError
            )
            rehearse_the_kind_demo(workflow, f"http://{address}", s3)
        finally:
            server.terminate()


@pytest.mark.parametrize(
    ("step", "libraries"),
    [
        ("prepare", "rasterio"),
        ("acquire", "rasterio tifffile"),
        ("embed", "torch nvidia rasterio"),
        ("reduce", "sklearn"),
    ],
)
def test_an_image_is_not_root_and_has_only_its_own_libraries(step, libraries, inside, tmp_path):
    def output(*words):
        return subprocess.run(
            inside(image(step), words, {}, tmp_path), capture_output=True, text=True
        ).stdout.split()

    assert output("id", "-u") == [str(USER)]
    held = {"torch", "nvidia", "rasterio", "tifffile", "sklearn"} & set(
        output("sh", "-c", "ls /opt/venv/lib/*/site-packages")
    )
    assert held == set(libraries.split())
    assert (
        output(
            "find",
            "/",
            "-xdev",
            "-type",
            "d",
            "-writable",
            "-not",
            "-path",
            "/tmp",
            "-not",
            "-path",
            "/dev*",
        )
        == []
    )
    # The base is left out, because the one that is built here is heavier than the default.
    assert step == "embed" or int(output("du", "-sxm", "/opt/venv")[0]) < 725
