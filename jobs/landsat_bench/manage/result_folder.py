"""A folder of results as `merge` reads it, and whether two are of the same experiment."""

import json
from functools import cached_property
from pathlib import Path

import pandas as pd

from landsat_bench.errors import InputError, first_few
from landsat_bench.formats.format1.folders import old_result_files
from landsat_bench.formats.run_record import RECORD_FILE, DatasetRecord, RunRecord
from landsat_bench.report.explorer import Explorer
from landsat_bench.report.folder import EXPLORER_FILE, PREDICTIONS_FILE
from landsat_bench.report.predictions_file import PredictionsReader
from landsat_bench.report.render import MERGED_FILES
from landsat_bench.storage.digests import file_checksum
from landsat_bench.storage.objects import check_format

# For each part of a fingerprint, what makes it differ.
CAUSES = {
    "samples": "their ids or places differ, as they do under another `limit`",
    "labels": "the classes, or some samples' labels, differ",
    "splits": "compare `split`, `block_km`, `seed` and `mode`",
    "chips": (
        "the pixels differ. Compare `catalog`, `chip_size`, `thermal` and `max_chip_cloud`, and"
        " `refresh` both"
    ),
}


class ResultFolder:
    def __init__(self, path: Path) -> None:
        self.path, self.record = path, _read_record(path)
        for name in MERGED_FILES:
            file = path / name
            if not file.is_file() or file_checksum(file) != self.record.files.get(name):
                raise InputError(
                    f"{file} is missing, edited or from another run. Get the whole folder again."
                )

    @cached_property
    def results(self) -> pd.DataFrame:
        return pd.read_parquet(self.path / "results.parquet")

    @cached_property
    def predictions(self) -> PredictionsReader:
        return PredictionsReader(self.path / PREDICTIONS_FILE)

    @cached_property
    def explorers(self) -> dict[str, Explorer]:
        found = map(Explorer.model_validate, json.loads((self.path / EXPLORER_FILE).read_bytes()))
        return {explorer.dataset: explorer for explorer in found}

    def check_same_experiment(self, other: ResultFolder) -> None:
        ours, theirs = (
            {one.name: one for one in folder.record.datasets} for folder in (self, other)
        )
        if ours.keys() != theirs.keys():
            problems = [
                f"They have other datasets: {first_few(ours)} against {first_few(theirs)}. Run both"
                " on the same ones, under the same names."
            ]
        else:
            problems = [
                line for name in ours for line in self._differences(ours[name], theirs[name], other)
            ]
        if problems:
            lines = "".join(f"\n- {problem}" for problem in dict.fromkeys(problems))
            raise InputError(f"{self.path} and {other.path} cannot be compared.{lines}")

    def _differences(
        self, ours: DatasetRecord, theirs: DatasetRecord, other: ResultFolder
    ) -> list[str]:
        parts = [
            part
            for part, digest in ours.fingerprint.items()
            if theirs.fingerprint.get(part) != digest
        ]
        lines = []
        if "protocol" in parts:
            first, second = (_protocol(folder.record) for folder in (self, other))
            why = (
                "their releases fit or score differently"
                if first == second
                else f"{first}, against {second}"
            )
            lines.append(f"They have another protocol: {why}.")
        # Other samples have other labels, splits and chips too.
        for part in ["samples"] if "samples" in parts else parts:
            if part in CAUSES:
                lines.append(f"{ours.name!r} has other {part}: {CAUSES[part]}.")
        return lines


def _protocol(record: RunRecord) -> str:
    asked = record.evaluation
    return f"`{asked.protocol}` with solver `{asked.solver}` on edition {record.edition}"


def _read_record(path: Path) -> RunRecord:
    file = path / RECORD_FILE
    if not path.is_dir():
        raise InputError(f"{path} is not a folder. Give the folders that `run --out` wrote.")
    if not file.is_file():
        if "results.csv" in old_result_files(path):
            raise InputError(
                f"{path} is from release 0.1.0, which kept no fingerprint of its data and no"
                " predictions. Run its config again with `--out`; its store's chips and embeddings"
                " are reused."
            )
        raise InputError(
            f"{path} has no {RECORD_FILE}, so it has no fingerprint of its data. Give a folder that"
            " `run --out` wrote. Those of `score` cannot be merged."
        )
    try:
        fields = json.loads(file.read_bytes())
        check_format(fields["format"], str(file))
        return RunRecord.model_validate(fields)
    except ValueError, KeyError, TypeError:
        raise InputError(f"{file} is damaged. Get the whole folder again.") from None
