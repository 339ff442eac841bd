"""`dask-hpa pause`: hold a group's size by hand."""

import click

from dask_hpa import names
from dask_hpa.attach.namespace import url
from dask_hpa.cli.common import cluster_options, namespace_option, with_cluster
from dask_hpa.cli.lookup import find_groups, only_group
from dask_hpa.cli.targets import deployment_name
from dask_hpa.kube.client import Json, Kube, path
from dask_hpa.report.fetch import OBJECT_NAME
from dask_hpa.workload.fields import dig


@click.command("pause")
@click.argument("target", metavar="GROUP")
@namespace_option
@cluster_options
def command(target: str, namespace: str | None, kubeconfig: str | None, context: str | None) -> None:
    """Hold a group at its present size, until `dask-hpa resume`."""
    name = with_cluster(kubeconfig, context, lambda kube: set_paused(kube, namespace, target, "true"))
    click.echo(f"{name} keeps its size until you run `dask-hpa resume`.")


async def set_paused(kube: Kube, namespace: str | None, target: str, value: str | None) -> str:
    """Returns the group's name. Flux removes what kubectl has written, and leaves our own fields alone."""
    name, place = await _locate(kube, namespace or kube.namespace, target)
    patch: Json = {"metadata": {"annotations": {names.PAUSED: value}}}
    await kube.call("PATCH", place, patch, params={"fieldManager": names.ATTACH_MANAGER})
    return name


async def _locate(kube: Kube, namespace: str, target: str) -> tuple[str, str]:
    """A brake must work while the adapter is down, so only a short name is looked up there."""
    if OBJECT_NAME.fullmatch(namespace) and OBJECT_NAME.fullmatch(target.rpartition("/")[2]):
        name = deployment_name(target)
        place = url("Deployment", namespace, name)
        if names.SCHEDULER_LABEL in dig(await kube.find(place), "metadata", "labels"):
            return name, place
    name = only_group(await find_groups(kube, namespace, target), target).name
    if cluster := name.partition("gateway:")[2]:
        return name, path("gateway.dask.org/v1alpha1", "daskclusters", namespace, cluster)
    return name, url("Deployment", namespace, name)
