"""The tile reader and the chips' windows, against rasterio."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing
from datetime import date

import geopandas
import numpy as np
import pytest
import rasterio
import shapely
import torch
from rasterio.warp import transform, transform_bounds
from rasterio.windows import Window

from landsat_bench.acquire.fetch import Fetcher
from landsat_bench.acquire.tiles import TileReader
from landsat_bench.config.schema import CatalogConfig
from landsat_bench.demo.scene_files import Place, stac_item
from landsat_bench.domain.bands import ALL_BANDS, ASSET_KEYS, QA_BAND, SR_BANDS
from landsat_bench.formats.chips import read_pack
from landsat_bench.storage.objects import listing, open_store
from support import PLACE, acquired, scene, write_config, write_items, write_points


def assert_reads_as_rasterio(path, href, seed, count=40):
    with rasterio.open(path) as raster:
        whole = np.pad(raster.read(1), 400)
    random = np.random.default_rng(seed)
    windows = np.c_[
        random.integers(-100, raster.shape, (count, 2)), random.integers(1, 300, (count, 2))
    ]
    chips = [np.zeros((1, height, width), np.uint16) for _, _, height, width in windows]

    async def read():
        async with aclosing(Fetcher(CatalogConfig(url="items.json"))) as fetcher:
            reader = TileReader(fetcher, ThreadPoolExecutor(2))
            header = await reader.header(href)
            assert not await reader.fill({0: header}, windows, chips)
            return header.grid

    grid = asyncio.run(read())
    assert grid.affine == raster.transform
    assert rasterio.CRS.from_user_input(grid.crs) == raster.crs
    for (top, left, height, width), chip in zip(windows, chips, strict=True):
        np.testing.assert_array_equal(
            chip[0], whole[top + 400 : top + 400 + height, left + 400 : left + 400 + width]
        )


def test_the_usgs_file(data, serve):
    [path] = (data / "cog").iterdir()
    server = serve(path.parent)
    assert_reads_as_rasterio(path, f"{server.url}/{path.name}", 0, count=300)
    assert not server.repeated_ranges()


LAYOUTS = [
    {"driver": "COG", "blocksize": 128, "compress": "deflate", "predictor": 2},
    {"tiled": True, "blockxsize": 64, "blockysize": 32, "compress": "lzw", "endianness": "big"},
    {"tiled": True, "compress": "zstd", "bigtiff": "yes", "sparse_ok": True},
    {"blockysize": 7, "compress": "deflate"},
    {},
]


@pytest.mark.parametrize("seed", range(len(LAYOUTS)))
def test_any_window_of_any_layout(seed, tmp_path):
    pixels = np.random.default_rng(seed).integers(0, 65_536, (611, 533), np.uint16)
    pixels[:256, :256] = 0
    options = {
        "driver": "GTiff",
        "crs": 32633,
        "transform": rasterio.Affine(30, 0, 15, 0, -30, -45),
    } | LAYOUTS[seed]
    with rasterio.open(
        tmp_path / "a.tif", "w", height=611, width=533, count=1, dtype="uint16", **options
    ) as raster:
        raster.write(pixels, 1)
        raster.update_tags(AREA_OR_POINT=("Area", "Point")[seed % 2], moves="the header to the end")
    assert_reads_as_rasterio(tmp_path / "a.tif", str(tmp_path / "a.tif"), seed)


def rasterio_chip(folder, name, lon, lat, side=20, bands=SR_BANDS):
    layers = []
    for band in bands:
        with rasterio.open(folder / "scenes" / name / f"{band}.TIF") as raster:
            [x], [y] = transform(4326, raster.crs, [lon], [lat])
            column, row = ~raster.transform @ (x, y)
            layers.append(
                raster.read(
                    1,
                    window=Window(round(column - side / 2), round(row - side / 2), side, side),
                    boundless=True,
                )
            )
    return layers


PLACES = {
    "southern": Place(32619, 270_015, -4_590_615, 300),
    "polar": Place(3031, 1_000_015, -200_025, 300),
    "past 180 from the west": Place(32660, 701_505, 5_770_005, 300),
    "past 180 from the east": Place(32601, 289_515, 5_770_005, 300),
}


@pytest.mark.parametrize("name", PLACES)
def test_awkward_places_and_overhanging_windows(name, serve, tmp_path):
    place = PLACES[name]
    write_items(tmp_path, [scene(tmp_path, "A", place=place)])
    lon, lat = place.lon_lat([20.2, 280.3, 8.1, 150.3, 292.2], [150.1, 150.2, 150.3, 292.4, 292.2])
    assert "180" not in name or lon[0] > 0 > lon[1]
    chips = acquired(
        write_config(
            tmp_path, catalog=serve(tmp_path).url, datasets=[write_points(tmp_path, lon, lat)]
        )
    )
    assert chips["valid_ratio"].to_list() == pytest.approx([1, 1, 0.9, 0.9, 0.81])
    for chip in chips.itertuples():
        np.testing.assert_array_equal(chip.pixels, rasterio_chip(tmp_path, "A", chip.lon, chip.lat))


def test_one_site_in_two_zones_and_a_footprint_wider_than_its_raster(tmp_path):
    zone_31 = Place(32631, 860_025, 5_392_005, 300)
    lon, lat = PLACE.lon_lat([100.2], [100.3])
    items = [scene(tmp_path, "A", "2019-06-01"), scene(tmp_path, "B", "2019-07-01", place=zone_31)]
    far = scene(tmp_path, "far", "2019-06-02", place=Place(32610, 400_005, 5_000_025, 64))
    items.append(far | {"geometry": shapely.geometry.mapping(shapely.box(-125, 40, 10, 50))})
    times = ["2019-06-02", "2019-06-30"] * 2
    chips = acquired(
        write_config(
            tmp_path,
            catalog=write_items(tmp_path, items),
            datasets=[write_points(tmp_path, lon, lat, times)],
        )
    )
    assert chips["epsg"].to_list() == [32632, 32631] * 2
    assert chips["passed_over"].iloc[0] == "far: under 80% valid"
    for chip in chips.itertuples():
        np.testing.assert_array_equal(
            chip.pixels, rasterio_chip(tmp_path, chip.item_id, chip.lon, chip.lat)
        )


def test_a_footprint_is_its_bounding_box_and_a_large_one_gets_a_copy(tmp_path):
    place = Place(32632, 420_015, 5_380_005, 700)
    lon, lat = place.lon_lat(350, 350)
    boxes = [
        shapely.box(lon - size, lat - size, lon + size, lat + size)
        for size in (0.003, 0.01, 0.03, 0.07)
    ]
    columns = {
        "id": list("abcd"),
        "time": "2019-06-15",
        "label": list("xyxy"),
        "split": ["train", "train", "test", "test"],
    }
    geopandas.GeoDataFrame(columns, geometry=boxes, crs=4326).to_file(tmp_path / "a.gpkg")
    catalog = write_items(tmp_path, [scene(tmp_path, "A", place=place)])
    chips = acquired(
        write_config(
            tmp_path,
            catalog=catalog,
            datasets=[{"name": "a", "samples": "a.gpkg", "overlap": "allow"}],
        )
    )
    with rasterio.open(tmp_path / "scenes/A/SR_B3.TIF") as raster:
        for box, pixels in zip(boxes, chips["pixels"], strict=True):
            window = raster.window(*transform_bounds(4326, raster.crs, *box.bounds))
            rows, columns = (
                slice(int(np.floor(first)), int(np.ceil(last))) for first, last in window.toranges()
            )
            np.testing.assert_array_equal(pixels[2], raster.read(1)[rows, columns])
    store = open_store(str(tmp_path / "store"))
    [copies] = [read_pack(store, name) for name in listing(store, "resized")]
    native = torch.from_numpy(chips["pixels"]["d"].astype(np.float32))[None]
    assert list(copies) == ["d"]
    np.testing.assert_allclose(
        copies["d"],
        torch.nn.functional.interpolate(native, 224, mode="bilinear", antialias=True)[0],
        atol=0.7,
    )


def test_the_thermal_band_is_the_eighth(tmp_path):
    catalog = write_items(
        tmp_path, [scene(tmp_path, "L2SR"), scene(tmp_path, "L2SP", "2019-06-20", bands=ALL_BANDS)]
    )
    dataset = write_points(tmp_path, *PLACE.lon_lat([50.2], [50.2]))
    assert set(
        acquired(write_config(tmp_path, catalog=catalog, datasets=[dataset]))["item_id"]
    ) == {"L2SR"}
    chip = acquired(write_config(tmp_path, catalog=catalog, datasets=[dataset], thermal=True)).iloc[
        0
    ]
    assert chip["passed_over"] == "L2SR: ST_B10 is not listed"
    np.testing.assert_array_equal(
        chip["pixels"], rasterio_chip(tmp_path, "L2SP", chip["lon"], chip["lat"], bands=ALL_BANDS)
    )


def test_patagonia_gives_the_cloud_shares_of_its_qa_bands(data, tmp_path):
    days = {"pre_fire_2021": date(2021, 2, 1), "post_fire_2022": date(2022, 2, 1)}
    items, qa = [], {}
    for name, day in days.items():
        with rasterio.open(data / f"patagonia/{name}_QA_PIXEL.tif") as raster:
            qa[name], place = (
                raster.read(1),
                Place(32619, raster.transform.c, raster.transform.f, 965),
            )
        assets = {
            ASSET_KEYS[band]: {"href": str(data / f"patagonia/{name}_{band}.tif")}
            for band in (*SR_BANDS, QA_BAND)
        }
        items.append(stac_item(name, place, day, 5, []) | {"assets": assets})
    top, left = (axis.ravel() for axis in np.mgrid[0:530:20, 0:940:20])
    times = np.resize([str(day) for day in days.values()], len(top))
    fields = {
        "catalog": write_items(tmp_path, items),
        "datasets": [write_points(tmp_path, *place.lon_lat(left + 10, top + 10), times)],
    }
    corners = {f"s{row:03}": corner for row, corner in enumerate(zip(top, left, strict=True))}

    def share(chip, bit):
        row, column = corners[chip.Index]
        flags = qa[chip.item_id][row : row + 20, column : column + 20]
        return ((flags[flags & 1 == 0] >> bit) & 1).mean()

    chips = acquired(write_config(tmp_path, **fields)).query("status == 'ok'")
    for column, bit in (("cloud_ratio", 3), ("shadow_ratio", 4), ("snow_ratio", 5)):
        assert chips[column].to_list() == pytest.approx(
            [share(chip, bit) for chip in chips.itertuples()]
        )
        assert chips[column].max() > 0
    clear = acquired(write_config(tmp_path, max_chip_cloud=0.02, **fields))
    cloudy = chips.index[chips["cloud_ratio"] > 0.02]
    assert clear["cloud_ratio"].max() <= 0.02
    assert clear.loc[cloudy, "passed_over"].str.contains("too cloudy").all()
    assert len(cloudy)
