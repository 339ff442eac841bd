"""The `dask-hpa` command. Each subcommand is the `command` in the module of its name."""

from importlib import import_module

import click

from dask_hpa.attach.objects import Refusal
from dask_hpa.kube.client import KubeError
from dask_hpa.text import printable

COMMANDS = (
    "attach",
    "detach",
    "status",
    "explain",
    "history",
    "usage",
    "warm",
    "pause",
    "resume",
    "doctor",
    "scripts",
    "serve",
    "demo",
)


class _LazyCommands(click.Group):
    """Imports only what runs, so that the server carries none of the others' weight."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = import_module(f"dask_hpa.cli.{cmd_name}").command
        return command

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except (Refusal, KubeError) as error:
            raise click.ClickException(printable(str(error), 2000)) from error


@click.group(cls=_LazyCommands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="dask-hpa")
def main() -> None:
    """Autoscale Dask workers with the Kubernetes HPA."""
