"""Finds the groups that a user means by a name."""

import contextlib
import difflib
from collections.abc import Sequence
from typing import Any

import click
from msgspec.structs import replace

from dask_hpa import names
from dask_hpa.cli.scope import Scope
from dask_hpa.cli.targets import deployment_name
from dask_hpa.kube.client import KubeError
from dask_hpa.model.status import Report, Status
from dask_hpa.platforms import gateway, operator_workers
from dask_hpa.report.fetch import GROUP_NAME, NoSuchGroup
from dask_hpa.text import printable


async def find_groups(scope: Scope, target: str, **asked: Any) -> Report:
    """The group of that name, or else every group of that short name or cluster. There is at least one.

    With `former`, they may be detached or deleted ones. They are all of one namespace.
    Raises NoSuchGroup, another KubeError or a ClickException.
    """
    name = _full_name(target)
    try:
        report = await scope.fetch(name, **asked)
    except NoSuchGroup as absence:
        report = Report(0, ())
        with contextlib.suppress(KubeError):
            report = await scope.fetch(**asked)
        known = sorted({group.name for group in report.items})
        found = meant_by(name, (*report.items, *report.former), exactly="/" in target)
        report = replace(report, items=found, former=())
        if not report.items:
            alike = [other for other in known if name in other] or difflib.get_close_matches(name, known)
            hint = f". Did you mean {' or '.join(alike[:3])}?" if alike else ""
            raise NoSuchGroup(f"{absence}{hint}", absence.code) from None
    if len(places := sorted({group.namespace for group in report.items})) > 1:
        listed = printable(", ".join(places))
        raise click.ClickException(f"several namespaces have a group {name} ({listed}); choose one with -n")
    return report


def only_group(report: Report, target: str) -> Status:
    """For a command that acts on one group."""
    if len(report.items) > 1:
        listed = printable(", ".join(group.name for group in report.items))
        raise click.ClickException(f"{printable(target)} stands for several groups ({listed}); name one")
    return report.items[0]


def meant_by(name: str, groups: Sequence[Status], exactly: bool = False) -> tuple[Status, ...]:
    found = [group for group in groups if group.name == name]
    if not found and not exactly:
        found = (
            [group for group in groups if name in _other_names(group)]
            or [group for group in groups if group.name.endswith(f"-{name}")]
            or [group for group in groups if group.scheduler in (name, f"{name}-scheduler")]
        )
    return tuple(sorted(found, key=lambda group: group.name))


def _other_names(group: Status) -> set[str]:
    found = set()
    if cluster := group.labels.get(operator_workers.CLUSTER_LABEL):
        found.add(cluster)
        if whole := group.labels.get(names.WORKER_GROUP_LABEL):
            found |= {whole, whole.removeprefix(f"{cluster}-")}
    if cluster := group.labels.get(gateway.CLUSTER_LABEL) or group.name.partition(":")[2]:
        found |= {cluster, f"{group.namespace}.{cluster}"}  # Gateway's client shows the second.
    return found


def _full_name(target: str) -> str:
    try:
        return target if GROUP_NAME.fullmatch(target) else deployment_name(target)
    except click.UsageError:
        if "/" not in target:
            raise
        raise click.UsageError(
            f"{printable(target)} is not NAME or deployment/NAME; give a namespace with -n, "
            "and see `dask-hpa status` for the names"
        ) from None
