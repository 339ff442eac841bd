"""A broken promise shows: losses are counted, and a drain that failed is a fault."""

import msgspec
import pytest
from msgspec.structs import replace

from dask_hpa.model.cluster import HookFailure
from dask_hpa.model.reading import Departure, Shrinks
from dask_hpa.model.status import Report, Status, Tier
from dask_hpa.reasons import Cause
from dask_hpa.report.answer import answer
from tests.unit.world import START, World, causes, decide, group, pod, reading, workers


def holders(cpu, *departures):
    return reading([], workers(cpu, keys=1, bytes=9), departures=departures)


def counted(decision):
    return decision.losses.tasks, decision.losses.results


def test_a_loss_is_counted_once_for_its_own_group_and_again_after_a_new_scheduler():
    a, b, world = group("a", 1), group("b", 1), World()
    seen = reading(departures=(Departure(1, "a-p0", "", 2, 5), Departure(2, "outsider", "", 9, 9)))
    for _ in range(2):
        decisions = world.see([a, b], seen)
        assert list(map(counted, decisions)) == [(2, 5), (0, 0)]
    assert [Cause.WORK_LOST in causes(each) for each in decisions] == [True, False]
    assert Cause.DRAIN_FAILED not in causes(decisions[0]), "its pod was not deleted"
    assert counted(world.miss([a, b], after=60)[0]) == (2, 5)
    again = replace(seen, scheduler_id="scheduler-2")
    assert counted(world.see([a, b], again)[0]) == (4, 10)
    later = world.see([a, b], again, after=3600)[0]
    assert (later.losses.since, Cause.WORK_LOST in causes(later)) == (START + 1, False)


def test_a_scheduler_that_does_not_count_gives_no_zero():
    assert decide(group(pods=1)).losses is None


def test_an_address_that_passed_to_a_new_pod_is_the_new_pods():
    world, old, new = (
        World(),
        group(pods=[pod("old", ip="10.0.0.1")]),
        group(pods=[pod("new", ip="10.0.0.1")]),
    )
    world.see(old, reading(departures=()))
    decision = world.see(new, reading(departures=(Departure(1, "tcp://10.0.0.1:1", "10.0.0.1", 1, 0),)))
    assert (counted(decision), Cause.DRAIN_FAILED in causes(decision)) == ((1, 0), False)


@pytest.mark.parametrize("reused", ["10.0.0.1", "fd00::1"])
@pytest.mark.parametrize("host", ["10.0.0.1", "fd00::1"])
def test_each_address_of_a_dual_stack_pod_passes_on_by_itself(reused, host):
    world, (first, second) = World(), (reused, "fd00::2") if "." in reused else ("10.0.0.2", reused)
    world.see(group(pods=[pod("old", ip="10.0.0.1", other_ips=("fd00::1",))]), reading(departures=()))
    new = group(pods=[pod("new", ip=first, other_ips=(second,))])
    decision = world.see(new, reading(departures=(Departure(1, "unnamed", host, 1, 0),)))
    (lost,) = (reason for reason in decision.reasons if reason.cause is Cause.WORK_LOST)
    assert f"pod {'new' if host == reused else 'old'} left" in lost.message


@pytest.mark.parametrize(
    ("owner", "drain", "blamed"), [("rs", True, True), ("older", True, False), ("rs", False, False)]
)
def test_a_deleted_pod_that_took_results_with_it_shows_that_the_drain_failed(owner, drain, blamed):
    world, cpu = World(), group(pods=2, template="rs", has_drain=drain)
    world.see(replace(cpu, pods=(*cpu.pods, pod("gone", owner=owner))), holders(cpu))
    world.see(cpu, holders(cpu))
    decision = world.see(cpu, holders(cpu, Departure(1, "gone", "", 0, 3)), after=300)
    assert (counted(decision), Cause.DRAIN_FAILED in causes(decision)) == ((0, 3), blamed)


def failed(world, word=""):
    cpu = group(pods=3, template="rs")
    assert world.see(cpu, holders(cpu)).wanted == 1
    cpu = replace(cpu, hook_failures=(HookFailure("gone", world.now + 1, word),))
    return cpu, world.see(cpu, holders(cpu), after=6)


@pytest.mark.parametrize(
    ("word", "cure"), [("", "--python auto"), ("OutOfTime", "--grace"), ("Newer", "log")]
)
def test_a_group_whose_drain_failed_is_treated_as_having_none(word, cure):
    _, decision = failed(World(), word)
    (reason,) = decision.reasons
    assert (decision.wanted, reason.cause, reason.is_fault) == (3, Cause.DRAIN_FAILED, True)
    assert cure in reason.cure
    assert answer(decision.status, START).cause is Cause.DRAIN_FAILED


def test_the_drains_own_word_replaces_the_kubelets():
    world = World()
    cpu, _ = failed(world)
    cpu = replace(cpu, hook_failures=(*cpu.hook_failures, HookFailure("gone", START + 1, "OutOfTime")))
    assert "ran out of time" in world.see(cpu, holders(cpu)).reasons[0].message


def test_a_new_template_mends_it_and_the_events_expiry_does_not():
    world = World()
    cpu, _ = failed(world)
    assert world.see(replace(cpu, hook_failures=()), holders(cpu), after=86400).wanted == 3
    assert world.see(replace(cpu, hook_failures=(), template="cured"), holders(cpu)).wanted == 1


def test_where_the_probe_empties_pods_a_failed_drain_keeps_none_and_is_news_for_an_hour():
    world = World()
    cpu, _ = failed(world)
    seen = replace(holders(cpu), shrinks=Shrinks())
    soon, later = (world.see(cpu, seen, after) for after in (3594, 1))
    assert (soon.wanted, soon.has(Cause.DRAIN_FAILED), later.has(Cause.DRAIN_FAILED)) == (1, True, False)


def test_a_hook_that_ended_with_its_scheduler_did_not_fail():
    world, cpu = World(), group(pods=3)
    world.see(cpu, holders(cpu))
    cpu = replace(cpu, hook_failures=(HookFailure("gone", world.now + 1),))
    world.see(cpu, holders(cpu))
    world.miss(cpu)
    assert [world.see(cpu, holders(cpu), after=5).has(Cause.DRAIN_FAILED) for _ in range(2)] == [False] * 2


def test_a_hook_that_failed_within_the_second_of_the_first_reading_did_fail():
    world, cpu = World(), group(pods=3)
    world.miss(cpu)
    world.see(cpu, holders(cpu), after=1.3)
    cpu = replace(cpu, hook_failures=(HookFailure("gone", int(world.now)),))
    assert world.see(cpu, holders(cpu), after=5).has(Cause.DRAIN_FAILED)


def test_a_new_replica_finds_the_failure_in_the_events():
    cpu = group(pods=3, hook_failures=(HookFailure("gone", START - 600),))
    assert Cause.DRAIN_FAILED in causes(World().see(cpu, holders(cpu)))


def test_this_client_shows_what_a_newer_adapter_sends():
    cpu = group(pods=1)
    sent = msgspec.json.decode(msgspec.json.encode(Report(START, (decide(cpu, [], workers(cpu)).status,))))
    (item,) = sent["items"]
    item["reasons"] = [{"cause": "FromTheFuture", "message": "who knows", "fault": True, "more": 1}]
    item["pods"][0] |= {"activity": "dreams", "tier": 700}
    status: Status = msgspec.json.decode(msgspec.json.encode(sent), type=Report).items[0]
    assert (status.reasons[0].cause.value, status.reasons[0].is_fault) == ("FromTheFuture", True)
    assert (status.pods[0].activity.value, status.pods[0].tier) == ("dreams", Tier.HELD)
    assert answer(status, START).sentence.startswith("cpu has 1 pod")


def test_a_pod_that_has_long_been_gone_is_forgotten():
    world, cpu = World(), group(pods=1)
    world.see(replace(cpu, pods=(*cpu.pods, pod("gone"))), holders(cpu))
    world.see(cpu, holders(cpu))
    assert counted(world.see(cpu, holders(cpu, Departure(1, "gone", "", 0, 3)), after=360)) == (0, 0)


def test_a_count_of_losses_ends_when_a_scheduler_that_does_not_count_takes_over():
    world, cpu = World(), group(pods=1)
    world.see(cpu, holders(cpu))
    assert world.see(cpu, reading([], workers(cpu), "stock")).losses is None


def test_the_drains_own_word_is_not_replaced_by_a_vaguer_sign_of_the_same_failure():
    world = World()
    cpu, _ = failed(world, "OutOfTime")
    world.see(replace(cpu, pods=(*cpu.pods, pod("gone"))), holders(cpu))
    cpu = replace(cpu, hook_failures=(*cpu.hook_failures, HookFailure("gone", world.now)))
    decision = world.see(cpu, holders(cpu, Departure(1, "gone", "", 0, 3)), after=6)
    assert any("ran out of time" in reason.message for reason in decision.reasons)


@pytest.mark.parametrize("word", ["", "OutOfTime"])
def test_a_failure_is_judged_once_so_its_event_does_not_blame_a_new_template(word):
    world = World()
    cpu, _ = failed(world, word)
    assert not world.see(replace(cpu, template="cured"), holders(cpu)).has(Cause.DRAIN_FAILED)
