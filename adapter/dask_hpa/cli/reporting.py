"""What the commands that show groups share: fetching within the user's rights, and the JSON form."""

import contextlib
import json

import click
import msgspec

from dask_hpa.kube.client import Json, Kube, KubeError
from dask_hpa.model.status import Report, Status
from dask_hpa.report.answer import answer
from dask_hpa.report.fetch import fetch_report
from dask_hpa.text import printable
from dask_hpa.workload import values


def read_since(context: click.Context, option: click.Parameter, typed: str | None) -> float:
    """The seconds of a `--since`, or 0 without one."""
    if typed is None:
        return 0
    with contextlib.suppress(ValueError):
        if 1 <= (seconds := values.seconds(typed.strip().removesuffix(" ago"))) < 10**9:
            return seconds
    raise click.BadParameter("write how far to look back, such as 90s, 30m, 6h or 2d")


async def fetch_visible(
    kube: Kube,
    namespace: str | None,
    everywhere: bool,
    name: str | None = None,
    *,
    pods: bool = False,
    **past: float,
) -> tuple[Report, str | None]:
    """The report and the namespace that it covers, which is None for all of them."""
    namespace = namespace or kube.namespace
    if everywhere:
        try:
            return await fetch_report(kube, None, name, pods=pods, **past), None
        except KubeError as error:
            if error.code != 403:
                raise
        click.echo(f"You may not read every namespace; trying {printable(namespace)} alone.", err=True)
    return await fetch_report(kube, namespace, name, pods=pods, **past), namespace


def described(group: Status, now: float) -> Json:
    found = answer(group, now)
    fields: Json = msgspec.to_builtins(group)
    if not group.is_current(now):  # Unknown is never zero.
        fields |= {"wanted": None, "served": None}
    if not group.is_judged(now):
        fields["counts"] |= {"joined": None, "busy": None}
    return {"answer": found.sentence, "cause": found.cause, **fields}


def show_json(document: Json, one_line: bool = False) -> None:
    click.echo(json.dumps(document, indent=None if one_line else 2))  # It escapes all but printable ASCII.
