"""`dask-hpa history`: what happened to a group's size, and why."""

from collections.abc import Iterator
from datetime import datetime

import click
import msgspec

from dask_hpa import text
from dask_hpa.cli.lookup import find_groups
from dask_hpa.cli.reporting import read_since, show, show_json
from dask_hpa.cli.scope import Scope, all_namespaces_option, in_scope, output_option
from dask_hpa.kube.client import Json
from dask_hpa.model.status import Status
from dask_hpa.report.history import Entry, entries
from dask_hpa.report.layout import WIDTH, wrap


@click.command("history")
@click.argument("target", metavar="GROUP")
@click.option(
    "--since",
    metavar="DURATION",
    default="24h",
    callback=read_since,
    show_default=True,
    help="How far to look back.",
)
@all_namespaces_option
@output_option
@in_scope
async def command(scope: Scope, target: str, since: float, output: str | None) -> None:
    """List a group's changes of size, with their causes.

    It also shows what leaving workers lost, and the times when the group could not get the pods that it
    wanted. GROUP is a group's name, its short name, or a cluster's name for all its groups.
    """
    report = await find_groups(scope, target, pods=True, history=since, former=True)
    if output:
        show_json({"now": report.now, "items": [described(g, report.now, since) for g in report.items]})
        return
    for number, group in enumerate(report.items):
        show([*([""] if number else ()), *listing(group, report.now, since)])


def described(group: Status, now: float, since: float) -> Json:
    return {
        "namespace": group.namespace,
        "name": group.name,
        "entries": msgspec.to_builtins(entries(group.history, now, now - since)),
        "steps": [
            {"at": step.at, "requested": step.size, "wanted": step.wanted, "joined": step.joined}
            for step in group.history
        ],
    }


def listing(group: Status, now: float, since: float) -> Iterator[str]:
    name = text.printable(group.name)
    if not group.history:
        yield f"{name} has no history yet."
        return
    first, found = group.history[0], entries(group.history, now, now - since)
    span, zone = text.duration(min(since, max(0.0, now - first.at))), datetime.now().astimezone().tzname()
    began = ", since its history began" if first.at > now - since else ""
    heading = f"{name} in the last {span}{began}. Times are in {zone}."
    yield from (click.style(line, bold=True) for line in wrap(heading))

    opening = Entry(max(first.at, now - since), "size", f"It had {text.count(first.size, 'pod')}.")
    for each in sorted(found if first.folded else [opening, *found], key=lambda each: each.at):
        stamp = f"{datetime.fromtimestamp(each.at):%b %d %H:%M:%S}  "
        for number, line in enumerate(wrap(each.sentence, WIDTH - len(stamp))):
            margin = " " * len(stamp) if number else stamp
            yield margin + (click.style(line, fg="red") if each.kind == "loss" else line)
    if not any(each.kind == "size" for each in found):
        yield "Its size has not changed."
