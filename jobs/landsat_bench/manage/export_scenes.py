"""An export's catalogue: the scenes that won, so that the export is an input wherever it is moved.

Remote scenes keep their addresses. Of local ones, the export keeps the pixels under its chips.
"""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from landsat_bench.catalogs.listing import EXCERPTS, Listing
from landsat_bench.domain.arrays import Integers, Pixels
from landsat_bench.domain.bands import QA_BAND, QA_FILL
from landsat_bench.domain.scenes import Item, Scene, parse_item
from landsat_bench.formats.manifest import Manifest
from landsat_bench.manage.export_files import file_stems, geotiff, place_of
from landsat_bench.readers.chips import model_inputs
from landsat_bench.storage import files, objects, parquet
from landsat_bench.storage.store import Store

# An empty tile takes no room.
SPARSE = {"tiled": True, "compress": "deflate", "predictor": 2, "zlevel": 1, "sparse_ok": True}


def winning_scenes(
    store: Store, manifest: Manifest, chips: pd.DataFrame, listing: Listing | None
) -> list[Scene]:
    def read(name: str) -> tuple[int, list[str]]:
        items = parquet.load_table(store, name, ["item"])
        return parquet.about(items.schema)["generation"], items["item"].drop_null().to_pylist()

    # A later generation has the later processing of a scene.
    texts = chain(*(texts for _, texts in sorted(objects.in_threads(read, manifest.verdicts))))
    scenes = {item["id"]: parse_item(item) for item in map(json.loads, texts)}
    # Local images may have moved since they were read.
    scenes |= {scene.id: scene for scene in (listing.scenes if listing else ())}
    return [scenes[name] for name in sorted(scenes.keys() & set(chips["item_id"]))]


def linked_catalog(scenes: list[Scene], out: Path) -> Iterator[tuple[str, bytes]]:
    """Without images: local files are named from the export's folder, and stay where they are."""

    def relative(href: str) -> str:
        return Path(os.path.relpath(href, out)).as_posix() if files.is_local(href) else href

    yield _items_file(
        [
            replace(
                scene, hrefs={band: relative(href) for band, href in scene.hrefs.items()}
            ).to_item()
            for scene in scenes
        ]
    )


def whole_catalog(
    store: Store,
    manifest: Manifest,
    chips: pd.DataFrame,
    scenes: list[Scene],
    chip_size: int | None,
) -> Iterator[tuple[str, bytes]]:
    """The names and contents of items.json and of the files that it names."""
    items, by_scene = [], chips.groupby("item_id").indices
    for scene, stem in zip(scenes, file_stems([scene.id for scene in scenes]), strict=True):
        if any(map(files.is_local, scene.hrefs.values())):
            # Provenance takes the product's id from this name.
            [name] = file_stems([scene.product_id])
            hrefs = {}
            for band, content in _excerpt(store, manifest, chips.iloc[by_scene[scene.id]], scene):
                hrefs[band] = f"{EXCERPTS}/{stem}/{name}_{band}.TIF"
                yield hrefs[band], content
            scene = replace(scene, hrefs=hrefs, cut_to=chip_size or 0)
        items.append(scene.to_item())
    yield _items_file(items)


def _items_file(items: list[Item]) -> tuple[str, bytes]:
    return "items.json", json.dumps({"type": "FeatureCollection", "features": items}).encode()


def _excerpt(
    store: Store, manifest: Manifest, chips: pd.DataFrame, scene: Scene
) -> Iterator[tuple[str, bytes]]:
    """Each band on the scene's grid, with these chips in their places and fill between them."""
    from rasterio import Affine

    place = place_of(chips.iloc[0])
    x, y = np.stack(chips["transform"].to_list())[:, [2, 5]].T
    corners = np.round((~place["transform"] @ (x, y))[::-1]).T.astype(np.int64)
    place["transform"] @= Affine.translation(*corners.min(axis=0)[::-1])
    corners -= corners.min(axis=0)
    windows = np.c_[corners, corners + chips[["height", "width"]].to_numpy(np.int64)]
    shape = tuple(windows[:, 2:].max(axis=0))

    pixels = model_inputs(store, manifest, chips, native=True)
    for layer, band in enumerate(manifest.bands):
        canvas = np.zeros(shape, np.uint16)
        for sample_id, (top, left, bottom, right) in zip(
            chips["id"], windows.tolist(), strict=True
        ):
            canvas[top:bottom, left:right] = pixels[sample_id][layer]
        yield band, geotiff(canvas[None], (band,), place | SPARSE)
    has_flags = chips["cloud_ratio"].notna().to_numpy()
    if (
        has_flags.any()
        and (flags := _flags(scene, place["transform"], shape, windows[has_flags])) is not None
    ):
        yield QA_BAND, geotiff(flags[None], (), place | SPARSE | {"nodata": QA_FILL})


def _flags(
    scene: Scene, transform: Any, shape: tuple[int, ...], windows: Integers
) -> Pixels | None:
    """The store has no QA_PIXEL, so it comes from the scene's file, if that is still there."""
    from rasterio.errors import RasterioError
    from rasterio.windows import Window

    from landsat_bench.catalogs.georeferencing import open_image

    canvas = np.full(shape, QA_FILL, np.uint16)
    with suppress(KeyError, OSError, RasterioError), open_image(scene.hrefs[QA_BAND]) as raster:
        offset = np.round((~raster.transform @ (transform.c, transform.f))[::-1]).astype(np.int64)
        for window in windows.reshape(-1, 2, 2):
            # A chip may hang over the scene's edge.
            inside = (window + offset).clip(0, raster.shape)
            (top, left), (bottom, right) = inside - offset
            canvas[top:bottom, left:right] = raster.read(
                1, window=Window.from_slices(*inside.T.tolist())
            )
        return canvas
    return None
