import pytest

from tests.benchmarks.race.best_case import best_job_seconds
from tests.benchmarks.race.scenarios import GPU, Group, Scenario, Step


@pytest.mark.parametrize(
    ("groups", "steps", "at_once", "behind_an_hpa"),
    [
        pytest.param([Group("a", 0, 2, 7)], [Step([40] * 2)], 50, 50, id="an-empty-group-needs-no-hpa"),
        pytest.param([Group("a", 1, 2, 7)], [Step([40] * 2)], 50, 57.5, id="half-a-period-on-average"),
        pytest.param([Group("a", 1, 2, 97)], [Step([1] * 9)], 9, 9, id="done-before-a-pod-joins"),
        pytest.param([Group("a", 0, 1, 7)], [Step([2], pause=5)] * 2, 24, 24, id="pods-stay-over-a-pause"),
        pytest.param(
            [Group("a", 4, 4), Group("b", 1, 1, resources=GPU)], [Step([5] * 4, GPU)], 20, 20, id="resources"
        ),
    ],
)
def test_the_best_case_of_the_race(groups, steps, at_once, behind_an_hpa):
    scenario = Scenario(groups, steps)
    assert best_job_seconds(scenario) == pytest.approx(at_once)
    assert best_job_seconds(scenario, hpa_period=15) == pytest.approx(behind_an_hpa)
