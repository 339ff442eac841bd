"""`dask-hpa pause`: hold a group's size by hand."""

import click

from dask_hpa import names
from dask_hpa.attach.namespace import url
from dask_hpa.cli.lookup import find_groups, only_group
from dask_hpa.cli.scope import Scope, in_scope
from dask_hpa.cli.targets import deployment_name
from dask_hpa.kube.client import Json, path
from dask_hpa.platforms import gateway
from dask_hpa.report.fetch import OBJECT_NAME
from dask_hpa.workload.fields import dig


@click.command("pause")
@click.argument("target", metavar="GROUP")
@in_scope
async def command(scope: Scope, target: str) -> None:
    """Hold a group at its present size, until `dask-hpa resume`."""
    name = await set_paused(scope, target, "true")
    click.echo(f"{name} keeps its size until you run `dask-hpa resume`.")


async def set_paused(scope: Scope, target: str, value: str | None) -> str:
    """Returns the group's name. Flux removes what kubectl has written, and leaves our own fields alone."""
    name, place = await _locate(scope, target)
    patch: Json = {"metadata": {"annotations": {names.PAUSED: value}}}
    await scope.kube.call("PATCH", place, patch, params={"fieldManager": names.ATTACH_MANAGER})
    return name


async def _locate(scope: Scope, target: str) -> tuple[str, str]:
    """A brake must work while the adapter is down, so only a short name is looked up there."""
    namespace = scope.home
    if OBJECT_NAME.fullmatch(namespace) and OBJECT_NAME.fullmatch(target.rpartition("/")[2]):
        name = deployment_name(target)
        place = url("Deployment", namespace, name)
        if names.SCHEDULER_LABEL in dig(await scope.kube.find(place), "metadata", "labels"):
            return name, place
    name = only_group(await find_groups(scope, target), target).name
    if cluster := name.partition(gateway.PREFIX)[2]:
        return name, path(gateway.API, "daskclusters", namespace, cluster)
    return name, url("Deployment", namespace, name)
