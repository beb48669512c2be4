"""Simulated Landsat archives, for the demo, kind, the tests and the benchmarks."""
