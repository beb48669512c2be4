"""The one definition of the DAG. The chart only fills in names, images and sizes."""

from importlib.metadata import version
from typing import Any

from hera.workflows import DAG, Container, CronWorkflow, Parameter, Task, WorkflowTemplate
from hera.workflows import models as m

NAME = "landsat-bench"
PARAMETERS = {
    "store": (
        "Where everything is kept: s3://, gs:// or az://. May be empty if the config names it."
    ),
    "config": "The URI that `landsat-bench stage` printed. Empty: the paper's whole table.",
    "datasets": "Comma-separated, in place of the config's.",
    "backbones": "Comma-separated, in place of the config's.",
    "edition": "paper or landsat-9, in place of the config's.",
    "as-of": "The date that picks the landsat-9 edition. Empty: today.",
    "refresh": "true: first ask the catalogue again about every sample, as `refresh` does.",
}
DEFAULTS = {"refresh": "false"}
PLAN, INDEX = "{{inputs.parameters.plan}}", "{{inputs.parameters.index}}"
USER = 10001
# A pod that fits no node stays Pending, and would keep every later monthly run from starting.
DEADLINE_SECONDS = 72 * 3600

# A deleted pod is an Error and a node shutdown is Failed, so only `Always` sees both.
# -1 is a pod that left no exit code, and 137 and 143 are kills.
RETRY = m.RetryStrategy(
    limit=m.IntOrString(6),
    retry_policy="Always",
    expression='lastRetry.status == "Error" || lastRetry.exitCode in ["75", "137", "143", "-1"]',
    backoff=m.Backoff(duration="30s", factor=m.IntOrString(2), cap="15m"),
)


def image(step: str) -> str:
    return f"localhost/{NAME}-{step}:{version('landsat-bench')}"


def _step(
    name: str, arguments: list[str], *, cpu: int, memory: str, gpu: bool = False, **options: Any
) -> Container:
    """Every size fits a node of four cores and 16 GB, beside the node's own pods and Argo's sidecar."""
    limits = {"cpu": str(cpu), "memory": memory} | ({"nvidia.com/gpu": "1"} if gpu else {})
    # BLAS and torch would otherwise start a thread for each of the node's cores.
    threads = m.EnvVarSource(resource_field_ref=m.ResourceFieldSelector(resource="limits.cpu"))
    env = [m.EnvVar(name="OMP_NUM_THREADS", value_from=threads)]
    if gpu:
        # With too old a driver torch finds no GPU, and the pod would run for days on its CPUs.
        env.append(m.EnvVar(name="LANDSAT_BENCH_NEEDS_GPU", value="true"))
    return Container(
        name=name,
        command=[NAME],
        args=arguments,
        working_dir="/tmp",
        env=env,
        resources=m.ResourceRequirements.model_validate({"requests": limits, "limits": limits}),
        volume_mounts=[m.VolumeMount(name="scratch", mount_path="/tmp")],
        security_context=m.SecurityContext(
            read_only_root_filesystem=True,
            allow_privilege_escalation=False,
            capabilities=m.Capabilities(drop=["ALL"]),
        ),
        tolerations=(
            [m.Toleration(key="nvidia.com/gpu", operator="Exists", effect="NoSchedule")]
            if gpu
            else None
        ),
        retry_strategy=RETRY,
        **options,
    )


def _outputs(*names: str) -> list[Parameter]:
    return [
        Parameter(name=name, value_from=m.ValueFrom(path=f"/tmp/outputs/{name}")) for name in names
    ]


def workflow_template() -> WorkflowTemplate:
    arguments = [
        Parameter(name=name, value=DEFAULTS.get(name, ""), description=text)
        for name, text in PARAMETERS.items()
    ]
    arguments.append(
        Parameter(
            name="embed-image",
            value=image("embed"),
            description="For models that need their own code.",
        )
    )
    with WorkflowTemplate(
        name=NAME,
        entrypoint="benchmark",
        arguments=arguments,
        service_account_name=NAME,
        parallelism=40,
        active_deadline_seconds=DEADLINE_SECONDS,
        volumes=[m.Volume(name="scratch", empty_dir=m.EmptyDirVolumeSource())],
        security_context=m.PodSecurityContext(
            run_as_non_root=True,
            run_as_user=USER,
            run_as_group=USER,
            fs_group=USER,
            seccomp_profile=m.SeccompProfile(type="RuntimeDefault"),
        ),
        # A failed pod stays for its log.
        pod_gc=m.PodGC(strategy="OnPodSuccess", delete_delay_duration="10m"),
        ttl_strategy=m.TTLStrategy(seconds_after_completion=14 * 24 * 3600),
    ) as template:
        _define_dag()
    return template


def _define_dag() -> None:
    # Each parameter is a whole argument of a plain process, so its text is never interpreted.
    options = [
        f"--{name}={{{{workflow.parameters.{name}}}}}" for name in PARAMETERS if name != "config"
    ]
    prepare = _step(
        "prepare",
        ["prepare", *options, "--outputs=outputs", "--", "{{workflow.parameters.config}}"],
        image=image("prepare"),
        cpu=2,
        memory="6Gi",
        outputs=_outputs("plan", "shards"),
    )
    plan, indexed = [Parameter(name="plan")], [Parameter(name="plan"), Parameter(name="index")]
    catalog_turn = m.SemaphoreRef(
        config_map_key_ref=m.ConfigMapKeySelector(name=NAME, key="acquire-pods")
    )
    acquire = _step(
        "acquire",
        ["acquire", PLAN, INDEX],
        image=image("acquire"),
        cpu=2,
        memory="3Gi",
        inputs=indexed,
        synchronization=m.Synchronization(semaphores=[catalog_turn]),
    )
    seal = _step(
        "seal",
        ["seal", PLAN, "--outputs=outputs"],
        image=image("prepare"),
        cpu=2,
        memory="4Gi",
        inputs=plan,
        outputs=_outputs("cpu-jobs", "gpu-jobs"),
    )
    embedding: dict[str, Any] = {"image": "{{workflow.parameters.embed-image}}", "inputs": indexed}
    embed = {
        "cpu": _step("embed-cpu", ["embed", PLAN, INDEX], cpu=2, memory="3Gi", **embedding),
        "gpu": _step(
            "embed-gpu", ["embed", PLAN, INDEX], cpu=3, memory="10Gi", gpu=True, **embedding
        ),
    }
    table = m.ValueFrom(path="/tmp/results/results.md", default="No table was written.")
    reduce = _step(
        "reduce",
        ["reduce", PLAN, "--out=results"],
        image=image("reduce"),
        cpu=3,
        memory="10Gi",
        inputs=plan,
        outputs=[Parameter(name="table", value_from=table, global_name="table")],
    )

    planned = {"plan": "{{tasks.prepare.outputs.parameters.plan}}"}
    each = planned | {"index": "{{item}}"}
    # A failed backbone must not keep `reduce` from starting. It fails the workflow by its exit code.
    with DAG(name="benchmark", fail_fast=False):
        Task(name="prepare", template=prepare)
        Task(
            name="acquire",
            template=acquire,
            depends="prepare.Succeeded",
            arguments=each,
            with_param="{{tasks.prepare.outputs.parameters.shards}}",
        )
        Task(
            name="seal",
            template=seal,
            depends="prepare.Succeeded && (acquire.Succeeded || acquire.Skipped)",
            arguments=planned,
        )
        ended = []
        for kind, container in embed.items():
            name, jobs = f"embed-{kind}", f"{{{{tasks.seal.outputs.parameters.{kind}-jobs}}}}"
            Task(
                name=name,
                template=container,
                depends="seal.Succeeded",
                arguments=each,
                with_param=jobs,
            )
            ended.append(
                " || ".join(
                    f"{name}.{phase}" for phase in ("Succeeded", "Skipped", "Failed", "Errored")
                )
            )
        Task(
            name="reduce",
            template=reduce,
            depends=f"seal.Succeeded && ({') && ('.join(ended)})",
            arguments=planned,
        )


def cron_workflow() -> CronWorkflow:
    return CronWorkflow(
        name=f"{NAME}-monthly",
        # By the 17th, the month before last has always been over for 44 days.
        schedules=["0 3 17 * *"],
        timezone="UTC",
        cron_suspend=True,
        concurrency_policy="Forbid",
        starting_deadline_seconds=7 * 24 * 3600,
        active_deadline_seconds=DEADLINE_SECONDS,
        workflow_template_ref=m.WorkflowTemplateRef(name=NAME),
        # The scheduled time, so that a late start or a retry makes the same edition.
        arguments={"edition": "landsat-9", "as-of": "{{workflow.scheduledTime}}"},
    )
