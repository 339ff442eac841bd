"""`dask-hpa explain`: why a group has its size."""

import click

from dask_hpa.cli.lookup import find_groups, only_group
from dask_hpa.cli.reporting import described, show, show_json
from dask_hpa.cli.scope import Scope, all_namespaces_option, in_scope, output_option
from dask_hpa.model.status import Status
from dask_hpa.report.answer import answer
from dask_hpa.report.evidence import evidence
from dask_hpa.report.layout import WIDTH, section_lines


@click.command("explain")
@click.argument("target", metavar="GROUP")
@all_namespaces_option
@output_option
@in_scope
async def command(scope: Scope, target: str, output: str | None) -> None:
    """Say why a group has its size.

    GROUP is a name from `dask-hpa status`, a short name such as "gpu", or a cluster's name for
    all its groups.
    """
    report = await find_groups(scope, target, pods=True)
    if output:
        show_json({**described(only_group(report, target), report.now), "now": report.now})
        return
    for number, group in enumerate(report.items):
        show([*(("", "-" * WIDTH, "") if number else ()), *explanation(group, report.now)])


def explanation(group: Status, now: float) -> list[str]:
    """The answer, then the evidence for it."""

    def style(title: str, alarming: bool) -> str:
        return click.style(title, bold=True, fg="red" if alarming else None)

    return [click.style(answer(group, now).sentence, bold=True), *section_lines(evidence(group, now), style)]
