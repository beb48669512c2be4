"""The monthly Landsat 9 editions."""

import calendar
import json
from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler

import landsat_bench
from landsat_bench.domain.editions import edition_name, target_dates
from support import TINY, demo_config, listing, write_items

FACTORY = "from torch import nn\nbuild = lambda: nn.Conv2d(7, 16, 3)"


def test_dates_move_to_the_latest_settled_year():
    random = np.random.default_rng(0)
    ends = [
        date(2016, 2, 29),
        date(2018, 1, 5),
        *(date(2016, 1, 1) + timedelta(int(days)) for days in random.integers(1500, size=40)),
    ]
    starts = [end - timedelta(20 * (number % 2)) for number, end in enumerate(ends)]
    for as_of in (date(2024, 1, 1) + timedelta(days) for days in range(500)):
        moved = target_dates(
            "landsat-9", as_of, np.array(starts, "datetime64[D]"), np.array(ends, "datetime64[D]")
        )
        for start, end, *ours in zip(starts, ends, *moved, strict=True):
            year = max(
                year
                for year in range(2020, 2027)
                if (as_of - date(year, end.month, calendar.monthrange(year, end.month)[1])).days
                >= 44
            )
            expected = [
                date(
                    day.year + year - end.year,
                    day.month,
                    28 if (day.month, day.day) == (2, 29) else day.day,
                )
                for day in (start, end)
            ]
            assert [day.item() for day in ours] == expected
    # The monthly schedule's day always has a new edition.
    assert [edition_name("landsat-9", date(2026, month, 17))[-2:] for month in range(3, 13)] == [
        f"{month:02}" for month in range(1, 11)
    ]


def run(cli, config, as_of):
    store = config.parent / "store"
    before = listing(store)
    cli("run", config, "--as-of", as_of, "--out", config.parent / "out")
    return pd.Series(
        [name.split("/")[0] for name in listing(store).keys() - before.keys()]
    ).value_counts()


@pytest.mark.long
def test_a_monthly_store_equals_a_fresh_one(own_archive, cli, tmp_path):
    items = json.loads((own_archive / "items.json").read_text())["features"]
    configs = [
        demo_config(
            tmp_path / name, own_archive, edition="landsat-9", backbones=["zonal-stats", TINY]
        )
        for name in ("monthly", "fresh")
    ]
    for config in configs:
        (config.parent / "model.py").write_text(FACTORY)
    work = []
    for as_of in ("2026-07-17T03:00:00Z", "2026-08-17", "2026-09-17"):
        write_items(own_archive, [item for item in items if item["properties"]["datetime"] < as_of])
        written = run(cli, configs[0], as_of)
        work.append((written.get("chips", 0), written.get("embeddings", 0)))
    # Both editions at first; then June's chips; then nothing.
    assert work == [(2, 4), (1, 2), (0, 0)]
    run(cli, configs[1], "2026-09-17")
    monthly, fresh = ((config.parent / "out/results.csv").read_text() for config in configs)
    assert monthly == fresh

    store = tmp_path / "monthly/store"
    editions = [f"landsat-9-2026-0{month}" for month in (5, 6, 7)]
    assert all(name in cli("editions", store).out for name in editions)
    years = [
        set(landsat_bench.load_chips(store, "cover", edition=name)["acquired"].dt.strftime("%Y-%m"))
        for name in editions[:2]
    ]
    assert years == [{"2025-06", "2025-10"}, {"2026-06", "2025-10"}]
    assert sorted(set(pd.read_csv(tmp_path / "monthly/out/drift.csv")["edition"])) == editions
    assert "Drift across editions" in (tmp_path / "monthly/out/report.html").read_text()

    (store / "chips/mine.txt").write_text("not the store's")
    before = listing(store)
    listed = cli("prune", store, "--keep-last", 1, "--dry-run").out.splitlines()[:-1]
    assert listing(store) == before
    cli("prune", store, "--keep", editions[2])
    assert before.keys() - listing(store).keys() == set(listed)
    # The first pack still has October's chips.
    assert not any(name.startswith("chips/") for name in listed)
    assert any(name.startswith("scores/") for name in listed)
    assert editions[0] not in cli("editions", store).out
    assert not {"chips", "embeddings", "scores", "manifests"} & set(
        run(cli, configs[0], "2026-09-17").index
    )
    assert "Did you mean" in cli("prune", store, "--keep", "landsat-9-2026-7", code=2).err


def test_a_month_that_has_not_settled_is_refused(archive, serve, cli, tmp_path):
    config = demo_config(tmp_path, archive, catalog=serve(archive).url, edition="landsat-9")
    assert (
        "cannot have yet" in cli("run", config, "--as-of", date.today() + timedelta(40), code=2).err
    )


@pytest.mark.long
def test_drift_needs_the_paper_edition_and_matches_scikit_learn(archive, cli, tmp_path):
    config = demo_config(tmp_path, archive, edition="landsat-9")
    assert run(cli, config, "2026-12-20")["chips"] == 1
    assert not (tmp_path / "out/drift.csv").exists()
    cli("run", config, "--edition", "paper")
    run(cli, config, "2026-12-20")

    chips = landsat_bench.load_chips(tmp_path / "store", "cover")
    y, train, test = chips["labels"].str[0], chips["split"] == "train", chips["split"] == "test"
    old, new = (
        landsat_bench.load_embeddings(tmp_path / "store", "cover", "zonal-stats", edition=name)
        for name in ("paper", "landsat-9")
    )

    def accuracy(fitted_on, scored_on):
        scaler = StandardScaler().fit(fitted_on[train])
        return (
            KNeighborsClassifier()
            .fit(scaler.transform(fitted_on[train]), y[train])
            .score(scaler.transform(scored_on[test]), y[test])
        )

    [row] = pd.read_csv(tmp_path / "out/drift.csv").query("probe == 'knn'").itertuples()
    assert (row.paper, row.value, row.paper_probe) == pytest.approx(
        (accuracy(old, old), accuracy(new, new), accuracy(old, new))
    )
    cli("run", config, "--edition", "paper", "--out", tmp_path / "out")
    assert not (tmp_path / "out/drift.csv").exists()
