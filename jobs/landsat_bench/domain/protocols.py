"""The settings that each protocol gives the probes."""

from typing import Literal

Protocol = Literal["paper", "tuned"]
Probe = Literal["knn", "linear"]
Solver = Literal["newton", "sag"]

PAPER_K, PAPER_C = 5, 1.0
TUNED_K = (1, 3, 5, 10, 20, 50)
TUNED_C = tuple(10 ** (half / 2) for half in range(-10, 7))
USUAL_DRAWS = 1000
# The shares of the train split in a label-efficiency curve.
FRACTIONS = (0.01, 0.05, 0.1, 0.25, 1.0)


def scored_splits(protocol: Protocol) -> list[str]:
    return ["train", "val", "test"] if protocol == "tuned" else ["train", "test"]
