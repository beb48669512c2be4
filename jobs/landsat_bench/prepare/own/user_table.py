"""Checking a user's sample table, and making a draft of it."""

from typing import NoReturn

import pandas as pd

from landsat_bench.config.dataset import DatasetConfig
from landsat_bench.domain.arrays import Days
from landsat_bench.domain.class_names import INVISIBLE, NO_VALUE
from landsat_bench.domain.tasks import CLASSIFICATION, TASKS
from landsat_bench.errors import InputError
from landsat_bench.prepare.draft import LABEL_JOINER, Draft
from landsat_bench.prepare.own.columns import OURS, SPLIT_NAMES
from landsat_bench.prepare.own.dates import parse_times
from landsat_bench.prepare.own.ids import derive_ids
from landsat_bench.prepare.own.labels import Legend, read_labels, refuse_control_characters
from landsat_bench.prepare.own.places import read_places
from landsat_bench.prepare.own.rows import Rows
from landsat_bench.prepare.own.table_file import TableFile
from landsat_bench.prepare.sources.reben import refuse_version_2_table


def read_samples(file: TableFile, dataset: DatasetConfig) -> Draft:
    """Every problem is reported at once. Under `labels_from`, the labels are left empty."""
    unwanted = ["label", "labels"] if dataset.labels_from else []
    rows = Rows(file, dataset, [name for name in OURS if name not in unwanted])
    refuse_version_2_table(rows.header, file.name)
    frame = pd.DataFrame({"labels": ""}, rows.text.index)
    draft = Draft(frame, TASKS[dataset.task or CLASSIFICATION.name])
    scored = rows.text.get("split", pd.Series("train", frame.index)) != ""

    with rows.checking():
        frame["geometry"], frame["lon"], frame["lat"] = read_places(rows, dataset.chip_size)
    with rows.checking():
        _add_given_ids(rows, draft)
    with rows.checking():
        frame["start"], frame["end"] = _times(rows, dataset, draft)
    if not dataset.labels_from:
        with rows.checking():
            draft.task, frame["labels"] = read_labels(rows, dataset.task, scored)
    with rows.checking():
        frame["split"] = _splits(rows, dataset)
    if "location" in rows.text:
        with rows.checking():
            frame["location"] = _locations(rows)
    rows.raise_problems()

    if "id" not in frame:
        frame["id"] = derive_ids(frame, with_time=not dataset.time)
        if twins := frame["id"].str.contains("#").sum():
            draft.notes.append(f"{twins:,} samples repeat the place and time of another.")
    if "location" in frame:
        frame["location"] = frame["location"].fillna(frame["id"])
    if "primary" in rows.text:
        frame["primary"] = rows.text["primary"].str.lower() == "true"
    draft.is_drawn = "drawn" in rows.text
    if dataset.classes and not dataset.labels_from:
        _group(draft, Legend(dataset.classes))
    return draft


def dataset_days(dataset: DatasetConfig) -> tuple[Days, Days]:
    """The dataset's own `time`, as one first and one last day."""

    def fail(text: str, problem: str) -> NoReturn:
        raise InputError(f"Dataset {dataset.name!r}: `time: {text}` {problem}.")

    return parse_times(pd.Series([str(dataset.time).strip()]), fail)


def _add_given_ids(rows: Rows, draft: Draft) -> None:
    if "id" not in rows.text:
        return
    ids, frame = rows.text["id"], draft.frame
    if "id" not in rows.columns.named and ((ids == "").all() or ids.duplicated().any()):
        # QGIS gives every new layer an `id`, which people leave empty or fill with a class's code.
        places = len(frame.drop_duplicates(["lon", "lat"])) if "lon" in frame else len(frame)
        if (ids == "").all() or 2 * ids.nunique() < places:
            draft.notes.append("Its `id` column tells no samples apart, so ids are derived.")
            return
    refuse_control_characters(rows, "id")
    rows.check(ids == "", "id", "is empty. Give every sample an id")
    if (repeated := ids.duplicated()).any():
        first = ids.index[ids == ids[repeated].iloc[0]][0]
        rows.fail(
            repeated,
            "id",
            f"is a duplicate of row {first}. Give every sample its own id or, if it names a place"
            " with several dates, set `columns: {location: id}`",
        )
    frame["id"] = ids


def _times(rows: Rows, dataset: DatasetConfig, draft: Draft) -> tuple[Days, Days]:
    count = len(rows.text)
    if dataset.time:
        if not rows.columns.lacks("time", "start"):
            draft.notes.append(f"`time: {dataset.time}` is used, and not the table's own dates.")
        start, end = dataset_days(dataset)
        return start.repeat(count), end.repeat(count)

    names = (
        ["time"] if rows.columns.lacks("start", "end") or "time" in rows.text else ["start", "end"]
    )
    for name in names:
        rows.need(name, "Name it in `columns`, or give one `time` for the whole dataset")

    def fail(text: str, problem: str) -> NoReturn:
        name = next(name for name in names if (rows.text[name] == text).any())
        rows.fail(rows.text[name] == text, name, problem)

    # Together, because a date in either column may settle the order of day and month.
    first, last = parse_times(pd.concat([rows.text[name] for name in names]), fail)
    start, end = first[:count], last[-count:]
    rows.check(end < start, names[-1], "is before its start. Swap the dates")
    return start, end


def _splits(rows: Rows, dataset: DatasetConfig) -> pd.Series[str]:
    if dataset.split == "spatial" and rows.columns.lacks("split"):
        return pd.Series("train", rows.text.index, "str")
    rows.need("split", "Name it in `columns`, or set `split: spatial`")
    names = rows.text["split"].str.lower()
    rows.check(
        ~names.isin(SPLIT_NAMES), "split", "is unknown. Write train, val or test, or leave it empty"
    )
    return names.map(SPLIT_NAMES).astype("str")


def _locations(rows: Rows) -> pd.Series[str]:
    refuse_control_characters(rows, "location")
    names = rows.text["location"].str.replace(INVISIBLE, "", regex=True)
    names = names.str.replace("\N{NO-BREAK SPACE}", " ")
    return names.where((names != "") & ~names.str.fullmatch(NO_VALUE.pattern))


def _group(draft: Draft, legend: Legend) -> None:
    before = draft.frame["labels"]
    grouped = {
        cell: LABEL_JOINER.join(filter(None, map(legend.class_of, cell.split(LABEL_JOINER))))
        for cell in before.unique()
    }
    draft.frame["labels"] = before.map(grouped)
    if draft.task.is_exclusive:
        draft.set_aside_unlabelled("have a label that `classes` does not list")
