"""kubectl's flags, and the way every command reaches the cluster."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

import click

from dask_hpa.kube.client import Kube, KubeError, connect
from dask_hpa.text import printable

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., object])

namespace_option = click.option("-n", "--namespace", help="The namespace; by default the context's.")
all_namespaces_option = click.option("-A", "--all-namespaces", is_flag=True, help="Every namespace.")
output_option = click.option("-o", "--output", type=click.Choice(["json"]), help="Print JSON.")


def cluster_options(command: F) -> F:
    command = click.option("--context", help="The kubeconfig context to use.")(command)
    return click.option(
        "--kubeconfig", type=click.Path(exists=True, dir_okay=False), help="The kubeconfig file to use."
    )(command)


def with_cluster(kubeconfig: str | None, context: str | None, work: Callable[[Kube], Awaitable[T]]) -> T:
    async def run() -> T:
        async with connect(kubeconfig, context) as kube:
            return await work(kube)

    try:
        return asyncio.run(run())
    except KubeError as error:
        raise click.ClickException(printable(str(error), 1000)) from error
