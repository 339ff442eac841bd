"""`dask-hpa resume`: undo `pause`."""

import click

from dask_hpa.cli.pause import set_paused
from dask_hpa.cli.scope import Scope, in_scope


@click.command("resume")
@click.argument("target", metavar="GROUP")
@in_scope
async def command(scope: Scope, target: str) -> None:
    """Let a paused group follow its work again."""
    name = await set_paused(scope, target, None)
    click.echo(f"{name} is no longer paused.")
