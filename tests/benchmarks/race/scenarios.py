"""The jobs of the race, as data, so that the simulator can run them too."""

from dataclasses import dataclass, field

JOB_LIMIT = 300
TAIL = 100  # Pods are billed until this long after the job.
PROCESS_START = 3  # Seconds from a pod's start to its worker's joining.


@dataclass(frozen=True)
class Group:
    name: str
    low: int
    high: int
    start_delay: int = 5
    resources: dict = field(default_factory=dict)
    needed: bool = True


@dataclass(frozen=True)
class Step:
    """Submit the tasks, wait for all of them, then pause."""

    seconds: list
    resources: dict = field(default_factory=dict)
    pause: int = 0
    keep_results: bool = False


@dataclass(frozen=True)
class Scenario:
    groups: list
    steps: list


FIXED = Group("highmem", 2, 2)
SLOT, GPU = {"SLOT": 1}, {"GPU": 1}

SCENARIOS = {
    "slow-start": Scenario([Group("default", 1, 8, 30)], [Step([0.01] * 200 + [3] * 60)]),
    "dip": Scenario([Group("default", 1, 8, 90)], [Step([0.5] * 40 + [120])]),
    "long-tasks": Scenario([Group("default", 0, 8)], [Step([40] * 8)]),
    "straggler": Scenario([Group("default", 1, 8)], [Step([2] * 60 + [110] * 2)]),
    "bursts": Scenario([Group("default", 0, 8), FIXED], [Step([2] * 32, pause=25)] * 4),
    "other-group": Scenario(
        [Group("default", 1, 6, resources=SLOT), FIXED], [Step([2] * 60, SLOT, pause=90, keep_results=True)]
    ),
    "gpu": Scenario(
        [Group("default", 0, 6, needed=False), Group("gpu", 0, 4, resources=GPU)], [Step([5] * 24, GPU)]
    ),
}
