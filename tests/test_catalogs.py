"""Folders of USGS's files, static catalogues, APIs that only take GET, and public buckets."""

import json
import logging
import shutil
import tarfile
from datetime import date

import numpy as np
import pystac
import pytest
import rasterio
import shapely
from aiohttp import web

import landsat_bench
from landsat_bench.acquire import stac_api
from landsat_bench.catalogs import open_listing
from landsat_bench.demo.scene_files import QA_CLEAR, QA_CLOUD, QA_FILL, Place, mtl
from landsat_bench.errors import InputError
from landsat_bench.storage.s3_imagery import S3Signer
from support import (
    SMALL,
    acquired,
    assert_as_empty_store,
    assert_same_chips,
    changed,
    edit_band,
    made_by,
    points,
    scene,
    write_config,
    write_items,
    write_points,
)
from test_tiles import rasterio_chip

PRODUCT = "LC08_L2SP_195026_20190615_20200828_02_T1"
LIVERPOOL = "LC08_L2SP_204023_20200927_20201006_02_T1"


def download(root, product=PRODUCT, into="", *, prefix=None, cloud=None, place=SMALL, **options):
    """A scene's files under USGS's names. The plain ones stay in `scenes`, for rasterio."""
    scene(root, product, place=place, **options)
    folder, prefix = root / "downloads" / into, f"{product}_" if prefix is None else prefix
    folder.mkdir(parents=True, exist_ok=True)
    for file in (root / "scenes" / product).iterdir():
        shutil.copy(file, folder / f"{prefix}{file.name}")
    if cloud is not None:
        day = date.fromisoformat(product.split("_")[3])
        (folder / f"{prefix}MTL.txt").write_text(mtl(product, "landsat-8", day, cloud))
    return folder


def bundle(folder, path, inner="."):
    with tarfile.open(path, "w") as archive:
        archive.add(folder, inner)
    return path


def folder_job(root):
    return write_config(root, catalog="downloads", datasets=[points(root)])


LAYOUTS = {
    "flat": {},
    "nested": {"into": "2019/June!/[a b],#?"},
    "named by its folder": {"into": PRODUCT, "prefix": ""},
    "named by its MTL": {"prefix": "farm-", "cloud": 3},
    "prefixed": {"prefix": f"clip_{PRODUCT.lower()}_"},
    "bundle": {"into": "unpacked", "cloud": 3},
    "bundle and its contents": {"into": "unpacked"},
    "a folder for each band": {},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_folder_gives_rasterios_chips(layout, tmp_path):
    folder = download(tmp_path, **LAYOUTS[layout])
    (folder / f"._{PRODUCT}_SR_B4.TIF").write_text("finder")
    (tmp_path / "downloads/loop").symlink_to(tmp_path / "downloads")
    if "bundle" in layout:
        bundle(folder, tmp_path / "downloads/order 1.tar")
    if layout == "bundle":
        shutil.rmtree(folder)
    for file in list(folder.glob("L*.TIF")) if "each band" in layout else ():
        (folder / file.stem[-2:]).mkdir()
        file.rename(folder / file.stem[-2:] / f"{file.stem} (1).tif")
    chips = acquired(folder_job(tmp_path))
    assert (set(chips["product_id"]), set(chips["cloud_ratio"])) == ({PRODUCT}, {0})
    assert {moment.date() for moment in chips["acquired"]} == {date(2019, 6, 15)}
    for chip in chips.itertuples():
        np.testing.assert_array_equal(
            chip.pixels, rasterio_chip(tmp_path, PRODUCT, chip.lon, chip.lat)
        )


def test_cloud_is_from_the_mtl_or_else_qa_or_else_unknown(tmp_path):
    qa = np.repeat([QA_FILL, QA_CLOUD, QA_CLEAR], [20, 30, 70])
    names = [PRODUCT.replace("195026", f"19502{row}") for row in range(4)]
    for name, options in zip(
        names,
        [{"cloud": 12.5, "qa": qa}, {"cloud": -1, "qa": qa}, {"qa": qa}, {"qa": None}],
        strict=True,
    ):
        download(tmp_path, name, **options)
    listing = open_listing(str(tmp_path / "downloads"))
    assert [one.known_cloud for one in listing.scenes] == [12.5, 30, 30, None]
    assert f"cloud cover of {names[3]} is unknown" in listing.notes[0]
    landsat_bench.run(folder_job(tmp_path), out=tmp_path / "out")
    chips = landsat_bench.load_chips(tmp_path / "store", "points")
    assert (set(chips["item_id"]), set(chips["step"]), chips["scene_cloud"].count()) == (
        {names[3]},
        {0},
        0,
    )
    assert (
        "24 chips are from scenes whose cloud cover is unknown"
        in (tmp_path / "out/results.md").read_text()
    )


def test_what_an_mtl_file_does_not_say_comes_from_its_name(tmp_path):
    folder = download(tmp_path)
    (folder / f"{PRODUCT}_MTL.txt").write_text("CLOUD_COVER_LAND = 1\nCLOUD_COVER = 7.5\n")
    [found] = open_listing(str(folder)).scenes
    assert (found.id, found.cloud, str(found.day)) == (PRODUCT, 7.5, "2019-06-15")


def test_every_skipped_file_is_named_with_its_reason(tmp_path):
    folder = download(tmp_path)
    others = {
        PRODUCT.replace("LC08", "LE07"): "Landsat 7",
        PRODUCT.replace("L2SP", "L1TP"): "Level-1",
        PRODUCT.replace("_02_", "_01_"): "Collection 1",
        PRODUCT.replace("20200828", "20190701"): "later processing",
        PRODUCT.replace("195026", "195027"): "lacks SR_B5",
    }
    for name in others:
        download(tmp_path, name)
    cut = next(folder.glob("*195027*SR_B5.TIF"))
    cut.write_text("<html>")
    download(tmp_path, "undated", "other")
    (folder / "cut.tar").write_bytes(
        bundle(folder / "other", tmp_path / "a.tar").read_bytes()[:50_000]
    )
    for name in ("order.tar.gz", "map.tif", "broken_MTL.txt", f"{PRODUCT}_QA_RADSAT.TIF"):
        (folder / name).touch()
    listing = open_listing(str(folder))
    assert [one.id for one in listing.scenes] == [PRODUCT]
    reasons = others | {
        cut.name: "not a GeoTIFF",
        "other/undated_SR_B4.TIF": "nor its name",
        "cut.tar": "not a whole .tar",
        "order.tar.gz": "Unpack it",
        "map.tif": "not named like a band",
        "broken_MTL.txt": "no readable MTL",
    }
    for name, why in reasons.items():
        assert any(name in note and why in note for note in listing.notes), name
    assert len(listing.notes) == len(reasons)


def test_two_crops_are_two_scenes_and_two_versions_are_an_error(tmp_path):
    download(tmp_path, into="east")
    download(tmp_path, into="west", place=Place(32632, 400_015, 5_380_005, 60))
    assert len({one.id for one in open_listing(str(tmp_path / "downloads")).scenes}) == 2
    edit_band(download(tmp_path, into="masked") / f"{PRODUCT}_SR_B2.TIF", lambda band: band // 2)
    with pytest.raises(InputError, match=r"east.*masked.* differ"):
        open_listing(str(tmp_path / "downloads"))


@pytest.mark.long
def test_a_folder_is_known_by_its_content(cli, caplog, tmp_path):
    folder, config, store = download(tmp_path, into="a"), folder_job(tmp_path), tmp_path / "store"
    results = landsat_bench.run(config)
    tar = bundle(folder, tmp_path / "downloads/a.tar")
    shutil.move(folder, tmp_path / "aside")
    assert made_by(lambda: landsat_bench.run(config), store) == (0, 0)
    tar.unlink()
    with caplog.at_level(logging.WARNING):
        assert landsat_bench.run(config).equals(results)
    assert "are gone" in caplog.text
    edit_band(tmp_path / f"aside/{PRODUCT}_SR_B4.TIF", lambda band: band + 1)
    bundle(tmp_path / "aside", tar)
    assert made_by(lambda: landsat_bench.run(config), store) == (24, 24)
    assert_as_empty_store(config)
    (tmp_path / f"aside/{PRODUCT}_SR_B4.TIF").unlink()
    bundle(tmp_path / "aside", tar)
    assert "it lacks SR_B4" in cli("run", config, code=2).err
    assert "does not exist" in cli("run", changed(config, catalog="absent"), code=2).err


def test_real_downloads(data, tmp_path):
    listing = open_listing(str(data / "downloads"))
    [found] = listing.scenes
    assert (found.id, found.platform, found.cloud) == (LIVERPOOL, "landsat-8", 6.23)
    assert found.acquired.isoformat() == "2020-09-27T11:10:50.314003+00:00"
    assert [("LT05" in note, "Landsat 5" in note) for note in listing.notes] == [
        (True, True),
        (False, False),
    ]
    assert "Landsat 7" in listing.notes[1]

    dataset = write_points(
        tmp_path, *Place(32630, 487_005, 5_929_995, 0).lon_lat([50], [60]), "2020-09"
    )
    chip = acquired(
        write_config(tmp_path, catalog=data / "downloads", datasets=[dataset], thermal=True)
    ).iloc[0]
    with rasterio.open(data / f"downloads/{LIVERPOOL}/{LIVERPOOL}_ST_B10.TIF") as raster:
        np.testing.assert_array_equal(chip["pixels"][7], raster.read(1)[50:70, 40:60])


@pytest.mark.parametrize("form", ["txt", "xml", "json"])
def test_each_form_of_a_real_mtl_file_speaks_for_renamed_files(form, data, tmp_path):
    folder = download(tmp_path, prefix="")
    [real] = data.glob(f"downloads/LT05*/*MTL.{form}")
    (folder / f"MTL.{form}").write_text(real.read_text().replace("LANDSAT_5", "LANDSAT_9"))
    [found] = open_listing(str(folder)).scenes
    assert (found.id, found.platform, str(found.day), found.cloud) == (
        real.parent.name,
        "landsat-9",
        "1998-03-08",
        12,
    )


@pytest.fixture
def two(tmp_path):
    """Two scenes, a config for their file of items, and the chips that it gives."""
    places = [SMALL, Place(32632, 620_015, 5_380_005, 120)]
    items = [scene(tmp_path, name, place=place) for name, place in zip("AB", places, strict=True)]
    dataset = write_points(tmp_path, *np.transpose([place.lon_lat(60.2, 60.2) for place in places]))
    config = write_config(tmp_path, catalog=write_items(tmp_path, items), datasets=[dataset])
    return items, config, acquired(config)


def save_static(items, folder, kind, base):
    root = pystac.Catalog("root", "scenes")
    for item in map(pystac.Item.from_dict, items):
        for asset in item.assets.values():
            asset.href = f"{base}/{asset.href}"
        extent = pystac.Extent.from_items([item])
        root.add_child(child := pystac.Collection(f"of {item.id}", "one scene", extent))
        child.add_item(item)
    root.normalize_hrefs(str(folder))
    if kind == pystac.CatalogType.SELF_CONTAINED:
        root.make_all_asset_hrefs_relative()
    root.save(kind)
    return folder / "catalog.json"


@pytest.mark.parametrize("kind", list(pystac.CatalogType))
def test_a_static_catalogue_that_pystac_saved(kind, two, serve, tmp_path):
    items, config, expected = two
    root = save_static(items, tmp_path / "static", kind, tmp_path)
    places = [root, root.parent]
    if kind == pystac.CatalogType.SELF_CONTAINED:
        places.append(f"{serve(tmp_path).url}/static/catalog.json")
    for number, place in enumerate(places):
        assert_same_chips(
            acquired(changed(config, catalog=place, store=f"store{number}")), expected
        )


def test_a_static_catalogue_with_a_loop_a_change_or_a_dead_link(two, serve, cli, tmp_path):
    items, config, expected = two
    root = save_static(
        items, tmp_path / "static", pystac.CatalogType.ABSOLUTE_PUBLISHED, serve(tmp_path).url
    )
    content = json.loads(root.read_text())
    content["links"].append({"rel": "child", "href": "./catalog.json"})
    root.write_text(json.dumps(content))
    staged = cli("stage", changed(config, catalog=root)).out.strip()
    [item] = root.parent.rglob("B.json")
    item.write_text(item.read_text().replace('"eo:cloud_cover": 1', '"eo:cloud_cover": 90'))
    assert acquired(config)["status"].to_list() == ["ok", "missing"] * 2
    item.unlink()
    assert "B.json does not exist" in cli("run", config, code=2).err
    assert_same_chips(acquired(staged), expected)


@pytest.mark.parametrize("says_so", [True, False])
def test_an_api_that_only_takes_get(says_so, two, serve, tmp_path, monkeypatch):
    items, config, expected = two
    monkeypatch.setattr(stac_api, "LONGEST_AREA", 10)

    async def only_get(request, handler):
        if request.method == "POST":
            return web.Response(status=405)
        if request.path == "/":
            link = {"rel": "search", "href": f"{server.url}/search"} | (
                {"method": "GET"} if says_so else {}
            )
            return web.json_response(json.loads((await handler(request)).text) | {"links": [link]})
        if request.path == "/search":
            area = shapely.from_geojson(request.query["intersects"])
            found = [
                item for item in items if area.intersects(shapely.geometry.shape(item["geometry"]))
            ]
            return web.json_response({"type": "FeatureCollection", "features": found, "links": []})
        return None

    server = serve(tmp_path, only_get)
    assert_same_chips(acquired(changed(config, catalog=server.url)), expected)
    assert sum(request.method == "POST" for request in server.requests) == (not says_so)


@pytest.mark.parametrize("how", ["asked", "no keys", "keys of another endpoint"])
def test_a_public_bucket_in_another_region(how, two, serve, tmp_path, monkeypatch):
    items, config, expected = two
    save_static(items, tmp_path / "scenes/static", pystac.CatalogType.SELF_CONTAINED, tmp_path)
    redirected = []

    async def public(request, _):
        if "Authorization" in request.headers or "x-amz-request-payer" in request.headers:
            return web.Response(status=403)
        if request.path.endswith(".TIF") and not redirected:
            redirected.append(request)
            return web.Response(status=301, headers={"x-amz-bucket-region": "af-south-1"})
        return None

    server = serve(tmp_path, public)
    monkeypatch.setenv("LANDSAT_BENCH_IMAGERY_ENDPOINT_URL", server.url)
    catalog = "s3://scenes/static/catalog.json"
    if how == "asked":
        monkeypatch.setenv("AWS_NO_SIGN_REQUEST", "YES")
    elif how == "no keys":
        monkeypatch.delenv("AWS_ACCESS_KEY_ID")
        monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    else:
        catalog = tmp_path / "items.json"
        catalog.write_text(catalog.read_text().replace('"scenes/', '"s3://scenes/'))
    assert_same_chips(acquired(changed(config, catalog=catalog)), expected)
    assert redirected


def test_a_buckets_own_region_is_used_once_it_is_known(monkeypatch):
    monkeypatch.setenv("LANDSAT_BENCH_IMAGERY_ACCESS_KEY_ID", "dummy")
    monkeypatch.setenv("LANDSAT_BENCH_IMAGERY_SECRET_ACCESS_KEY", "dummy")
    signer = S3Signer()
    assert not signer.learn_region("s3://open/a", "evil.example/")
    assert signer.learn_region("s3://open/a", "af-south-1")
    url, headers, _ = signer.sign("s3://open/b")
    assert (url, "/af-south-1/s3/" in headers["Authorization"]) == (
        "https://s3.af-south-1.amazonaws.com/open/b",
        True,
    )
    assert "us-west-2" in signer.address("s3://other/b")
