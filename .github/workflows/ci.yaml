name: ci

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version-file: .python-version
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: .ci/install-tools
      # The real data is not in the repository, so the tests that read it skip here.
      - run: make lint test test-long

  kind:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - uses: helm/kind-action@v1
        with:
          install_only: true
      - run: .ci/install-tools
      - run: make kind

  publish:
    if: startsWith(github.ref, 'refs/tags/v')
    needs: [test, kind]
    runs-on: ubuntu-latest
    permissions:
      contents: read
      packages: write
    env:
      # A repository variable: the registry's host and your namespace in it.
      REGISTRY: ${{ vars.IMAGE_REGISTRY }}
      REGISTRY_USER: ${{ vars.REGISTRY_USER || github.actor }}
      REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD || github.token }}
    steps:
      - uses: actions/checkout@v6
      - run: docker login "${REGISTRY%%/*}" --username "$REGISTRY_USER" --password-stdin <<<"$REGISTRY_PASSWORD"
      - run: make push TAG="${GITHUB_REF_NAME#v}"
