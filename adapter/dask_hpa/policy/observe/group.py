"""Join what Kubernetes says of a group with what its scheduler says."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from dask_hpa.model.cluster import Group
from dask_hpa.model.reading import Reading, Worker
from dask_hpa.model.status import Losses
from dask_hpa.policy.inputs import Memory, Rules
from dask_hpa.policy.observe.drain_health import judge_drain, reasons_of_drain
from dask_hpa.policy.observe.losses import count_losses, reasons_of_losses
from dask_hpa.policy.observe.pods import judge_pods
from dask_hpa.policy.observe.presence import track_presence
from dask_hpa.policy.observe.shape import settle_shape
from dask_hpa.policy.observe.shortage import judge_shortage
from dask_hpa.policy.observe.startup import Startups, measure_startups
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

    newcomers, presence = track_presence(view, unbroken_since, now)
    startups = measure_startups(view.recall(Startups), newcomers, unbroken_since, now)
    view.startup = startups.usual
    view.shape, shapes = settle_shape(view)
    departures, tally = count_losses(view, reading, now)
    health = judge_drain(view, departures, unbroken_since, now)
    view.has_drain = group.has_drain and health.failure is None
    judge_pods(view, unmapped, reading.kinds, startups.patience(rules), now)
    shortage = judge_shortage(view, now)

    for state in (presence, startups, shapes, tally, health, shortage):
        view.remember(state)
    reasons = *reasons_of_drain(view, health), *reasons_of_losses(tally, now)
    return Observation(view, reasons, tally.losses)
