"""`dask-hpa doctor`: check the install and each group."""

import itertools

import click
import msgspec

from dask_hpa.cli.reporting import show_json
from dask_hpa.cli.scope import Scope, all_namespaces_option, in_scope, output_option
from dask_hpa.cli.targets import deployment_name
from dask_hpa.doctor.examine import examine
from dask_hpa.doctor.findings import Finding
from dask_hpa.text import count, printable

_COLOURS = {"ok": "green", "warning": "yellow", "fault": "red"}


@click.command("doctor")
@click.argument("target", required=False, metavar="[deployment/NAME|daskworkergroup/NAME]")
@all_namespaces_option
@output_option
@in_scope
async def command(scope: Scope, target: str | None, output: str | None) -> None:
    """Check the install and each group. Exits with 1 on a fault."""
    findings = await examine(scope.kube, scope.namespace, deployment_name(target) if target else None)
    if output:
        show_json({"findings": msgspec.to_builtins(findings)})
    else:
        _show(findings)
    raise click.exceptions.Exit(int(any(finding.level == "fault" for finding in findings)))


def _show(findings: list[Finding]) -> None:
    for subject, about_it in itertools.groupby(findings, lambda finding: finding.subject):
        click.secho(printable(subject), bold=True)
        for finding in about_it:
            level = click.style(f"{finding.level:<7}", fg=_COLOURS[finding.level])
            named = "" if finding.level == "ok" else f"{finding.check}: "
            click.echo(f"  {level}  {named}{printable(finding.cause, 1000)}")
            if finding.cure:
                click.echo(f"{'':11}Cure: {printable(finding.cure, 1000)}")
    levels = [finding.level for finding in findings]
    click.echo(f"{count(levels.count('fault'), 'fault')}, {count(levels.count('warning'), 'warning')}.")
