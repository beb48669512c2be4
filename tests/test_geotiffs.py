"""Any GeoTIFF that GDAL places gives rasterio's pixels, in rasterio's position."""

import numpy as np
import pytest
import rasterio
import tifffile
from rasterio import Affine
from rasterio.control import GroundControlPoint
from rasterio.warp import transform
from rasterio.windows import Window

import landsat_bench
from landsat_bench.domain.bands import ASSET_KEYS, SR_BANDS
from support import SMALL, acquired, points, scene, write_config, write_items
from test_tiles import assert_reads_as_rasterio

PIXELS = np.random.default_rng(0).integers(7000, 20_000, (7, 200, 190), np.uint16)
LON, LAT = SMALL.lon_lat(60, 60)


def around_the_place(crs, size=30, turn=0, down=-1):
    [x], [y] = transform(4326, crs, [LON], [LAT])
    shape = Affine.rotation(turn) @ Affine.scale(size, down * size)
    return Affine.translation(x, y) @ shape @ Affine.translation(-95.3, -100.3)


def by_gdal(crs=SMALL.epsg, *, area="Area", options=None, **grid):
    def write(path, band):
        profile = {"crs": crs, "transform": around_the_place(crs, **grid)} | (options or {})
        with rasterio.open(path, "w", "GTiff", 190, 200, 1, dtype="uint16", **profile) as raster:
            raster.update_tags(AREA_OR_POINT=area)
            raster.write(band, 1)

    return write


def by_tags(raster_type, *, matrix=False, byteorder="<"):
    def write(path, band):
        grid = around_the_place(SMALL.epsg)
        tags = [
            (
                34735,
                "H",
                16,
                (1, 1, 0, 3, 1024, 0, 1, 1, 1025, 0, 1, raster_type, 3072, 0, 1, SMALL.epsg),
            )
        ]
        if matrix:
            tags.append((34264, "d", 16, (30, 0, 0, grid.c, 0, -30, 0, grid.f, *[0] * 7, 1)))
        else:
            x, y = grid @ (10, 20)
            tags += [(33550, "d", 3, (30, 30, 0)), (33922, "d", 6, (10, 20, 0, x, y, 0))]
        tifffile.imwrite(path, band, tile=(64, 64), byteorder=byteorder, extratags=tags)

    return write


PLACED = {
    "a matrix": by_tags(1, matrix=True),
    "a matrix of centres": by_tags(2, matrix=True, byteorder=">"),
    "a tie point inside": by_tags(2),
    "turned": by_gdal(turn=20),
    "turned, of centres": by_gdal(turn=-100, area="Point"),
    "south up": by_gdal(down=1),
    "northing first": by_gdal(3035),
    "no code": by_gdal("+proj=aea +lat_0=40 +lon_0=10 +lat_1=43 +lat_2=62 +datum=WGS84"),
    "another datum": by_gdal("+proj=utm +zone=32 +ellps=intl +towgs84=-87,-98,-121"),
    "sinusoidal": by_gdal("+proj=sinu +R=6371007.181"),
    "feet": by_gdal("+proj=tmerc +lon_0=8 +datum=WGS84 +units=us-ft", size=30 * 3937 / 1200),
    "degrees": by_gdal(4326, size=0.000269494585236),
    "with heights": by_gdal("EPSG:32632+5773"),
    "ESRI's keys": by_gdal(3857, options={"GEOTIFF_KEYS_FLAVOR": "ESRI_PE"}),
    "sidecars": by_gdal(options={"profile": "baseline", "tfw": "yes"}),
}


def one_scene(folder, write):
    item = scene(folder, "A", place=SMALL, qa=None)
    for band, pixels in zip(SR_BANDS, PIXELS, strict=True):
        write(folder / item["assets"][ASSET_KEYS[band]]["href"], pixels)
    return write_items(folder, [item])


@pytest.mark.parametrize("name", PLACED)
def test_an_exported_chip_is_rasterios_window(name, serve, cli, tmp_path):
    catalog = one_scene(tmp_path, PLACED[name])
    if name != "sidecars":
        catalog = f"{serve(tmp_path).url}/items.json"
    config = write_config(tmp_path, catalog=catalog, datasets=[points(tmp_path, 6)])
    cli("export", config, "--dataset", "points", "--out", tmp_path / "out")
    chips = landsat_bench.load_chips(tmp_path / "store", "points")
    assert len(chips) == 6
    with rasterio.open(tmp_path / "scenes/A/SR_B4.TIF") as source:
        for sample_id, x, y in zip(
            chips.index,
            *transform(4326, source.crs, *chips[["lon", "lat"]].to_numpy().T),
            strict=True,
        ):
            column, row = ~source.transform @ (x, y)
            window = Window(round(column - 10), round(row - 10), 20, 20)
            with rasterio.open(tmp_path / f"out/{sample_id}.tif") as chip:
                np.testing.assert_array_equal(chip.read(4), source.read(1, window=window))
                assert chip.transform.almost_equals(source.window_transform(window), 1e-8)
                assert chip.crs == source.crs


def test_a_changed_sidecar_moves_the_chips(tmp_path):
    config = write_config(
        tmp_path, catalog=one_scene(tmp_path, by_gdal()), datasets=[points(tmp_path, 4)]
    )
    before = acquired(config)["pixels"].iloc[0]
    moved = ", ".join(map(str, (around_the_place(SMALL.epsg) @ Affine.translation(1, 0)).to_gdal()))
    for path in (tmp_path / "scenes/A").glob("*.TIF"):
        path.with_suffix(".TIF.aux.xml").write_text(
            f"<PAMDataset><GeoTransform>{moved}</GeoTransform></PAMDataset>"
        )
    np.testing.assert_array_equal(acquired(config)["pixels"].iloc[0][..., 1:], before[..., :-1])


def test_control_points_alone_place_nothing(tmp_path):
    corners = [
        GroundControlPoint(row, column, 30 * column, -30 * row)
        for row in (0, 9)
        for column in (0, 9)
    ]
    catalog = one_scene(tmp_path, by_gdal(options={"transform": None, "gcps": corners}))
    chips = acquired(write_config(tmp_path, catalog=catalog, datasets=[points(tmp_path, 4)]))
    assert set(chips["passed_over"]) == {"A: SR_B1 has no position"}


COMPRESSIONS = [
    "none",
    "lzw",
    "deflate",
    "zstd",
    "lzma",
    "packbits",
    "lerc",
    "lerc_deflate",
    "lerc_zstd",
]
BLOCKS = [
    {"blockysize": 1},
    {"blockysize": 200, "endianness": "big"},
    {"blockysize": 33, "predictor": 2, "endianness": "big"},
    {"blockysize": 33, "nbits": 15},
    {"tiled": True, "blockxsize": 48, "blockysize": 16, "predictor": 2, "interleave": "band"},
    {"tiled": True, "blockxsize": 512, "blockysize": 512, "bigtiff": "yes", "nodata": 0},
]


@pytest.mark.parametrize("compress", COMPRESSIONS)
def test_every_compression_in_strips_and_tiles(compress, tmp_path):
    for seed, blocks in enumerate(BLOCKS):
        if "nbits" not in blocks or "lerc" not in compress:
            path = tmp_path / f"{seed}.tif"
            by_gdal(options=blocks | {"compress": compress})(path, PIXELS[0])
            assert_reads_as_rasterio(path, str(path), seed, count=6)
