import math

import pytest

from tests.benchmarks.race.best_case import best_job_seconds, least_cost, trades
from tests.benchmarks.race.scenarios import GPU
from tests.benchmarks.work import Group, Job, Workload, flat, staged


@pytest.mark.parametrize(
    ("groups", "jobs", "at_once", "behind_an_hpa"),
    [
        pytest.param([Group("a", 0, 2, 7)], [Job(flat([40] * 2))], 50, 50, id="an-empty-group-needs-no-hpa"),
        pytest.param([Group("a", 1, 2, 7)], [Job(flat([40] * 2))], 50, 57.5, id="half-a-period-on-average"),
        pytest.param([Group("a", 1, 2, 97)], [Job(flat([1] * 9))], 9, 9, id="done-before-a-pod-joins"),
        pytest.param(
            [Group("a", 0, 1, 7)], [Job(flat([2]), pause=5)] * 2, 24, 24, id="pods-stay-over-a-pause"
        ),
        pytest.param([Group("a", 2, 2)], [Job(staged(flat([3]), flat([4])))], 7, 7, id="inputs-come-first"),
        pytest.param(
            [Group("a", 4, 4), Group("b", 1, 1, resources=GPU)],
            [Job(flat([5] * 4, resource="GPU"))],
            20,
            20,
            id="resources",
        ),
    ],
)
def test_the_best_case_of_the_race(groups, jobs, at_once, behind_an_hpa):
    scenario = Workload(groups, jobs)
    assert best_job_seconds(scenario) == pytest.approx(at_once)
    assert best_job_seconds(scenario, hpa_period=15) == pytest.approx(behind_an_hpa)


def test_a_program_may_be_given_fewer_pods_after_its_first_job():
    scenario = Workload([Group("a", 0, 2, 7)], [Job(flat([10] * 2), pause=5)] * 2)
    assert trades(scenario, 3) == [(60, 60), (50, 70), (40, 80)]


@pytest.mark.parametrize(("most_time", "cost"), [(0.4, math.inf), (0.5, 2), (0.75, 1), (1, 0.5)])
def test_the_least_cost_lets_one_program_be_slow_for_another(most_time, cost):
    options = [(100, 50), (50, 200)]
    assert least_cost([options] * 2, [(100, 100)] * 2, most_time) == pytest.approx(cost)
