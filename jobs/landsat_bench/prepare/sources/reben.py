"""Knowing BigEarthNet v2 (reBEN) when it is brought in place of version 1."""

import os
import re
from collections.abc import Collection, Iterable
from itertools import islice

from landsat_bench.errors import InputError
from landsat_bench.storage import files
from landsat_bench.storage.network import redact

# Its patches have a baseline, an orbit and a tile in their names, and its other files are its own.
NAMES = re.compile(
    r"S2[AB]_MSIL2A_\d{8}T\d+_N\d{4}_R\d{3}_T\w{5}|Reference_Maps"
    r"|(^|/)(metadata(_for_patches\w*)?\.parquet|BigEarthNet-S[12]\.tar\.(zst|gza[a-z]))$"
)
COLUMNS = {"patch_id", "labels", "s1_name"}
FOLDERS_SEEN = 20


def refuse_version_2(names: Iterable[str], source: str) -> None:
    if any(map(NAMES.search, names)):
        raise _error(source)


def refuse_version_2_at(location: str) -> None:
    """By its name or its first folders, before anything is downloaded or read."""
    names = [files.file_name(location)]
    for _, folders, held in islice(os.walk(location), FOLDERS_SEEN):
        # A folder with both versions has what is needed.
        if any("v1.0" in name or name.endswith("_labels_metadata.json") for name in folders + held):
            return
        names += folders[:100] + held[:100]
    refuse_version_2(names, redact(location))


def refuse_version_2_table(header: Collection[str], source: str) -> None:
    if COLUMNS.issubset(header) and not {"geometry", "lon", "longitude"} & set(header):
        raise _error(source)


def _error(source: str) -> InputError:
    return InputError(
        f"{source} is BigEarthNet v2 (reBEN), whose patches, labels and splits are not the paper's."
        " `bigearthnet-l` needs version 1: BigEarthNet-S2-v1.0.tar.gz, from"
        " https://zenodo.org/records/12687186. Name that as `source`, or leave `source` and"
        " `splits` out to have it fetched."
    )
