"""Charge what clients wait for, beside tasks, to the groups that should give it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from dask_hpa import names, text
from dask_hpa.model.reading import Reading, Request
from dask_hpa.policy.demand.routes import Pool, pools_of, route_of
from dask_hpa.policy.demand.tasks import Demand
from dask_hpa.policy.observe.views import GroupView, PodView
from dask_hpa.policy.tuning import JOIN_TOGETHER


@dataclass(slots=True)
class PlacedRequest:
    request: Request
    view: GroupView | None
    refusal: str = ""  # The request is then no demand.


@dataclass(slots=True)
class ClientDemand:
    requests: list[PlacedRequest] = field(default_factory=list)
    waited_for: dict[GroupView, int] = field(default_factory=dict)  # Pods, for clients that wait for workers.


def place_clients(reading: Reading, views: Sequence[GroupView]) -> ClientDemand:
    waits = reading.waits
    if not waits.requests and not waits.workers:
        return ClientDemand()
    pools = pools_of(views, [])
    chain = route_of(Demand(()), pools).chain
    homes = {w.name: view for view in views for each in view.active for w in each.workers if w.kept}
    return ClientDemand(
        [_place(request, views, chain, homes) for request in waits.requests], _waited_for(reading, chain)
    )


def unjoined_processes(view: GroupView, each: PodView) -> int:
    """A pod's processes join one by one. One that is much later than the first is not counted on."""
    ages = [worker.age for worker in each.workers if worker.age is not None]
    if not ages or max(ages) > JOIN_TOGETHER:
        return 0
    return max(0, (view.shape.processes or 1) - len(each.workers))


def _waited_for(reading: Reading, chain: Sequence[Pool]) -> dict[GroupView, int]:
    if not (wanted := reading.waits.workers):
        return {}
    missing = wanted - sum(worker.status == "running" for worker in reading.workers)
    pods = {}
    for pool in chain:
        if not (view := pool.view):
            continue
        per_pod, joined = view.shape.processes or 1, view.counts.joined
        missing -= sum(unjoined_processes(view, each) for each in view.active)
        more = math.ceil(max(0, missing) / per_pod)
        asked = joined + more if more else min(joined, math.ceil(wanted / per_pod + view.stalled))
        if 0 < joined < view.usable:  # Those that are starting may be all that it waits for.
            asked = min(asked, view.group.replicas)
        pods[view] = min(asked, int(pool.limit))
        missing -= max(0, min(asked, int(pool.room)) - joined) * per_pod
    return pods


def _place(
    request: Request, views: Sequence[GroupView], chain: Sequence[Pool], homes: dict[str, GroupView]
) -> PlacedRequest:
    if request.group:
        found = _called(request.group, views)
        if len(found) != 1:
            listed = text.printable(", ".join(sorted(view.group.name for view in found or views)))
            problem = "stands for several groups" if found else "is no group of this scheduler"
            return PlacedRequest(
                request, None, f'"{text.printable(request.group, 80)}" {problem}; name one of {listed}'
            )
        view = found[0]
    else:
        begun = next((homes[name] for name in request.workers if name in homes), None)
        candidates = [pool.view for pool in chain if pool.view] or views
        able = [pool.view for pool in chain if pool.view and pool.room >= request.pods]
        if able and begun not in able:
            view = able[0]
        else:
            view = begun or max(candidates, key=lambda each: each.most_pods)
    if request.granted or request.pods <= view.most_pods:
        return PlacedRequest(request, view)
    return PlacedRequest(request, view, _too_many(view, request.pods))


def _too_many(view: GroupView, pods: int) -> str:
    group = view.group
    if group.hpa and pods > group.hpa.maximum:
        return (
            f"the maximum of {group.name} is {text.count(group.hpa.maximum, 'pod')}; ask for fewer, or raise "
            f"it with `dask-hpa attach {group.target} -n {group.namespace} --max {pods} --apply`"
        )
    return f"{group.name} has {text.count(group.replicas, 'pod')}, and can't grow"


def _called(name: str, views: Sequence[GroupView]) -> list[GroupView]:
    """By its own name, else by the operator's name for it, else by the last words of either."""

    def declared(view: GroupView) -> str:
        return view.group.labels.get(names.WORKER_GROUP_LABEL, view.group.name)

    return (
        [view for view in views if name in (view.group.name, view.group.target)]
        or [view for view in views if name == declared(view)]
        or [view for view in views if declared(view).endswith(f"-{name}")]
    )
