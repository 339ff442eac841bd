"""`dask-hpa warm`: pods now, for a while."""

import click

from dask_hpa import names, text
from dask_hpa.attach.options import seconds_within
from dask_hpa.cli.lookup import find_groups, only_group
from dask_hpa.cli.reporting import show
from dask_hpa.cli.scope import Scope, in_scope
from dask_hpa.kube.client import Kube, KubeError, path
from dask_hpa.model.cluster import WarmUp
from dask_hpa.model.status import Status
from dask_hpa.reasons import Cause, Role
from dask_hpa.report.layout import wrap
from dask_hpa.workload import values
from dask_hpa.workload.timetable import LONGEST_WARM_UP, write_warm_up

# These pass by themselves, and the pods then come.
_PASSING = (Cause.SCHEDULER_STARTING, Cause.STALE_SCHEDULER, Cause.WATCH_BEHIND, Cause.NO_SCHEDULER)


_DURATION = seconds_within(
    1, LONGEST_WARM_UP, f"write from 1s to 7d; for longer, raise --min or set {names.SCHEDULE}"
)


@click.command("warm")
@click.argument("target", metavar="GROUP")
@click.option("--pods", type=click.IntRange(1, values.MAX_COUNT), help="The least number of pods to have.")
@click.option("--for", "seconds", metavar="DURATION", type=_DURATION, help="From now, such as 30m.")
@click.option("--cancel", is_flag=True, help="End an earlier warm-up.")
@in_scope
async def command(scope: Scope, target: str, pods: int | None, seconds: float | None, cancel: bool) -> None:
    """Start pods now, and keep them for a while.

    The warm-up ends by itself, and a new one replaces it. Work may still add pods beyond it.
    """
    if (pods is None, seconds is None) != (cancel, cancel):
        raise click.UsageError("give both --pods and --for, as in --pods 8 --for 30m, or only --cancel")
    report = await find_groups(scope, target)
    group = only_group(report, target)
    if group.sized_by:
        raise click.ClickException(f"{group.name}: {group.sized_by} sets its size; scale it there")
    if pods is None or seconds is None:
        await _annotate(scope.kube, group, None)
        show(wrap(f"{group.name} is no longer kept warm."))
        return
    _check(group, pods)
    until = report.now + seconds  # By the adapter's clock.
    await _annotate(scope.kube, group, write_warm_up(WarmUp(pods, until)))
    least = text.count(pods, "pod")
    show(wrap(f"{group.name} is asked to have at least {least} for {text.duration(seconds)}."))
    if held := [r.message for r in group.reasons if r.cause in _PASSING or r.cause.role is Role.SHORTFALL]:
        show(wrap(f"They may be late: {held[0]}."))
    show(wrap(f"Follow it with `dask-hpa explain {group.name} -n {group.namespace}`."))


def _check(group: Status, pods: int) -> None:
    for reason in group.reasons:
        if reason.cause.role is Role.STANDSTILL and reason.cause not in _PASSING:
            raise click.ClickException(f"{group.name} can't grow: {text.printable(reason.message, 600)}")
    if group.maximum is not None and pods > group.maximum:
        raise click.ClickException(
            f"the maximum of {group.name} is {text.count(group.maximum, 'pod')}; ask for fewer, "
            f"or raise it with `dask-hpa attach` and --max {pods}"
        )


async def _annotate(kube: Kube, group: Status, value: str | None) -> None:
    patch = {"metadata": {"uid": group.uid, "annotations": {names.WARM: value}}}
    try:
        await kube.call("PATCH", path("apps/v1", "deployments", group.namespace, group.name), patch)
    except KubeError as error:
        if error.code != 403:
            raise
        raise click.ClickException(
            f"you may not patch deployment/{group.name} in {group.namespace}; ask for the `edit` role there, "
            "or use dask_hpa.request from Python, which needs no Kubernetes rights"
        ) from None
