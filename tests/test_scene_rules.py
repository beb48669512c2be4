"""The choice of scene, against a plain reading of the rules."""

import json
from datetime import date, timedelta

import numpy as np
import pytest
import shapely

from landsat_bench.acquire import step
from landsat_bench.catalogs import open_listing
from landsat_bench.demo.scene_files import Place
from landsat_bench.domain.bands import QA_BAND, SR_BANDS
from landsat_bench.domain.scenes import parse_item
from landsat_bench.prepare import packing, shards
from support import acquired, assert_same_chips, scene, write_config, write_items, write_points

SMALL = Place(32632, 420_015, 5_380_005, 80)


def by_the_rules(items, first_valid_column, column, start, end, platform):
    """Each step in turn, one sample at a time."""
    for number in range(14):
        margin = min(360, 30 * max(number, 1)) if start == end else 30 * max(number - 1, 0)
        forward = margin if platform == "landsat-8" else 30 * (start == end)
        candidates = []
        for item in items:
            cloud, day = (
                item["properties"]["eo:cloud_cover"],
                date.fromisoformat(item["properties"]["datetime"][:10]),
            )
            known = cloud is not None and 0 <= cloud <= (10 if number == 0 else 20)
            if (
                known
                and item["properties"]["platform"] == platform
                and start - timedelta(margin) <= day <= end + timedelta(forward)
            ):
                candidates.append((max((start - day).days, (day - end).days, 0), cloud, item["id"]))
        for _, _, name in sorted(candidates):
            if column + 10 - first_valid_column[name] >= 16:
                return name, number
    return None, None


@pytest.mark.parametrize("seed", range(4))
def test_the_choice_follows_the_rules_whatever_the_shards_and_order(
    seed, serve, tmp_path, monkeypatch
):
    random = np.random.default_rng(seed)
    edition, platform = (("paper", "landsat-8"), ("landsat-9", "landsat-9"))[seed % 2]
    items, edges = [], {}
    for name in (f"scene-{number}" for number in range(30)):
        day = date(2026, 5, 1) + timedelta(15 * int(random.integers(-35, 20)))
        cloud = [None, -1, 0, 10, 10, 10.01, 20, 20.01, 4, 15][random.integers(10)]
        edges[name] = int(random.integers(60))
        seen_by = random.choice([platform, "landsat-7"], p=[0.85, 0.15])
        items.append(
            scene(
                tmp_path,
                name,
                str(day),
                cloud,
                place=SMALL,
                fill=np.s_[:, : edges[name]],
                platform=seen_by,
            )
        )
    columns = random.integers(10, 70, 120)
    starts = [date(2026, 1, 1) + timedelta(int(days)) for days in random.integers(200, size=120)]
    ends = [start + timedelta(int(random.choice([0, 0, 45]))) for start in starts]
    dataset = write_points(
        tmp_path,
        *SMALL.lon_lat(columns, 40),
        [f"{start}/{end}" for start, end in zip(starts, ends, strict=True)],
    )
    chips = acquired(
        write_config(
            tmp_path, catalog=write_items(tmp_path, items), datasets=[dataset], edition=edition
        )
    )
    chosen = chips[["item_id", "step"]].astype(object).where(chips["status"] == "ok", None)
    expected = [
        by_the_rules(items, edges, *sample, platform)
        for sample in zip(columns, starts, ends, strict=True)
    ]
    assert list(chosen.itertuples(index=False, name=None)) == expected
    assert chips["step"].nunique() > 2

    write_items(tmp_path, [*random.permutation(items), items[0]])
    monkeypatch.setattr(shards, "SHARD_BYTES", 3e6)
    monkeypatch.setattr(packing, "PACK_BYTES", 1e5)
    monkeypatch.setattr(packing, "JOINED_BYTES", 1e5)
    monkeypatch.setattr(step, "BATCH_PIXEL_BYTES", 1)
    catalog = {
        "url": serve(tmp_path, query=seed < 2).url,
        "page_size": 7,
        "searches_per_second": 1000,
    }
    assert_same_chips(
        acquired(
            write_config(
                tmp_path, store="other", catalog=catalog, datasets=[dataset], edition=edition
            )
        ),
        chips,
    )


def test_the_same_overpass_twice_gives_one_answer(tmp_path):
    twins = [
        scene(tmp_path, f"LC08_L2SP_195026_20190615_{day}_02_T1", place=SMALL)
        | {"id": "LC08_L2SP_195026_20190615_02_T1"}
        for day in ("20230301", "20190620")
    ]
    twins.append(scene(tmp_path, "LC08_L2SR_195026_20190615_02_T1", place=SMALL))
    dataset = write_points(tmp_path, *SMALL.lon_lat([40], [40]))
    for store, items in enumerate((twins, twins[::-1])):
        chips = acquired(
            write_config(
                tmp_path, store=str(store), catalog=write_items(tmp_path, items), datasets=[dataset]
            )
        )
        assert set(chips["product_id"]) == {"LC08_L2SP_195026_20190615_20230301_02_T1"}


@pytest.mark.parametrize("projection", [{"proj:epsg": 32632}, {"proj:code": "EPSG:32632"}, {}])
def test_the_grid_comes_from_the_file(projection, tmp_path):
    item = scene(tmp_path, "A", place=SMALL, qa=None)
    del item["properties"]["proj:epsg"]
    item["properties"] |= projection
    assert parse_item(item).epsg == (32632 if projection else None)
    chips = acquired(
        write_config(
            tmp_path,
            catalog=write_items(tmp_path, [item]),
            datasets=[write_points(tmp_path, *SMALL.lon_lat([40], [40]))],
        )
    )
    assert set(chips["epsg"]) == {32632}
    assert chips["cloud_ratio"].isna().all()


def test_too_many_missing_samples_fail_the_run_with_their_reasons(cli, tmp_path):
    catalog = write_items(tmp_path, [scene(tmp_path, "A", place=SMALL)])
    dataset = write_points(
        tmp_path, *SMALL.lon_lat([40] * 8, 40), ["2019-06-15"] * 7 + ["2015-01-01"]
    )
    error = cli("run", write_config(tmp_path, catalog=catalog, datasets=[dataset]), code=2).err
    assert "1 of 4 samples in `test` have no chip" in error
    assert "no scene covers it within 360 days of its date" in error
    cli("export", tmp_path / "bench.yaml", "--dataset", "points", "--out", tmp_path / "out")
    assert "s007,missing,no scene" in (tmp_path / "out/samples.csv").read_text()
    cli(
        "run",
        write_config(tmp_path, catalog=catalog, datasets=[dataset], max_missing=0.25),
        "--out",
        tmp_path / "out",
    )
    assert ",4,3,1,exact," in (tmp_path / "out/results.csv").read_text()


def recorded_items(data):
    def inside(value):
        if isinstance(value, dict) and value.get("type") == "Feature":
            yield value
        elif isinstance(value, dict | list):
            for part in value.values() if isinstance(value, dict) else value:
                yield from inside(part)

    return [
        item
        for path in sorted((data / "stac").rglob("*.json"))
        for item in inside(json.loads(path.read_text()))
    ]


def test_every_recorded_item_is_understood(data):
    scenes = [parse_item(item) for item in recorded_items(data) if item["id"].startswith("L")]
    scenes += open_listing(str(data / "stac/planetary_computer/items_100_colorado.parquet")).scenes
    assert len(scenes) > 125
    for found in scenes:
        assert found.platform == f"landsat-{found.id[3]}"
        assert f"{found.acquired:%Y%m%d}" in found.id
        assert not found.objection
        assert 0 <= found.cloud <= 100
        assert 0.5 < found.footprint.area < 40
        centre = found.footprint.centroid
        assert found.covers(
            np.array([(centre.x + 180) % 360 - 180, centre.x - 90]), np.full(2, centre.y)
        ).tolist() == [True, False]
        if found.platform in ("landsat-8", "landsat-9"):
            assert all(f"_{band}" in found.hrefs[band] for band in (*SR_BANDS, QA_BAND))
            assert ("ST_B10" in found.hrefs) == ("L2SP" in found.id)
            assert found.product_id in found.hrefs["SR_B4"]
        assert not any("landsatlook" in href for href in found.hrefs.values())
        assert shapely.equals(parse_item(found.to_item()).footprint, found.footprint)
