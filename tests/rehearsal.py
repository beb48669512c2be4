"""Plays the chart's rendered DAG as processes, in place of Argo's controller."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd
import torch
import yaml

import landsat_bench
from support import ROOT, assert_illinois_scores, illinois, own_figures, program, write_config

CHART = ROOT / "charts/landsat-bench"


def render(*options):
    done = subprocess.run(
        [program("helm"), "template", "test", CHART, *map(str, options)],
        capture_output=True,
        text=True,
        check=True,
    )
    return list(filter(None, yaml.safe_load_all(done.stdout)))


def one(objects, kind):
    [found] = [entry for entry in objects if entry["kind"] == kind]
    return found


def as_process(container, command, environment, scratch):
    assert container["workingDir"] == "/tmp"
    # What an image would bring: the program, a home, and this machine's way to the Hub.
    inherited = {
        name: value
        for name, value in os.environ.items()
        if name.startswith(("HF_", "SSL_", "REQUESTS_"))
    }
    image = {"PATH": str(Path(program("landsat-bench")).parent), "HOME": str(scratch)}
    # A pod has its cores to itself. Here, threads that spin would starve the other tests.
    image["OMP_WAIT_POLICY"] = "PASSIVE"
    return subprocess.run(
        command, env=inherited | image | environment, cwd=scratch, capture_output=True, text=True
    )


@dataclass
class Workflow:
    objects: list
    secret: dict
    run_container: object = as_process
    # The template, exit code and log of each pod.
    pods: list = field(default_factory=list)

    def submit(self, **parameters):
        """Return whether the workflow succeeded."""
        spec = one(self.objects, "WorkflowTemplate")["spec"]
        defaults = {entry["name"]: entry["value"] for entry in spec["arguments"]["parameters"]}
        assert parameters.keys() <= defaults.keys()
        self.values = {
            f"workflow.parameters.{name}": value for name, value in (defaults | parameters).items()
        }
        templates = {template["name"]: template for template in spec["templates"]}
        dag, phases, self.pods = templates[spec["entrypoint"]]["dag"], {}, []
        for task in dag["tasks"]:
            condition = re.sub(
                r"([\w-]+)\.(\w+)",
                lambda match: str(phases[match[1]] == match[2]),
                task.get("depends", "True"),
            )
            stopped = dag.get("failFast", True) and "Failed" in phases.values()
            if stopped or not eval(condition.replace("&&", "and").replace("||", "or")):
                phases[task["name"]] = "Omitted"
                continue
            items = json.loads(self._fill(task["withParam"], {})) if "withParam" in task else [None]
            codes = [self._pod(task, templates[task["template"]], item) for item in items]
            phases[task["name"]] = "Failed" if any(codes) else "Succeeded" if codes else "Skipped"
        return phases[task["name"]] == "Succeeded"

    @property
    def table(self):
        return self.values["tasks.reduce.outputs.parameters.table"]

    @property
    def started(self):
        return [name for name, _, _ in self.pods]

    def _fill(self, text, local):
        return re.sub(r"\{\{(.+?)\}\}", lambda match: str((self.values | local)[match[1]]), text)

    def _pod(self, task, template, item):
        given = task.get("arguments", {}).get("parameters", [])
        inputs = {
            f"inputs.parameters.{entry['name']}": self._fill(entry["value"], {"item": item})
            for entry in given
        }
        container = template["container"] | {
            "image": self._fill(template["container"]["image"], {})
        }
        environment = dict(self.secret) if container.get("envFrom") else {}
        for variable in container["env"]:
            source = variable.get("valueFrom")
            assert source in (None, {"resourceFieldRef": {"resource": "limits.cpu"}})
            environment[variable["name"]] = (
                container["resources"]["limits"]["cpu"] if source else variable["value"]
            )
        command = [self._fill(word, inputs) for word in container["command"] + container["args"]]
        with tempfile.TemporaryDirectory() as scratch:
            done = self.run_container(container, command, environment, Path(scratch))
            self.pods.append((template["name"], done.returncode, done.stderr))
            for output in template.get("outputs", {}).get("parameters", []):
                path = Path(scratch, Path(output["valueFrom"]["path"]).relative_to("/tmp"))
                if path.exists() or not done.returncode:
                    self.values[f"tasks.{task['name']}.outputs.parameters.{output['name']}"] = (
                        path.read_text()
                    )
        return done.returncode


def workflow_on(seaweedfs, run_container=as_process):
    """The kind values, with this machine's S3 server in place of the cluster's."""
    objects = render(
        "--values",
        CHART / "values-kind.yaml",
        "--set",
        f"env.AWS_ENDPOINT_URL={seaweedfs.url},config=",
    )
    return Workflow(
        objects,
        {name: os.environ[name] for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")},
        run_container,
    )


def rehearse_illinois(workflow, data, s3, serve, cli, folder):
    """A first run, one with nothing to do, and one with a failing backbone."""
    folder.mkdir()
    datasets = [
        dataset | {"samples": shutil.copy(dataset["samples"], folder)} for dataset in illinois(data)
    ]
    torch.save({"conv1.weight": torch.ones(1)}, folder / "broken.pth")
    backbones = [
        "zonal-stats",
        "resnet18-imagenet",
        {"name": "broken", "base": "resnet18-moco", "weights": "broken.pth"},
    ]
    catalog = f"{serve(data / 'illinois').url}/items.json"
    config = write_config(folder, store=s3, catalog=catalog, datasets=datasets, backbones=backbones)
    staged = cli("stage", config).out.strip()
    cli("run", config, "--store", folder / "local", "--backbones", "zonal-stats")
    local = landsat_bench.load_results(folder / "local")
    shutil.rmtree(folder)

    parameters = {"store": s3, "config": staged, "backbones": "zonal-stats,resnet18-imagenet"}
    assert workflow.submit(**parameters), workflow.pods
    assert workflow.started == ["prepare", "acquire", "seal", "embed-cpu", "embed-gpu", "reduce"]
    results, table = landsat_bench.load_results(s3), workflow.table
    assert_illinois_scores(data, results, backbones[:2])
    pd.testing.assert_frame_equal(
        own_figures(results[results["backbone"] != "resnet18-imagenet"]), own_figures(local)
    )

    assert workflow.submit(**parameters), workflow.pods
    assert (workflow.started, workflow.table) == (["prepare", "seal", "reduce"], table)

    assert not workflow.submit(store=s3, config=staged)
    assert [pod[:2] for pod in workflow.pods] == [
        ("prepare", 0),
        ("seal", 0),
        ("embed-gpu", 2),
        ("reduce", 1),
    ]
    assert re.search(r"\| broken +\| failed", workflow.table)
    assert re.search(r"Failed: broken on single: .*Backbone 'broken'", workflow.table)
    assert_illinois_scores(data, landsat_bench.load_results(s3), backbones[:2])


def rehearse_a_map_and_a_workbook(workflow, archive, s3, serve, cli, folder):
    folder.mkdir()
    shutil.copy(archive / "cover.tif", folder)
    pd.read_csv(archive / "cover.csv").to_excel(folder / "cover.xlsx")
    datasets = [
        {"name": "map", "labels_from": "cover.tif", "time": "2019-06"},
        {"name": "sheet", "samples": "cover.xlsx", "chip_size": 22},
    ]
    catalog = f"{serve(archive).url}/items.json"
    config = write_config(folder, store=s3, catalog=catalog, datasets=datasets)
    staged = cli("stage", config).out.strip()
    cli("run", config, "--store", folder / "local")
    local = landsat_bench.load_results(folder / "local")
    shutil.rmtree(folder)
    assert workflow.submit(store=s3, config=staged), workflow.pods
    pd.testing.assert_frame_equal(landsat_bench.load_results(s3), local)


def rehearse_the_kind_demo(workflow, archive_url, s3):
    """Also as the monthly run, which starts no GPU pod when nothing has come round."""
    parameters = {"store": s3, "config": f"{archive_url}/bench.yaml"}
    assert workflow.submit(**parameters), workflow.pods
    for backbone in ("zonal-stats", "resnet18-imagenet"):
        assert re.search(
            rf"^\| {backbone} +(\| [0-9.]+[★≈↓]* +){{4}}\|$", workflow.table, re.MULTILINE
        )
    arguments = one(workflow.objects, "CronWorkflow")["spec"]["workflowSpec"]["arguments"][
        "parameters"
    ]
    for scheduled, pods in (("2026-09-17T03:00:00Z", 6), ("2026-10-17T03:00:00Z", 3)):
        monthly = {
            entry["name"]: entry["value"].replace("{{workflow.scheduledTime}}", scheduled)
            for entry in arguments
        }
        assert workflow.submit(**parameters, **monthly), workflow.pods
        assert len(workflow.started) == pods
    assert "landsat-9-2026-08" in workflow.table
