"""`merge`: one leaderboard from the folders of several runs on the same data."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from landsat_bench.config.file import validate
from landsat_bench.config.schema import Evaluation
from landsat_bench.domain.backbones import BASELINES
from landsat_bench.domain.protocols import USUAL_DRAWS
from landsat_bench.errors import InputError
from landsat_bench.formats.run_record import RunRecord
from landsat_bench.manage.result_folder import ResultFolder
from landsat_bench.progress import log, progress
from landsat_bench.reduce.evaluate import summarise, tabulate
from landsat_bench.report.explorer import Explorer, mistakes_to_show
from landsat_bench.report.findings import Findings
from landsat_bench.report.folder import PREDICTIONS_FILE, REPORT_FILES, plot_files, results_folder
from landsat_bench.report.predictions_file import PredictionsWriter, Whose
from landsat_bench.report.render import present

# Scores of one model that differ by more, as they may on two devices, get a row each.
SAME_MODEL = 1e-6


@dataclass(frozen=True)
class _Cell:
    """One cell of the merged table: its folder, what that calls it, and its headline row there."""

    folder: ResultFolder
    whose: Whose
    row: dict[str, Any]


def merge(paths: Sequence[Path], out: Path, metric: str | None) -> dict[str, bytes]:
    """Write the merged files, and return them."""
    paths = list({path.resolve(): path for path in paths}.values())
    if any(path.resolve() == out.resolve() for path in paths):
        raise InputError(f"{out} is one of the folders to merge. Choose another for `--out`.")
    first, *others = folders = [ResultFolder(path) for path in paths]
    for other in others:
        first.check_same_experiment(other)
    evaluation = _evaluation(folders, metric)
    target = results_folder(out, [*REPORT_FILES, *plot_files(len(first.record.datasets))])

    labels = dict(zip(folders, _labels(paths), strict=True))
    names = _new_names(labels)
    cells = _cells(names, [dataset.name for dataset in first.record.datasets])
    held_out = {
        dataset.name: first.predictions.held_out(dataset.name, dataset.labelling)
        for dataset in first.record.datasets
    }
    writer, parts = PredictionsWriter(held_out), []
    with progress("merge", len(cells)) as advance:
        for whose, cell in cells.items():
            # Everything is scored again, so that all share one set of draws.
            about = cell.row | {"backbone": whose[1]}
            if about["status"] == "ok":
                scores = cell.folder.predictions.scores(cell.whose)
                writer.add(whose, scores)
                kept = {
                    key: about[key]
                    for key in about.keys() - {"metric", "value", "ci_low", "ci_high"}
                }
                parts.append(summarise(held_out[whose[0]], scores, evaluation, **kept))
            else:
                headline = held_out[whose[0]].labelling.task.headline(evaluation.metric)
                parts.append(pd.DataFrame([about | {"metric": headline, "value": np.nan}]))
            advance(1)

    findings = Findings(
        _record(labels, names, cells, evaluation),
        tabulate(parts, held_out, evaluation.metric),
        curves=pd.DataFrame(),
        drift=pd.DataFrame(),
    )
    explorers = [_explorer(dataset, folders, cells) for dataset in held_out]
    files = present(findings, {PREDICTIONS_FILE: writer.finish()}, explorers, [])
    target.write(files.items())
    return files


def _evaluation(folders: list[ResultFolder], metric: str | None) -> Evaluation:
    """The first folder's, with every probe and the most draws that any has."""
    asked = [folder.record.evaluation for folder in folders]
    fields = asked[0].model_dump() | {
        "probes": list(dict.fromkeys(probe for one in asked for probe in one.probes)),
        "bootstrap": max(one.bootstrap for one in asked) or USUAL_DRAWS,
        "metric": metric or asked[0].metric,
    }
    return validate(Evaluation, fields, "options")


def _labels(paths: list[Path]) -> list[str]:
    """The ends of the paths, just long enough to tell the folders apart."""
    parts = [Path(os.path.abspath(path)).parts for path in paths]
    length = 1
    while len({own[-length:] for own in parts}) < len(parts):
        length += 1
    return ["/".join(own[-length:]) for own in parts]


def _new_names(labels: dict[ResultFolder, str]) -> dict[ResultFolder, dict[str, str]]:
    """Each folder's backbones in the merged table. Another model never shares a row by its name."""
    # By new name: the model's key, and the scores that it has so far.
    taken: dict[str, tuple[str, dict[tuple[str, ...], float]]] = {}
    names = {}
    for folder, label in labels.items():
        names[folder] = {name: name for name in BASELINES}
        scored = folder.results.dropna(subset="value").set_index(["dataset", "probe", "metric"])
        for model in folder.record.models:
            name, values = model.name, scored["value"][scored["backbone"] == model.name].to_dict()
            while name in taken and not _agree(taken[name], (model.key, values)):
                name = f"{name} ({label})"
            if name != model.name:
                log.warning(
                    "%s has another model called %r, which is listed as %r.",
                    label,
                    model.name,
                    name,
                )
            taken.setdefault(name, (model.key, {}))[1].update(values)
            names[folder][model.name] = name
    return names


def _agree(first: tuple[str, dict[Any, float]], second: tuple[str, dict[Any, float]]) -> bool:
    """A key does not show what a factory imports, and its scores do."""
    shared = first[1].keys() & second[1].keys()
    return first[0] == second[0] and all(
        abs(first[1][key] - second[1][key]) <= SAME_MODEL for key in shared
    )


def _cells(names: dict[ResultFolder, dict[str, str]], datasets: list[str]) -> dict[Whose, _Cell]:
    """From the first folder that has a score for each."""
    cells: dict[Whose, _Cell] = {}
    for folder, new_names in names.items():
        for row in folder.results[folder.results["headline"]].to_dict("records"):
            whose = (row["dataset"], new_names[row["backbone"]], row["probe"])
            if whose not in cells or (row["status"] == "ok" != cells[whose].row["status"]):
                cells[whose] = _Cell(folder, (row["dataset"], row["backbone"], row["probe"]), row)
    return dict(sorted(cells.items(), key=lambda item: datasets.index(item[0][0])))


def _record(
    labels: dict[ResultFolder, str],
    names: dict[ResultFolder, dict[str, str]],
    cells: dict[Whose, _Cell],
    evaluation: Evaluation,
) -> RunRecord:
    models, versions, holes, origins, configs = {}, [], [], {}, dict[str, str]()
    for folder, label in labels.items():
        record, new_name = folder.record, names[folder]
        used = {cell.whose[:2] for cell in cells.values() if cell.folder is folder}
        for model in record.models:
            name = new_name[model.name]
            if name not in models:
                models[name] = model.model_copy(
                    update={"name": name, "is_published": model.is_published and name == model.name}
                )
                origins[name] = record.origins.get(model.name, label)
        versions += [
            one.model_copy(update={"backbone": new_name[one.backbone]})
            for one in record.versions
            if any((dataset, one.backbone) in used for dataset in one.datasets)
        ]
        holes += [
            hole.model_copy(update={"backbone": new_name[hole.backbone]})
            for hole in record.holes
            if (hole.dataset, hole.backbone) in used
        ]
        configs |= {
            f"{label}/{name}" if name else label: text for name, text in record.configs.items()
        }
    update = {"models": list(models.values()), "versions": versions, "holes": holes}
    update |= {"origins": origins, "configs": configs, "evaluation": evaluation}
    return next(iter(labels)).record.model_copy(update=update)


def _explorer(dataset: str, folders: list[ResultFolder], cells: dict[Whose, _Cell]) -> Explorer:
    views = [
        view.model_copy(update={"backbone": whose[1]})
        for whose, cell in cells.items()
        for view in cell.folder.explorers[dataset].views
        if (dataset, view.backbone, view.probe) == cell.whose
    ]
    chips = {
        name: chip for folder in folders for name, chip in folder.explorers[dataset].chips.items()
    }
    joined = folders[0].explorers[dataset].model_copy(update={"views": views, "chips": chips})
    return joined.cut_to(mistakes_to_show(len(cells)))
