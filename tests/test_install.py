"""A wheel and a git URL each install into a clean environment and run the demo: `make test-slow`."""

import os
import subprocess
import sys
import zipfile

import pytest

from support import ROOT, program

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_a_clean_install_runs_the_demo(origin, tmp_path):
    def call(*command):
        environment = {
            name: value for name, value in os.environ.items() if name != "PYTHONPATH"
        } | {"UV_SYSTEM_CERTS": "1"}
        return subprocess.check_output(command, cwd=tmp_path, text=True, env=environment)

    package = f"landsat-bench @ git+{ROOT.as_uri()}"
    if origin == "wheel":
        call(sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, ROOT)
        [package] = tmp_path.glob("*.whl")
        assert {"py.typed", "LICENSE"} <= {
            name.split("/")[-1] for name in zipfile.ZipFile(package).namelist()
        }
    call(sys.executable, "-m", "venv", "clean")
    # Without the constraints, so that it gets the newest libraries, as a user's would.
    call(program("uv"), "pip", "install", "--python", "clean", package)
    assert "resnet18-imagenet" in call("clean/bin/landsat-bench", "demo")
