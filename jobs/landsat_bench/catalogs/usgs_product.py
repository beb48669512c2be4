"""What a download is, going by its MTL file or else by its name."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime

from landsat_bench.domain.rules import OTHER_PRODUCT

# The day of processing is absent from the ids that catalogues give.
PRODUCT_NAME = re.compile(
    r"L[COTEM]0(\d)_(L[12][A-Z]{2})_\d{6}_(\d{8})(?:_\d{8})?_(\d\d)_(?:T1|T2|RT)", re.IGNORECASE
)


@dataclass(frozen=True)
class Product:
    id: str
    satellite: int
    level: str
    collection: int
    acquired: datetime
    cloud: float | None = None

    @property
    def overpass(self) -> tuple[int, str, object]:
        """The same for two processings of one scene."""
        place = self.id.split("_")[2] if PRODUCT_NAME.fullmatch(self.id) else self.id
        return self.satellite, place, self.acquired.date()

    @property
    def objection(self) -> str:
        if self.satellite < 8:
            return f"it is from Landsat {self.satellite}, and only Landsat 8 and 9 are read"
        if not self.level.startswith("L2"):
            return f"it is Level-1{OTHER_PRODUCT}"
        if self.collection != 2:
            return f"it is from Collection {self.collection}{OTHER_PRODUCT}"
        return ""


def from_name(name: str) -> Product | None:
    if not (found := PRODUCT_NAME.search(name)):
        return None
    satellite, level, day, collection = found.groups()
    try:
        acquired = datetime.fromisoformat(day).replace(tzinfo=UTC)
    except ValueError:
        return None
    return Product(found[0].upper(), int(satellite), level.upper(), int(collection), acquired)


def from_mtl(text: str, name: str) -> Product | None:
    """From the text, XML or JSON form, which have the same keys. None if it is not an MTL file.

    What it does not say comes from its `name`.
    """
    # A Level-2 file repeats these keys for the Level-1 product that it was made from.
    own = text[max(text.find("PRODUCT_CONTENTS"), 0) :]

    def value(key: str, where: str = text) -> str:
        found = re.search(rf'\b{key}(?: *= *"?|>|" *: *"?)([^"<,\s]+)', where)
        return found[1] if found else ""

    day, cloud, product_id = (
        value("DATE_ACQUIRED"),
        value("CLOUD_COVER"),
        value("LANDSAT_PRODUCT_ID", own),
    )
    if not (day or cloud):
        return None
    named = from_name(product_id) or from_name(name)
    clock = value("SCENE_CENTER_TIME").removesuffix("Z") or "00:00"
    try:
        return Product(
            id=product_id or (named.id if named else name),
            satellite=int(
                value("SPACECRAFT_ID").removeprefix("LANDSAT_")
                or (named.satellite if named else "")
            ),
            level=value("PROCESSING_LEVEL", own) or (named.level if named else "L2"),
            collection=int(value("COLLECTION_NUMBER", own) or (named.collection if named else 2)),
            acquired=named.acquired
            if named and not day
            else datetime.fromisoformat(f"{day}T{clock}Z"),
            cloud=float(cloud) if float(cloud or -1) >= 0 else None,
        )
    except ValueError:
        return None
