"""Join what Kubernetes says of a group with what its scheduler says."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from dask_hpa.model.cluster import Group
from dask_hpa.model.reading import Reading, Worker
from dask_hpa.model.status import Losses
from dask_hpa.policy.inputs import Memory, Rules
from dask_hpa.policy.observe.drain_health import judge_drain
from dask_hpa.policy.observe.losses import count_losses, reasons_of_losses
from dask_hpa.policy.observe.pods import judge_pods
from dask_hpa.policy.observe.shape import settle_shape
from dask_hpa.policy.observe.shortage import judge_shortage
from dask_hpa.policy.observe.startup import follow_starts
from dask_hpa.policy.observe.views import GroupView, PodView
from dask_hpa.reasons import Reason


class Observation(NamedTuple):
    view: GroupView
    reasons: tuple[Reason, ...]
    losses: Losses | None


def observe(
    group: Group,
    past: Memory,
    reading: Reading,
    matched: Mapping[str, Sequence[Worker]],
    unmapped: Sequence[Worker],
    unbroken_since: float | None,
    rules: Rules,
    now: float,
) -> Observation:
    view = GroupView(group, past, group.shape, group.has_drain, reading.shrinks is not None)
    aside = reading.shrinks.pods if reading.shrinks else {}
    for pod in group.pods:
        each = PodView(pod, matched.get(pod.uid, ()), aside=aside.get(pod.uid, ""))
        (view.draining if pod.terminating else view.active).append(each)

    patience = follow_starts(view, unbroken_since, rules, now)
    settle_shape(view)
    departures, tally = count_losses(view, reading, now)
    view.remember(tally)
    reasons = *judge_drain(view, departures, unbroken_since, now), *reasons_of_losses(tally, now)
    judge_pods(view, unmapped, reading.kinds, patience, now)
    judge_shortage(view, now)
    return Observation(view, reasons, tally.losses)
