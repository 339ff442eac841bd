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


@dataclass(slots=True, eq=False)
class Route:
    demand: Demand
    slots: dict[Pool, int]  # For each pool that fits, a pod's slots.
    chain: list[Pool]  # In the order of filling.
    home: Pool | None  # Shows what the chain can't take.

    @property
    def view(self) -> GroupView | None:
        return self.home.view if self.home else None

    @property
    def settings(self) -> Settings:
        return self.view.group.settings if self.view else Settings()

    @property
    def seated(self) -> int:
        return self.demand.seated.total()

    @property
    def needed(self) -> float:
        """The slots that its other tasks could use, if pods came at once. No rounding makes it none."""
        slots = sum(block.slots(self.settings.target_duration) for block in self.demand.blocks)
        return slots and max(slots, 0.01)


def pools_of(views: Sequence[GroupView], unmapped: Sequence[Worker]) -> list[Pool]:
    shapes = Counter(
        (shape_of(worker.resources), worker.threads)
        for worker in unmapped
        if worker.status == "running" and worker.silent < SILENT_WORKER
    )
    strays = [
        Pool(None, PodShape(1, threads, None, dict(resources)), False, number, number, number)
        for (resources, threads), number in sorted(shapes.items())[:MOST_UNMAPPED_SHAPES]
    ]
    ordered = sorted(views, key=lambda view: (view.preference, view.group.name))
    return strays + [_group_pool(view) for view in ordered]


def whole_pods(pods: float, pool: Pool) -> int:
    return min(MOST_PODS, math.ceil(pods - 1e-7)) if pods - pool.stalled > 1e-7 else 0


def _group_pool(view: GroupView) -> Pool:
    hpa, usable = view.group.hpa, 0 if view.needs_probe else view.usable
    joined = 0 if view.needs_probe else view.counts.joined - view.stalled
    if not (hpa and view.scalable):
        return Pool(view, view.shape, False, usable, usable, joined, view.stalled)
    room = min(usable, hpa.maximum) if view.blocked else hpa.maximum
    return Pool(view, view.shape, True, hpa.maximum, room, joined, view.stalled)


def route_of(demand: Demand, pools: Sequence[Pool]) -> Route:
    slots = {pool: number for pool in pools if (number := slots_per_pod(pool.shape, demand.shape))}
    fixed = [pool for pool in slots if not pool.scalable]
    scalable = [pool for pool in slots if pool.scalable]
    # Only a group can keep plain tasks off GPUs. A stray worker counts for its slots, and no more.
    if not demand.shape and any(pool.view and pool.room and not pool.shape.accelerated for pool in fixed):
        scalable = [pool for pool in scalable if not pool.shape.accelerated or _chosen(pool)]
    if not scalable:
        return Route(demand, slots, fixed, next((pool for pool in fixed if pool.view), None))
    home = scalable[0]
    spill = [pool for pool in scalable[1:] if _chosen(pool) or not _scarcer(pool.shape, home.shape)]
    return Route(demand, slots, [*fixed, home, *spill], home)


def _chosen(pool: Pool) -> bool:
    return pool.view is not None and pool.view.group.settings.priority is not None


def _scarcer(pod: PodShape, than: PodShape) -> bool:
    return pod.accelerated > than.accelerated or bool(pod.resources.keys() - than.resources.keys())


def fill(
    routes: Sequence[Route], amounts: Sequence[float], pools: Sequence[Pool], joined_only: bool = False
) -> tuple[dict[Pool, float], list[dict[Pool, float]]]:
    """Pods charged to each pool, and each route's slots by pool."""
    charged = {pool: pool.stalled for pool in pools}
    parts: list[dict[Pool, float]] = [{} for _ in routes]

    def charge(pool: Pool, slots: float, route: Route, part: dict[Pool, float]) -> None:
        charged[pool] += slots / route.slots[pool]
        part[pool] = part.get(pool, 0.0) + slots

    for route, part in zip(routes, parts, strict=True):
        unmapped = float(route.demand.seated[""])
        for pool, per_pod in route.slots.items():
            if pool.view:
                charge(pool, route.demand.seated[pool.view.group.uid], route, part)
            else:
                taken = min(unmapped, max(0.0, pool.room - charged[pool]) * per_pod)
                charge(pool, taken, route, part)
                unmapped -= taken

    for route, left, part in zip(routes, amounts, parts, strict=True):
        awaited = 0.0  # Asked of blocked pods: they stay requested, and the work moves on.
        for pool in route.chain:
            asked = min(left, max(0.0, pool.limit - charged[pool]) * route.slots[pool])
            room = pool.joined + pool.stalled if joined_only else pool.room
            given = min(left, max(0.0, room - charged[pool]) * route.slots[pool])
            charge(pool, asked, route, part)
            left -= given
            awaited += asked - given
        if route.home and left > awaited:
            charge(route.home, left - awaited, route, part)
    return charged, parts
