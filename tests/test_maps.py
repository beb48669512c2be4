"""Labels from a map, against GDAL's own warping and burning."""

import json
import shutil

import geopandas
import numpy as np
import pandas as pd
import pytest
import rasterio
import rasterio.features
import rasterio.shutil
import shapely
from aiohttp import web
from rasterio import Affine
from rasterio.vrt import WarpedVRT
from rasterio.warp import transform, transform_bounds

import landsat_bench
from landsat_bench.config.file import load_config
from landsat_bench.demo.scene_files import Place
from landsat_bench.errors import InputError, ServiceError
from landsat_bench.formats.samples import labelling_of
from landsat_bench.prepare.maps import draw, raster_file
from landsat_bench.prepare.maps import raster as raster_map
from landsat_bench.prepare.tables import stored_samples
from landsat_bench.storage import parquet
from landsat_bench.storage.objects import open_store
from support import assert_as_empty_store, changed, scene, write_config, write_items

CLASSES = {"corn": [1], "forest": [141, 142], "soy": [5]}
PLACE = Place(32614, 400_015, 4_400_005, 400)
GRID = Affine(30, 0, PLACE.west, 0, -30, PLACE.north)


def fields(shape, patch, seed=0, codes=(1, 5, 141, 142, 7, 0)):
    coarse = np.random.default_rng(seed).choice(codes, [side // patch + 1 for side in shape])
    return coarse.repeat(patch, 0).repeat(patch, 1)[: shape[0], : shape[1]]


def write_map(path, codes, crs=PLACE.epsg, grid=GRID, dtype="uint8", **options):
    height, width = codes.shape
    options = {"nodata": 0, "tiled": True, "compress": "deflate"} | options
    with rasterio.open(path, "w", "GTiff", width, height, 1, crs, grid, dtype, **options) as raster:
        raster.write(codes.astype(dtype), 1)
    return path


def write_places(folder, count=60, reach=(20, 380)):
    lon, lat = PLACE.lon_lat(*np.random.default_rng(1).uniform(*reach, (2, count)))
    pd.DataFrame({"lon": lon, "lat": lat, "split": np.resize(["train", "test"], count)}).to_csv(
        folder / "places.csv", index=False
    )
    return "places.csv"


def labelled(folder, labels_from, config=None, **keys):
    """The samples with their classes by name, and the notes."""
    dataset = {
        "name": "a",
        "labels_from": labels_from,
        "time": "2019-06",
        "chip_size": 22,
        "classes": CLASSES,
    }
    settings = load_config(str(write_config(folder, datasets=[dataset | keys], **config or {})))
    store = open_store(settings.store, create=True)
    table = parquet.load_table(
        store, stored_samples(store, settings.datasets[0], settings, scoring=False)
    )
    labelling = labelling_of(table.schema)
    frame = table.to_pandas()
    frame["labels"] = [{labelling.classes[label] for label in own} for own in frame["labels"]]
    frame.attrs["notes"] = " ".join(labelling.notes)
    return frame


def assert_as_gdal(
    path, rows, least, *, classes=CLASSES, side=22, fine=1, slack=0.0, epsg=PLACE.epsg
):
    """`least` is the share that labels a chip. Within `slack` of it, either answer is right."""
    seen = set()
    with rasterio.open(path) as raster:
        for x, y, labels in zip(
            *transform(4326, epsg, *rows[["lon", "lat"]].to_numpy().T), rows["labels"], strict=True
        ):
            grid = Affine(30 / fine, 0, x - 15 * side, 0, -30 / fine, y + 15 * side)
            shape = {"width": side * fine, "height": side * fine}
            with WarpedVRT(
                raster, crs=f"EPSG:{epsg}", transform=grid, tolerance=1e-6, **shape
            ) as chip:
                codes = chip.read(1)
            shares = {name: np.isin(codes, own).mean() for name, own in classes.items()}
            assert {name for name, share in shares.items() if share > least + slack} <= labels
            assert labels <= {name for name, share in shares.items() if share >= least - slack}
            seen |= labels
    assert len(seen) > 1


def over_the_place(crs, size):
    west, south, east, north = transform_bounds(
        PLACE.epsg, crs, PLACE.west, PLACE.north - 12_000, PLACE.west + 12_000, PLACE.north
    )
    return (int((north - south) / size), int((east - west) / size)), Affine(
        size, 0, west, 0, -size, north
    )


NO_CODE = "+proj=aea +lat_0=23 +lon_0=-96 +lat_1=29.5 +lat_2=45.5 +datum=WGS84"
# A CRS, a pixel's size, a field's side in pixels, and a type.
RASTERS = [
    (PLACE.epsg, 30, 17, "uint8"),
    (5070, 30, 17, "int16"),
    (NO_CODE, 10, 50, "float32"),
    (4326, 1 / 12_000, 60, "uint8"),
    (3857, 300, 2, "int32"),
    (2276, 100, 17, "uint8"),
]


@pytest.mark.parametrize(("crs", "size", "patch", "dtype"), RASTERS)
def test_any_crs_and_pixel_size(crs, size, patch, dtype, tmp_path):
    shape, grid = over_the_place(crs, size)
    path = write_map(tmp_path / "map.tif", fields(shape, patch), crs, grid, dtype)
    with rasterio.open(path, "r+") as raster:
        raster.build_overviews([2, 4], rasterio.enums.Resampling.average)
    places, fine = write_places(tmp_path, reach=(-15, 415)), 3 if patch >= 50 else 1
    for task, least in (("classification", 0.5), ("multi-label", 0.05)):
        rows = labelled(tmp_path, path, samples=places, task=task)
        assert_as_gdal(path, rows, least, fine=fine, slack=0.003)
        lacking = rows["labels"].map(len) == 0
        assert rows["split"].isna().equals(lacking)
        assert (
            not lacking.any()
            or f"{lacking.sum()} of 60 samples have no class" in rows.attrs["notes"]
        )


def test_the_shares_at_their_limits(tmp_path):
    counts = [
        {1: 200},
        {1: 199, 7: 201},
        {141: 100, 142: 100},
        {5: 20, 1: 380},
        {5: 21, 1: 379},
        {5: 200, 1: 200},
    ]
    codes = np.zeros((len(counts), 400), int)
    for row, own in zip(codes, counts, strict=True):
        row[: sum(own.values())] = np.repeat(list(own), list(own.values()))
    path = write_map(tmp_path / "map.tif", codes.reshape(-1, 20))
    lon, lat = PLACE.lon_lat(10, 10 + 20 * np.arange(6))
    columns = {"id": list("abcdef"), "lon": lon, "lat": lat, "split": ["train"] * 5 + ["test"]}
    pd.DataFrame(columns).to_csv(tmp_path / "places.csv")
    one, several = (
        labelled(tmp_path, path, samples="places.csv", chip_size=20, task=task)["labels"].to_list()
        for task in ("classification", "multi-label")
    )
    assert one == [{"corn"}, set(), {"forest"}, {"corn"}, {"corn"}, {"corn"}]
    assert several == [{"corn"}, {"corn"}, {"forest"}, {"corn"}, {"corn", "soy"}, {"corn", "soy"}]


def test_footprints_of_several_sizes(tmp_path):
    codes = fields((400, 400), 17)
    top, left, height, width = (
        np.random.default_rng(0).integers([0, 0, 5, 5], [350, 350, 40, 40], (50, 4)).T
    )
    boxes = shapely.box(*GRID @ (left, top + height), *GRID @ (left + width, top))
    columns = {"id": [f"{row:02}" for row in range(50)], "split": ["train", "test"] * 25}
    geopandas.GeoDataFrame(columns, geometry=boxes, crs=PLACE.epsg).to_file(tmp_path / "a.gpkg")
    rows = labelled(
        tmp_path,
        write_map(tmp_path / "map.tif", codes),
        samples="a.gpkg",
        chip_size=None,
        task="multi-label",
    )
    for labels, row, column, down, across in zip(
        rows["labels"], top, left, height, width, strict=True
    ):
        under = codes[row : row + down, column : column + across]
        assert labels == {
            name for name, own in CLASSES.items() if np.isin(under, own).mean() > 0.05
        }


@pytest.mark.parametrize(
    ("file", "task"), [("samples.csv", "classification"), ("samples-multilabel.csv", "multi-label")]
)
def test_illinois_gets_its_published_labels(file, task, data, tmp_path):
    folder = data / "illinois"
    classes = json.loads((folder / "expected-tasks.json").read_text())["segmentation"]["classes"]
    rows = labelled(
        tmp_path, folder / "cdl_2023.tif", samples=folder / file, classes=classes, task=task
    )
    expected = (
        pd.read_csv(folder / file, index_col="id").filter(like="label").squeeze().str.split(";")
    )
    assert rows["labels"].to_list() == expected[rows["id"]].map(set).to_list()


def assert_apart(rows, epsg, side=22):
    x, y = map(np.array, transform(4326, epsg, rows["lon"], rows["lat"]))
    boxes = shapely.box(x, y, x + 30 * side, y + 30 * side)
    assert shapely.STRtree(boxes).query(boxes, "intersects").shape[1] == len(rows)


@pytest.mark.parametrize(
    ("file", "classes", "epsg"),
    [
        ("cdl_2021_kansas.tif", {"crop": [1, 4, 5, 24], "grass": [176]}, 32614),
        ("nlcd_2011_zion.tif", {"forest": [41, 42, 43], "shrub": [52]}, 32612),
    ],
)
def test_chips_drawn_from_real_maps(file, classes, epsg, data, tmp_path):
    path = data / "labels" / file
    rows = labelled(tmp_path, path, classes=classes, limit=100)
    assert 80 < len(rows) <= 100
    assert set(rows["split"]) == {"train", "val", "test"}
    assert_as_gdal(path, rows, 0.5, classes=classes, epsg=epsg)


def test_drawing_is_seeded_and_bounded(tmp_path, monkeypatch):
    path = write_map(tmp_path / "map.tif", fields((400, 400), 17))
    every = labelled(tmp_path, path, chip_size=8)
    assert_apart(every, PLACE.epsg, 8)
    assert_as_gdal(path, every[::20], 0.5, side=8)
    first, other = (
        set(labelled(tmp_path, path, {"seed": seed}, chip_size=8, limit=200)["id"])
        for seed in (0, 1)
    )
    assert first | other < set(every["id"])
    assert len(first & other) < 100 < len(first) <= 200
    monkeypatch.setattr(draw, "FEWEST_AT_ONCE", 16)
    assert set(labelled(tmp_path, path, {"store": "again"}, chip_size=8, limit=200)["id"]) == first
    with monkeypatch.context() as patch:
        patch.setattr(draw, "CELLS_TRIED", 0)
        patch.setattr(draw, "CELLS_TRIED_A_CHIP", 1)
        assert "ended early" in labelled(tmp_path, path, chip_size=8, limit=500).attrs["notes"]
    monkeypatch.setattr(draw, "MOST_SITES", 100)
    assert set(labelled(tmp_path, path, {"store": "groups"}, chip_size=8)["id"]) == set(every["id"])


@pytest.mark.parametrize(("west", "epsgs"), [(-96.1, (32614, 32615)), (179.9, (32660, 32601))])
def test_chips_stay_apart_across_a_zones_edge(west, epsgs, tmp_path):
    path = write_map(
        tmp_path / "map.tif",
        fields((200, 200), 9, codes=(1, 5)),
        4326,
        Affine(0.001, 0, west, 0, -0.001, 60),
    )
    rows = labelled(tmp_path, path)
    assert rows["lon"].abs().max() <= 180
    assert 0.4 < ((rows["lon"] - west) % 360 < 0.1).mean() < 0.6
    for epsg in epsgs:
        assert_apart(rows, epsg)


def write_polygons(path):
    """Fields that overlap their own class, one of 20,000 vertices, and one that crosses itself."""
    random = np.random.default_rng(0)
    x, y = GRID @ tuple(random.uniform(0, 400, (2, 150)))
    shapes = list(shapely.buffer(shapely.points(x, y), random.uniform(100, 700, 150)))
    names = np.where(x < PLACE.west + 6000, random.choice(["Oak", "Pine"], 150), "Corn")
    shapes[0] = shapely.Point(PLACE.west + 2000, PLACE.north - 2000).buffer(1900, quad_segs=5000)
    shapes[1] = shapely.Polygon(
        np.transpose(GRID @ (np.array([300, 400, 400, 300]), np.array([0, 90, 0, 90])))
    )
    names[:2] = "Oak", "Corn"
    frame = geopandas.GeoDataFrame({"kind": names}, geometry=shapes, crs=PLACE.epsg)
    frame.to_crs(4326).to_file(path)
    return frame


def test_polygons_against_their_burnt_raster(tmp_path):
    frame, fine = write_polygons(tmp_path / "map.shp"), GRID @ Affine.scale(1 / 5)
    keys = {"columns": {"label": "kind"}, "classes": {"corn": "corn", "forest": ["Oak", "Pine"]}}
    drawn = labelled(tmp_path, "map.shp", **keys)
    given = labelled(
        tmp_path, "map.shp", samples=write_places(tmp_path), task="multi-label", **keys
    )
    assert_apart(drawn, PLACE.epsg)
    burnt = [
        rasterio.features.rasterize(
            part.geometry, (2400, 2400), transform=fine @ Affine.translation(-200, -200)
        )
        for _, part in frame.groupby(frame["kind"] != "Corn")
    ]
    path = write_map(
        tmp_path / "burnt.tif", burnt[0] + 2 * burnt[1], grid=fine @ Affine.translation(-200, -200)
    )
    classes = {"corn": [1, 3], "forest": [2, 3]}
    assert_as_gdal(path, given, 0.05, classes=classes, fine=5, slack=0.01)
    assert_as_gdal(path, drawn, 0.5, classes=classes, fine=5, slack=0.01)


def test_polygons_that_disagree_label_nothing(tmp_path):
    boxes = shapely.box(
        *GRID @ (np.array([0, 100]), np.full(2, 400)), *GRID @ (np.array([300, 400]), np.zeros(2))
    )
    geopandas.GeoDataFrame({"label": ["a", "b"]}, geometry=boxes, crs=PLACE.epsg).to_file(
        tmp_path / "map.gpkg"
    )
    rows = labelled(tmp_path, "map.gpkg", classes=None, samples=write_places(tmp_path))
    column = (np.array(transform(4326, PLACE.epsg, rows["lon"], rows["lat"])[0]) - PLACE.west) / 30
    assert rows["split"][(column > 101) & (column < 299)].isna().all()
    assert rows["split"][(column < 85) | (column > 315)].notna().all()


@pytest.fixture
def plain(tmp_path):
    path = write_map(tmp_path / "map.tif", fields((400, 400), 17))
    return path, labelled(tmp_path, path, samples=write_places(tmp_path))


def test_a_slip_in_classes_shows_and_a_name_stays_text(plain, tmp_path):
    path = shutil.copy(plain[0], tmp_path / "zip! [a];#?.tif")
    rows = labelled(tmp_path, path, samples="places.csv", classes=CLASSES | {"soy": [55]})
    assert "any ground of 'soy'. These codes are in no class: 5, 7." in rows.attrs["notes"]


def test_a_vrt_follows_its_tiles(plain, tmp_path):
    path, expected = plain
    rasterio.shutil.copy(path, tmp_path / "inner.vrt", driver="VRT")
    (tmp_path / "map.vrt").write_text(
        (tmp_path / "inner.vrt").read_text().replace("map.tif", "inner.vrt")
    )
    pd.testing.assert_frame_equal(labelled(tmp_path, "map.vrt", samples="places.csv"), expected)
    write_map(path, fields((400, 400), 17, seed=1))
    assert_as_gdal(path, labelled(tmp_path, "map.vrt", samples="places.csv"), 0.5)
    path.unlink()
    with pytest.raises(InputError, match=r"map\.tif"):
        labelled(tmp_path, "map.vrt", samples="places.csv")


def test_a_huge_window_is_read_in_parts(plain, tmp_path, monkeypatch):
    monkeypatch.setattr(raster_map, "MOST_PIXELS", 5000)
    rows = labelled(tmp_path, plain[0], {"store": "other"}, samples="places.csv")
    pd.testing.assert_frame_equal(rows, plain[1])


def test_a_large_map_is_known_without_reading_it(plain, tmp_path, monkeypatch):
    path, expected = plain
    monkeypatch.setattr(raster_file, "MOST_HASHED_BYTES", 0)
    monkeypatch.setattr(raster_file, "content_digest", None)
    pd.testing.assert_frame_equal(labelled(tmp_path, path, samples="places.csv"), expected)
    write_map(path, fields((400, 400), 17, seed=1))
    assert_as_gdal(path, labelled(tmp_path, path, samples="places.csv"), 0.5)


def test_a_map_at_an_address_is_read_in_windows(serve, tmp_path):
    path, sent = tmp_path / "map.tif", []

    async def files(request, _):
        if request.method == "GET":
            first, last = request.headers["Range"].removeprefix("bytes=").split("-")
            sent.append(int(last) - int(first))
        return web.FileResponse(path)

    url, places = f"{serve(tmp_path, files).url}/map.tif?sig=SECRET", write_places(tmp_path)
    for seed in (0, 1):
        write_map(path, fields((3000, 3000), 17, seed), compress=None)
        assert_as_gdal(path, labelled(tmp_path, url, samples=places), 0.5)
    assert sum(sent) < path.stat().st_size / 2
    assert not any(
        b"SECRET" in file.read_bytes()
        for file in (tmp_path / "store").rglob("*.*")
        if file.is_file()
    )


def test_a_failing_server_never_counts_as_no_label(plain, impatient, serve, caplog, tmp_path):
    path = write_map(plain[0], fields((400, 400), 17), compress=None)

    async def only_the_header(request, _):
        is_header = request.headers.get("Range", "bytes=0-").startswith("bytes=0-")
        return web.FileResponse(path) if is_header else web.Response(status=503)

    url = f"{serve(tmp_path, only_the_header).url}/map.tif?sig=SECRET"
    with pytest.raises(ServiceError) as error:
        labelled(tmp_path, url, samples="places.csv")
    assert "SECRET" not in str(error.value) + caplog.text


@pytest.mark.long
def test_a_map_on_s3_or_on_a_server_without_ranges(plain, s3, serve, tmp_path):
    path, expected = plain
    open_store(s3, create=True).put("map.tif", path)

    async def whole(*_):
        return web.Response(body=path.read_bytes())

    for location in (f"{s3}/map.tif", f"{serve(tmp_path, whole).url}/map.tif"):
        pd.testing.assert_frame_equal(labelled(tmp_path, location, samples="places.csv"), expected)


def test_nodata_a_mask_and_a_background_that_is_not_declared(tmp_path):
    def classes(codes, mask=None, **options):
        path = write_map(tmp_path / "map.tif", codes, **options)
        if mask is not None:
            with rasterio.open(path, "r+") as raster:
                raster.write_mask(mask)
        return set().union(*labelled(tmp_path, path, classes=None)["labels"])

    codes = fields((400, 400), 40, codes=(0, 1, 5))
    assert classes(codes) == classes(codes, codes > 0, nodata=None) == {"1", "5"}
    assert classes(np.where(codes, codes, np.nan), dtype="float32", nodata=None) == {"1", "5"}
    assert classes(np.where(codes, codes, -3.4e38), dtype="float32", nodata=-3.4e38) == {"1", "5"}
    assert classes(codes > 0, nodata=None) == {"0", "1"}
    with pytest.raises(InputError, match=r"code 0 could be(?s:.*)classes: \{1: \[1\], 5: \[5\]\}"):
        classes(codes, nodata=None)


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
def test_bad_maps_and_options(tmp_path):
    codes = fields((400, 400), 17)
    write_map(tmp_path / "map.tif", codes)
    write_map(tmp_path / "nowhere.tif", codes, crs=None)
    write_map(tmp_path / "far.tif", codes, crs=32633)
    write_map(tmp_path / "height.tif", np.random.default_rng(0).random((400, 400)), dtype="float32")
    far = geopandas.GeoDataFrame({"label": [1]}, geometry=[shapely.box(0, 0, 1, 1)], crs=4326)
    far.to_file(tmp_path / "far.fgb")
    (tmp_path / "page.tif").write_text("<html>")
    with rasterio.open(tmp_path / "picture.tif", "w", "GTiff", 9, 9, 3, PLACE.epsg, GRID, "uint8"):
        pass
    for message, file, keys in [
        ("has no CRS", "nowhere.tif", {}),
        ("has 3 bands", "picture.tif", {}),
        ("look continuous", "height.tif", {}),
        ("as a raster", "page.tif", {}),
        ("does not exist", "absent.tif", {}),
        ("nothing under any chip", "far.tif", {"samples": write_places(tmp_path)}),
        ("nothing under any chip", "far.fgb", {"samples": "places.csv"}),
        ("it has the codes 1, 141", "map.tif", {"classes": {"a": 8, "b": 9}}),
        ("lists '141-143'", "map.tif", {"classes": {"a": 1, "b": "141-143"}}),
        ("is in 'a' and 'b'", "map.tif", {"classes": {"a": 1, "b": "1.0"}}),
        ("needs `time`", "map.tif", {"time": None}),
        ("`time: 2019-13`", "map.tif", {"time": "2019-13"}),
        ("unknown task", "map.tif", {"task": "detection"}),
    ]:
        with pytest.raises(InputError, match=message):
            labelled(tmp_path, file, **keys)


@pytest.fixture
def job(tmp_path):
    """A map that is larger than the one scene, whose corner is fill."""
    write_map(tmp_path / "map.tif", fields((600, 600), 17))
    catalog = write_items(tmp_path, [scene(tmp_path, "A", place=PLACE, fill=np.s_[:100, :100])])
    dataset = {
        "name": "points",
        "labels_from": "map.tif",
        "time": "2019-06",
        "classes": CLASSES,
        "chip_size": 12,
    }
    return write_config(tmp_path, catalog=catalog, datasets=[dataset])


@pytest.mark.long
def test_chips_are_drawn_where_the_imagery_is(job, cli, tmp_path):
    results = landsat_bench.run(job)
    assert 0 < results["n_missing"].max() < results["n_test"].min() / 4
    cli("export", job, "--dataset", "points", "--out", tmp_path / "out")
    exported = {"name": "points", "samples": "samples.csv", "chip_size": 12}
    again = landsat_bench.run(write_config(tmp_path / "out", catalog=".", datasets=[exported]))
    pd.testing.assert_frame_equal(again[["value", "n_missing"]], results[["value", "n_missing"]])
    shutil.move(tmp_path / "scenes", tmp_path / "elsewhere")
    pd.testing.assert_frame_equal(landsat_bench.run(job), results)
    shutil.move(tmp_path / "elsewhere", tmp_path / "scenes")
    write_map(tmp_path / "map.tif", fields((600, 600), 17, seed=1))
    assert_as_empty_store(job)
    write_items(tmp_path, [scene(tmp_path, "B", "2015-06-01", place=PLACE)])
    with pytest.raises(
        InputError, match=r"no clear landsat-8 scene near `time: 2019-06`.*2015-06-01"
    ):
        landsat_bench.run(job)


@pytest.mark.long
def test_a_staged_map_and_shapefile_need_no_local_file(job, s3, serve, cli, tmp_path):
    write_polygons(tmp_path / "map.shp")
    [drawn] = json.loads(job.read_text())["datasets"]
    table = {
        "name": "b",
        "samples": "map.shp",
        "columns": {"label": "kind"},
        "time": "2019-06",
        "chip_size": 4,
        "split": "spatial",
        "overlap": "allow",
    }
    datasets = [
        drawn,
        table,
        table | {"name": "c", "labels_from": "map.tif", "columns": None, "classes": CLASSES},
    ]
    config = changed(
        job, catalog=f"{serve(tmp_path).url}/items.json", datasets=datasets, max_missing=0.5
    )
    local = landsat_bench.run(config)
    staged = cli("stage", changed(config, store=s3)).out.strip()
    for file in tmp_path.glob("map.*"):
        file.unlink()
    pd.testing.assert_frame_equal(landsat_bench.run(staged), local)
    assert "| c " in cli("compare", config, "zonal-stats", "location-only").out

    fields = load_config(staged).model_dump(exclude_none=True)
    fields["datasets"][0]["classes"]["corn"].append("7")
    with pytest.raises(InputError, match="stage that again"):
        landsat_bench.run(fields)
