"""Looking into one model's features, while they are in memory for the probes."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from landsat_bench.domain.arrays import Floats
from landsat_bench.formats.inspection import Inspection, Suspect
from landsat_bench.probes.knn import nearest
from landsat_bench.probes.mistakes import find_mistakes
from landsat_bench.probes.projection import plane_rows, principal_plane
from landsat_bench.probes.suspects import suspects
from landsat_bench.reduce.problem import Inputs

NEIGHBOURS = 3


def inspect(inputs: Inputs, scores_by_probe: Iterable[Floats]) -> Inspection:
    problem, rows = inputs.problem, inputs.problem.rows("train")
    held_out, train, ids = problem.held_out, inputs.features[rows], problem.units["id"].to_numpy()

    worst = [find_mistakes(held_out.truth, one, problem.task).worst() for one in scores_by_probe]
    neighbours = {}
    if len(wrong := np.unique(np.concatenate(worst))):
        near = ids[nearest(train, inputs.test[wrong], NEIGHBOURS)].tolist()
        neighbours = dict(zip(held_out.units["id"][wrong], near, strict=True))

    locations = pd.factorize(problem.units["location"][rows])[0]
    doubted = suspects(train, problem.truth[rows], locations, problem.task)
    return Inspection(
        feature_width=train.shape[1],
        plane=principal_plane(inputs.test[plane_rows(len(inputs.test))]).round(3).tolist(),
        neighbours=neighbours,
        suspects=[
            Suspect(id=ids[row], class_name=problem.labelling.classes[position], agreement=share)
            for row, position, share in doubted.itertuples(index=False)
        ],
    )
