"""`dask-hpa detach`: undo `attach`."""

from functools import partial
from typing import Any

import click

from dask_hpa.attach.detach import plan_detach
from dask_hpa.attach.operator.detach import plan_hand_back
from dask_hpa.attach.options import MOST_PODS
from dask_hpa.cli.common import cluster_options, namespace_option, output_option
from dask_hpa.cli.plans import apply_options, run_plan
from dask_hpa.cli.targets import deployment_name, worker_group_name


@click.command("detach")
@click.argument("target", metavar="deployment/NAME|daskworkergroup/NAME")
@namespace_option
@click.option("--replicas", type=click.IntRange(0, MOST_PODS), help="The size to leave; by default as it is.")
@click.option("--keep-probe", is_flag=True, help="Don't restart the scheduler when its last group leaves.")
@click.option("--scheduler", metavar="SERVICE", help="Whose probe to remove, if the workers don't show it.")
@apply_options
@output_option
@cluster_options
def command(
    target: str, replicas: int | None, keep_probe: bool, scheduler: str | None, **common: Any
) -> None:
    """Stop autoscaling a group, and undo what attach changed."""
    name, group = deployment_name(target), worker_group_name(target)
    if group and scheduler:
        raise click.UsageError("a DaskWorkerGroup names its own scheduler; leave out --scheduler")
    if group:
        make = partial(plan_hand_back, name=group, force=common["force"])
    else:
        make = partial(plan_detach, name=name, scheduler=scheduler)
    run_plan(partial(make, replicas=replicas, keep_probe=keep_probe), **common)
