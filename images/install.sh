#!/bin/sh
# Installs the package with the pinned libraries of one step, and nothing else. Usage: install.sh STEP
set -eu
cd "$(dirname "$0")/.."
export UV_NO_CACHE=1 UV_SYSTEM_CERTS=1 UV_COMPILE_BYTECODE=1 UV_PYTHON=/opt/venv/bin/python

python3 -m venv /tmp/installer
/tmp/installer/bin/pip install --no-cache-dir --constraint constraints.txt uv
python3 -m venv --without-pip /opt/venv
/tmp/installer/bin/uv pip install --constraint constraints.txt --group "$1" \
    ${TORCH_BACKEND:+--torch-backend "$TORCH_BACKEND"}
/tmp/installer/bin/uv pip install --no-deps .
cd /opt/venv/lib/python*/site-packages
# These libraries' own test suites and headers are only weight.
for library in numpy pandas scipy sklearn matplotlib pyarrow; do
    [ ! -d "$library" ] || find "$library" -type d -name tests -prune -exec rm -r {} +
done
rm -rf pyarrow/include /tmp/installer
