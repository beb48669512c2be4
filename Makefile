PYTHON_VERSION := $(shell cat .python-version)
PYTHON ?= python$(PYTHON_VERSION)
BIN := .venv/bin
VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' pyproject.toml)
REGISTRY ?= localhost
TAG ?= $(VERSION)
# The cluster's architecture, whatever this machine's is. Empty: this machine's.
PLATFORM ?= linux/amd64
STEPS := prepare acquire embed reduce
# .ci/install-tools puts SeaweedFS, Helm and the rest here.
export PATH := $(CURDIR)/.tools/bin:$(PATH)

.PHONY: demo test lint workflows constraints images push kind test-gpu test-images test-long test-slow

demo: .venv/installed
	$(BIN)/landsat-bench demo

test: .venv/installed-dev
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The tests that would take `make test` past ten minutes.
test-long: .venv/installed-dev
	$(BIN)/pytest --numprocesses 2 -m long

# Clean installs, and compilation.
test-slow: .venv/installed-dev
	$(BIN)/pytest -m slow --ignore tests/test_images.py

# Needs CUDA, and nothing from outside the repository.
test-gpu: .venv/installed-dev
	REQUIRE_ALL_TESTS=1 $(BIN)/pytest -m gpu tests/test_cuda.py

# The DAG's rehearsal with each command inside its own image.
test-images: .venv/installed-dev
	images/build-with-buildah.sh $(VERSION)
	REQUIRE_ALL_TESTS=1 $(BIN)/pytest -m slow tests/test_images.py

workflows: .venv/installed-dev
	$(BIN)/python -m workflows

constraints: .venv/installed-dev
	$(BIN)/uv pip compile --quiet --upgrade --universal --python-version $(PYTHON_VERSION) --no-header --no-annotate \
		--all-extras --group dev --output-file constraints.txt pyproject.toml

images:
	for step in $(STEPS); do \
		docker build $(if $(PLATFORM),--platform $(PLATFORM)) --build-arg TORCH_BACKEND=$(TORCH_BACKEND) \
			--file images/$$step/Dockerfile --tag $(REGISTRY)/landsat-bench-$$step:$(TAG) . || exit 1; \
	done

push: images
	for step in $(STEPS); do docker push $(REGISTRY)/landsat-bench-$$step:$(TAG) || exit 1; done

kind:
	$(MAKE) images PLATFORM= TORCH_BACKEND=cpu REGISTRY=localhost TAG=$(VERSION)
	workflows/kind.sh $(VERSION)

# It is emptied only for another Python.
.venv/for-$(PYTHON_VERSION):
	$(PYTHON) -m venv --clear .venv
	touch $@

.venv/installed: .venv/for-$(PYTHON_VERSION) pyproject.toml constraints.txt
	$(BIN)/pip install --constraint constraints.txt --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install --constraint constraints.txt --group dev
	touch $@
