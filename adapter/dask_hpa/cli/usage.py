"""`dask-hpa usage`: what each group's pods were used for, and what they cost."""

from collections.abc import Iterator, Sequence
from typing import Literal

import click
from msgspec.structs import replace

from dask_hpa import names, text
from dask_hpa.cli.lookup import find_groups
from dask_hpa.cli.reporting import read_since, show, show_json
from dask_hpa.cli.scope import Scope, all_namespaces_option, in_scope, output_option
from dask_hpa.kube.client import Json
from dask_hpa.model.status import Report, Status, Use
from dask_hpa.reasons import Cause
from dask_hpa.report.evidence import USES
from dask_hpa.report.layout import table, wrap

Span = Literal["day", "week", "recent"]
WEEK = 7 * 86400


@click.command("usage")
@click.argument("target", metavar="[GROUP]", required=False)
@click.option(
    "--since", metavar="DURATION", callback=read_since, help="Count only this last stretch, such as 2h."
)
@all_namespaces_option
@output_option
@in_scope
async def command(scope: Scope, target: str | None, since: float, output: str | None) -> None:
    """Show what pods were used for, and their cost.

    It gives the pod-hours of the last day and week that were busy, starting, kept warm, holding data and
    idle. GROUP is a group's name, its short name, or a cluster's name; without it, every group is shown,
    also those that were detached or deleted in that week.
    """
    if target is None:
        report = await scope.fetch(pods=True, since=since, former=True)
    else:
        report = await find_groups(scope, target, pods=True, since=since, former=True)
    report = replace(report, items=(*report.items, *report.former))
    if output:
        show_json({"now": report.now, "items": [described(group) for group in report.items]})
    elif report.items:
        show(summary(report, with_namespaces=scope.everywhere, since=since))
    else:
        scope.say_empty()


def described(group: Status) -> Json:
    assert group.used
    document: Json = {"namespace": group.namespace, "name": group.name, "price": group.price}
    document |= {"since": group.used.since, "detached": group.has(Cause.DETACHED)}
    for span in ("day", "week", "recent") if group.used.recent else ("day", "week"):
        hours, price = _hours(group, span), group.price
        document[span] = {
            "pod_hours": {use: round(amount, 5) for use, amount in hours.items()},
            "cost": None if price is None else {use: round(each * price, 5) for use, each in hours.items()},
        }
    if group.used.recent:
        document["recent"]["since"] = group.used.recent_since
    return document


def summary(report: Report, with_namespaces: bool, since: float = 0) -> list[str]:
    groups = [(_label(group, with_namespaces), group) for group in report.items]
    spans: dict[Span, str] = {"recent": text.duration(since)} if since else {"day": "day", "week": "week"}
    unknown = any(_hours(group, span)[Use.UNKNOWN] for group in report.items for span in spans)
    uses = [*(use for use in Use if unknown or use is not Use.UNKNOWN), "total"]
    priced = any(group.price is not None for group in report.items)
    header = ["GROUP", *(USES.get(use, use).upper() for use in uses), *(["COST"] if priced else [])]

    lines = []
    for span, length in spans.items():
        rows = [[name, *_cells([group], span, uses, priced)] for name, group in groups]
        if len(rows) > 1:
            rows.append(["(all)", *_cells(report.items, span, uses, priced)])
        heading, *body = table([header, *rows], "<" + ">" * (len(header) - 1))
        lines += [f"Pod-hours in the last {length}", click.style(heading, bold=True), *body, ""]
    lines += (line for note in _notes(groups, unknown, since, report.now) for line in wrap(note))
    return lines if lines[-1] else lines[:-1]


def _label(group: Status, with_namespace: bool) -> str:
    name = f"{group.namespace}/{group.name}" if with_namespace else group.name
    return f"{name} (gone)" if group.has(Cause.DETACHED) else name


def _hours(group: Status, span: str) -> dict[str, float]:
    seconds: dict[str, float] = getattr(group.used, span)
    return {use: amount / 3600 for use, amount in {**seconds, "total": sum(seconds.values())}.items()}


def _cells(groups: Sequence[Status], span: Span, uses: Sequence[str], priced: bool) -> list[str]:
    hours = [_hours(group, span) for group in groups]
    cells = [text.amount(sum(each[use] for each in hours)) for use in uses]
    costs = [each["total"] * g.price for each, g in zip(hours, groups, strict=True) if g.price is not None]
    return [*cells, text.amount(sum(costs)) if costs else "-"] if priced else cells


def _notes(groups: Sequence[tuple[str, Status]], unknown: bool, since: float, now: float) -> Iterator[str]:
    ages = {name: max(0.0, now - (g.used.recent_since or g.used.since)) for name, g in groups if g.used}
    if young := [name for name, age in ages.items() if age + 1 < (since or WEEK)]:
        which = young[0] if len(young) == 1 else text.count(len(young), "group")
        age = text.duration(max(ages[name] for name in young))
        yield f"The count for {which} began {'' if len(young) == 1 else 'at most '}{age} ago."
    if unknown:
        yield "UNKNOWN is time in which the scheduler could not say what a pod was doing."
    if unpriced := [name for name, group in groups if group.price is None and not group.has(Cause.DETACHED)]:
        which = unpriced[0] if len(unpriced) == 1 else "each group"
        yield f"To see the cost of {which}, annotate it with {names.PRICE}, the price of a pod for an hour."
