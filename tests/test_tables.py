"""Tables and configs as people really save them, and bad ones."""

import io
import json

import geopandas
import pandas as pd
import pytest
import shapely

from landsat_bench.config.dataset import DatasetConfig
from landsat_bench.config.file import load_config
from landsat_bench.prepare.own import layers
from landsat_bench.prepare.own.table_file import TableFile
from landsat_bench.prepare.own.user_table import read_samples
from support import listing, write_config

CLEAN = """\
id,lon,lat,time,label,split
007,7.95,48.5,2019-04-03,NA,train
8,-7.25,-48.125,2019-04-25,forêt,train
x y,7.5,48.25,2019-12-01,NA,val
None,7.75,48.75,2019-04-03,forêt,test
5,7.0,48.0,2019-04-03,NA,
"""
FRAME = pd.read_csv(io.StringIO(CLEAN), dtype={"id": str}, keep_default_na=False)
POINTS = geopandas.GeoDataFrame(
    FRAME.drop(columns=["lon", "lat"]), geometry=shapely.points(FRAME[["lon", "lat"]]), crs=4326
)


def dates(form):
    return FRAME.assign(time=pd.to_datetime(FRAME["time"]).dt.strftime(form)).to_csv(index=False)


def read(path, **keys):
    dataset = DatasetConfig(name="x", samples="x", chip_size=22, **keys)
    table, labelling = read_samples(TableFile(path, path.name, dataset.layer), dataset).to_table(
        "x"
    )
    frame = table.drop_columns("geometry").to_pandas()
    return frame.assign(
        labels=[[labelling.classes[label] for label in labels] for labels in frame["labels"]]
    )


@pytest.fixture
def clean(tmp_path):
    (tmp_path / "clean.csv").write_text(CLEAN)
    return read(tmp_path / "clean.csv")


def test_text_stays_text(clean):
    assert clean["id"].to_list() == ["007", "5", "8", "None", "x y"]
    assert clean["labels"].to_list() == [["NA"], ["NA"], ["forêt"], ["forêt"], ["NA"]]
    assert clean["split"].isna().to_list() == [False, True, False, False, False]
    assert (clean["lon"][2], str(clean["start"][2])) == (-7.25, "2019-04-25")


VARIANTS = {
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "semicolons": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "headers": CLEAN.replace("id,lon,lat,time,label,split", "ID,Longitude,LAT,Date,Label,Split"),
    "splits": CLEAN.replace(",train", ",Train").replace(",val\n", ",validation\n"),
    "spaces": CLEAN.replace(",", " , "),
    "empty rows": CLEAN.replace("train\n", "train\n\n,,,,,\n") + "\n\n",
    "title": "Field survey, 2019\n\n" + CLEAN,
    "decomposed accents": CLEAN.replace("ê", "e\u0302"),
    "pandas index": FRAME.to_csv(),
    **{
        form: dates(form)
        for form in (
            "%d/%m/%Y",
            "%m/%d/%Y",
            "%d.%m.%Y",
            "%Y/%m/%d",
            "%Y%m%d",
            "%d %b %Y",
            "%B %d, %Y",
            "%d-%b-%Y",
            "%d/%b/%Y",
        )
    },
    **{
        form: dates(form)
        for form in (
            "%Y-%m-%dT10:30:00Z",
            "%Y-%m-%d 23:59:59",
            "%Y-%m-%dT12:00:00+02:00",
            "%m/%d/%Y 1:05 PM",
            "%Y-%m-%d 10:00:00 UTC",
        )
    },
}


@pytest.mark.parametrize("name", VARIANTS)
def test_a_variant_reads_as_the_clean_file(name, clean, tmp_path):
    (tmp_path / "variant.csv").write_bytes(VARIANTS[name].encode())
    pd.testing.assert_frame_equal(read(tmp_path / "variant.csv"), clean)


@pytest.mark.parametrize(
    ("file", "crs"), [("a.gpkg", 4326), ("a.gpkg", 3857), ("a.geojson", 4326), ("a.parquet", 3035)]
)
def test_spatial_formats_read_as_the_clean_file(file, crs, clean, tmp_path):
    points = POINTS.to_crs(crs)
    (points.to_parquet if file.endswith("parquet") else points.to_file)(tmp_path / file)
    pd.testing.assert_frame_equal(read(tmp_path / file), clean, atol=1e-6, rtol=0)


@pytest.mark.parametrize("file", ["a.csv", "a.parquet", "a.geojson", "lists.csv"])
def test_several_labels(file, tmp_path):
    lists = [["a", "b, c"], ["a"], [], ["b, c"], ["a"]]
    if file == "a.geojson":
        (tmp_path / file).write_text(
            POINTS.drop(columns="label").assign(labels=lists).to_json(drop_id=True)
        )
    elif file == "a.parquet":
        FRAME.drop(columns="label").assign(labels=lists).to_parquet(tmp_path / file)
    else:
        cells = lists if file == "lists.csv" else map("; ".join, lists)
        FRAME.drop(columns="label").assign(labels=list(cells)).to_csv(tmp_path / file, index=False)
    assert read(tmp_path / file).set_index("id")["labels"][FRAME["id"]].to_list() == lists


@pytest.mark.parametrize(
    ("text", "start", "end"),
    [
        ("2018-03-01/2018-08-31", "2018-03-01", "2018-08-31"),
        ("2018-03-01T00:00:00Z/2018-08-31T23:59:59Z", "2018-03-01", "2018-08-31"),
        ("2018/03/01 / 2018/08/31", "2018-03-01", "2018-08-31"),
        ("01.03.2018/31.08.2018", "2018-03-01", "2018-08-31"),
        ("2018-03-01T23:30:00-05:00", "2018-03-02", "2018-03-02"),
    ],
)
def test_ranges_and_time_zones(text, start, end, tmp_path):
    FRAME.assign(time=text).to_csv(tmp_path / "a.csv", index=False)
    row = read(tmp_path / "a.csv").iloc[0]
    assert (str(row["start"]), str(row["end"])) == (start, end)


BAD_TABLES = {
    "row 3: id '007' is a duplicate of row 2": CLEAN.replace("\n8,", "\n007,"),
    "has no `time` column": CLEAN.replace("time", "when"),
    "row 4: lat '140.0' is outside": CLEAN.replace("48.25", "140"),
    "row 2: lon 'east' is not a number": CLEAN.replace("7.95", "east"),
    "`test` split is empty": CLEAN.replace(",test", ",val"),
    "`train` split is empty": CLEAN.replace(",train", ",val"),
    "row 5: split 'tset' is unknown": CLEAN.replace("test", "tset"),
    "could be day/month or month/day": FRAME.assign(time="03/04/2019").to_csv(index=False),
    "'2019-20' is not a whole date": CLEAN.replace("2019-04-25", "2019-20"),
    "'2019.1' is not a whole date": CLEAN.replace("2019-04-25", "2019.1"),
    "'25/04/19' is not a whole date": CLEAN.replace("2019-04-25", "25/04/19"),
    "'43580' is not a whole date": CLEAN.replace("2019-04-25", "43580"),
    "ends before it starts": CLEAN.replace("2019-04-25", "2019-04-25/2019-01-01"),
    "label '' is empty": CLEAN.replace("forêt,test", ",test"),
    "control character": CLEAN.replace("forêt,test", "for\têt,test"),
    "only in case": CLEAN.replace("forêt,test", "Forêt,test"),
    "Name the column `labels`": CLEAN.replace("forêt,test", "a;b,test"),
    "two `id` columns": CLEAN.replace("split", "split,ID"),
    "line 3": CLEAN.replace("-7.25", "-7,25"),
    "it is empty": "",
}


@pytest.mark.parametrize("message", BAD_TABLES)
def test_a_bad_table_is_refused_before_any_download(message, serve, cli, tmp_path):
    server = serve(tmp_path)
    (tmp_path / "a.csv").write_text(BAD_TABLES[message])
    datasets = [
        {"name": "eurosat-l", "source": f"{server.url}/a.zip", "splits": server.url},
        {"name": "a", "samples": "a.csv", "chip_size": 22},
    ]
    backbones = [{"name": "resnet18-moco", "weights": f"{server.url}/a.pth"}]
    error = cli(
        "run",
        write_config(tmp_path, catalog=server.url, datasets=datasets, backbones=backbones),
        code=2,
    ).err
    assert "a.csv" in error
    assert message in error
    assert not server.requests
    assert list(listing(tmp_path / "store")) == ["landsat-bench.json"]


def test_limits_and_encodings(cli, tmp_path, monkeypatch):
    def error(file, **options):
        return cli(
            "prepare",
            write_config(tmp_path, datasets=[{"name": "a", "samples": file, **options}]),
            code=2,
        ).err

    (tmp_path / "a.csv").write_text(CLEAN)
    (tmp_path / "latin.csv").write_text(CLEAN, "latin-1")
    POINTS.set_geometry(shapely.buffer(POINTS.geometry.to_numpy(), 1), crs=4326).to_file(
        tmp_path / "wide.gpkg"
    )
    assert "4096" in error("a.csv", chip_size=5000)
    assert "over the limit of 4096 px" in error("wide.gpkg")
    assert "Set `chip_size`" in error("a.csv")
    assert "not UTF-8" in error("latin.csv", chip_size=22)
    assert "does not exist" in error("absent.csv", chip_size=22)
    monkeypatch.setattr(layers, "MOST_SAMPLES", 4)
    assert "more than 4 rows" in error("a.csv", chip_size=22)


BAD_CONFIGS = {
    "unknown key 'backbone'. Did you mean 'backbones'?": "store: s\nbackbone: [zonal-stats]",
    "Did you mean 'resnet18-imagenet'?": "store: s\nbackbones: [resnet18-imagnet]",
    "datasets.1: unknown key 'chipsize'": (
        "store: s\ndatasets: [{name: a, samples: a.csv, chipsize: 2}]"
    ),
    "Did you mean 'eurosat-l'?": "store: s\ndatasets: [eurosat]",
    "Did you mean 'planetary-computer'?": "store: s\ncatalog: planetary_computer",
    "repeats the key 'store'": "store: s\nstore: t",
    "store: this key is required": "protocol: paper",
    "'paper' or 'tuned'": "store: s\nprotocol: best",
    "needs `scaling`": "store: s\nbackbones: [{name: a, timm: resnet18, weights: a.pt}]",
    "lists 'zonal-stats' twice": "store: s\nbackbones: [zonal-stats, zonal-stats]",
    "no query or password": "store: s\ncatalog: https://example.org/stac?key=1",
    "line 2: not valid YAML": "store: s\n\tprobes: knn",
    "must hold keys": "",
}


@pytest.mark.parametrize("message", BAD_CONFIGS)
def test_a_bad_config_names_the_file_and_the_key(message, cli, tmp_path):
    (tmp_path / "bench.yaml").write_text(BAD_CONFIGS[message])
    error = cli("run", tmp_path / "bench.yaml", code=2).err
    assert "bench.yaml" in error
    assert message in error
    assert not (tmp_path / "s").exists()


def test_a_config_from_windows_keeps_its_text(tmp_path):
    text = (
        "\ufeffstore: 2024\r\nmax_chip_cloud:\r\ndatasets:\r\n  - {name: 007, samples: no,"
        " chip_size: 22}\r\n"
    )
    (tmp_path / "bench.yaml").write_bytes(text.encode())
    config = load_config(str(tmp_path / "bench.yaml"))
    assert (config.store, config.datasets[0].name) == (str(tmp_path / "2024"), "007")
    assert (config.datasets[0].samples, config.max_chip_cloud) == (str(tmp_path / "no"), None)
    assert len(config.backbones) == 10
    assert json.loads(config.model_dump_json())["datasets"][0]["chip_size"] == 22
