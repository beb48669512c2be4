"""Each format's own ways of holding a table, and the names that people give its columns."""

import json
import shutil
import sqlite3
import zipfile
from datetime import date, datetime

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyogrio
import pytest
import shapely
import yaml

from landsat_bench.errors import InputError
from support import samples_for, write_config
from test_tables import CLEAN, FRAME, POINTS, read

LONG_ID = 2**53 + 1


@pytest.fixture
def clean(tmp_path):
    (tmp_path / "clean.csv").write_text(CLEAN)
    return read(tmp_path / "clean.csv")


def saved(frame, folder, name="a.csv"):
    frame.to_csv(folder / name, index=False)
    return folder / name


def zipped(path, files, inner=""):
    with zipfile.ZipFile(path, "w") as archive:
        for file in files:
            archive.write(file, inner + file.name)
            archive.writestr(f"__MACOSX/{inner}._{file.name}", "finder")
    return path


def features(path, rows):
    point = {"type": "Point", "coordinates": [7, 48]}
    usual = {"time": "2019-04-03", "label": "a", "split": "train"}
    rows = [
        {"type": "Feature", "geometry": point}
        | row
        | {"properties": usual | row.get("properties", {})}
        for row in rows
    ]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": rows}))
    return path


@pytest.mark.parametrize(
    "name", ["a.shp", "a.fgb", "we!rd; [1]#?.gpkg", "a!b.shp", "a.zip", "csv.zip"]
)
def test_a_format_reads_as_the_clean_file(name, clean, tmp_path):
    path, points = tmp_path / name, POINTS.to_crs(3035).assign(time=pd.to_datetime(FRAME["time"]))
    points.to_file(tmp_path / f"plain{'.shp' if path.suffix == '.zip' else path.suffix}")
    parts = list(tmp_path.glob("plain.*"))
    if path.suffix == ".zip":
        zipped(path, [tmp_path / "clean.csv"] if name == "csv.zip" else parts, "my data/")
    else:
        for part in parts:
            part.rename(path.with_suffix(part.suffix))
    pd.testing.assert_frame_equal(read(path), clean, atol=1e-6, rtol=0)


def test_a_workbook_with_a_title_notes_and_typed_cells(clean, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["These are the notes"])
    sheet = book.create_sheet("Survey")
    for row in (["Field survey"], [], list(FRAME)):
        sheet.append([None, *row])
    for row in FRAME.itertuples(index=False):
        number = int(row.id) if row.id in ("8", "5") else row.id
        sheet.append(
            [
                None,
                number,
                row.lon,
                row.lat,
                date.fromisoformat(row.time),
                row.label,
                row.split or None,
            ]
        )
    book.save(tmp_path / "a.xlsx")
    pd.testing.assert_frame_equal(read(tmp_path / "a.xlsx"), clean)

    book.copy_worksheet(sheet)["F5"] = "#N/A"
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(InputError, match=r"2 sheets \(Survey, Survey Copy\).*`layer`"):
        read(tmp_path / "a.xlsx")
    pd.testing.assert_frame_equal(read(tmp_path / "a.xlsx", layer="Survey"), clean)
    with pytest.raises(InputError, match=r"row 5: label .* is empty"):
        read(tmp_path / "a.xlsx", layer="Survey Copy")


def test_the_layers_of_a_geopackage_and_a_zip(clean, tmp_path):
    path = tmp_path / "a.gpkg"
    POINTS.to_file(path, layer="fields")
    pyogrio.write_dataframe(pd.DataFrame({"code": [1]}), path, layer="codes")
    pd.testing.assert_frame_equal(read(path), clean)
    POINTS[:2].to_file(path, layer="roads")
    POINTS.to_file(tmp_path / "fields.shp")
    POINTS[:2].to_file(tmp_path / "roads.shp")
    for file in (
        path,
        zipped(tmp_path / "a.zip", [*tmp_path.glob("fields.*"), *tmp_path.glob("roads.*")]),
    ):
        with pytest.raises(InputError, match="Name one as `layer`"):
            read(file)
        pd.testing.assert_frame_equal(read(file, layer="fields"), clean)


@pytest.mark.parametrize("suffix", [".gpkg", ".fgb", ".shp", ".geojson", ".parquet", ".geoparquet"])
def test_whole_numbers_beside_a_gap_stay_whole(suffix, tmp_path):
    numbers = pd.array([LONG_ID, LONG_ID + 1, LONG_ID + 2, LONG_ID + 3, None], "Int64")
    points, path = (
        POINTS.assign(location=numbers, label=pd.array([1, 2, 1, 2, None], "Int32")),
        tmp_path / f"a{suffix}",
    )
    if suffix == ".parquet":
        table = pa.Table.from_pandas(points.to_wkb())
        pq.write_table(table.replace_schema_metadata(), path)
    else:
        (points.to_parquet if "parquet" in suffix else points.to_file)(path)
    rows = read(path).set_index("id").loc[FRAME["id"]]
    assert rows["location"].to_list() == [*map(str, numbers[:4]), "5"]
    assert rows["labels"].to_list() == [["1"], ["2"], ["1"], ["2"], []]


def test_a_shapefiles_wide_numbers_and_encodings(clean, tmp_path):
    path = tmp_path / "a.shp"
    POINTS.assign(id=[f"{LONG_ID + row:020}" for row in range(5)]).to_file(
        path, layer_options={"RESIZE": "YES"}
    )
    # The first field becomes a number of 20 digits, as ArcGIS writes a big integer.
    table = bytearray(path.with_suffix(".dbf").read_bytes())
    table[43] = ord("N")
    path.with_suffix(".dbf").write_bytes(table)
    assert read(path)["id"].to_list() == [str(LONG_ID + row) for row in range(5)]

    POINTS.to_file(path, encoding="cp1252")
    pd.testing.assert_frame_equal(read(path), clean)
    path.with_suffix(".cpg").unlink()
    with pytest.raises(InputError, match=r"'label' is not UTF-8.*\.cpg"):
        read(path)
    # Older programs name the code page in the table itself.
    table = bytearray(path.with_suffix(".dbf").read_bytes())
    table[29] = 0x57
    path.with_suffix(".dbf").write_bytes(table)
    pd.testing.assert_frame_equal(read(path), clean)
    POINTS.to_file(path, encoding="utf-8")
    path.with_suffix(".cpg").unlink()
    pd.testing.assert_frame_equal(read(path), clean)
    path.with_suffix(".dbf").unlink()
    with pytest.raises(InputError, match=r"its \.dbf file is absent"):
        read(path)


def test_geojsons_own_ids_and_text_that_looks_like_a_time(tmp_path):
    path = tmp_path / "a.geojson"
    for ids in ([0, 1, 2], [30, 10, LONG_ID], ["a", "07", "c"]):
        assert set(read(features(path, [{"id": own} for own in ids]))["id"]) == set(map(str, ids))
    for rows in ([{}, {}], [{"id": 7}, {"id": 7}]):
        assert read(features(path, rows))["id"][0] == "7.000000_48.000000_20190403"
    cells = [{"id": "2020/01/02", "label": "01:10:00"}, {"id": "2020/01/03", "label": "01:20:00"}]
    rows = read(features(path, [{"properties": own} for own in cells]))
    assert (rows["id"][0], rows["labels"][0]) == ("2020/01/02", ["01:10:00"])
    mixed = [{"properties": {"id": own, "label": own}} for own in (1, "b")]
    assert read(features(path, mixed))["labels"].to_list() == [["1"], ["b"]]


def test_a_geopackages_primary_key_and_arcs(tmp_path):
    POINTS.assign(id=[9, 4, 7, 2, 5]).to_file(tmp_path / "a.gpkg", FID="id")
    assert read(tmp_path / "a.gpkg").set_index("id")["lon"]["9"] == 7.95

    ring = np.array([[7, 48], [7.01, 48.01], [7.02, 48], [7.01, 47.99], [7, 48]], "<f8")
    circle = (
        b"\x01" + np.array([10, 1], "<u4").tobytes() + b"\x01" + np.array([8, 5], "<u4").tobytes()
    )
    POINTS[:1].set_geometry([shapely.box(7, 47.99, 7.02, 48.01)], crs=4326).to_file(
        tmp_path / "b.gpkg", layer="b", SPATIAL_INDEX="NO"
    )
    with sqlite3.connect(tmp_path / "b.gpkg") as database:
        header = b"GP\x00\x01" + np.array([4326], "<i4").tobytes()
        database.execute("update b set geom = ?", [header + circle + ring.tobytes()])
    database.close()
    assert read(tmp_path / "b.gpkg").loc[0, ["lon", "lat"]].to_list() == pytest.approx([7.01, 48])


@pytest.mark.parametrize(
    "name", ["wkt.csv", "hex.csv", "geojson.csv", "a.geojson", "a.fgb", "a.shp"]
)
def test_a_detailed_geometry(name, tmp_path, monkeypatch):
    # GDAL's limit for a GeoJSON feature, brought down to this one's size.
    monkeypatch.setenv("OGR_GEOJSON_MAX_OBJ_SIZE", "1")
    coast = shapely.Point(7, 48).buffer(0.01, quad_segs=10_000)
    frame = POINTS[:2].set_geometry([coast, shapely.box(8, 48, 8.5, 49)], crs=4326)
    if name.endswith(".csv"):
        write = {"wkt.csv": shapely.to_wkt, "geojson.csv": shapely.to_geojson}.get(name)
        cells = (
            write(frame.geometry.array) if write else shapely.to_wkb(frame.geometry.array, hex=True)
        )
        saved(pd.DataFrame(frame).assign(geometry=cells), tmp_path, name)
    else:
        frame.to_file(tmp_path / name)
    np.testing.assert_allclose(read(tmp_path / name)[["lon", "lat"]], [[7, 48], [8.25, 48.5]])


def test_a_chip_lies_on_its_polygon(tmp_path):
    crossed = shapely.Polygon([(7, 48), (7.002, 48.002), (7.002, 48), (7, 48.0020001)])
    two_fields = shapely.box([8, 8.1], 48, [8.001, 8.101], 48.001)
    shapes = shapely.force_3d([crossed, shapely.multipolygons(two_fields)], 100)
    POINTS[:2].set_geometry(shapes, crs=4326).to_file(tmp_path / "a.gpkg")
    first, second = read(tmp_path / "a.gpkg")[["lon", "lat"]].to_numpy()
    assert first == pytest.approx([7.001, 48.001], abs=1e-6)
    assert shapely.contains_xy(two_fields, *second).any()


UNDEFINED = [
    None,
    'LOCAL_CS["Undefined Cartesian SRS",UNIT["metre",1]]',
    'GEOGCS["Undefined geographic SRS",DATUM["unknown",SPHEROID["unknown",6378137,298.257223563]],'
    'PRIMEM["Greenwich",0],UNIT["degree",0.0174532925199433]]',
]


@pytest.mark.filterwarnings("ignore:'crs' was not provided")
@pytest.mark.parametrize("crs", UNDEFINED, ids=["none", "cartesian", "geographic"])
@pytest.mark.parametrize("name", ["a.gpkg", "a.shp", "a.fgb", "a.parquet"])
def test_a_file_without_a_crs(name, crs, tmp_path):
    points = POINTS.set_crs(crs, allow_override=True)
    (points.to_parquet if name == "a.parquet" else points.to_file)(tmp_path / name)
    with pytest.raises(InputError, match="has no CRS, or an undefined one"):
        read(tmp_path / name)


@pytest.mark.parametrize(
    "suffix", [".xlsx", ".xls", ".zip", ".gpkg", ".fgb", ".geojson", ".parquet"]
)
def test_a_damaged_file_is_named(suffix, tmp_path):
    (tmp_path / f"a{suffix}").write_text("<html>Please log in</html>")
    with pytest.raises(InputError, match=f"^a{suffix}: "):
        read(tmp_path / f"a{suffix}")


def test_columns_take_the_place_of_the_tables_own(clean, tmp_path):
    names = {
        "id": "Plot no.",
        "lon": "X",
        "lat": "Y",
        "time": "Seen",
        "label": "Crop",
        "split": "set",
    }
    frame = FRAME.rename(columns=names).assign(
        label="wrong", labels="wrong", id=1, start="2001-01-01"
    )
    (tmp_path / "a.csv").write_text("A survey, by us\n" + frame.to_csv(index=False, sep=";"))
    pd.testing.assert_frame_equal(
        read(tmp_path / "a.csv", columns=names | {"label": "crop"}), clean
    )
    with pytest.raises(InputError, match=r"no column 'Crops'.*Did you mean 'Crop'"):
        read(tmp_path / "a.csv", columns=names | {"label": "Crops"})


@pytest.mark.parametrize(
    ("time", "start", "end"),
    [
        *((year, "2020-01-01", "2020-12-31") for year in (2020, "2020.0")),
        *(
            (month, "2020-02-01", "2020-02-29")
            for month in ("2020-02", "2020/2", "02/2020", "Feb 2020")
        ),
        *((years, "2019-01-01", "2020-12-31") for years in ("2019/2020", "2019-2020")),
        ("2019-11/2020-02", "2019-11-01", "2020-02-29"),
        ("2019-11-15/2020", "2019-11-15", "2020-12-31"),
        *((moment, "2020-03-04", "2020-03-04") for moment in (1583280000000, "1.58328E12")),
        (date(2020, 3, 4), "2020-03-04", "2020-03-04"),
        (datetime(2020, 3, 4, 5), "2020-03-04", "2020-03-04"),
    ],
)
def test_a_time_in_a_column_or_for_the_dataset(time, start, end, tmp_path):
    for rows in (
        read(saved(FRAME.assign(time=time), tmp_path)),
        read(saved(FRAME, tmp_path), time=time),
    ):
        assert set(zip(map(str, rows["start"]), map(str, rows["end"]), strict=True)) == {
            (start, end)
        }


def test_start_and_end_columns(clean, tmp_path):
    frame = FRAME.assign(start_date="01/02/2019", end_date="25/03/2019")
    pd.testing.assert_frame_equal(read(saved(frame, tmp_path)), clean)
    row = read(saved(frame.drop(columns="time"), tmp_path)).iloc[0]
    assert (str(row["start"]), str(row["end"])) == ("2019-02-01", "2019-03-25")
    spaced = frame.drop(columns="time").rename(
        columns={"start_date": "Start Date", "end_date": "end-date"}
    )
    assert read(saved(spaced, tmp_path)).iloc[0].equals(row)
    with pytest.raises(InputError, match="row 2: end '2019-04-03' is before its start"):
        read(saved(frame.assign(start_date="2019-05"), tmp_path), columns={"end": "time"})


@pytest.mark.parametrize("seed", range(3))
def test_derived_ids_survive_sorting_added_rows_and_new_labels(seed, tmp_path):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.uniform(-80, 80, (200, 2)), columns=["lon", "lat"])
    frame = pd.concat([frame, frame[:20], frame[:20]], ignore_index=True).assign(
        time=random.choice(["2019", "2020-05-06"], 240),
        label=random.choice(list("abc"), 240),
        split="train",
    )
    before = read(saved(frame, tmp_path)).set_index("id")
    assert before.index.is_unique
    more = pd.concat([frame, frame[30:60].assign(time="2021"), frame[:9].assign(lon=100.0)])
    after = read(saved(more.sample(frac=1, random_state=seed), tmp_path)).set_index("id")
    pd.testing.assert_frame_equal(after.loc[before.index], before)
    assert set(read(saved(frame.assign(label="z"), tmp_path))["id"]) == set(before.index)


def test_an_id_column_that_is_no_id(tmp_path):
    derived = read(saved(FRAME.drop(columns="id"), tmp_path))
    for cells in ("", [1, 1, 2, 2, 1]):
        pd.testing.assert_frame_equal(read(saved(FRAME.assign(id=cells), tmp_path)), derived)
    with pytest.raises(InputError, match="is a duplicate"):
        read(tmp_path / "a.csv", columns={"id": "id"})
    years = saved(pd.concat([FRAME.assign(time=year) for year in (2018, 2019, 2020)]), tmp_path)
    with pytest.raises(InputError, match="location: id"):
        read(years)
    assert read(years, columns={"location": "id"})["location"].nunique() == 5


def test_a_column_of_flags_for_each_class(tmp_path):
    frame = FRAME.assign(
        corn=[1.0, 0, 1, 0, None], **{"soy, late": [True, True, False, False, False]}
    )
    keys = {"columns": {"labels": ["corn", "soy, late"]}}
    expected = [["corn", "soy, late"], ["soy, late"], ["corn"], [], []]
    ticks = frame.assign(corn=["x", "", "X", "", ""], **{"soy, late": [1, 1, None, None, None]})
    for table in (frame, ticks):
        assert (
            read(saved(table, tmp_path), **keys).set_index("id")["labels"][FRAME["id"]].to_list()
            == expected
        )
    for cell in (2, None):
        with pytest.raises(InputError, match=r"row 3: corn '2?' is neither 0 nor 1"):
            read(saved(frame.assign(corn=pd.array([1, cell, 0, 0, 0], "Int64")), tmp_path), **keys)


def test_classes_group_a_tables_own_codes(tmp_path):
    path = saved(FRAME.assign(label=[1.0, 5, 141, 142, 7]), tmp_path)
    rows = (
        read(path, classes={"crop": [1], "forest": ["141", 142]}).set_index("id").loc[FRAME["id"]]
    )
    assert rows["labels"].to_list() == [["crop"], [], ["forest"], ["forest"], []]
    assert rows["split"].notna().to_list() == [True, False, True, True, False]


def test_every_problem_of_every_table_comes_at_once(cli, tmp_path):
    bad = FRAME.assign(id=list("aabcd"), lat=[1, 2, 3, 4, 95], lon="x", time="soon", split="tset")
    saved(bad.drop(columns="label"), tmp_path)
    saved(FRAME.drop(columns="time"), tmp_path, "b.csv")
    datasets = [{"name": name, "samples": f"{name}.csv", "chip_size": 22} for name in "ab"]
    error = cli("run", write_config(tmp_path, datasets=datasets), code=2).err
    problems = [
        "a duplicate",
        "lat '95.0' is",
        "lon 'x'",
        "'soon'",
        "'tset'",
        "no `label`",
        "b.csv has no `time`",
    ]
    assert [problem for problem in problems if problem not in error] == []


PUBLISHED = {
    "hawaii_crops_2020.csv": (1113, {"columns": {"split": "subset", "label": "is_crop"}}),
    "east_africa_crops.geojson": (496, {"columns": {"label": "Class"}, "split": "spatial"}),
    "chiapas.shp": (30, {"columns": {"label": "class"}, "split": "spatial"}),
}


@pytest.mark.parametrize("name", PUBLISHED)
def test_a_published_table_loads_with_the_config_that_its_error_offers(name, data, cli, tmp_path):
    count, keys = PUBLISHED[name]
    dataset = {"name": "a: #1", "samples": data / "labels" / name}
    error = cli("prepare", write_config(tmp_path, datasets=[dataset]), code=2).err
    assert "`split: spatial`" in error
    [offered] = yaml.safe_load(error[error.index("datasets:") :].replace("YYYY-MM-DD", "2020"))[
        "datasets"
    ]
    assert (keys | {"name": "a: #1", "time": 2020}).items() <= offered.items()
    table = samples_for(offered, tmp_path)
    assert (len(table), table["id"].is_unique) == (count, True)


def test_a_change_in_any_part_of_a_shapefile_is_seen(tmp_path):
    def labels():
        dataset = {"name": "a", "samples": "a.shp", "chip_size": 22}
        return samples_for(dataset, tmp_path)["labels"].map(list).to_list()

    POINTS.to_file(tmp_path / "a.shp")
    before = labels()
    POINTS.assign(label=["forêt", "NA", "NA", "NA", "NA"]).to_file(tmp_path / "b.shp")
    shutil.copy(tmp_path / "b.dbf", tmp_path / "a.dbf")
    assert labels() != before


@pytest.mark.parametrize("kind", ["folder", "tar", "name", "splits", "samples"])
def test_bigearthnet_v2_is_named(kind, cli, tmp_path):
    tile = "S2A_MSIL2A_20170613T101031_N9999_R022_T33UUP"
    patch = tmp_path / f"data/BigEarthNet-S2/{tile}/{tile}_26_57"
    patch.mkdir(parents=True)
    (patch / f"{patch.name}_B02.tif").touch()
    columns = {"patch_id": [patch.name], "labels": [["Pastures"]], "split": "test", "s1_name": "S1"}
    pd.DataFrame(columns).to_parquet(tmp_path / "metadata.parquet")
    shutil.make_archive(tmp_path / "ben", "gztar", tmp_path / "data")
    for split in ("train", "val", "test"):
        (tmp_path / f"{split}.csv").write_text(split)
    keys = {
        "folder": {"source": "data"},
        "tar": {"source": "ben.tar.gz"},
        "name": {"source": "http://127.0.0.1:9/BigEarthNet-S2.tar.zst"},
        "splits": {"source": "ben.tar.gz", "splits": "metadata.parquet"},
        "samples": {"samples": "metadata.parquet"},
    }
    config = write_config(tmp_path, datasets=[{"name": "bigearthnet-l"} | keys[kind]])
    error = cli("run", config, code=2).err
    assert "is BigEarthNet v2 (reBEN)" in error
    assert "version 1: BigEarthNet-S2-v1.0.tar.gz" in error
