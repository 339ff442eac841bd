"""What `attach` and `detach` share: their flags, and showing and running a plan."""

import click

from dask_hpa.attach.plan import Plan
from dask_hpa.cli.difference import difference
from dask_hpa.cli.reporting import show_json
from dask_hpa.cli.scope import F
from dask_hpa.kube.client import Json, Kube
from dask_hpa.text import count, printable

_COLOURS = {"+": "green", "-": "red"}
_NAMED_PODS = 10


def apply_options(command: F) -> F:
    command = click.option("--force", is_flag=True, help="Restart pods even if they are busy.")(command)
    return click.option("--apply", is_flag=True, help="Make the changes; without it they are shown.")(command)


async def run_plan(kube: Kube, plan: Plan, apply: bool, force: bool, output: str | None) -> None:
    if not output:
        _show(plan)
    if apply:
        shown = list(plan.changes)
        await plan.apply(kube, force=force)
        for change in [] if output else [made for made in plan.changes if made not in shown]:
            click.echo(f"Another command ran meanwhile, so this one had to {change.verb} {change} too.")
    if output:
        show_json(_as_json(plan) | {"applied": apply})
    elif not plan.changes:
        click.echo("Nothing to change.")
    elif apply:
        click.echo(f"Made {count(len(plan.changes), 'change')}.")
    else:
        flags = "--apply --force" if any(restart.busy for restart in plan.restarts) else "--apply"
        click.echo(f"Nothing was changed. Add {flags} to make these changes.")


def show_notes(plan: Plan) -> None:
    for note in [*plan.notes, *(f"you may not {change}" for change in plan.forbidden)]:
        click.secho(f"Note: {printable(note, 1000)}", fg="yellow", err=True)


def _show(plan: Plan) -> None:
    for change in plan.changes:
        click.secho(f"{change.verb} {change}", bold=True)
        for line in difference(change):
            click.secho(f"  {printable(line)}", fg=_COLOURS.get(line[0]))
    for restart in plan.restarts:
        more = len(restart.pods) - _NAMED_PODS
        pods = ", ".join(restart.pods[:_NAMED_PODS]) + (f" and {more} more" if more > 0 else "")
        state = printable(restart.busy) or restart.drains or "idle"
        click.echo(f"Restarts the {restart.role}: {pods} ({state})")
        if restart.role == "scheduler":
            click.echo("  Its clients must connect again, and the workers of all its groups restart.")
    if plan.changes and not plan.restarts:
        click.echo("No running pod restarts.")
    show_notes(plan)


def _as_json(plan: Plan) -> Json:
    return {
        "namespace": plan.namespace,
        "changes": [
            {"verb": change.verb, "kind": change.kind, "name": change.name, "object": change.after}
            for change in plan.changes
        ],
        "restarts": [vars(restart) for restart in plan.restarts],
        "notes": plan.notes,
        "forbidden": plan.forbidden,
    }
