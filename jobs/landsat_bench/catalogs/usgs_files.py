"""Finding the files in a folder of downloads, and which product and band each is."""

import os
import re
import tarfile
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from landsat_bench.catalogs.listing import EXCERPTS
from landsat_bench.catalogs.usgs_product import Product, from_mtl, from_name
from landsat_bench.errors import first_few
from landsat_bench.storage import bundles
from landsat_bench.storage.objects import MARKER

BAND = re.compile(r"(.*?)(?<![a-z\d])(SR_B[1-7]|ST_B10|QA_PIXEL)(?!\d).*\.tiff?", re.IGNORECASE)
MTL = re.compile(r"(.*?)(?<![a-z\d])MTL\b.*\.(txt|xml|json)", re.IGNORECASE)
PACKED = (".gz", ".tgz", ".bz2", ".xz", ".zip", ".7z")
# Real ones have 25 kB.
LONGEST_MTL = 1 << 20
NAMES_SHOWN = 20


class BandFile(NamedTuple):
    path: str
    band: str
    product: Product


class Skipped:
    """What is not used, by the reason why not."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._names: dict[str, set[str]] = defaultdict(set)
        # Whether any of it was Landsat imagery at all.
        self.has_imagery = False

    def file(self, path: str, why: str) -> None:
        self._names[why].add(os.path.relpath(path, self._folder))

    def product(self, product: Product, why: str) -> None:
        self._names[why].add(product.id)
        self.has_imagery = True

    @property
    def notes(self) -> list[str]:
        return [
            f"Skipped {first_few(sorted(names), NAMES_SHOWN)}: {why}."
            for why, names in sorted(self._names.items())
        ]


def band_files(folder: str, skipped: Skipped) -> Iterator[BandFile]:
    """Those of Collection 2 Level-2 products of Landsat 8 and 9."""
    paths = list(_paths(folder, skipped))
    # By folder, and then by the start of the name: what the MTL files say, and whose bands are there.
    described: dict[str, dict[str, Product]] = defaultdict(dict)
    stems: dict[str, set[str]] = defaultdict(set)
    for path in paths:
        place, name = os.path.split(path)
        if band := BAND.fullmatch(name):
            stems[place].add(band[1].lower())
        elif mtl := MTL.fullmatch(name):
            if product := from_mtl(_text(path), mtl[1].strip("_-. ") or os.path.basename(place)):
                described[place].setdefault(mtl[1].lower(), product)
            else:
                skipped.file(path, "it is no readable MTL file")
    by_id = {product.id: product for own in described.values() for product in own.values()}

    def product_of(place: str, name: str, stem: str | None) -> Product | None:
        if stem in described[place]:
            return described[place][str(stem)]
        named = from_name(name)
        # Only where a folder holds one scene can its MTL file or its own name speak for a file.
        if not named and stem is not None and len(stems[place]) == 1:
            beside = set(described[place].values())
            named = beside.pop() if len(beside) == 1 else from_name(os.path.basename(place))
        return named and by_id.get(named.id, named)

    for path in paths:
        place, name = os.path.split(path)
        if not name.lower().endswith((".tif", ".tiff")):
            continue
        band = BAND.fullmatch(name)
        product = product_of(place, name, band[1].lower() if band else None)
        if product and product.objection:
            skipped.product(product, product.objection)
        elif product and band:
            yield BandFile(path, band[2].upper(), product)
        elif band:
            skipped.file(path, "neither an MTL file nor its name gives its scene and date")
        elif not product:  # A product's other layers are not needed.
            skipped.file(path, "it is not named like a band, such as ..._SR_B4.TIF")


def _paths(folder: str, skipped: Skipped) -> Iterator[str]:
    """Every file, also through links and in bundles."""
    seen = set()
    walk = os.walk(
        folder, followlinks=True, onerror=lambda error: skipped.file(error.filename, _why(error))
    )
    for place, folders, names in walk:
        if (real := os.path.realpath(place)) in seen or (MARKER in names and place != folder):
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if name != EXCERPTS and name[0] != ".")
        for path in (os.path.join(place, name) for name in sorted(names) if name[0] != "."):
            if path.lower().endswith(".tar"):
                yield from _members(path, skipped)
            elif path.lower().endswith(PACKED):
                skipped.file(
                    path, "it is compressed, and only a plain .tar is read in place. Unpack it"
                )
            else:
                yield path


def _members(bundle: str, skipped: Skipped) -> list[str]:
    try:
        return [
            path for path in sorted(bundles.members(bundle)) if os.path.basename(path)[0] != "."
        ]
    except tarfile.TarError:
        skipped.file(bundle, "it is not a whole .tar. Download it again")
    except OSError as error:
        skipped.file(bundle, _why(error))
    skipped.has_imagery = True
    return []


def _text(path: str) -> str:
    try:
        return bundles.read(path, 0, LONGEST_MTL)[0].decode(errors="replace")
    except OSError:
        return ""


def _why(error: OSError) -> str:
    return f"it cannot be read ({error.strerror})"
