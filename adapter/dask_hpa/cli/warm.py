"""`dask-hpa warm`: pods now, for a while."""

import click

from dask_hpa import names, text
from dask_hpa.cli.common import cluster_options, namespace_option, with_cluster
from dask_hpa.cli.layout import show, wrap
from dask_hpa.cli.lookup import find_groups, only_group
from dask_hpa.kube.client import Kube, KubeError, path
from dask_hpa.model.cluster import WarmUp
from dask_hpa.model.status import Status
from dask_hpa.reasons import Cause, Role
from dask_hpa.workload import values
from dask_hpa.workload.timetable import write_warm_up

LONGEST = 7 * 86400
# These pass by themselves, and the pods then come.
_PASSING = (Cause.SCHEDULER_STARTING, Cause.STALE_SCHEDULER, Cause.WATCH_BEHIND, Cause.NO_SCHEDULER)


def _duration(context: click.Context, option: click.Parameter, typed: str | None) -> float | None:
    if typed is None:
        return None
    try:
        seconds = values.seconds(typed.strip())
    except ValueError as error:
        raise click.BadParameter(str(error)) from None
    if not 1 <= seconds <= LONGEST:
        raise click.BadParameter(f"write from 1s to 7d; for longer, raise --min or set {names.SCHEDULE}")
    return seconds


@click.command("warm")
@click.argument("target", metavar="GROUP")
@click.option("--pods", type=click.IntRange(1, values.MAX_COUNT), help="The least number of pods to have.")
@click.option("--for", "seconds", metavar="DURATION", callback=_duration, help="From now, such as 30m.")
@click.option("--cancel", is_flag=True, help="End an earlier warm-up.")
@namespace_option
@cluster_options
def command(
    target: str,
    pods: int | None,
    seconds: float | None,
    cancel: bool,
    namespace: str | None,
    kubeconfig: str | None,
    context: str | None,
) -> None:
    """Start pods now, and keep them for a while.

    The warm-up ends by itself, and a new one replaces it. Work may still add pods beyond it.
    """
    if (pods is None, seconds is None) != (cancel, cancel):
        raise click.UsageError("give both --pods and --for, as in --pods 8 --for 30m, or only --cancel")

    async def warm(kube: Kube) -> list[str]:
        report = await find_groups(kube, namespace, target)
        group = only_group(report, target)
        if group.sized_by:
            raise click.ClickException(f"{group.name}: {group.sized_by} sets its size; scale it there")
        if pods is None or seconds is None:
            await _annotate(kube, group, None)
            return [f"{group.name} is no longer kept warm."]
        _check(group, pods)
        until = report.now + seconds  # By the adapter's clock.
        await _annotate(kube, group, write_warm_up(WarmUp(pods, until)))
        held = [r.message for r in group.reasons if r.cause in _PASSING or r.cause.role is Role.SHORTFALL]
        return [
            f"{group.name} is asked to have at least {text.count(pods, 'pod')} for {text.duration(seconds)}.",
            *(f"They may be late: {message}." for message in held[:1]),
            f"Follow it with `dask-hpa explain {group.name} -n {group.namespace}`.",
        ]

    show(line for sentence in with_cluster(kubeconfig, context, warm) for line in wrap(sentence))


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
