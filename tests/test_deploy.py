"""The chart and the DAG, against Helm, Argo's linter and a real Kubernetes API server."""

import gzip
import json
import os
import re
import shlex
import subprocess
from contextlib import ExitStack

import pytest
import yaml

from benchmarks.common import dense, eurosat, lc100
from landsat_bench.formats.plan import open_plan
from rehearsal import CHART, one, render
from servers import free_ports, wait_for
from support import ROOT, program, write_config
from workflows.__main__ import rendered

VALUES = [
    [],
    *(["--values", CHART / f"values-{name}.yaml"] for name in ("eks", "gke", "aks", "kind")),
]


def call(name, *arguments, **options):
    done = subprocess.run(
        [program(name), *map(str, arguments)], capture_output=True, text=True, cwd=ROOT, **options
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def templates(objects):
    return {
        template["name"]: template
        for template in one(objects, "WorkflowTemplate")["spec"]["templates"]
        if "container" in template
    }


def test_the_committed_yaml_is_current():
    assert {path: path.read_text() for path in rendered()} == rendered(), "run `make workflows`"


@pytest.mark.parametrize("values", VALUES)
def test_linters_accept_the_chart(values, tmp_path):
    call("helm", "lint", "--strict", CHART, *values)
    (tmp_path / "all.yaml").write_text(yaml.safe_dump_all(render(*values)))
    call("argo", "lint", "--offline", tmp_path / "all.yaml")


def test_linters_accept_the_scripts():
    call("shellcheck", *ROOT.glob(".ci/*"), *ROOT.glob("images/*.sh"), *ROOT.glob("workflows/*.sh"))
    call("actionlint", *ROOT.glob(".github/workflows/*"))


def test_the_defaults():
    objects = render()
    assert one(objects, "CronWorkflow")["spec"]["suspend"] is True
    assert one(render("--set", "store=s3://a/b"), "CronWorkflow")["spec"]["suspend"] is False
    steps = templates(objects)
    assert [name for name, step in steps.items() if "nvidia.com/gpu" in json.dumps(step)] == [
        "embed-gpu"
    ]
    assert steps["seal"]["container"]["image"] == steps["prepare"]["container"]["image"]
    assert "nvidia.com/gpu" not in json.dumps(render(*VALUES[-1]))
    [semaphore] = steps["acquire"]["synchronization"]["semaphores"]
    assert one(objects, "ConfigMap")["data"][semaphore["configMapKeyRef"]["key"]] == "8"
    for step in steps.values():
        assert step["container"]["command"] == ["landsat-bench"]
        expression = (
            step["retryStrategy"]["expression"].replace("||", "or").replace("lastRetry.", "")
        )
        outcomes = [
            ("Failed", "75"),
            ("Error", "-1"),
            ("Failed", "143"),
            ("Failed", "137"),
            ("Failed", "2"),
            ("Failed", "1"),
        ]
        assert [
            eval(expression, {"status": status, "exitCode": code}) for status, code in outcomes
        ] == [True] * 4 + [False] * 2


def test_values_reach_the_pods():
    settings = "name=other,images.registry=r.example/x,images.tag=v9,images.pullSecrets={pull},resources.reduce.limits.memory=64Gi,store=s3://b/{{x}}"
    objects = render("--set", settings.replace("{{x}}", "p"), "--set-string", "config=a{{ fail }}")
    spec, steps = one(objects, "WorkflowTemplate")["spec"], templates(objects)
    defaults = {entry["name"]: entry["value"] for entry in spec["arguments"]["parameters"]}
    assert (defaults["embed-image"], defaults["config"]) == (
        "r.example/x/landsat-bench-embed:v9",
        "a{{ fail }}",
    )
    assert steps["reduce"]["container"]["image"] == "r.example/x/landsat-bench-reduce:v9"
    assert steps["reduce"]["container"]["resources"]["limits"] == {"cpu": "3", "memory": "64Gi"}
    assert (spec["serviceAccountName"], spec["imagePullSecrets"]) == ("other", [{"name": "pull"}])
    with pytest.raises(subprocess.CalledProcessError):
        render("--set", "stroe=s3://a")


def test_values_reach_the_pods_as_typed(tmp_path):
    (tmp_path / "values.yaml").write_text(
        'env: {BIG: 123456789012, HALF: 0.5, FLAG: true, TEXT: "007", SHELL: "a$(HOME)$$", PRICE: "$5",'
        ' OMP_NUM_THREADS: 1}\nconfig: "s3://a/$(b)"\n'
        "nodeSelector: {pool: ours}\ngpu: {nodeSelector: {card: l4}}"
    )
    objects = render("--values", tmp_path / "values.yaml")
    step = templates(objects)["embed-gpu"]
    # Kubernetes turns each $$ into $, and then expands nothing.
    seen = [
        (entry["name"], entry["value"].replace("$$", "$")) for entry in step["container"]["env"]
    ]
    assert sorted(seen) == [
        ("BIG", "123456789012"),
        ("FLAG", "true"),
        ("HALF", "0.5"),
        ("LANDSAT_BENCH_NEEDS_GPU", "true"),
        ("OMP_NUM_THREADS", "1"),
        ("PRICE", "$5"),
        ("SHELL", "a$(HOME)$$"),
        ("TEXT", "007"),
    ]
    assert "s3://a/$$(b)" in json.dumps(objects)
    assert step["nodeSelector"] == {"pool": "ours", "card": "l4"}


def test_pods_fit_a_small_node_and_every_workflow_has_a_deadline():
    for name, step in templates(render()).items():
        requests = step["container"]["resources"]["requests"]
        assert int(requests["cpu"]) <= 3
        assert int(requests["memory"].removesuffix("Gi")) <= 10
        assert ("NEEDS_GPU" in json.dumps(step)) == (name == "embed-gpu")
    assert "NEEDS_GPU" not in json.dumps(render("--set", "gpu.enabled=false"))
    for options, hours in (([], 72), (["--set", "deadlineHours=500"], 500)):
        objects = render(*options)
        specs = (
            one(objects, "WorkflowTemplate")["spec"],
            one(objects, "CronWorkflow")["spec"]["workflowSpec"],
        )
        assert [spec["activeDeadlineSeconds"] for spec in specs] == [hours * 3600] * 2


def test_pushed_images_are_for_the_cluster_and_kinds_for_this_machine():
    assert "--platform linux/amd64" in call("make", "--dry-run", "push")
    assert "--platform" not in call("make", "--dry-run", "kind")


@pytest.fixture(scope="module")
def cluster(data, tmp_path_factory):
    """The environment for kubectl and argo. No controller runs, so workflows stay pending."""
    folder = tmp_path_factory.mktemp("kubernetes")
    client, peer, port = (f"127.0.0.1:{port}" for port in free_ports(3))
    (folder / "tokens").write_text("dummy,admin,1,system:masters\n")
    call("openssl", "genrsa", "-out", folder / "key", 2048)
    etcd = [
        program("etcd"),
        f"--listen-client-urls=http://{client}",
        f"--advertise-client-urls=http://{client}",
        f"--listen-peer-urls=http://{peer}",
    ]
    api = [
        *(
            program("kube-apiserver"),
            f"--etcd-servers=http://{client}",
            "--bind-address=127.0.0.1",
            f"--secure-port={port.split(':')[1]}",
        ),
        *(
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--cert-dir=.",
            "--token-auth-file=tokens",
            "--authorization-mode=RBAC",
        ),
        *(
            "--service-account-key-file=key",
            "--service-account-signing-key-file=key",
            "--service-account-issuer=https://127.0.0.1",
        ),
    ]
    config = {
        "clusters": [
            {
                "name": "test",
                "cluster": {"server": f"https://{port}", "insecure-skip-tls-verify": True},
            }
        ],
        "users": [{"name": "test", "user": {"token": "dummy"}}],
        "contexts": [
            {"name": "test", "context": {"cluster": "test", "user": "test", "namespace": "default"}}
        ],
        "current-context": "test",
    }
    (folder / "config").write_text(json.dumps(config))
    environment = {
        "KUBECONFIG": str(folder / "config"),
        "HOME": str(folder),
        "PATH": os.environ["PATH"],
    }
    with ExitStack() as stack:
        log = stack.enter_context((folder / "log").open("w"))
        for command in (etcd, api):
            stack.callback(
                stack.enter_context(
                    subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
                ).kill
            )
        wait_for(
            lambda: call("kubectl", "get", "namespace", "default", env=environment), AssertionError
        )
        for path in (data / "argo-crds").iterdir():
            call(
                "kubectl",
                "apply",
                "--server-side",
                "--filename=-",
                input=gzip.decompress(path.read_bytes()).decode(),
                env=environment,
            )
        call("kubectl", "wait", "--for=condition=Established", "crd", "--all", env=environment)
        yield environment


@pytest.mark.long
def test_kubernetes_accepts_every_object_and_the_readmes_submit_line(cluster):
    def apply(objects):
        call(
            "kubectl",
            "apply",
            "--server-side",
            "--validate=strict",
            "--filename=-",
            input=yaml.safe_dump_all(objects),
            env=cluster,
        )

    for values in reversed(VALUES):
        apply(objects := render(*values))
    one(objects, "WorkflowTemplate")["spec"]["templates"][0]["retryStrategy"]["limitt"] = 1
    with pytest.raises(AssertionError, match="limitt"):
        apply(objects)

    [line] = re.findall(r"^argo submit .*", (ROOT / "README.md").read_text(), re.MULTILINE)
    for arguments in (shlex.split(line)[1:], ["submit", "--from", "cronwf/landsat-bench-monthly"]):
        workflow = json.loads(call("argo", *arguments, "--output=json", env=cluster))
        assert workflow["spec"]["workflowTemplateRef"]["name"] == "landsat-bench"

    def may(verb, resource):
        question = [
            "auth",
            "can-i",
            verb,
            resource,
            "--as=system:serviceaccount:default:landsat-bench",
        ]
        return (
            subprocess.run(
                [program("kubectl"), *question], env=cluster, capture_output=True
            ).returncode
            == 0
        )

    assert [may("patch", "workflowtaskresults"), may("get", "secrets"), may("create", "pods")] == [
        True,
        False,
        False,
    ]


@pytest.mark.long
def test_the_papers_whole_plan_fits_argos_limits(data, cli, tmp_path):
    """The real EuroSAT and LC100 footprints, and a simulated grid of BigEarthNet's size."""
    config = write_config(
        tmp_path,
        datasets=[eurosat(tmp_path), dense(tmp_path, 590_326), lc100(tmp_path)],
        edition="landsat-9",
        backbones=[{"name": "a", "factory": "json:loads", "scaling": "z-score"}],
    )
    planned = json.loads(cli("prepare", config).out)
    _, plan = open_plan(planned["plan"])
    # The largest case: both editions at once.
    assert sum(shard.samples for shard in plan.shards) == 2 * 639_018
    pods = len(plan.shards) + 3 * 10 + 3
    assert pods < 220
    assert len(json.dumps(planned)) < 128_000
    # A pod and its retry node each repeat the plan's URI, beside about 1 kB of status.
    assert (
        pods * 2 * (len(planned["plan"]) + 1000)
        + len(json.dumps(one(render(), "WorkflowTemplate")))
        < 2**20
    )
