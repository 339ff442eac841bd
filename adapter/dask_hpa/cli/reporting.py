"""What the commands that show groups share: `--since`, the JSON form, and printing."""

import contextlib
import json
import os
from collections.abc import Iterable

import click
import msgspec

from dask_hpa.kube.client import Json
from dask_hpa.model.status import Status
from dask_hpa.report.answer import answer
from dask_hpa.workload import values


def read_since(context: click.Context, option: click.Parameter, typed: str | None) -> float:
    """The seconds of a `--since`, or 0 without one."""
    if typed is None:
        return 0
    with contextlib.suppress(ValueError):
        if 1 <= (seconds := values.seconds(typed.strip().removesuffix(" ago"))) < 10**9:
            return seconds
    raise click.BadParameter("write how far to look back, such as 90s, 30m, 6h or 2d")


def described(group: Status, now: float) -> Json:
    found = answer(group, now)
    fields: Json = msgspec.to_builtins(group)
    if not group.is_current(now):  # Unknown is never zero.
        fields |= {"wanted": None, "served": None}
    if not group.is_judged(now):
        fields["counts"] |= {"joined": None, "busy": None}
    return {"answer": found.sentence, "cause": found.cause, **fields}


def show(lines: Iterable[str]) -> None:
    click.echo("\n".join(lines), color=False if os.environ.get("NO_COLOR") else None)


def show_json(document: Json, one_line: bool = False) -> None:
    click.echo(json.dumps(document, indent=None if one_line else 2))  # It escapes all but printable ASCII.
