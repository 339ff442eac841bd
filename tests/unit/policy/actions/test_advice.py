"""What a probe is told, beside the pods to set aside."""

import pytest

from dask_hpa.model.reading import ClientWaits, Request, Shrinks, TaskKind
from tests.unit.world import GPU, START, World, group, pending, pod, reading, with_hpa, worker, workers

QUOTA = "exceeded quota: team"


def advice(groups, kinds=(), crew=(), requests=(), **fields):
    world = World()
    world.see(groups, reading(kinds, crew, waits=ClientWaits(listening=True, requests=requests), **fields))
    return world.history.advice


def test_the_offers_are_listed_only_beside_waiting_tasks_that_fit_nowhere():
    told = advice(group(), [TaskKind(GPU, 1)])
    assert (told.unfit, told.offers, told.aside) == ((GPU,), "cpu has no resources", None)
    told = advice(group(), [TaskKind(GPU, 0)])
    assert (told.unfit, told.offers) == ((), "")


@pytest.mark.parametrize(
    ("groups", "threads"),
    [
        ([group(low=0, high=3, processes=2, threads=4), group("gpu", low=0, high=5, resources=GPU)], 24),
        ([group("gpu", low=0, high=5, threads=2, resources=GPU)], 10),
        ([group(low=0, high=3, processes=None, threads=None)], 3),
    ],
)
def test_a_client_is_told_the_threads_that_plain_tasks_could_get(groups, threads):
    assert advice(groups, requests=(Request(1, 1),)).answers[0].threads == threads


@pytest.mark.parametrize(("tasks", "coming"), [(1000, [2]), (0, [])])
def test_a_pod_that_is_aside_counts_as_coming_once_there_is_work_for_it(tasks, coming):
    cpu = group(pods=2, high=3)
    crew = [worker(cpu, 0), worker(cpu, 1, aside=True)]
    told = advice(cpu, [TaskKind({}, tasks, 100.0)], crew, shrinks=Shrinks({"uid-cpu-p1": "empty"}))
    assert [each.workers for each in told.coming] == coming


def test_a_request_waits_for_a_queue_and_for_a_quota_that_a_leaving_pod_will_free():
    def answer(*groups):
        return advice(list(groups), requests=(Request(1, 2, "gpu"),)).answers[0]

    queued = answer(group("gpu", [pending("a", gates=("kueue",)), pending("b", START - 999)]))
    assert (queued.refusal, queued.note) == ("", "new pods wait in a queue")
    refused = group("gpu", low=0, replicas=2, create_failure=QUOTA)
    assert "raise the quota" in answer(refused).refusal
    assert answer(refused, group(pods=[pod("old", terminating=True)], low=0)).refusal == ""


def test_a_granted_request_outlasts_a_lower_maximum_and_keeps_a_paused_worker():
    cpu = group(pods=2, high=1)
    request = Request(1, 2, workers=("cpu-p0", "cpu-p1"), granted=True)
    (answer,) = advice(cpu, crew=workers(cpu, status="paused"), requests=(request,)).answers
    assert (answer.refusal, answer.workers, answer.ready) == ("", request.workers, 2)


def test_requests_to_one_group_share_its_pods():
    waits = ClientWaits(requests=(Request(1, 5), Request(2, 3)))
    assert World().see(group(low=0), reading(waits=waits)).wanted == 5


def test_a_request_is_told_when_it_waits_for_an_hpa_that_is_not_scaling():
    cpu = with_hpa(group(pods=1), active=False, message="unable to get metric")
    (answer,) = advice(cpu, crew=workers(cpu), requests=(Request(1, 2),)).answers
    assert (answer.refusal, answer.note) == ("", "the HPA is not scaling")


def test_a_refusal_gives_its_cure_once():
    def refusal(of):
        return advice(of, requests=(Request(1, 2),)).answers[0].refusal

    assert refusal(group(low=0, paused=True)).count("dask-hpa resume") == 1
    assert refusal(group(pods=[pending("a", waiting="ErrImagePull")])).count("pull secret") == 1


def test_only_a_quota_is_waited_out_for_a_leaving_pod():
    denied = group("gpu", low=0, replicas=2, create_failure="a webhook denied it")
    leaving = group(pods=[pod("old", terminating=True)], low=0)
    assert "denied" in advice([denied, leaving], requests=(Request(1, 2, "gpu"),)).answers[0].refusal


def test_a_request_does_not_wait_for_a_quota_that_a_busy_sibling_keeps():
    refused, busy = group("gpu", low=0, replicas=2, create_failure=QUOTA), group(pods=2)
    told = advice([refused, busy], crew=workers(busy, actors=1), requests=(Request(1, 2, "gpu"),))
    assert "raise the quota" in told.answers[0].refusal


def test_a_request_for_a_name_says_whether_it_is_unknown_or_which_groups_it_may_mean():
    groups = [group(name, low=0) for name in ("big-gpu", "cpu", "small-gpu")]
    unknown, vague = advice(groups, requests=(Request(1, 1, "tpu"), Request(2, 1, "gpu"))).answers
    assert unknown.refusal == '"tpu" is no group of this scheduler; name one of big-gpu, cpu, small-gpu'
    assert vague.refusal == '"gpu" stands for several groups; name one of big-gpu, small-gpu'


def test_a_granted_request_stays_with_its_pods_when_no_group_is_large_enough_any_more():
    small, larger = group("small", 3, high=1), group("larger", low=0, high=2)
    request = Request(1, 3, workers=("small-p0", "small-p1", "small-p2"), granted=True)
    assert advice([small, larger], crew=workers(small), requests=(request,)).answers[0].group == "small"
