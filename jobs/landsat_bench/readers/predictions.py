"""A probe's stored scores, and the test split that they are for."""

import numpy as np

from landsat_bench.domain.arrays import Floats
from landsat_bench.domain.labels import Labelling
from landsat_bench.formats.manifest import Manifest
from landsat_bench.probes.held_out import HeldOut
from landsat_bench.storage import parquet
from landsat_bench.storage.store import Store


def load_scores(store: Store, predictions: str) -> Floats:
    """All of a dataset's predictions in one run have their rows in one order."""
    return parquet.to_matrix(parquet.load_table(store, predictions, ["scores"])["scores"])


def load_held_out(store: Store, predictions: str, manifest: Manifest | None) -> HeldOut:
    """A run of format 1 may have lost its manifest, and with it the places."""
    table = parquet.load_table(store, predictions, ["id", "location", "truth"])
    units = table.select(["id", "location"]).to_pandas()
    about = parquet.about(table.schema)
    if manifest:
        units = units.merge(manifest.read(store, ["id", "lon", "lat"]), how="left")
        about["block_km"] = manifest.labelling.block_km
    else:
        units = units.assign(lon=np.nan, lat=np.nan)
    return HeldOut(units, parquet.to_matrix(table["truth"]), Labelling.model_validate(about))
