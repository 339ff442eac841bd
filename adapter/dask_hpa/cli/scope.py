"""kubectl's flags, and where a command looks for groups as those and the user's rights decide."""

import asyncio
import functools
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import click

from dask_hpa.kube.client import Kube, KubeError, connect
from dask_hpa.model.status import Report
from dask_hpa.report.fetch import fetch_report
from dask_hpa.report.layout import wrap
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

    return asyncio.run(run())


@dataclass
class Scope:
    kube: Kube
    home: str  # The namespace that was given, or else the context's.
    everywhere: bool = False

    @property
    def namespace(self) -> str | None:
        return None if self.everywhere else self.home

    async def fetch(self, name: str | None = None, **asked: Any) -> Report:
        """As `fetch_report`. For a user who may not read every namespace, the scope narrows to `home`."""
        try:
            return await fetch_report(self.kube, self.namespace, name, **asked)
        except KubeError as error:
            if error.code != 403 or not self.everywhere:
                raise
        click.echo(f"You may not read every namespace; trying {printable(self.home)} alone.", err=True)
        self.everywhere = False
        return await self.fetch(name, **asked)

    def say_empty(self) -> None:
        where = "any namespace" if self.everywhere else f"namespace {self.home}"
        click.echo("\n".join(wrap(f"No worker groups in {where}; `dask-hpa attach` makes one.")), err=True)


def in_scope(work: Callable[..., Awaitable[None]]) -> Callable[..., None]:
    """Adds kubectl's flags to a command, which gets a Scope in their place and in that of any -A."""

    @namespace_option
    @cluster_options
    @functools.wraps(work)
    def command(namespace: str | None, kubeconfig: str | None, context: str | None, **rest: Any) -> None:
        everywhere = rest.pop("all_namespaces", False)

        def run(kube: Kube) -> Awaitable[None]:
            return work(Scope(kube, namespace or kube.namespace, everywhere), **rest)

        with_cluster(kubeconfig, context, run)

    return command
