"""`dask-hpa detach`: undo `attach`."""

from typing import Any

import click

from dask_hpa.attach.detach import plan_detach
from dask_hpa.attach.operator.detach import plan_hand_back
from dask_hpa.attach.options import MOST_PODS
from dask_hpa.cli.plans import apply_options, run_plan
from dask_hpa.cli.scope import Scope, in_scope, output_option
from dask_hpa.cli.targets import deployment_name, worker_group_name


@click.command("detach")
@click.argument("target", metavar="deployment/NAME|daskworkergroup/NAME")
@click.option("--replicas", type=click.IntRange(0, MOST_PODS), help="The size to leave; by default as it is.")
@click.option("--keep-probe", is_flag=True, help="Don't restart the scheduler when its last group leaves.")
@click.option("--scheduler", metavar="SERVICE", help="Whose probe to remove, if the workers don't show it.")
@apply_options
@output_option
@in_scope
async def command(
    scope: Scope,
    target: str,
    scheduler: str | None,
    apply: bool,
    force: bool,
    output: str | None,
    **kept: Any,
) -> None:
    """Stop autoscaling a group, and undo what attach changed."""
    name, group = deployment_name(target), worker_group_name(target)
    if group and scheduler:
        raise click.UsageError("a DaskWorkerGroup names its own scheduler; leave out --scheduler")
    if group:
        plan = await plan_hand_back(scope.kube, scope.home, group, force=force, **kept)
    else:
        plan = await plan_detach(scope.kube, scope.home, name, scheduler=scheduler, **kept)
    await run_plan(scope.kube, plan, apply, force, output)
