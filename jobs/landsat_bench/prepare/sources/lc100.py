"""LC100 (Copernicus Global Land Service labels, through Copernicus-Bench)."""

import io
from itertools import compress
from pathlib import PurePosixPath

import numpy as np
import pandas as pd
import shapely

from landsat_bench.domain.labels import SPLITS
from landsat_bench.domain.tasks import MULTI_LABEL
from landsat_bench.errors import InputError
from landsat_bench.prepare.draft import LABEL_JOINER, Draft
from landsat_bench.prepare.sources.archive import Download, Source
from landsat_bench.prepare.sources.footprints import authors_table, from_boxes, raster_box
from landsat_bench.prepare.sources.paper_dataset import PaperDataset
from landsat_bench.prepare.sources.split_lists import is_official

_FORESTS = (
    "evergreen needle leaf",
    "evergreen broad leaf",
    "deciduous needle leaf",
    "deciduous broad leaf",
    "mixed",
    "other",
)
CLASSES = [
    *(
        "Unknown",
        "Shrubs",
        "Herbaceous vegetation",
        "Cropland",
        "Urban",
        "Bare or sparse vegetation",
    ),
    *("Snow and ice", "Permanent water", "Herbaceous wetland", "Moss and lichen"),
    *(f"{cover} forest, {kind}" for cover in ("Closed", "Open") for kind in _FORESTS),
    "Ocean",
]
OFFICIAL = Download(
    "https://hf.co/datasets/wangyi111/Copernicus-Bench/resolve/9d252acd3aa0e3da3128e05c6f028647f0e48e5f/l2_lc100_s3/lc100_s3.zip",
    "967d1da6286e0d0e346e425a8f3800e9",
)
# A hash of the paper's splits, which tells them from any other lists.
SPLITS_KEY = "9f7954869de6751ca85d69ad"
CHIPS = r"S3[AB]_\d{8}T\w+\.tif"
# The authors' loader leaves it out, because they found no Landsat image for it.
DROPPED_LOCATION = "0669864_-114.00_26.25"
WANTED = rf"{CHIPS}|(multilabel|static_fnames)-(train|val|test)\.csv"


def sample_id(path: PurePosixPath) -> str:
    return f"{path.parent.name}_{path.stem}"


def read(source: Source, splits: None, *, published: bool) -> Draft:
    notes = []
    if source.is_table:
        frame = authors_table(source, ["folder", "filename", "label", "split"]).rename(
            columns={"folder": "location"}
        )
        frame["labels"] = frame["label"].map(_labels)
        listed = frame.groupby("location")["split"].first()
        notes = [
            "The authors' table does not say which image of a location they scored, so the earliest"
            " is used."
        ]
    else:
        frame, listed = _from_files(source, published=published)
    frame["id"] = frame["location"] + "_" + frame["filename"].str.removesuffix(".tif")
    frame["start"] = frame["end"] = pd.to_datetime(frame["filename"].str[4:12], format="%Y%m%d")
    official = is_official(listed, frame["location"], SPLITS_KEY)
    return Draft(
        frame,
        task=MULTI_LABEL,
        classes=CLASSES,
        same_as="lc100-l" if official else None,
        notes=notes,
    )


def _labels(flags: np.typing.ArrayLike) -> str:
    return LABEL_JOINER.join(compress(CLASSES, np.asarray(flags, int).reshape(len(CLASSES))))


def _from_files(source: Source, *, published: bool) -> tuple[pd.DataFrame, pd.Series[str]]:
    """The images, and the split of every listed location."""
    lists, images = {}, []
    for path, content in source.members(WANTED):
        if path.suffix == ".csv":
            lists[path.stem] = io.BytesIO(content)
        else:
            images.append(
                (path.parent.name, path.name, *(() if published else raster_box(content)))
            )
    if published:
        # The chips' own georeferencing is not to be trusted, but a PID ends in its place.
        frame = pd.DataFrame(images, columns=["location", "filename"])
        frame = frame[frame["location"] != DROPPED_LOCATION]
        lon, lat = frame["location"].str.split("_", expand=True)[[1, 2]].to_numpy(float).T
        frame = frame.assign(lon=lon, lat=lat, geometry=shapely.points(lon, lat))
    else:
        frame = from_boxes(images, ["location", "filename"])

    flags = pd.concat(
        {split: pd.read_csv(lists[f"multilabel-{split}"], index_col=0) for split in SPLITS}
    )
    places = pd.DataFrame(
        {
            "split": flags.index.get_level_values(0),
            "labels": [_labels(row) for row in flags.to_numpy()],
        },
        index=flags.index.get_level_values(1),
    )
    # The authors pair these lists by row, which is right only while their orders agree.
    places["static"] = pd.concat(
        pd.read_csv(lists[f"static_fnames-{split}"], header=None, index_col=0)[1]
        for split in SPLITS
    )
    frame = frame.join(places, on="location").fillna({"labels": ""})
    frame["primary"] = frame["filename"] == frame["static"]
    has_image = frame[frame["split"].notna()].groupby("location")["primary"].any()
    if not has_image.all():
        raise InputError(
            f"{source}: static_fnames names no image that {has_image.idxmin()} has. Check the"
            " source."
        )
    return frame, places["split"]


DATASET = PaperDataset(
    official=OFFICIAL,
    published=None,
    lists=None,
    wanted=WANTED,
    chips=CHIPS,
    sample_id=sample_id,
    read=read,
)
