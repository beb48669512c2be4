"""EuroSAT (Helber et al.), with the splits of Neumann et al."""

from pathlib import PurePosixPath

import numpy as np
import pandas as pd

from landsat_bench.domain.tasks import CLASSIFICATION
from landsat_bench.prepare.draft import Draft
from landsat_bench.prepare.sources.archive import Download, Source
from landsat_bench.prepare.sources.footprints import authors_table, from_boxes, raster_box
from landsat_bench.prepare.sources.paper_dataset import PaperDataset
from landsat_bench.prepare.sources.split_lists import SplitLists, is_official

CLASSES = [
    *("AnnualCrop", "Forest", "HerbaceousVegetation", "Highway", "Industrial"),
    *("Pasture", "PermanentCrop", "Residential", "River", "SeaLake"),
]
FIRST_DAY, LAST_DAY = np.datetime64("2018-03-01"), np.datetime64("2018-08-31")

_HUB = "https://hf.co/datasets/torchgeo/eurosat/resolve/1ce6f1bfb56db63fd91b6ecc466ea67f2509774c"
OFFICIAL = Download(f"{_HUB}/EuroSATallBands.zip", "5ac12b3b2557aa56e1826e981e8e200e")
PUBLISHED = Download(
    "https://hf.co/datasets/isaaccorley/eurosat-l/resolve/40282cda59fa453cf4a7a3ccaf4dfc6b353eb58b/eurosat-l.zip",
    "559090a4cd3a73a9e3964e2329ab029c",
)
LISTS = SplitLists(
    ("eurosat-{}.txt",),
    f"{_HUB}/eurosat-{{}}.txt",
    (
        "908f142e73d6acdf3f482c5e80d851b1",
        "95de90f2aa998f70a3b2416bfe0687b4",
        "7ae5ab94471417b6e315763121e67c5f",
    ),
)
# A hash of the paper's splits, which tells them from any other lists.
SPLITS_KEY = "632dce4ed7404020e9124498"
WANTED = CHIPS = rf"({'|'.join(CLASSES)})_\d+\.tif"


def sample_id(path: PurePosixPath) -> str:
    return path.stem


def read(source: Source, splits: pd.Series[str], *, published: bool) -> Draft:
    notes = []
    if published:
        frame = pd.DataFrame({"id": [sample_id(path) for path, _ in source.members(CHIPS)]})
        frame = frame.assign(geometry=None, lon=np.nan, lat=np.nan)
        notes = [
            "The published chips carry their scene's georeferencing, so their places are unknown."
        ]
    elif source.is_table:
        frame = authors_table(source, ["filename"])
        frame["id"] = frame["filename"].str.removesuffix(".tif")
    else:
        frame = from_boxes(
            ((sample_id(path), *raster_box(content)) for path, content in source.members(CHIPS)),
            ["id"],
        )
    frame["labels"] = frame["id"].str.rpartition("_")[0]
    frame = frame.assign(start=FIRST_DAY, end=LAST_DAY, split=frame["id"].map(splits))
    same_as = "eurosat-l" if is_official(splits, frame["id"], SPLITS_KEY) else None
    return Draft(frame, task=CLASSIFICATION, classes=CLASSES, same_as=same_as, notes=notes)


DATASET = PaperDataset(
    official=OFFICIAL,
    published=PUBLISHED,
    lists=LISTS,
    wanted=WANTED,
    chips=CHIPS,
    sample_id=sample_id,
    read=read,
)
