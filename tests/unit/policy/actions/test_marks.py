import pytest
from msgspec.structs import replace

from dask_hpa.model.status import Tier
from dask_hpa.policy.actions.marks import Mark, Marks, costs_to_write, track_marks
from dask_hpa.policy.explain.changes import Sizes
from dask_hpa.policy.observe.views import GroupView, PodView
from tests.unit.world import group, pod


@pytest.mark.parametrize(("size_before", "writes"), [(2, 2), (3, 2), (1, 0)])
def test_a_pods_count_of_writes_starts_afresh_only_when_its_group_has_grown(size_before, writes):
    cpu = group(pods=2)
    marked = replace(cpu.pods[0], cost=-300)
    past = {Sizes: Sizes(size_before), Marks: Marks({marked.uid: Mark(-300, 5.0, 2)})}
    view = GroupView(cpu, past, cpu.shape, True, [PodView(marked, [])])
    assert track_marks(view, 9.0).pods == {marked.uid: Mark(-300, 5.0, writes)}


def costs(pods, size, due):
    """Each pod is its tier and the cost that it got long ago."""
    cpu = group(pods=[pod(f"p{n}", cost=int(cost), our_cost=int(cost)) for n, (_, cost) in enumerate(pods)])
    active = [PodView(each, [], tier=tier) for each, (tier, _) in zip(cpu.pods, pods, strict=True)]
    view = GroupView(cpu, {}, cpu.shape, True, active)
    return sorted(costs_to_write(view, track_marks(view, 100.0), size, due, 100.0))


EMPTY, BUSY, HELD = Tier.EMPTY, Tier.BUSY, Tier.HELD
SWAPPED = [(BUSY, EMPTY), (EMPTY, BUSY)]


@pytest.mark.parametrize(
    ("pods", "size", "due", "written"),
    [
        (SWAPPED, 1, True, ["uid-p0", "uid-p1"]),
        (SWAPPED, 1, False, []),
        (SWAPPED, 2, True, []),
        ([(EMPTY, Tier.ABSENT), *SWAPPED], 2, True, []),
        ([(BUSY, EMPTY), (BUSY, BUSY)], 1, True, []),
        ([(HELD, EMPTY), (EMPTY, BUSY)], 1, False, ["uid-p0"]),
    ],
    ids=["due", "not yet due", "no victim", "among survivors", "no better victim", "a held victim"],
)
def test_a_stale_cost_is_written_again_only_if_it_picks_the_wrong_pod(pods, size, due, written):
    assert costs(pods, size, due) == written
