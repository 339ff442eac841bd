"""When a refused pod is asked for again, and which groups count as the quota's users."""

import pytest
from msgspec.structs import replace

from dask_hpa.model.reading import TaskKind
from dask_hpa.reasons import Cause
from tests.unit.world import GPU, World, causes, group, reading, with_hpa, workers

QUOTA = "exceeded quota: team, requested: pods=1, used: pods=2"
DEVICES = "exceeded quota: team, requested: requests.nvidia.com/gpu=1, used: requests.nvidia.com/gpu=1"
TASKS = [TaskKind(GPU, 9, 600.0)]


def refused(failure=QUOTA, **fields):
    return group("gpu", **{"low": 0, "replicas": 2, "resources": GPU, "create_failure": failure} | fields)


def size_set_once_room_is_freed(gpu):
    world = World()
    for pods, after in (1, 1), (0, 1), (0, 2):
        decision, _ = world.see([gpu, group(pods=pods, low=0)], reading(TASKS), after)
    return decision.resize and decision.resize.replicas


@pytest.mark.parametrize(
    ("gpu", "size"),
    [
        (refused(), 1),
        (refused(replicas=1), 0),
        (refused("a webhook denied it"), None),
        (refused(low=2), None),
        (with_hpa(refused(), may_shrink=False), None),
    ],
)
def test_a_size_is_lowered_to_ask_again_only_for_a_quota_and_where_the_hpa_allows(gpu, size):
    assert size_set_once_room_is_freed(gpu) == size


@pytest.mark.parametrize(
    ("failure", "other", "gives_way"),
    [
        (QUOTA, group(pods=2), True),
        (QUOTA, group(pods=0, low=0), False),
        (QUOTA, group(pods=2, paused=True), False),
        (DEVICES, group(pods=2), False),
        (DEVICES, replace(group(pods=2), shape=replace(group().shape, accelerated=True)), True),
    ],
)
def test_only_a_group_that_uses_the_quota_gives_way(failure, other, gives_way):
    _, decision = World().see([refused(failure), other], reading(TASKS, workers(other)))
    assert (Cause.GIVING_WAY in causes(decision)) is gives_way


def test_a_group_gives_way_no_further_than_its_pods_are_marked():
    cpu = group(pods=3, window=0)
    _, decision = World().see([refused(), cpu], reading(TASKS, workers(cpu, tasks=0, actors=1)))
    assert decision.resize is None
