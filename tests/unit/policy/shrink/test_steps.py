"""Each step of a shrink that asks first, and what keeps the number from falling when one is missing."""

import pytest
from msgspec.structs import replace

from dask_hpa import names
from dask_hpa.model.advice import Leaver
from dask_hpa.model.decision import Actions
from dask_hpa.model.reading import ClientWaits, Shrinks, TaskKind
from dask_hpa.policy import Rules, Snapshot, plan
from dask_hpa.reasons import Cause
from tests.unit.world import World, causes, group, patched, pending, pod, reading, with_hpa, worker, workers

KIND = TaskKind({}, 0, 1.0)
LOCKED = {"uid-cpu": ("",)}


class Shrinking:
    """Two pods, of which `cpu-p0` has a task and `cpu-p1` is to go. The window is over."""

    def __init__(self, cpu=None, tasks=1):
        self.world, self.cpu, self.tasks, self.turn = World(), cpu or group(pods=2, window=10), tasks, 0
        self.see()
        self.world.hpa_reads = False
        self.decision = self.see(after=60)

    @property
    def advice(self):
        return self.world.history.advice

    @property
    def chosen(self):
        return [leaver.name for leaver in self.advice.aside] if self.advice else []

    def see(self, state="", locks=None, after=1, turns=1, aside=True, going=(1,), **fields):
        """`state` is the probe's word on the pods at the places `going`."""
        self.turn += turns
        crew = [
            worker(self.cpu, n, tasks=self.tasks * (n == 0), aside=bool(state) and aside and n in going)
            for n, each in enumerate(self.cpu.pods)
            if each.scheduled
        ]
        pods = {self.cpu.pods[n].uid: state for n in going} if state else {}
        shrinks = Shrinks(pods, locks or {}, **fields)
        seen = reading([KIND], crew, shrinks=shrinks, waits=ClientWaits(self.turn))
        self.decision = self.world.see(self.cpu, seen, after)
        return self.decision

    def mark(self, **fields):
        self.cpu = patched(self.cpu, self.see("empty", LOCKED, **fields))
        return self


def test_the_number_falls_only_once_the_pod_is_empty_marked_and_locked():
    shrink = Shrinking()
    assert (shrink.chosen, shrink.advice.locks, shrink.decision.served) == (["cpu-p1"], ("uid-cpu",), 2)
    emptying = shrink.see("emptying", LOCKED)
    assert (emptying.patches, emptying.served) == ((), 2) and Cause.EMPTYING in causes(emptying)
    assert shrink.mark().decision.served == 2 and Cause.MARKING in causes(shrink.decision)
    assert [each.cost for each in shrink.cpu.pods] == [None, names.LEAVING_COST]
    lowered = shrink.see("empty", LOCKED)
    assert (lowered.served, lowered.patches) == (1, ())


@pytest.mark.parametrize(
    "fault",
    [
        {"state": "empty"},
        {"state": "empty", "locks": {"uid-cpu": ("another replica",)}},
        {"state": "emptying", "locks": LOCKED},
        {"state": "recalled", "locks": LOCKED},
        {"state": "empty", "locks": LOCKED, "aside": False},
        {"state": "empty", "locks": LOCKED, "restarting": True},
        {"state": "empty", "locks": LOCKED, "missing": ("holds",)},
    ],
    ids=str,
)
def test_a_marked_pod_is_not_enough(fault):
    assert Shrinking().mark().see(**fault).served == 2


def test_a_lock_counts_only_in_a_reading_made_after_it_was_asked_for_without_a_break():
    shrink = Shrinking().mark()
    shrink.see("recalled", LOCKED)
    assert shrink.advice.locks == ()
    assert [shrink.see("empty", LOCKED, turns=turns).served for turns in (1, 0, 1)] == [2, 2, 1]
    assert shrink.world.miss(shrink.cpu).served == 2 and shrink.advice is None


def test_the_lock_is_kept_while_the_hpa_may_act_on_a_lower_number():
    shrink = Shrinking().mark()
    shrink.world.hpa_reads = True
    assert shrink.see("empty", LOCKED).served == 1
    shrink.world.hpa_reads = False
    for after, locks in (9, ("uid-cpu",)), (2, ()):
        decision = shrink.see("recalled", LOCKED, after)
        assert (decision.served, decision.patches, shrink.advice.locks) == (2, (), locks)


def test_the_lock_is_kept_until_the_replica_set_has_deleted_the_pod():
    shrink = Shrinking().mark()
    shrink.cpu = replace(shrink.cpu, replicas=1)
    shrink.see("recalled", LOCKED)
    assert shrink.advice.locks == ("uid-cpu",)
    going = replace(shrink.cpu.pods[1], terminating=True)
    shrink.cpu = replace(shrink.cpu, pods=(shrink.cpu.pods[0], going), status_replicas=1)
    shrink.see("empty", LOCKED)
    assert (shrink.chosen, shrink.advice.locks) == (["cpu-p1"], ())
    shrink.see(locks=LOCKED)
    assert (shrink.chosen, shrink.advice.locks) == ([], ())


def test_the_last_pod_goes_only_when_empty_and_its_lock_outlasts_the_write():
    shrink = Shrinking(group(pods=1, low=0, window=10), tasks=0)
    assert (shrink.chosen, shrink.decision.cross_zero_to) == (["cpu-p0"], None)
    assert shrink.see("empty", LOCKED, going=(0,)).cross_zero_to == 0
    for after, locks in (9, ("uid-cpu",)), (2, ()):
        assert shrink.see("recalled", LOCKED, after, going=(0,)).cross_zero_to is None
        assert shrink.advice.locks == locks


def test_the_last_pod_is_not_set_aside_before_its_window_ends():
    shrink = Shrinking(group(pods=1, low=0, window=300), tasks=0)
    assert shrink.chosen == []


@pytest.mark.parametrize("hpa", [{"active": False}, {"down_tolerance": 0.5}, {"minimum": 2}], ids=str)
def test_no_pod_is_set_aside_for_a_shrink_that_would_not_come(hpa):
    assert Shrinking(with_hpa(group(pods=2, window=10), **hpa)).chosen == []


def test_a_pod_with_no_node_goes_without_asking():
    cpu = group(pods=[pod("cpu-p0"), pending("cpu-p1", scheduled=False)], window=10)
    shrink = Shrinking(cpu)
    assert (shrink.chosen, shrink.decision.served) == ([], 1)


def test_a_leaver_is_known_by_its_workers_and_by_an_address_that_is_its_alone():
    pods = [pod("cpu-p0", ip="10.0.0.1"), pod("cpu-p1", ip="10.0.0.1", other_ips=("fd00::1",))]
    leaver = Leaver("uid-cpu-p1", "uid-cpu", "cpu-p1", ("cpu-p1",), ("fd00::1",))
    assert Shrinking(group(pods=pods, window=10)).advice.aside == (leaver,)


def test_a_pod_that_is_aside_stays_chosen_although_another_is_cheaper_by_now():
    shrink = Shrinking(tasks=0)
    shrink.see("emptying", going=(1,))
    assert shrink.chosen == ["cpu-p1"]


@pytest.mark.parametrize(("tasks", "chosen"), [(0, 2), (1, 0)])
def test_in_a_rollout_pods_go_only_if_all_are_empty(tasks, chosen):
    shrink = Shrinking(group(pods=[pod("cpu-p0"), pod("cpu-p1", owner="new")], window=10), tasks)
    assert (len(shrink.chosen), shrink.decision.served) == (chosen, 2)
    shrink.mark()
    assert shrink.see("empty", LOCKED).served == 2


def test_pods_that_the_watch_has_yet_to_show_hold_the_size():
    shrink = Shrinking().mark()
    shrink.cpu = replace(shrink.cpu, replicas=3, status_replicas=3)
    shrink.see("empty", LOCKED)
    assert shrink.see("empty", LOCKED, after=60).served == 3 and Cause.ROLLOUT in causes(shrink.decision)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [({"restarting": True}, Cause.RESTARTING), ({"missing": ("holds",)}, Cause.PROBE_INCOMPLETE)],
)
def test_what_stops_a_shrink_is_named(fields, cause):
    shrink = Shrinking()
    assert causes(shrink.see(**fields))[0] == cause and shrink.chosen == []


def test_a_probe_that_sets_no_pod_aside_is_blamed_after_two_minutes():
    stuck = Shrinking().see(after=120).reasons[0]
    assert (stuck.cause, stuck.finding) == (Cause.MARKS_STUCK, "the probe sets no pod aside")


def test_a_mark_stays_while_its_pod_is_aside_and_goes_once_it_is_back():
    shrink = Shrinking().mark()
    assert shrink.see("recalled", LOCKED).patches == ()
    assert patched(shrink.cpu, shrink.see()).pods[1].cost is None


@pytest.mark.parametrize(
    ("asks", "has_drain", "holds", "held"),
    [(True, True, 0, 0), (True, True, 1, 1), (False, True, 1, 0), (False, False, 0, 1)],
)
def test_a_pod_that_may_run_an_unmapped_worker_is_held_unless_it_can_be_saved(asks, has_drain, holds, held):
    cpu = group(pods=2, has_drain=has_drain)
    crew = [*workers(cpu, stop=1), worker(cpu, 1, name="stranger", keys=holds)]
    decision = World().see(cpu, reading([], crew, shrinks=Shrinks() if asks else None))
    assert (decision.for_held, decision.patches) == (held, ())


def test_pods_stay_aside_for_as_long_as_a_number_can_be_served_and_acted_on():
    assert Shrinking().advice.lease == 30 + 10


def test_a_chosen_pod_is_named_even_while_no_lock_is_wanted():
    shrink = Shrinking()
    shrink.see("recalled")
    assert (shrink.chosen, shrink.advice.locks) == (["cpu-p1"], ())


def test_a_pod_that_is_no_longer_chosen_goes_back_to_work():
    shrink = Shrinking()
    shrink.cpu = with_hpa(shrink.cpu, minimum=2)
    shrink.see("emptying")
    assert shrink.chosen == []


def test_a_pod_that_took_long_to_empty_stays_aside_although_the_hpas_window_has_begun_again():
    shrink = Shrinking(group(pods=2, window=300))
    shrink.see(after=300)
    shrink.world.miss(shrink.cpu, after=31)
    for after in (1, 20):
        shrink.see("emptying", after=after)
    assert shrink.chosen == ["cpu-p1"]


@pytest.mark.parametrize(("idle", "chosen"), [(200, []), (210, ["cpu-p1"])])
def test_with_a_long_window_a_pod_is_set_aside_only_just_before_its_end(idle, chosen):
    shrink = Shrinking(group(pods=2, window=300))
    shrink.see(after=idle)
    assert shrink.chosen == chosen


def test_a_plan_between_two_readings_keeps_the_lock():
    shrink = Shrinking().mark()
    assert [shrink.see("empty", LOCKED, turns=turns).served for turns in (1, 0)] == [1, 1]


def test_a_reading_that_has_only_grown_old_is_not_acted_on():
    shrink = Shrinking().mark()
    world = shrink.world
    snapshot = Snapshot((shrink.cpu,), world.last, world.read_at, unbroken_since=world.unbroken_since)
    (decision,), history = plan(snapshot, world.history, Rules(), world.now + 31)
    assert (decision.status.served, decision.actions, history.advice) == (None, Actions(), None)


def test_an_emptied_pod_is_kept_aside_while_the_hpa_may_act_but_not_for_a_number_that_it_ignores():
    shrink = Shrinking(group(pods=2, window=300))
    shrink.world.hpa_reads = True
    for after in (1, 17):
        shrink.see(after=after)
    assert shrink.see("recalled", LOCKED).served == 1 and shrink.advice.locks == ()


def test_no_pod_is_chosen_while_fewer_exist_than_the_size_that_is_to_come():
    cpu = with_hpa(group(pods=3, replicas=5, window=10, create_failure="a webhook denied it"), minimum=4)
    assert Shrinking(cpu).chosen == []


def test_a_pod_beyond_the_size_is_left_to_the_replica_set():
    assert Shrinking(group(pods=2, replicas=1, window=10)).chosen == []


def test_a_group_that_may_sleep_is_not_emptied_while_the_hpa_has_yet_to_reach_its_minimum():
    assert len(Shrinking(group(pods=3, low=0, window=10), tasks=0).chosen) == 2


def test_a_rollout_that_shows_no_pod_yet_holds_the_size():
    world, cpu = World(), group(low=0, replicas=2, status_replicas=2, window=0)
    world.hpa_reads = False
    assert [world.see(cpu, reading(), after).served for after in (1, 60)] == [2, 2]


def test_no_lock_is_taken_for_a_lower_number_while_no_pod_is_aside():
    shrink = Shrinking(group(pods=2, replicas=1, window=10))
    assert shrink.advice is None


def test_an_empty_pod_that_gets_no_mark_is_not_blamed_on_the_probe():
    shrink = Shrinking()
    for after in (1, 120):
        stuck = shrink.see("empty", LOCKED, after).reasons[0]
    assert (stuck.cause, stuck.finding) == (Cause.MARKS_STUCK, "a shrink would remove a busy pod")


def test_a_rollout_whose_pods_are_all_being_emptied_says_that():
    shrink = Shrinking(group(pods=[pod("cpu-p0"), pod("cpu-p1", owner="new")], window=10), tasks=0)
    assert Cause.EMPTYING in causes(shrink.see("emptying", going=(0, 1)))


def test_a_users_lowest_cost_is_removed_only_when_a_shrink_depends_on_the_marks():
    cpu = group(pods=[pod("cpu-p0", cost=names.LEAVING_COST)], window=10)
    assert Shrinking(cpu).decision.patches == ()
