"""`dask-hpa status`: a row for each group."""

import asyncio
import contextlib
import sys
import time

import click

from dask_hpa.cli.reporting import described, show, show_json
from dask_hpa.cli.scope import Scope, all_namespaces_option, in_scope, output_option
from dask_hpa.kube.client import KubeError
from dask_hpa.model.status import Report, Status
from dask_hpa.report.answer import answer
from dask_hpa.report.fetch import fetch_report
from dask_hpa.report.layout import table, wrap

WATCH_INTERVAL = 2.0
HEADER = ("GROUP", "WANTED", "REQUESTED", "READY", "JOINED", "BUSY", "DRAINING", "AGE", "HELD BY")
LEGEND = (
    "WANTED is how many pods the work needs, and REQUESTED is how many Kubernetes has been asked for. "
    "Of those, READY ones have started, JOINED ones have a worker on the scheduler, and BUSY ones run a "
    "task. DRAINING pods hand over their work before they leave. AGE is the time since the group was "
    "created, and HELD BY names the reason for the size. A question mark is a number that is unknown."
)
AGE = HEADER.index("AGE")
_UNITS = ("d", 86400), ("h", 3600), ("m", 60)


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


def overview(report: Report, with_namespaces: bool) -> list[str]:
    rows = [_row(group, report.now, with_namespaces) for group in report.items]
    header, *lines = table([HEADER, *rows], "<>>>>>>><", gap=1 if with_namespaces else 2)
    faults = [
        click.style(line, fg="red")
        for group, row in zip(report.items, rows, strict=True)
        if (named := _faults(group))
        for line in wrap(f"Faults of {row[0]}: {named}")
    ]
    footer = ["", *faults, "`dask-hpa explain GROUP` gives the details."] if faults else []
    return [click.style(header, bold=True), *lines, *footer]


def gist(report: Report) -> object:
    """What a watcher would call a change. The age is none."""
    rows = ((_row(group, report.now, True), _faults(group)) for group in report.items)
    return [(row[:AGE], row[AGE + 1 :], faults) for row, faults in rows]


def _row(group: Status, now: float, with_namespace: bool) -> list[str]:
    counts, cause = group.counts, answer(group, now).cause
    wanted = group.wanted if group.is_current(now) else "?"
    joined, busy = (counts.joined, counts.busy) if group.is_judged(now) else ("?", "?")
    return [
        f"{group.namespace}/{group.name}" if with_namespace else group.name,
        *map(str, (wanted, counts.requested, counts.ready, joined, busy, counts.draining)),
        _age(max(0.0, now - group.created)) if group.created else "?",
        cause.value if cause else "-",
    ]


def _age(seconds: float) -> str:
    unit, length = next((each for each in _UNITS if seconds >= 2 * each[1]), ("s", 1))
    return f"{seconds // length:.0f}{unit}"


def _faults(group: Status) -> str:
    return ", ".join(dict.fromkeys(reason.cause.value for reason in group.reasons if reason.is_fault))
