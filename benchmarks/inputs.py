"""Reading users' tables, and labels from a map of a continent. All the inputs are simulated.

python benchmarks/inputs.py tables
python benchmarks/inputs.py maps PEERS_PYTHON
"""

import json
import shutil
import sys
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import geopandas
import numpy as np
import pandas as pd
import rasterio
import shapely
import tifffile

from common import DATA, ROUNDS, Timed, median_and_range, scratch, show, timed
from landsat_bench.domain.projections import projection

ROWS, CHIPS = 600_000, 100_000
# The grid of USDA's national Cropland Data Layer.
HEIGHT, WIDTH, WEST, NORTH, TILE = 96_523, 153_811, -2_356_095, 3_172_605, 512
CLASSES = {"crop": [1, 4, 5, 24], "grass": [36, 37, 176], "forest": [141, 142, 143, 190]}
# The dataset's whole table, as `prepare` reads it before the splits are checked.
OURS = """
import sys
from landsat_bench.config.file import load_config
from landsat_bench.prepare.sample_source import open_source
config = load_config(sys.argv[1])
with open_source(None, config.datasets[0], config) as source:
    source.fingerprint()
    table, _ = source.read()
print(len(table) - table["split"].null_count)
"""
LIBRARY = """
import sys, geopandas, pandas
readers = {"csv": pandas.read_csv, "xlsx": pandas.read_excel, "parquet": geopandas.read_parquet}
print(len(readers.get(sys.argv[1].rpartition(".")[2], geopandas.read_file)(sys.argv[1])))
"""
# Both peers are given each chip's outline, in the map's CRS and in the order of its tiles.
PEER = """
import json, sys, geopandas, numpy, rasterio
chips, classes = geopandas.read_parquet(sys.argv[2]), json.loads(sys.argv[3]).values()
def is_labelled(codes, shares):
    shares = dict(zip(codes, shares))
    return max(sum(shares.get(code, 0) for code in own) for own in classes) >= 0.5
"""
EXACTEXTRACT = """
from exactextract import exact_extract
found = exact_extract(sys.argv[1], chips, ["unique", "frac"], output="pandas")
print(sum(map(is_labelled, found["unique"], found["frac"])))
"""
RASTERSTATS = """
from rasterstats import gen_zonal_stats
found = gen_zonal_stats(chips.geometry, sys.argv[1], categorical=True, nodata=255)
print(sum(is_labelled(own, numpy.divide([*own.values()], sum(own.values()))) for own in found))
"""


def ours(folder: Path, **dataset: Any) -> Timed:
    config = {"store": "store", "datasets": [{"name": "a", "chip_size": 22} | dataset]}
    (folder / "bench.yaml").write_text(json.dumps(config))
    return timed(sys.executable, "-c", OURS, folder / "bench.yaml")


def summary(runs: Sequence[Timed]) -> dict[str, Any]:
    return {
        "Seconds": median_and_range([run.seconds for run in runs]),
        "Peak GB": max(run.peak_gb for run in runs),
    }


def write_tables(folder: Path) -> list[Path]:
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "id": [f"plot-{row}" for row in range(ROWS)],
            "lon": random.uniform(-120, -75, ROWS),
            "lat": random.uniform(30, 48, ROWS),
            "time": np.datetime_as_string(
                random.integers(17_000, 19_000, ROWS).astype("datetime64[D]")
            ),
            "label": random.choice(list("abcdefghij"), ROWS),
            "split": random.choice(["train", "test"], ROWS),
        }
    )
    points = geopandas.GeoDataFrame(
        table.drop(columns=["lon", "lat"]), geometry=shapely.points(table[["lon", "lat"]]), crs=4326
    )
    table.to_csv(folder / "a.csv", index=False)
    table.drop(columns="id").to_csv(folder / "no-id.csv", index=False)
    table.to_excel(folder / "a.xlsx", index=False)
    points.to_parquet(folder / "a.parquet")
    (folder / "parts").mkdir()
    for name in ("a.geojson", "a.gpkg", "a.fgb", "parts/a.shp"):
        points.to_file(folder / name)
    shutil.make_archive(str(folder / "a"), "zip", folder / "parts")
    points.to_crs(5070).assign(geometry=lambda own: own.buffer(300, 4)).to_file(
        folder / "polygons.gpkg"
    )
    return [*sorted(folder.glob("*.*")), folder / "parts/a.shp"]


def tables() -> None:
    rows = []
    with scratch() as folder:
        for path in write_tables(folder):
            runs = [
                (ours(folder, samples=str(path)), timed(sys.executable, "-c", LIBRARY, path))
                for _ in range(ROUNDS)
            ]
            assert {int(run.output) for pair in runs for run in pair} == {ROWS}
            own, library = zip(*runs, strict=True)
            rows.append(
                {"File": path.name}
                | summary(own)
                | {"The library alone": summary(library)["Seconds"]}
            )
    show(rows)


def is_land(rows: Any, columns: Any) -> Any:
    """An ellipse over 59% of the grid."""
    return np.hypot(rows / HEIGHT - 0.5, columns / WIDTH - 0.5) < 0.433


def write_continent(path: Path) -> None:
    """One real tile of Kansas, in four mirror images, so that it inflates as slowly as the real map."""
    with rasterio.open(DATA / "labels/cdl_2021_kansas.tif") as raster:
        tile = np.pad(raster.read(1), (0, TILE - 500), "reflect")
    *land, sea = (
        zlib.compress(own.tobytes()) for own in (tile, tile.T, tile[::-1], tile[:, ::-1], 0 * tile)
    )
    corners = ((row, column) for row in range(0, HEIGHT, TILE) for column in range(0, WIDTH, TILE))
    tiles = (
        land[(row + column) // TILE % 4] if is_land(row, column) else sea for row, column in corners
    )
    tags = [
        (33550, "d", 3, (30, 30, 0)),
        (33922, "d", 6, (0, 0, 0, WEST, NORTH, 0)),
        (34735, "H", 16, (1, 1, 0, 3, 1024, 0, 1, 1, 1025, 0, 1, 1, 3072, 0, 1, 5070)),
    ]
    options = {"tile": (TILE, TILE), "compression": "zlib", "bigtiff": True, "extratags": tags}
    tifffile.imwrite(path, tiles, shape=(HEIGHT, WIDTH), dtype=np.uint8, **options)


def write_places(folder: Path) -> None:
    places = np.random.default_rng(0).uniform(0, (HEIGHT, WIDTH), (2 * CHIPS, 2))
    rows, columns = places[is_land(*places.T)][:CHIPS].T
    lon, lat = projection(5070, 4326).transform(WEST + 30 * columns, NORTH - 30 * rows)
    pd.DataFrame({"lon": lon, "lat": lat, "split": "train"}).to_csv(
        folder / "places.csv", index=False
    )
    points = geopandas.GeoSeries.from_xy(lon, lat, crs=4326)
    zones = 32601 + (lon + 180) // 6
    chips = pd.concat(
        own.to_crs(int(zone)).buffer(330, cap_style="square").to_crs(5070)
        for zone, own in points.groupby(zones)
    )
    chips.loc[np.lexsort((columns // TILE, rows // TILE))].to_frame("geometry").to_parquet(
        folder / "chips.parquet"
    )


def write_fields(folder: Path) -> None:
    """250,000 polygons of 33 vertices, which cover about half of a state."""
    random = np.random.default_rng(0)
    centres = shapely.points(random.uniform(0, 450_000, (250_000, 2)) + np.array([0, 1_800_000]))
    labels = random.choice([1, 36, 141], len(centres))
    fields = geopandas.GeoDataFrame(
        {"label": labels}, geometry=shapely.buffer(centres, 400), crs=5070
    )
    fields.to_file(folder / "fields.gpkg")


def maps(peers: str) -> None:
    with scratch() as folder:
        write_continent(path := folder / "continent.tif")
        write_places(folder)
        write_fields(folder)
        keys = {"labels_from": path.name, "classes": CLASSES, "time": "2021"}
        inputs = (path, folder / "chips.parquet", json.dumps(CLASSES))
        sides = {
            "Given places": lambda: ours(folder, samples="places.csv", **keys),
            "exactextract": lambda: timed(peers, "-c", PEER + EXACTEXTRACT, *inputs),
            "rasterstats": lambda: timed(peers, "-c", PEER + RASTERSTATS, *inputs),
            "Given places, 64 px": lambda: ours(folder, samples="places.csv", chip_size=64, **keys),
            "Drawn": lambda: ours(folder, limit=CHIPS, **keys),
            "Drawn, 10,000": lambda: ours(folder, **keys),
            "Drawn from polygons": lambda: ours(
                folder, limit=CHIPS, **keys | {"labels_from": "fields.gpkg"}
            ),
        }
        rounds = [{name: run() for name, run in sides.items()} for _ in range(ROUNDS)]
    show(
        [
            {"Case": name, "Labelled": rounds[0][name].output}
            | summary([one[name] for one in rounds])
            for name in sides
        ]
    )


if __name__ == "__main__":
    {"tables": tables, "maps": maps}[sys.argv[1]](*sys.argv[2:])
