"""`dask-hpa status`: a row for each group."""

import asyncio
import contextlib
import sys
import time

import click

from dask_hpa.cli.common import all_namespaces_option, output_option
from dask_hpa.cli.overview import LEGEND, gist, overview
from dask_hpa.cli.reporting import described, show, show_json
from dask_hpa.cli.scope import Scope, in_scope
from dask_hpa.kube.client import KubeError
from dask_hpa.model.status import Report
from dask_hpa.report.fetch import fetch_report
from dask_hpa.report.layout import wrap

WATCH_INTERVAL = 2.0


@click.command("status", epilog=LEGEND)
@all_namespaces_option
@click.option("-w", "--watch", is_flag=True, help="Keep showing changes until interrupted.")
@output_option
@in_scope
async def command(scope: Scope, watch: bool, output: str | None) -> None:
    """Show each group's pods, and what holds it back."""
    if not watch:
        _print(await scope.fetch(pods=bool(output)), scope, bool(output), watching=False)
        return
    with contextlib.suppress(asyncio.CancelledError):  # Ctrl-C is how a watch ends.
        await _watch(scope, bool(output))


async def _watch(scope: Scope, as_json: bool) -> None:
    """A terminal is redrawn; a pipe gets each change. An outage does not end the watch."""
    redraw = sys.stdout.isatty() and not as_json
    latest: Report | KubeError = await scope.fetch(pods=as_json)
    shown: object = None
    while True:
        state = str(latest) if isinstance(latest, KubeError) else gist(latest)
        if redraw:
            click.clear()
        if redraw or state != shown:
            if isinstance(latest, KubeError):
                click.echo("\n".join(wrap(f"Error: {latest}; trying again")), err=True)
            else:
                _print(latest, scope, as_json, watching=True)
        shown = state
        await asyncio.sleep(WATCH_INTERVAL)
        try:
            latest = await fetch_report(scope.kube, scope.namespace, pods=as_json)
        except KubeError as error:
            latest = error


def _print(report: Report, scope: Scope, as_json: bool, watching: bool) -> None:
    if as_json:
        show_json({"now": report.now, "items": [described(g, report.now) for g in report.items]}, watching)
    elif not report.items:
        scope.say_empty()
    else:
        lines = overview(report, with_namespaces=scope.everywhere)
        if sys.stdout.isatty():  # A script gets the table alone.
            lines += ["", *(click.style(line, dim=True) for line in wrap(LEGEND))]
        show([time.strftime("%H:%M:%S"), *lines, ""] if watching else lines)
