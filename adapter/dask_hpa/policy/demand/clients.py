"""Charge what clients wait for, beside tasks, to the groups that should give it."""

import math
from collections.abc import Sequence

from dask_hpa import names, text
from dask_hpa.model.reading import Reading, Request
from dask_hpa.policy.demand.load import Loads
from dask_hpa.policy.demand.routes import Pool, pools_of, route_of
from dask_hpa.policy.demand.tasks import Demand
from dask_hpa.policy.observe.views import GroupView, PodView
from dask_hpa.policy.tuning import JOIN_TOGETHER


def charge_clients(reading: Reading, loads: Loads) -> None:
    for request in reading.waits.requests:
        view, refusal = place_request(request, list(loads))
        if view and not refusal:  # Requests to one group share its pods.
            loads[view].requested = max(loads[view].requested, request.pods)
    if not (wanted := reading.waits.workers):
        return
    missing = wanted - sum(worker.status == "running" for worker in reading.workers)
    for view, pool in _plain_groups(list(loads)).items():
        per_pod, joined = view.shape.processes or 1, view.counts.joined
        missing -= sum(unjoined_processes(view, each) for each in view.active)
        more = math.ceil(max(0, missing) / per_pod)
        asked = joined + more if more else min(joined, math.ceil(wanted / per_pod + view.stalled))
        if 0 < joined < view.usable:  # Those that are starting may be all that it waits for.
            asked = min(asked, view.group.replicas)
        loads[view].waited_for = min(asked, int(pool.limit))
        missing -= max(0, min(asked, int(pool.room)) - joined) * per_pod


def unjoined_processes(view: GroupView, each: PodView) -> int:
    """A pod's processes join one by one. One that is much later than the first is not counted on."""
    ages = [worker.age for worker in each.workers if worker.age is not None]
    if not ages or max(ages) > JOIN_TOGETHER:
        return 0
    return max(0, (view.shape.processes or 1) - len(each.workers))


def _plain_groups(views: Sequence[GroupView]) -> dict[GroupView, Pool]:
    """In the order in which tasks that need nothing would fill them."""
    return {pool.view: pool for pool in route_of(Demand(()), pools_of(views, [])).chain if pool.view}


def place_request(request: Request, views: Sequence[GroupView]) -> tuple[GroupView | None, str]:
    """Its group, and why it is refused."""
    if request.group:
        found = _called(request.group, views)
        if len(found) != 1:
            listed = text.printable(", ".join(sorted(view.group.name for view in found or views)))
            problem = "stands for several groups" if found else "is no group of this scheduler"
            return (None, f'"{text.printable(request.group, 80)}" {problem}; name one of {listed}')
        view = found[0]
    else:
        plain, kept = _plain_groups(views), set(request.workers)
        begun = next((view for view in views if any(worker.name in kept for worker in view.workers)), None)
        able = [view for view, pool in plain.items() if pool.room >= request.pods]
        if able and begun not in able:
            view = able[0]
        else:
            view = begun or max(plain or views, key=lambda each: each.most_pods)
    group, pods = view.group, request.pods
    if request.granted or pods <= view.most_pods:
        return view, ""
    if view.hpa and pods > view.hpa.maximum:
        cure = f"raise it with `dask-hpa attach {group.target} -n {group.namespace} --max {pods} --apply`"
        most = text.count(view.hpa.maximum, "pod")
        return (view, f"the maximum of {group.name} is {most}; ask for fewer, or {cure}")
    return (view, f"{group.name} has {text.count(group.replicas, 'pod')}, and can't grow")


def _called(name: str, views: Sequence[GroupView]) -> list[GroupView]:
    """By its own name, else by the operator's name for it, else by the last words of either."""
    declared = {view: view.group.labels.get(names.WORKER_GROUP_LABEL, view.group.name) for view in views}
    return (
        [view for view in views if name in (view.group.name, view.group.target)]
        or [view for view in views if name == declared[view]]
        or [view for view in views if declared[view].endswith(f"-{name}")]
    )
