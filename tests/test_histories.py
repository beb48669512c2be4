"""Whatever a store has been through, it ends with what an empty store gives.

Each seed makes a random history. Then the services are healed and the store is refreshed.
"""

import os
import random
import shutil
import time
from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest
from aiohttp import web

import landsat_bench
from children import start
from landsat_bench.cli import invoke
from support import (
    RED,
    SMALL,
    TINY,
    assert_as_empty_store,
    edit_band,
    listed_runs,
    points,
    scene,
    write_config,
    write_items,
)

FACTORY = """
from torch import nn

def build():
    return nn.Sequential(nn.Conv2d(7, 8, 3), nn.LeakyReLU(float(open({slope!r}).read())))
"""


class Project:
    """A user's folder, with imagery that can be read from the disk, as a served file or by an API."""

    def __init__(self, folder, seed, serve):
        self.folder, self.random, self.made = folder, random.Random(seed), 0
        self.items = [self.new_scene() for _ in range(3)]
        self.items.append(scene(folder, "whole", "2019-11-01", place=SMALL))
        write_items(folder, self.items)
        self.server = serve(folder)
        api = {"url": self.server.url, "searches_per_second": 1000}
        self.catalogs = [api, f"{self.server.url}/items.json", "items.json"]
        self.fields = {
            "store": "store",
            "catalog": self.catalogs[seed % 3],
            "datasets": [points(folder)],
            "backbones": ["zonal-stats", TINY],
            "max_missing": 0.5,
        }
        (folder / "model.py").write_text(FACTORY.format(slope=str(folder / "slope")))
        self.edit_what_the_factory_loads()

    @property
    def config(self):
        return write_config(self.folder, **self.fields)

    def new_scene(self):
        self.made += 1
        day = date(2019, 6, 15) + timedelta(self.random.randint(-100, 100))
        fill = np.s_[:, : self.random.choice([0, 40, 70])]
        cloud = self.random.choice([1, 15])
        return scene(self.folder, f"scene-{self.made}", str(day), cloud, place=SMALL, fill=fill)

    def edit_the_table(self):
        table = pd.read_csv(self.folder / "samples.csv", dtype=str)
        # The first four rows stay, so that both splits keep both classes.
        row = self.random.randrange(4, len(table))
        lon, lat = SMALL.lon_lat(self.random.randint(12, 108), self.random.randint(12, 108))
        self.made += 1
        match self.random.choice(["label", "split", "move", "date", "add", "remove"]):
            case "label":
                table.loc[row, "label"] = self.random.choice("ab")
            case "split":
                table.loc[4:, "split"] = self.random.choices(["train", "test"], k=len(table) - 4)
            case "move":
                table.loc[row, ["lon", "lat"]] = str(lon), str(lat)
            case "date":
                table.loc[row, "time"] = self.random.choice(["2019-08-20", "2015-01-01"])
            case "add":
                table.loc[len(table)] = (
                    f"new-{self.made}",
                    str(lon),
                    str(lat),
                    "2019-06-15",
                    "a",
                    "train",
                )
            case "remove":
                table = table.drop(row)
        table.to_csv(self.folder / "samples.csv", index=False)

    def edit_the_imagery(self):
        item = self.random.choice(self.items)
        match self.random.choice(["publish", "withdraw", "reprocess", "replace", "cloud"]):
            case "publish":
                self.items.append(self.new_scene())
            case "withdraw" if item["id"] != "whole":
                self.items.remove(item)
            case "reprocess" if item["id"] != "whole":
                item["assets"] = self.new_scene()["assets"]
            case "replace":
                shift = np.arange(120) > self.random.randint(0, 119)
                edit_band(
                    self.folder / item["assets"]["red"]["href"],
                    lambda band: band + shift * (band > 0),
                )
                if self.fields["catalog"] != "items.json":
                    self.made += 1
                    item["properties"]["updated"] = str(self.made)
            case "cloud":
                item["properties"]["eo:cloud_cover"] = self.random.choice([2, 18])
        write_items(self.folder, self.items)

    def edit_what_the_factory_loads(self):
        (self.folder / "slope").write_text(self.random.choice(["0.1", "0.2", "0.3"]))

    def edit_the_config(self):
        [dataset] = self.fields["datasets"]
        self.fields |= self.random.choice(
            [
                {"backbones": self.random.sample(["zonal-stats", RED, TINY], 2)},
                {"backbones": ["zonal-stats", TINY]},
                {"datasets": [dataset | {"chip_size": self.random.choice([12, 20])}]},
                {"datasets": [dataset | {"limit": self.random.choice([None, 16])}]},
                {"seed": self.random.randrange(3)},
                {"max_chip_cloud": self.random.choice([None, 0.5])},
            ]
        )

    def break_a_service(self):
        kind = self.random.choice(["absent", "garbled", "empty", "outage"])
        assets = self.random.choice(self.items)["assets"]
        victim = assets[self.random.choice(["red", "qa_pixel"])]["href"]
        chance = random.Random(self.random.random())

        async def fault(request, handler):
            if kind == "empty" and request.path == "/search" and chance.random() < 0.7:
                return web.json_response({"type": "FeatureCollection", "features": [], "links": []})
            if kind != "empty" and request.path.endswith(victim):
                status = {"absent": 404, "garbled": 200, "outage": 503}[kind]
                return web.Response(status=status, text="Server busy")
            return None

        self.server.fault = fault

    def heal(self):
        self.server.fault = None

    def command(self, name, *options):
        """A history's commands may be refused or meet an outage, and may not fail otherwise."""
        assert invoke([name, str(self.config), *map(str, options)]) in (0, 2, 75)

    def run(self):
        self.command("run", "--out", self.folder / "results")

    def look_after_the_store(self):
        self.command(
            *self.random.choice(
                [
                    ("prune",),
                    ("prune", "--keep-runs", 1),
                    ("prune", "--keep-runs", 2),
                    ("retry-missing",),
                    ("refresh",),
                    ("export", "--dataset", "points", "--out", self.folder / "chips"),
                ]
            )
        )

    def kill_a_run(self):
        process = start("run", self.config)
        time.sleep(self.random.uniform(0.02, 0.6))
        process.kill()
        process.join()

    def run_twice_at_once(self):
        for process in [start("run", self.config, "--backbones", "zonal-stats") for _ in range(2)]:
            process.join(120)
            assert process.exitcode in (0, 2, 75)

    def copy_the_store(self):
        self.made += 1
        copy = self.folder / f"store-{self.made}"
        shutil.copytree(self.folder / self.fields["store"], copy)
        for path in copy.rglob("*"):
            os.utime(path, (self.random.uniform(1e9, 2e9),) * 2)
        self.fields["store"] = copy.name


EVENTS = {
    Project.run: 5,
    Project.edit_the_table: 3,
    Project.edit_the_imagery: 4,
    Project.edit_the_config: 2,
    Project.edit_what_the_factory_loads: 2,
    Project.break_a_service: 2,
    Project.heal: 1,
    Project.look_after_the_store: 3,
    Project.kill_a_run: 1,
    Project.run_twice_at_once: 1,
    Project.copy_the_store: 1,
}
SEEDS = [0, *(pytest.param(seed, marks=pytest.mark.long) for seed in range(1, 15))]


@pytest.mark.parametrize("seed", SEEDS)
def test_any_history_ends_as_an_empty_store_does(seed, serve, cli, tmp_path, monkeypatch):
    monkeypatch.setenv("LANDSAT_BENCH_TRIES", "1")
    project = Project(tmp_path, seed, serve)
    project.run()
    for event in project.random.choices(list(EVENTS), list(EVENTS.values()), k=24):
        print(event.__name__)
        event(project)

    project.heal()
    # Imagery on the disk needs no refresh.
    if project.fields["catalog"] != "items.json":
        cli("refresh", project.config)
    assert_as_empty_store(project.config)
    store = tmp_path / project.fields["store"]
    cli("verify", store)
    for name, _ in listed_runs(cli, store):
        assert len(landsat_bench.load_chips(store, "points", run=name))
