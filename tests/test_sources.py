"""The paper's three datasets, from real source files and from archives of the same form."""

import hashlib
import io
import json
import shutil
import tarfile
import zipfile
from datetime import date

import geopandas
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import rasterio
import shapely
import torch
import torchgeo.datasets
from rasterio.warp import transform, transform_bounds
from torchvision.transforms.functional import resize

import landsat_bench
from landsat_bench.config.file import load_config
from landsat_bench.config.schema import Evaluation
from landsat_bench.datasets import LandsatDataset
from landsat_bench.demo.world import World
from landsat_bench.errors import InputError
from landsat_bench.formats.samples import labelling_of
from landsat_bench.prepare import sources
from landsat_bench.prepare.sources import bigearthnet, eurosat, lc100
from landsat_bench.prepare.sources.archive import Download, Source
from landsat_bench.prepare.sources.split_lists import is_official
from landsat_bench.probes.fit import fit_prior
from landsat_bench.reduce.problem import Inputs, Problem
from landsat_bench.storage import parquet
from landsat_bench.storage.objects import open_store
from servers import cut_short
from support import write_config


def table_of(folder, **dataset):
    config = load_config(str(write_config(folder, datasets=[dataset])))
    store = open_store(config.store, create=True)
    table = parquet.load_table(store, sources.stored_table(store, config.datasets[0]))
    labelling, frame = labelling_of(table.schema), table.to_pandas()
    frame["names"] = [[labelling.classes[label] for label in labels] for labels in frame["labels"]]
    return frame.set_index("id", drop=False).rename_axis(None), labelling


def counts(table):
    return table["split"].value_counts()[["train", "val", "test"]].to_list()


def geotiff(pixels, lon=10, lat=50):
    with rasterio.MemoryFile() as file:
        shape = dict(zip(("count", "height", "width"), pixels.shape, strict=True))
        with file.open(
            driver="GTiff",
            dtype=pixels.dtype,
            crs=4326,
            transform=rasterio.Affine(0.125, 0, lon, 0, -0.125, lat),
            **shape,
        ) as raster:
            raster.write(pixels)
        return file.read()


def zipped(path, members):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def test_the_downloads_are_torchgeos():
    theirs = torchgeo.datasets.EuroSAT
    assert (eurosat.OFFICIAL.url, eurosat.OFFICIAL.md5) == (
        theirs.url + theirs.filename,
        theirs.md5,
    )
    assert list(eurosat.LISTS.md5s) == list(theirs.split_md5s.values())
    theirs = torchgeo.datasets.BigEarthNet
    assert (bigearthnet.OFFICIAL.url, bigearthnet.OFFICIAL.md5) == (
        theirs.metadata["s2"]["url"],
        theirs.metadata["s2"]["md5"],
    )
    lists = [
        (bigearthnet.LISTS.url.format(split), md5)
        for split, md5 in zip(theirs.splits_metadata, bigearthnet.LISTS.md5s, strict=True)
    ]
    assert lists == [(known["url"], known["md5"]) for known in theirs.splits_metadata.values()]
    names = {19: theirs.class_sets[19], 43: theirs.class_sets[43]}
    assert list(bigearthnet.CLASSES) == names[19]
    assert {
        name: names[19][theirs.label_converter[n]] if n in theirs.label_converter else ""
        for n, name in enumerate(names[43])
    } == bigearthnet.MERGED
    theirs = torchgeo.datasets.CopernicusBenchLC100ClsS3
    assert (lc100.OFFICIAL.url, lc100.OFFICIAL.md5, len(lc100.CLASSES)) == (
        theirs.url,
        theirs.md5,
        len(theirs.classes),
    )


def test_eurosat(data, tmp_path):
    table, labelling = table_of(tmp_path, name="eurosat-l", source=data / "eurosat/eurosat.parquet")
    assert (len(table), counts(table), labelling.same_as) == (
        27_000,
        [16_200, 5400, 5400],
        "eurosat-l",
    )
    assert (
        table["names"].str[0].to_dict()
        == pd.read_parquet(data / "eurosat/eurosat.parquet")
        .set_index("filename")["label"]
        .rename(lambda name: name[:-4])
        .to_dict()
    )
    assert (set(table["start"]), set(table["end"])) == ({date(2018, 3, 1)}, {date(2018, 8, 31)})

    archive = shutil.make_archive(tmp_path / "three", "zip", data / "eurosat/tif")
    for source in (data / "eurosat", archive):
        images, labelling = table_of(
            tmp_path, name="eurosat-l", source=source, splits=data / "eurosat/splits"
        )
        assert (len(images), labelling.same_as) == (3, None)
        for path in (data / "eurosat/tif").rglob("*.tif"):
            row = images.loc[path.stem]
            with rasterio.open(path) as raster:
                assert shapely.from_wkb(row["geometry"]).bounds == pytest.approx(
                    transform_bounds(raster.crs, 4326, *raster.bounds), abs=1e-8
                )
            assert (row["names"], row["split"]) == ([path.parent.name], table["split"][path.stem])
            assert (row["lon"], row["lat"]) == pytest.approx(
                (table["lon"][path.stem], table["lat"][path.stem]), abs=1e-5
            )


def test_bigearthnet(data, tmp_path, serve):
    folder = data / "bigearthnet"
    splits = bigearthnet.LISTS.find(
        load_config(
            str(write_config(tmp_path, datasets=[{"name": "bigearthnet-l", "source": folder}]))
        ).datasets[0]
    ).read()
    assert counts(splits.to_frame("split")) == [269_695, 123_723, 125_866]
    assert is_official(splits, splits.index.to_series(), bigearthnet.SPLITS_KEY)
    table, _ = table_of(tmp_path, name="bigearthnet-l", source=folder)
    assert len(table) == 14
    assert 0 < table["split"].isna().sum() < 14

    (tmp_path / "BigEarthNet-v1.0").symlink_to(folder / "BigEarthNet-v1.0")
    (tmp_path / "bigearthnet-train.csv").write_text("".join(f"{name},S1\n" for name in table["id"]))
    for split in ("val", "test"):
        (tmp_path / f"bigearthnet-{split}.csv").write_text("")
    theirs = torchgeo.datasets.BigEarthNet(tmp_path, bands="s2")
    for number, row in enumerate(table.itertuples()):
        assert row.labels.tolist() == theirs._load_target(number).nonzero().flatten().tolist()
        assert f"_{row.start:%Y%m%d}T" in row.id
        with rasterio.open(folder / "BigEarthNet-v1.0" / row.id / f"{row.id}_B02.tif") as raster:
            assert shapely.from_wkb(row.geometry).bounds == pytest.approx(
                transform_bounds(raster.crs, 4326, *raster.bounds), abs=1e-8
            )
            assert np.ravel(transform(4326, raster.crs, [row.lon], [row.lat])) == pytest.approx(
                raster.xy(60, 60, offset="ul"), abs=1e-4
            )

    async def first_reply_is_cut(request, handler):
        return await cut_short(request, handler) if len(server.requests) == 2 else None

    shutil.make_archive(tmp_path / "patches", "gztar", folder, "BigEarthNet-v1.0")
    server = serve(tmp_path, first_reply_is_cut)
    streamed, _ = table_of(
        tmp_path,
        name="bigearthnet-l",
        source=f"{server.url}/patches.tar.gz",
        splits=folder / "lists",
    )
    pd.testing.assert_frame_equal(streamed, table)
    table_of(
        tmp_path,
        name="bigearthnet-l",
        source=f"{server.url}/patches.tar.gz",
        splits=folder / "lists",
    )
    # A look at its version, the download and its resumption, and then only another look.
    assert ["Range" in request.headers for request in server.requests] == [
        False,
        False,
        True,
        False,
    ]


def test_lc100_and_its_no_image_baselines(data, tmp_path):
    table, labelling = table_of(tmp_path, name="lc100-l", source=data / "lc100/lc100_s3.parquet")
    assert (counts(table), counts(table[table["primary"]])) == (
        [13_016, 4390, 4286],
        [5181, 1727, 1727],
    )
    assert (
        table[table["primary"]]
        .set_index("location")["start"]
        .sort_index()
        .equals(table.groupby("location")["start"].min())
    )
    assert (labelling.same_as, "earliest" in labelling.notes[0]) == ("lc100-l", True)

    problem = Problem.from_manifest(
        pa.table(table.assign(status="ok", content=0).drop(columns="names")),
        labelling.model_copy(update={"mode": "static"}),
        Evaluation(),
    )
    inputs = Inputs(problem, problem.on_the_sphere(), standardise=False)
    probes = (fit_prior(problem.truth[problem.rows("train")]), inputs.fit("knn"))
    assert [
        round(
            100 * problem.held_out.metrics(probe.predict(inputs.test)).values(["map_micro"])[0], 1
        )
        for probe in probes
    ] == [71.1, 90.6]


def lc100_members(bands=1):
    """The two kinds of list are in opposite orders, so pairing them by row would go wrong."""
    members = {}
    for number, split in enumerate(("train", "val", "test")):
        pids = [f"{number}{n}_{10 + n}.25_{50 + number}.25" for n in range(3)]
        names = [f"S3A_20190{month}07T135736_20190{month}07T135744.tif" for month in (5, 6, 7)]
        flags = pd.DataFrame(np.eye(3, 23, dtype=int), pd.Index(pids, name="PID"))
        members[f"lc100_s3/multilabel-{split}.csv"] = flags.to_csv()
        members[f"lc100_s3/static_fnames-{split}.csv"] = "".join(
            f"{pid},{name}\n" for pid, name in reversed(list(zip(pids, names, strict=True)))
        )
        for n, pid in enumerate(pids):
            members |= {
                f"lc100_s3/s3_olci/{pid}/{name}": geotiff(
                    np.full((bands, 2, 2), 9000 + 99 * n, np.uint16), 10 + n, 50 + number
                )
                for name in names
            }
    return members


def test_lc100_joins_its_lists_on_pid(tmp_path):
    table, _ = table_of(
        tmp_path, name="lc100-l", source=zipped(tmp_path / "a.zip", lc100_members())
    )
    static = table[table["primary"] & (table["split"] == "val")]
    assert (len(table), [day.month for day in static["start"]]) == (27, [5, 6, 7])
    assert static["names"].to_list() == [["Unknown"], ["Shrubs"], ["Herbaceous vegetation"]]
    assert shapely.from_wkb(static["geometry"].iloc[1]).bounds == (11, 50.75, 11.25, 51)


def test_checksums_and_broken_archives(cli, tmp_path):
    def error(source):
        return cli(
            "prepare",
            write_config(tmp_path, datasets=[{"name": "lc100-l", "source": source}]),
            code=2,
        ).err

    assert lc100.OFFICIAL.md5 in error(zipped(tmp_path / "lc100_s3.zip", lc100_members()))
    assert lc100.OFFICIAL.md5 in error(tmp_path)
    (tmp_path / "a.zip").write_bytes((tmp_path / "lc100_s3.zip").read_bytes()[:-99])
    assert "not a whole zip" in error(tmp_path / "a.zip")
    assert "holds no file" in error(zipped(tmp_path / "b.zip", {"readme": ""}))


def test_a_tar_is_checked_whole_and_never_unpacked(tmp_path):
    (folder := tmp_path / "inner").mkdir()
    with tarfile.open(path := folder / "a.tar.gz", "w:gz") as archive:
        for name in ("../escaped.json", f"{tmp_path}/absolute.json"):
            (entry := tarfile.TarInfo(name)).size = 2
            archive.addfile(entry, io.BytesIO(b"{}"))
        link = tarfile.TarInfo("link.json")
        link.type, link.linkname = tarfile.SYMTYPE, str(path)
        archive.addfile(link)
    md5 = hashlib.md5(path.read_bytes()).hexdigest()
    assert [
        content
        for _, content in Source(str(path), Download("x/a.tar.gz", md5), "").members(".*json")
    ] == [b"{}"] * 2
    assert sorted(tmp_path.rglob("*")) == [folder, path]
    with pytest.raises(InputError, match=md5):
        list(Source(str(path), Download("x/a.tar.gz", "0" * 32), "").members(".*json"))


def test_only_bigearthnet_can_be_its_version_2(tmp_path):
    path = zipped(tmp_path / "a.zip", {"metadata.parquet": b"", **lc100_members()})
    assert len(table_of(tmp_path, name="lc100-l", source=path)[0])
    write_lists(tmp_path, "bigearthnet-{}.csv", list("abc"))
    with pytest.raises(InputError, match="is BigEarthNet v2"):
        table_of(tmp_path, name="bigearthnet-l", source=path)


def write_lists(folder, pattern, names):
    for number, split in enumerate(("train", "test", "val")):
        (folder / pattern.format(split)).write_text(
            "".join(f"{name}\n" for name in names[number::3])
        )


@pytest.mark.long
def test_all_three_run_through_to_a_table(data, serve, tmp_path):
    write_lists(
        tmp_path,
        "bigearthnet-{}.csv",
        sorted(path.name for path in (data / "bigearthnet/BigEarthNet-v1.0").iterdir())[1:],
    )
    datasets = [
        {"name": "eurosat-l", "source": data / "eurosat/eurosat.parquet", "limit": 30},
        {"name": "bigearthnet-l", "source": data / "bigearthnet", "splits": tmp_path},
        {"name": "lc100-l", "source": data / "lc100/lc100_s3.parquet", "limit": 4},
    ]
    datasets.append(datasets[2] | {"name": "series", "base": "lc100-l", "mode": "time-series"})
    results = landsat_bench.run(
        write_config(tmp_path, catalog=serve(World()).url, datasets=datasets), out=tmp_path / "out"
    )
    assert set(results["status"]) == {"ok"}
    assert results["simulated"].all()
    assert "paper:" not in (tmp_path / "out/report.html").read_text()
    chips = {
        name: landsat_bench.load_chips(tmp_path / "store", name)
        for name in ("eurosat-l", "bigearthnet-l", "lc100-l")
    }
    assert [pixels.shape for pixels in chips["eurosat-l"]["pixels"]] == [(7, 22, 22)] * 30
    assert [pixels.shape for pixels in chips["bigearthnet-l"]["pixels"]] == [(7, 40, 40)] * 14
    assert results.groupby("dataset", sort=False)["n_train"].first().to_list() == [18, 5, 2, 2]
    assert chips["lc100-l"]["height"].between(920, 1000).all()
    assert len(chips["lc100-l"]) > chips["lc100-l"]["location"].nunique() == 4


def test_the_authors_published_archives(data, cli, tmp_path):
    random = np.random.default_rng(0)
    pixels = {
        f"{name}_{n}": random.integers(1, 60_000, (8, 21 + n % 2, 22), np.uint16)
        for name in ("Forest", "River")
        for n in range(6)
    }
    write_lists(tmp_path, "eurosat-{}.txt", [f"{name}.jpg" for name in pixels])
    zipped(
        tmp_path / "a.zip",
        {
            f"eurosat-l/{name.split('_')[0]}/{name}.tif": geotiff(chip)
            for name, chip in pixels.items()
        },
    )
    labels = sorted((data / "bigearthnet").rglob("*.json"))
    patches = [path.parent.name for path in labels]
    write_lists(tmp_path, "bigearthnet-{}.csv", patches[1:])
    images = {
        f"bigearthnet-l/images/{name}.tif": geotiff(
            random.integers(1, 60_000, (7, 40, 41), np.uint16)
        )
        for name in patches[1:]
    }
    zipped(
        tmp_path / "b.zip",
        images | {f"bigearthnet-l/labels/{path.name}": path.read_bytes() for path in labels},
    )
    zipped(tmp_path / "c.zip", lc100_members(7))
    names = {"eurosat-l": "a.zip", "bigearthnet-l": "b.zip", "lc100-l": "c.zip"}
    config = write_config(
        tmp_path,
        datasets=[
            {"name": name, "source": file, "published": True} for name, file in names.items()
        ],
    )
    results = landsat_bench.run(config)
    unscored = results[results["status"] != "ok"]
    assert set(unscored[["dataset", "backbone"]].itertuples(index=False, name=None)) == {
        ("eurosat-l", "location-only")
    }
    chips = landsat_bench.load_chips(tmp_path / "store", "eurosat-l")
    for name, chip in pixels.items():
        np.testing.assert_array_equal(chips["pixels"][name], chip[:7])
    for name, side in (("eurosat-l", 22), ("bigearthnet-l", 40)):
        # The authors' loaders, which differ from ours only by our rounding to whole numbers.
        chips = landsat_bench.load_chips(tmp_path / "store", name, split="train")["pixels"]
        images = torch.stack([resize(torch.tensor(chip * 1.0), [side, side]) for chip in chips])
        measures = [measure(images, (2, 3)) for measure in (torch.mean, torch.amin, torch.amax)]
        features = landsat_bench.load_embeddings(
            tmp_path / "store", name, "zonal-stats", split="train"
        )
        np.testing.assert_allclose(
            features.drop(columns=range(7, 14)), np.hstack(measures), atol=0.7
        )
        dataset = LandsatDataset(tmp_path / "store", name=name)
        np.testing.assert_allclose([sample["image"] for sample in dataset], images, atol=0.2)
        np.testing.assert_allclose(dataset.std, images.std((0, 2, 3), correction=0), rtol=1e-4)
    assert (
        "13 chips, 1 missing"
        in cli("export", config, "--dataset", "bigearthnet-l", "--out", tmp_path / "out").out
    )
    with (
        pytest.warns(rasterio.errors.NotGeoreferencedWarning),
        rasterio.open(tmp_path / f"out/{patches[1]}.tif") as raster,
    ):
        assert raster.crs is None


@pytest.mark.parametrize("dates_left", [0, 2])
def test_the_lc100_location_that_the_authors_dropped(dates_left, tmp_path):
    pid, members = "00_10.25_50.25", {}
    for name, content in lc100_members(7).items():
        if isinstance(content, str):
            members[name] = content.replace(pid, lc100.DROPPED_LOCATION)
        elif pid not in name or (dates_left and "S3A_201905" not in name):
            members[name.replace(pid, lc100.DROPPED_LOCATION)] = content
    dataset = {"name": "lc100-l", "published": True, "source": zipped(tmp_path / "a.zip", members)}
    results = landsat_bench.run(write_config(tmp_path, datasets=[dataset]))
    assert results[["n_train", "n_test", "n_missing"]].iloc[0].to_list() == [2, 3, 0]


def test_stored_samples_open_as_geoparquet(data, tmp_path):
    table_of(tmp_path, name="eurosat-l", source=data / "eurosat")
    [path] = (tmp_path / "store/sources").iterdir()
    assert geopandas.read_parquet(path).crs == "OGC:CRS84"
    assert json.loads(parquet.pq.read_metadata(path).metadata[b"landsat_bench"])["format"] == 2
