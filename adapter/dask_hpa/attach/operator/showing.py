"""Reads what the adapter says of a DaskCluster's groups, for a notebook."""

from dataclasses import replace

from dask_hpa.attach.operator.objects import deployment_of
from dask_hpa.attach.operator.waiting import polls
from dask_hpa.attach.options import Options
from dask_hpa.kube.client import Kube, KubeError
from dask_hpa.model.status import Status
from dask_hpa.platforms.operator_workers import scheduler_of_cluster
from dask_hpa.reasons import Cause
from dask_hpa.report.display import HISTORY_SHOWN, Scaling
from dask_hpa.report.fetch import fetch_report

_CATCHES_UP_WITHIN = 5.0


async def read_scaling(kube: Kube, namespace: str, cluster: str) -> Scaling:
    report = await fetch_report(kube, namespace, pods=True, history=HISTORY_SHOWN)
    groups = (group for group in report.items if group.scheduler == scheduler_of_cluster(cluster))
    return Scaling(cluster, tuple(sorted(groups, key=lambda group: group.name)), report.now)


async def scaling_after(kube: Kube, namespace: str, cluster: str, group: str, asked: Options) -> Scaling:
    """The adapter hears of a change a moment after it is made. The change stands even if this fails."""
    async for _ in polls(_CATCHES_UP_WITHIN):
        try:
            scaling = await read_scaling(kube, namespace, cluster)
        except KubeError as error:
            return Scaling(
                cluster, (), notes=(f"the limits are set, but the groups can't be shown: {error}",)
            )
        if any(_is_up_to_date(each, group, asked, scaling.now) for each in scaling.groups):
            return scaling
    note = "dask-hpa may not have seen all of this change yet; `dask_hpa.explain(cluster)` asks again"
    return replace(scaling, notes=(note,))


def _is_up_to_date(status: Status, group: str, asked: Options, now: float) -> bool:
    is_read = status.is_current(now) or status.has(Cause.NEEDS_PROBE)
    limited = (
        bool(status.hpa)
        and asked.minimum in (None, status.minimum)
        and asked.maximum in (None, status.maximum)
    )
    settled = limited and not status.has(Cause.CONFLICT)
    return status.name == deployment_of(group) and settled and is_read
