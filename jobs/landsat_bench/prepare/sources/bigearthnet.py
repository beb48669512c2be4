"""BigEarthNet version 1 (Sumbul et al.), whose JSON files hold all that is needed."""

import json
import sys
from pathlib import PurePosixPath
from typing import Any

import pandas as pd

from landsat_bench.domain.tasks import MULTI_LABEL
from landsat_bench.prepare.draft import LABEL_JOINER, Draft
from landsat_bench.prepare.sources.archive import Download, Source
from landsat_bench.prepare.sources.footprints import from_boxes
from landsat_bench.prepare.sources.paper_dataset import PaperDataset
from landsat_bench.prepare.sources.reben import refuse_version_2, refuse_version_2_at
from landsat_bench.prepare.sources.split_lists import SplitLists, is_official

_AGRICULTURE = (
    "Land principally occupied by agriculture, with significant areas of natural vegetation"
)
# The 19 classes in torchgeo's order, each with the CORINE classes that it merges.
CLASSES = {
    "Urban fabric": ["Continuous urban fabric", "Discontinuous urban fabric"],
    "Industrial or commercial units": ["Industrial or commercial units"],
    "Arable land": ["Non-irrigated arable land", "Permanently irrigated land", "Rice fields"],
    "Permanent crops": [
        "Vineyards",
        "Fruit trees and berry plantations",
        "Olive groves",
        "Annual crops associated with permanent crops",
    ],
    "Pastures": ["Pastures"],
    "Complex cultivation patterns": ["Complex cultivation patterns"],
    _AGRICULTURE: [_AGRICULTURE],
    "Agro-forestry areas": ["Agro-forestry areas"],
    "Broad-leaved forest": ["Broad-leaved forest"],
    "Coniferous forest": ["Coniferous forest"],
    "Mixed forest": ["Mixed forest"],
    "Natural grassland and sparsely vegetated areas": [
        "Natural grassland",
        "Sparsely vegetated areas",
    ],
    "Moors, heathland and sclerophyllous vegetation": [
        "Moors and heathland",
        "Sclerophyllous vegetation",
    ],
    "Transitional woodland, shrub": ["Transitional woodland/shrub"],
    "Beaches, dunes, sands": ["Beaches, dunes, sands"],
    "Inland wetlands": ["Inland marshes", "Peatbogs"],
    "Coastal wetlands": ["Salt marshes", "Salines"],
    "Inland waters": ["Water courses", "Water bodies"],
    "Marine waters": ["Coastal lagoons", "Estuaries", "Sea and ocean"],
}
DROPPED = [
    *(
        "Road and rail networks and associated land",
        "Port areas",
        "Airports",
        "Mineral extraction sites",
    ),
    *("Dump sites", "Construction sites", "Green urban areas", "Sport and leisure facilities"),
    *("Bare rock", "Burnt areas", "Intertidal flats"),
]
MERGED = {corine: name for name, merged in CLASSES.items() for corine in merged} | dict.fromkeys(
    DROPPED, ""
)

OFFICIAL = Download(
    "https://zenodo.org/records/12687186/files/BigEarthNet-S2-v1.0.tar.gz",
    "5a64e9ce38deb036a435a7b59494924c",
)
# The MD5 that the authors list for this archive is EuroSAT-L's.
PUBLISHED = Download(
    "https://hf.co/datasets/isaaccorley/bigearthnet-l/resolve/main/bigearthnet-l.tar.gz", None
)
LISTS = SplitLists(
    ("bigearthnet-{}.csv", "{}.csv", "{}.csv.bz2"),
    "https://git.tu-berlin.de/rsim/BigEarthNet-MM_19-classes_models/-/raw/"
    "9a5be07346ab0884b2d9517475c27ef9db9b5104/splits/{}.csv?inline=false",
    (
        "623e501b38ab7b12fe44f0083c00986d",
        "22efe8ed9cbd71fa10742ff7df2b7978",
        "697fb90677e30571b9ac7699b7e5b432",
    ),
)
# A hash of the paper's splits, which tells them from any other lists.
SPLITS_KEY = "a0e13c2523497b44304bf333"
_PATCH = r"S2[AB]_MSIL2A_\d{8}T\d+_\d+_\d+"
LABELS, CHIPS = rf"{_PATCH}_labels_metadata\.json", rf"{_PATCH}\.tif"
WANTED = f"{LABELS}|{CHIPS}"


def sample_id(path: PurePosixPath) -> str:
    return path.stem.removesuffix("_labels_metadata")


def read(source: Source, splits: pd.Series[str], *, published: bool) -> Draft:
    frame = from_boxes(
        (_patch(*member) for member in source.members(LABELS)), ["id", "labels", "day"]
    )
    days = frame["day"].to_numpy().astype("datetime64[D]")
    frame = frame.assign(start=days, end=days, split=frame["id"].map(splits))
    same_as = "bigearthnet-l" if is_official(splits, frame["id"], SPLITS_KEY) else None
    return Draft(frame, task=MULTI_LABEL, classes=list(CLASSES), same_as=same_as)


def _patch(path: PurePosixPath, content: bytes) -> tuple[Any, ...]:
    patch = json.loads(content)
    labels = LABEL_JOINER.join(MERGED[name] for name in patch["labels"])
    box = (patch["coordinates"][corner] for corner in ("ulx", "lry", "lrx", "uly"))
    return (
        sample_id(path),
        labels,
        patch["acquisition_date"][:10],
        sys.intern(patch["projection"]),
        *box,
    )


DATASET = PaperDataset(
    official=OFFICIAL,
    published=PUBLISHED,
    lists=LISTS,
    wanted=WANTED,
    chips=CHIPS,
    sample_id=sample_id,
    read=read,
    check_place=refuse_version_2_at,
    check_names=refuse_version_2,
)
