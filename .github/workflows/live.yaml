# First contact with the live services. It is started by hand, and has not been run yet.
name: live

on:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  live:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version-file: .python-version
      - id: install
        run: make .venv/installed
      - name: Ask for everything that the paper's table needs
        run: .venv/bin/landsat-bench check examples/paper.yaml
      - name: Check and run the quick example
        if: ${{ !cancelled() && steps.install.outcome == 'success' }}
        run: |
          .venv/bin/landsat-bench check examples/quick.yaml
          .venv/bin/landsat-bench run examples/quick.yaml --out results
          cat results/results.md >>"$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: results
          path: results
