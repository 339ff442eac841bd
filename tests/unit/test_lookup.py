"""The names by which a user may mean a group."""

import click
import pytest

from dask_hpa.cli.lookup import meant_by, only_group
from dask_hpa.model.status import Report, Status


def status(name, **labels):
    scheduler = "dask-scheduler" if name.startswith("dask-") else "s"
    return Status(
        namespace="team", name=name, uid=name, scheduler=scheduler, wanted=0, served=0, labels=labels
    )


def of_operator(cluster, group):
    labels = {"dask.org/cluster-name": cluster, "dask-hpa/worker-group": f"{cluster}-{group}"}
    return status(f"{cluster}-{group}-workers", **labels)


GROUPS = [
    of_operator("etl", "gpu"),
    of_operator("etl", "default"),
    of_operator("ml", "default"),
    status("gateway:0a1b"),
    status("plain"),
    status("dask-cpu"),
    status("dask-big-cpu"),
    status("dask-tpu"),
]


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        ("etl", ["etl-default-workers", "etl-gpu-workers"]),
        ("etl-default", ["etl-default-workers"]),
        ("gpu", ["etl-gpu-workers"]),
        ("default", ["etl-default-workers", "ml-default-workers"]),
        ("0a1b", ["gateway:0a1b"]),
        ("team.0a1b", ["gateway:0a1b"]),
        ("tpu", ["dask-tpu"]),
        ("cpu", ["dask-big-cpu", "dask-cpu"]),
        ("big-cpu", ["dask-big-cpu"]),
        ("dask", ["dask-big-cpu", "dask-cpu", "dask-tpu"]),
        ("pu", []),
        ("et", []),
        ("", []),
    ],
)
def test_a_group_goes_by_its_cluster_and_its_short_name(name, meant):
    assert [group.name for group in meant_by(name, GROUPS)] == meant


def test_a_command_for_one_group_does_not_guess():
    assert only_group(Report(0, meant_by("ml", GROUPS)), "ml").name == "ml-default-workers"
    with pytest.raises(
        click.ClickException, match=r"several groups \(etl-default-workers, ml-default-workers"
    ):
        only_group(Report(0, meant_by("default", GROUPS)), "default")
