"""Which groups should run each shape of task, and in what order they are filled."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from dask_hpa.model.cluster import PodShape, Settings
from dask_hpa.model.reading import Worker
from dask_hpa.policy.demand.tasks import Demand, shape_of, slots_per_pod
from dask_hpa.policy.observe.views import GroupView
from dask_hpa.policy.tuning import MOST_UNMAPPED_SHAPES, SILENT_WORKER

MOST_PODS = 100_000  # Whatever a tenant's scheduler says, the number stays one that Kubernetes can take.


@dataclass(slots=True, eq=False)
class Pool:
    """Capacity, in pods: a group, or unmapped workers of one shape."""

    view: GroupView | None
    shape: PodShape
    scalable: bool
    limit: float  # What may be asked of it.
    room: float  # What it can really give.
    joined: float  # Those that take tasks now.
    stalled: float = 0.0  # Those that count towards the size, and take none.

    def whole(self, pods: float) -> int:
        return min(MOST_PODS, math.ceil(pods - 1e-7)) if pods - self.stalled > 1e-7 else 0


@dataclass(slots=True, eq=False)
class Route:
    demand: Demand
    slots: dict[Pool, int]  # For each pool that fits, a pod's slots.
    chain: list[Pool]  # In the order of filling.
    home: Pool | None  # Shows what the chain can't take.
    view: GroupView | None  # The home's group.
    settings: Settings
    seated: int
    needed: float  # The slots that the tasks which are not seated could use, if pods came at once.


def pools_of(views: Sequence[GroupView], unmapped: Sequence[Worker]) -> list[Pool]:
    working = (worker for worker in unmapped if worker.status == "running" and worker.silent < SILENT_WORKER)
    shapes = Counter((shape_of(worker.resources), worker.threads) for worker in working)
    pools = [
        Pool(None, PodShape(1, threads, None, dict(resources)), False, number, number, number)
        for (resources, threads), number in sorted(shapes.items())[:MOST_UNMAPPED_SHAPES]
    ]
    for view in sorted(views, key=lambda view: (view.preference, view.group.name)):
        usable, joined = (0, 0.0) if view.needs_probe else (view.usable, view.counts.joined - view.stalled)
        limit = view.most_pods if (scalable := view.scalable) else usable
        room = min(usable, limit) if view.blocked else limit
        pools.append(Pool(view, view.shape, scalable, limit, room, joined, view.stalled))
    return pools


def route_of(demand: Demand, pools: Sequence[Pool]) -> Route:
    slots = {pool: number for pool in pools if (number := slots_per_pod(pool.shape, demand.shape))}
    fixed = [pool for pool in slots if not pool.scalable]
    scalable = [pool for pool in slots if pool.scalable]
    # Only a group can keep plain tasks off GPUs. A stray worker counts for its slots, and no more.
    if not demand.shape and any(pool.view and pool.room and not pool.shape.accelerated for pool in fixed):
        scalable = [pool for pool in scalable if not pool.shape.accelerated or _chosen(pool)]
    home = next((pool for pool in (*scalable, *fixed) if pool.view), None)
    chain = fixed + [
        pool for pool in scalable if _chosen(pool) or not _scarcer(pool.shape, scalable[0].shape)
    ]
    view = home.view if home else None
    settings = view.group.settings if view else Settings()
    needed = sum(block.slots(settings.target_duration) for block in demand.blocks)
    needed = needed and max(needed, 0.01)  # No rounding may make it none.
    return Route(demand, slots, chain, home, view, settings, demand.seated.total(), needed)


def _chosen(pool: Pool) -> bool:
    return pool.view is not None and pool.view.group.settings.priority is not None


def _scarcer(pod: PodShape, than: PodShape) -> bool:
    return pod.accelerated > than.accelerated or bool(pod.resources.keys() - than.resources.keys())


def fill(
    routes: Sequence[Route], amounts: Sequence[float], pools: Sequence[Pool], joined_only: bool = False
) -> tuple[dict[Pool, float], dict[tuple[Route, Pool], float]]:
    """The pods that are charged to each pool, and each route's slots in it."""
    charged, parts = {pool: pool.stalled for pool in pools}, dict[tuple[Route, Pool], float]()

    def charge(pool: Pool, slots: float, route: Route) -> None:
        charged[pool] += slots / route.slots[pool]
        parts[route, pool] = parts.get((route, pool), 0.0) + slots

    def fitting(slots: float, pool: Pool, pods: float, route: Route) -> float:
        return min(slots, max(0.0, pods - charged[pool]) * route.slots[pool])

    for route in routes:
        unmapped = float(route.demand.seated[""])
        for pool in route.slots:
            if pool.view:
                charge(pool, route.demand.seated[pool.view.group.uid], route)
            else:
                charge(pool, taken := fitting(unmapped, pool, pool.room, route), route)
                unmapped -= taken

    for route, left in zip(routes, amounts, strict=True):
        awaited = 0.0  # Asked of blocked pods: they stay requested, and the work moves on.
        for pool in route.chain:
            asked = fitting(left, pool, pool.limit, route)
            given = fitting(left, pool, pool.joined + pool.stalled if joined_only else pool.room, route)
            charge(pool, asked, route)
            left -= given
            awaited += asked - given
        if route.home and left > awaited:
            charge(route.home, left - awaited, route)
    return charged, parts
