"""Groups with a preference: which pods earn their keep, the graph ahead, and what gaps between jobs teach."""

import pytest

from dask_hpa.model.cluster import WarmUp
from dask_hpa.model.reading import Stage, TaskKind
from dask_hpa.reasons import Cause
from tests.unit.world import GPU, START, World, causes, decide, group, pending, pod, reading, workers


def bought(tasks, seconds, startup=60, prefer="balance", **fields):
    cpu = group(pods=1, high=50, startup=startup, prefer=prefer, **fields)
    return decide(cpu, [TaskKind({}, tasks, seconds)], workers(cpu, tasks=1)).wanted


def test_no_pod_is_bought_for_work_that_ends_before_it_joins():
    assert bought(20, 2.0) == 1


def test_long_tasks_get_a_pod_each():
    assert bought(19, 600.0) == 20


def test_someone_elses_long_task_does_not_make_a_job_wait():
    cpu = group(pods=2, startup=60, prefer="balance")
    crew = [*workers(cpu, stop=1, tasks=1), *workers(cpu, 1, tasks=1, kind=1)]
    alone = bought(100, 3.0)
    assert decide(cpu, [TaskKind({}, 100, 3.0), TaskKind({}, 0, 3600.0)], crew).wanted >= alone > 2


def test_a_slower_start_and_a_thriftier_preference_each_buy_fewer_pods():
    by_preference = [bought(100, 3.0, prefer=prefer) for prefer in ("cost", "balance", "speed")]
    by_startup = [bought(100, 3.0, startup) for startup in (200, 60, 10)]
    for numbers in (by_preference, by_startup):
        assert numbers[0] < numbers[1] < numbers[2]


def test_an_explicit_target_duration_keeps_its_meaning():
    given = {"target_duration": 30.0, "has_target": True}
    assert bought(200, 3.0, **given) == bought(200, 3.0, prefer=None, **given) != bought(200, 3.0)


@pytest.mark.parametrize("waited", [30, 200, 900])
def test_pods_that_were_asked_for_stay_asked_for_however_slow_they_are(waited):
    cpu = group(pods=[pending(f"p{n}", START - waited) for n in range(8)], low=0, prefer="balance")
    assert decide(cpu, [TaskKind({}, 8, 100.0)]).wanted == 8


def pipeline(tasks_left, prefer="balance"):
    """Four pods clean 10 s tasks, and all of those feed four GPU tasks."""
    cpu = group("cpu", 4, high=4, prefer=prefer)
    gpu = group("gpu", low=0, high=4, resources=GPU, prefer=prefer)
    training = Stage(4, GPU, 300.0, behind=(0,))
    return decide([cpu, gpu], [TaskKind({}, tasks_left, 10.0)], workers(cpu, tasks=1), stages=(training,))[1]


def test_gpu_pods_start_one_start_up_before_their_stage_and_only_by_opting_in():
    assert [pipeline(left).wanted for left in (400, 40)] == [0, 4]
    assert Cause.COMING in causes(pipeline(40))
    assert pipeline(40, prefer=None).wanted == 0


@pytest.mark.parametrize(("narrow_stage", "kept"), [(40.0, 8), (1000.0, 1)])
def test_pods_stay_through_a_short_narrow_stage_and_go_in_a_long_one(narrow_stage, kept):
    cpu = group(pods=8, high=8, startup=60, prefer="balance")
    seen = [*workers(cpu, stop=1, tasks=1), *workers(cpu, 1)]
    wide = Stage(24, {}, 60.0, behind=(0,))
    assert decide(cpu, [TaskKind({}, 0, narrow_stage)], seen, stages=(wide,)).wanted == kept


class Days:
    """Jobs of four 60 s tasks come to a group whose pods take 60 s, and which has them all or none."""

    def __init__(self, prefer="balance", keeps_pods=True, **settings):
        self.world, self.keeps_pods, self.settings = World(), keeps_pods, {"prefer": prefer, **settings}

    def _see(self, pods, tasks, after, holders=0):
        cpu = group(pods=[pod(f"p{n}", 60) for n in range(pods)], low=0, high=4, **self.settings)
        kinds = [TaskKind({}, 0, 60.0)] * tasks
        crew = [*workers(cpu, stop=holders, keys=1), *workers(cpu, holders, tasks=tasks)]
        return self.world.see(cpu, reading(kinds, crew), after)

    def jobs(self, *gaps, lasting=60):
        for gap in gaps:
            self._see(4, 1, gap)
            self._see(4, 0, lasting)
        return self

    def idle(self, seconds, holders=0):
        return self._see(4 * self.keeps_pods, 0, seconds, holders)


def test_pods_are_kept_for_about_the_gaps_that_were_seen():
    days = Days().jobs(1, 30, 35, 25, 30)
    kept = days.idle(35)
    assert (kept.wanted, Cause.WARM in causes(kept)) == (4, True)
    assert days.idle(30).wanted == 0


@pytest.mark.parametrize(
    "days",
    [
        lambda: Days().jobs(1),
        lambda: Days().jobs(1, 9000, 30000, 5000),
        lambda: Days(None).jobs(1, 30, 30, 30),
    ],
    ids=["no history", "long gaps", "no preference"],
)
def test_no_pod_is_kept_on_a_forecast_that_is_baseless_or_unwanted(days):
    assert days().idle(15).wanted == 0


@pytest.mark.parametrize(("holders", "idle", "kept"), [(4, 77, 4), (4, 78, 1), (2, 77, 2), (0, 1, 0)])
def test_a_new_group_keeps_the_pods_that_hold_results_for_as_long_as_a_restart_would_cost(
    holders, idle, kept
):
    assert Days().jobs(1).idle(idle, holders).wanted == kept


def test_pods_start_before_a_job_that_comes_like_clockwork_and_go_if_it_fails_to_come():
    days = Days(keeps_pods=False).jobs(1, *[3540] * 6)
    assert days.idle(3000).wanted == 0
    due = days.idle(480)
    assert (due.wanted, Cause.EXPECTED in causes(due)) == (4, True)
    assert [days.idle(seconds).wanted for seconds in (120, 3480)] == [0, 0]


def told(decision, cause):
    (message,) = (reason.message for reason in decision.reasons if reason.cause is cause)
    return message


def test_the_pods_that_were_passed_up_are_explained_with_their_numbers():
    cpu = group(pods=1, high=4, startup=100, prefer="cost")
    decision = decide(cpu, [TaskKind({}, 11, 10.0)], workers(cpu, tasks=1))
    assert told(decision, Cause.NOT_WORTH) == (
        "with 1 pod the work ends in about 2 min; 3 more would save 2.5 s and take 352 pod-seconds to start "
        "and stop, which is too dear for a group that prefers cost"
    )


def test_pods_that_would_come_too_late_are_not_called_too_dear():
    cpu = group(pods=1, startup=100, prefer="balance")
    found = causes(decide(cpu, [TaskKind({}, 4, 10.0)], workers(cpu, tasks=1)))
    assert (Cause.TOO_LATE in found, Cause.NOT_WORTH in found) == (True, False)


def test_coming_and_warm_pods_are_explained_with_their_numbers():
    assert told(pipeline(40), Cause.COMING) == (
        "4 waiting tasks may start to be runnable in about 115 s, and a new pod takes perhaps 2 min"
    )
    assert told(Days().jobs(1, 30, 35, 25, 30).idle(35), Cause.WARM) == (
        "it keeps 4 pods warm for 1.2 s more: work came back within 36 s after 4 of its last 4 pauses, "
        "and a new pod takes about 60 s"
    )


@pytest.mark.parametrize(("tasks", "seconds"), [(19, 600.0), (100, 3.0), (400, 1.0)])
def test_pods_of_four_threads_are_bought_like_pods_of_one_for_a_quarter_of_the_tasks(tasks, seconds):
    cpu = group(pods=1, threads=4, startup=60, prefer="balance")
    assert decide(cpu, [TaskKind({}, 4 * tasks, seconds)], workers(cpu, tasks=4)).wanted == bought(
        tasks, seconds
    )


def test_two_needs_in_one_group_buy_about_what_their_sum_would():
    cpu = group(pods=2, startup=60, prefer="balance", resources={"licence": 1})

    def bought_for(second):
        return decide(cpu, [TaskKind({}, 8, 600.0), TaskKind(second, 8, 600.0)], workers(cpu)).wanted

    assert bought_for({"licence": 1}) == bought_for({}) == 16


def test_a_backlog_that_is_refilled_gets_pods_although_each_look_shows_little():
    world, cpu = World(), group(pods=1, startup=60, prefer="balance")
    seen = reading([TaskKind({}, 20, 2.0)], workers(cpu, tasks=1))
    first, in_time, overdue, long_overdue = (world.see(cpu, seen, after).wanted for after in (1, 39, 60, 300))
    assert first == in_time == 1 < overdue < long_overdue


def test_a_group_of_unknown_threads_starts_one_pod_for_a_coming_stage():
    cpu = group("cpu", 1, high=1, prefer="balance")
    gpu = group("gpu", low=0, high=4, resources=GPU, threads=None, prefer="balance")
    stages = (Stage(4, GPU, 300.0, behind=(0,)),)
    assert decide([cpu, gpu], [TaskKind({}, 0, 10.0)], workers(cpu, tasks=1), stages=stages)[1].wanted == 1


@pytest.mark.parametrize(("input_seconds", "pods"), [(0.5, 1), (5.0, 7)])
def test_a_stage_of_unknown_length_is_taken_to_be_short_after_short_inputs(input_seconds, pods):
    cpu = group(pods=1, high=8, startup=30, prefer="balance")
    stages = (Stage(8, behind=(0,)),)
    assert decide(cpu, [TaskKind({}, 0, input_seconds)], workers(cpu, tasks=1), stages=stages).wanted == pods


def test_another_groups_long_backlog_does_not_make_this_groups_wait_seem_free():
    stuck, cpu = (
        group("gpu", 1, high=1, resources={"GPU": 1.0}, prefer="balance"),
        group(pods=1, prefer="balance"),
    )
    own, others = TaskKind({}, 30, 20.0), TaskKind({"GPU": 1.0}, 1000, 20.0)
    present = [*workers(cpu), *workers(stuck)]
    alone, beside = (decide([cpu, stuck], kinds, present)[0].wanted for kinds in ([own], [own, others]))
    assert beside >= alone > 1


@pytest.mark.parametrize("seconds", [None, 10.0])
def test_a_task_that_has_long_waited_behind_endless_ones_gets_a_pod(seconds):
    cpu, world = group(pods=4, prefer="balance"), World()
    for age in (5.0, 300.0):
        seen = reading([TaskKind({}, 1, seconds)], workers(cpu, tasks=1, age=age))
        decision = world.see(cpu, seen, after=age)
    assert decision.wanted == 5


def after_jobs(gaps, keys=0, pods=4, seconds=20.0):
    """A group of four pods has had a job before each gap, and one after the last. It now has `pods`."""
    world, cpu = World(), group(pods=4, high=4, startup=60, prefer="balance")
    for gap in (1, *gaps):
        world.see(cpu, reading([TaskKind({}, 8, seconds)], workers(cpu, tasks=1)), gap)
        world.see(cpu, reading([], workers(cpu, keys=keys)), 10)
    cpu = group(pods=pods, high=4, startup=60, prefer="balance")
    return world, cpu


def warm(decision):
    return next((floor.pods for floor in decision.floors if floor.name == "warm"), 0)


@pytest.mark.parametrize(("gaps", "pods"), [([20], 1), ([20] * 12, 4)])
def test_missing_pods_start_between_jobs_only_after_many_close_ones(gaps, pods):
    world, cpu = after_jobs(gaps, pods=1, seconds=5.0)
    assert warm(world.see(cpu, reading([], workers(cpu)))) == pods


@pytest.mark.parametrize(("gaps", "tasks", "pods"), [([20], 2, 1), ([20] * 12, 2, 2), ([20] * 12, 99, 4)])
def test_a_run_of_close_jobs_starts_no_more_pods_than_a_job_can_use(gaps, tasks, pods):
    world, cpu = after_jobs(gaps, pods=1, seconds=5.0)
    world.see(cpu, reading([TaskKind({}, tasks, 5.0)], workers(cpu)))
    decision = world.see(cpu, reading([TaskKind({}, tasks, 5.0)], workers(cpu)), after=60)
    assert warm(decision) == pods


@pytest.mark.parametrize(("gaps", "keys", "pods"), [([], 1, 4), ([], 0, 0), ([3000], 1, 0)])
def test_pods_that_hold_results_wait_for_a_next_pass_unless_the_last_pause_was_too_long(gaps, keys, pods):
    world, cpu = after_jobs(gaps, keys)
    assert warm(world.see(cpu, reading([], workers(cpu, keys=keys)))) == pods


def test_a_resting_scheduler_is_planned_again_when_its_warm_pods_are_to_go():
    world, cpu = after_jobs([20])
    world.see(cpu, reading([], workers(cpu)))
    assert world.history.due == world.now - 1 + 30
    assert warm(world.see(cpu, reading([], workers(cpu)), after=29)) == 0


def test_a_group_with_no_preference_gets_no_pods_ahead_for_a_neighbours_waiting_tasks():
    first, second = group("a", 1, high=2, prefer="speed", priority=2), group("b", 1, priority=1)
    stages = (Stage(40, {}, 600.0, behind=(0,)),)
    decisions = decide([first, second], [TaskKind({}, 0, 5.0)], workers(first, tasks=1), stages=stages)
    assert [[f.pods for f in each.floors if f.name == "coming"] for each in decisions] == [[2], []]


def test_pods_that_hold_results_are_kept_for_each_further_pass_of_a_loop():
    assert Days().jobs(1, 70, lasting=5).idle(70, holders=4).wanted == 4


def test_a_resting_scheduler_is_planned_again_when_an_expected_job_is_near():
    days = Days(keeps_pods=False).jobs(1, *[3540] * 6)
    days.idle(100)
    assert days.world.history.due - days.world.now == 3440 - 67.5 - 7.5


def test_a_stage_that_is_far_off_buys_no_pod_although_its_own_group_has_work():
    cpu = group(pods=1, high=50, startup=60, prefer="balance")
    wide = Stage(40, {}, 600.0, behind=(0,))
    assert decide(cpu, [TaskKind({}, 0, 1000.0)], workers(cpu, tasks=1), stages=(wide,)).wanted == 1


def test_a_coming_stage_keeps_only_the_pods_that_it_can_use():
    cpu = group(pods=8, high=8, startup=60, prefer="balance")
    seen, stage = [*workers(cpu, stop=1, tasks=1), *workers(cpu, 1)], Stage(3, {}, 60.0, behind=(0,))
    assert decide(cpu, [TaskKind({}, 0, 10.0)], seen, stages=(stage,)).wanted == 3


def test_a_pod_with_a_long_task_is_counted_once_when_more_are_bought():
    cpu = group(pods=2, high=50, startup=60, prefer="balance")
    assert decide(cpu, [TaskKind({}, 5, 600.0)], workers(cpu, tasks=1)).wanted == 7


def test_a_loop_gets_its_missing_pods_once_its_passes_together_would_have_paid_for_them():
    def kept(passes):
        world, cpu = World(), group(pods=1, high=4, startup=60, prefer="balance")
        for _ in range(passes):
            world.see(cpu, reading([TaskKind({}, 7, 3.0)], workers(cpu, tasks=1, keys=1)), after=2)
            between = world.see(cpu, reading([], workers(cpu, keys=1)), after=24)
        return between.wanted

    assert [kept(2), kept(9)] == [1, 4]


def test_an_observed_group_learns_its_pauses_too():
    days = Days(observe=True).jobs(1, 30, 35, 25, 30)
    assert days.idle(35).wanted == 4


def test_warm_pods_give_way_under_a_quota():
    days = Days().jobs(1, 30, 35, 25, 30)
    cpu = group(pods=[pod(f"p{n}", 60) for n in range(4)], low=0, high=4, prefer="balance")
    gpu = group("gpu", low=0, replicas=1, resources=GPU, create_failure="exceeded quota: team")
    assert days.world.see([cpu, gpu], reading([TaskKind(GPU, 1, 600.0)], workers(cpu)))[0].wanted == 0


def test_of_two_times_at_which_a_group_may_change_the_earlier_is_due():
    days = Days(warm=WarmUp(1, START + 440)).jobs(1, 30, 35, 25, 30)
    days.idle(1)
    assert days.world.history.due == START + 440


def test_a_group_of_unknown_threads_keeps_the_pods_that_are_starting_and_no_more_than_it_needs():
    cpu = group(pods=[pending(name) for name in "abc"], threads=None, prefer="balance")
    assert [decide(cpu, [TaskKind({}, tasks, 600.0)]).wanted for tasks in (2, 9)] == [2, 3]


def test_a_group_of_unknown_processes_starts_one_pod():
    assert decide(group(low=0, processes=None, prefer="balance"), [TaskKind({}, 9, 600.0)]).wanted == 1


def test_a_task_that_is_too_brief_for_a_new_pod_says_so():
    cpu = group("gpu", low=0, priority=1, prefer="balance")
    other = group(pods=1, hpas=(), prefer="balance")
    decision = decide([cpu, other], [TaskKind({}, 60, 0.1)], workers(other, tasks=1))[0]
    assert decision.floors[0].sentence == "its tasks should be done before a pod could join"


@pytest.mark.parametrize(("pause", "grows"), [(0, True), (2, True), (60, False)])
def test_a_loop_of_small_batches_is_one_backlog_unless_it_pauses_for_long(pause, grows):
    """No one batch is worth a pod. The first reading has only a guess at their length."""
    world, cpu, most = World(), group(pods=1, startup=30, prefer="balance"), 0
    world.see(cpu, reading([TaskKind({}, 7)], workers(cpu, tasks=1)))
    for _ in range(4):
        for left in reversed(range(8)):
            seen = reading([TaskKind({}, left, 3.0)], workers(cpu, tasks=1))
            most = max(most, *(world.see(cpu, seen).for_work for _ in range(3)))
        for _ in range(pause):
            world.see(cpu, reading([], workers(cpu)))
    assert (most > 1) == grows


def test_pods_are_kept_warm_for_a_wide_stage_that_no_reading_saw_run():
    world, cpu = World(), group(pods=4, high=4, startup=60, prefer="balance")
    narrow = reading([TaskKind({}, 0, 5.0)], workers(cpu, stop=1, tasks=1), stages=(Stage(4, {}, 9.0, (0,)),))
    world.see(cpu, narrow)
    assert warm(world.see(cpu, reading([], workers(cpu, keys=1)), after=15)) == 4


def test_results_keep_no_pods_warm_beside_tasks_that_still_run():
    world, cpu = after_jobs([], keys=1)
    last_task = [*workers(cpu, stop=1, tasks=1, keys=1), *workers(cpu, 1, keys=1)]
    assert warm(world.see(cpu, reading([TaskKind({}, 0, 20.0)], last_task))) == 0


def test_no_more_pods_are_kept_warm_than_the_last_jobs_used():
    world, cpu = World(), group(pods=4, high=4, startup=60, prefer="balance")
    for gap in (1, 20):
        world.see(cpu, reading([TaskKind({}, 2, 20.0)], workers(cpu, keys=1)), gap)
        between = world.see(cpu, reading([], workers(cpu, keys=1)), 10)
    assert warm(between) == 2


def test_a_job_that_is_late_is_waited_for_until_its_span_ends():
    days = Days(keeps_pods=False).jobs(1, *[3540] * 6)
    late = days.idle(3542)
    assert told(late, Cause.EXPECTED).endswith("for at most 3 s more")
    assert days.world.history.due == days.world.now + 3


def test_a_stage_that_will_be_done_before_a_pod_could_join_buys_none():
    cpu = group(pods=1, startup=60, prefer="speed")
    quick, last = Stage(20, {}, 2.0, behind=(0,)), Stage(1, {}, 600.0, after=(0,))
    assert decide(cpu, [TaskKind({}, 0, 1.0)], workers(cpu, tasks=1), stages=(quick, last)).wanted == 1


def test_pods_for_a_coming_stage_are_not_said_to_be_for_runnable_tasks():
    cpu = group(pods=1, startup=60, prefer="balance")
    stages = (Stage(8, {}, 600.0, behind=(0,)),)
    decision = decide(cpu, [TaskKind({}, 0, 10.0)], workers(cpu, tasks=1), stages=stages)
    assert (decision.for_work, decision.for_coming) == (1, 8)


def test_a_stage_of_another_groups_keeps_no_pod_here():
    cpu, gpu = (group(name, 4, prefer="balance", resources=has) for name, has in (("cpu", {}), ("gpu", GPU)))
    crew = [*workers(cpu, stop=1, tasks=1), *workers(cpu, 1), *workers(gpu)]
    stages = (Stage(4, GPU, 60.0, behind=(0,)),)
    assert [each.wanted for each in decide([cpu, gpu], [TaskKind({}, 0, 5.0)], crew, stages=stages)] == [1, 4]
