"""`dask-hpa resume`: undo `pause`."""

import click

from dask_hpa.cli.common import cluster_options, namespace_option, with_cluster
from dask_hpa.cli.pause import set_paused


@click.command("resume")
@click.argument("target", metavar="GROUP")
@namespace_option
@cluster_options
def command(target: str, namespace: str | None, kubeconfig: str | None, context: str | None) -> None:
    """Let a paused group follow its work again."""
    name = with_cluster(kubeconfig, context, lambda kube: set_paused(kube, namespace, target, None))
    click.echo(f"{name} is no longer paused.")
