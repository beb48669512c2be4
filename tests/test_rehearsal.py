"""Each container's exact command and environment, against a real S3 server."""

import json

import pytest

from rehearsal import (
    rehearse_a_map_and_a_workbook,
    rehearse_illinois,
    rehearse_the_kind_demo,
    workflow_on,
)
from support import demo_config, write_config


@pytest.mark.long
def test_illinois(data, seaweedfs, s3, serve, cli, tmp_path):
    rehearse_illinois(workflow_on(seaweedfs), data, s3, serve, cli, tmp_path / "config")


@pytest.mark.long
def test_the_kind_demo_and_the_monthly_run(archive, seaweedfs, s3, serve):
    rehearse_the_kind_demo(workflow_on(seaweedfs), serve(archive).url, s3)


@pytest.mark.long
def test_a_map_and_a_workbook(archive, seaweedfs, s3, serve, cli, tmp_path):
    rehearse_a_map_and_a_workbook(
        workflow_on(seaweedfs), archive, s3, serve, cli, tmp_path / "config"
    )


def test_an_absent_path_exits_2_and_parameters_meet_no_shell(seaweedfs, s3, tmp_path):
    workflow, text = workflow_on(seaweedfs), f"'; touch {tmp_path}/hit #"
    for parameters, message in (
        ({"config": "/absent/bench.yaml"}, "landsat-bench stage"),
        ({"config": text}, "does not exist"),
    ):
        assert not workflow.submit(store=s3, **parameters)
        [(_, code, log)] = workflow.pods
        assert (code, message in log) == (2, True)
    assert not list(tmp_path.iterdir())


def test_stage_makes_a_source_table_and_refuses_local_imagery(data, archive, s3, cli, tmp_path):
    assert (
        "is local or signed" in cli("stage", demo_config(tmp_path, archive, store=s3), code=2).err
    )
    config = write_config(
        tmp_path,
        store=s3,
        datasets=[{"name": "eurosat-l", "source": data / "eurosat/eurosat.parquet"}],
    )
    assert (
        json.loads(cli("prepare", cli("stage", config).out.strip()).out)["shards"]
        == json.loads(cli("prepare", config).out)["shards"]
    )
