"""The jobs of the race, as data, so that the simulator can run them too."""

import random
from typing import NamedTuple

from tests.benchmarks.work import Group, Job, Workload, flat, loop, staged

JOB_LIMIT = 360
TAIL = 420  # Pods above a group's minimum are billed until this long after the job.
PROCESS_START = 3  # The least seconds from a pod's start to its worker's joining.

FIXED = Group("highmem", 2, 2)
SLOT, GPU = {"SLOT": 1}, {"GPU": 1}

SLEEPING = {
    "slow-start": Workload([Group("default", 1, 8, 30)], [Job(flat([0.01] * 200 + [3] * 60))]),
    "dip": Workload([Group("default", 1, 8, 90)], [Job(flat([0.5] * 40 + [120]))]),
    "long-tasks": Workload([Group("default", 0, 8)], [Job(flat([40] * 8))]),
    "straggler": Workload([Group("default", 1, 8)], [Job(flat([2] * 60 + [110] * 2))]),
    "bursts": Workload([Group("default", 0, 8, starts=16), FIXED], [Job(flat([2] * 32), pause=25)] * 4),
    "other-group": Workload(
        [Group("default", 1, 6, resources=SLOT), FIXED],
        [Job(flat([2] * 60, resource="SLOT"), pause=90, keeps_results=1)],
    ),
    "gpu": Workload(
        [Group("default", 0, 6, starts=0), Group("gpu", 0, 4, resources=GPU)],
        [Job(flat([5] * 24, resource="GPU"))],
    ),
    "small-job": Workload([Group("default", 1, 8, 40)], [Job(flat([1])), Job(flat([1] * 60))]),
    "hourglass": Workload(
        [Group("default", 0, 8, 25, starts=15)],
        [Job(staged(flat([8] * 16, "load"), flat([70], "reduce"), flat([8] * 24, "score")))],
    ),
    "pipeline": Workload(
        [Group("default", 0, 4), Group("gpu", 0, 4, 45, GPU)],
        [Job(staged(flat([10] * 20, "clean"), flat([12] * 4, "train", "GPU")))],
    ),
}


class Collection(NamedTuple):
    parts: int
    read: float  # Seconds for each part, as is `step` in each pass.
    step: float = 0
    passes: int = 0
    pause: float = 0

    @property
    def jobs(self):
        read = flat([self.read] * self.parts, "read")
        return (
            loop(read, flat([self.step] * self.parts, "step"), self.passes, self.pause)
            if self.passes
            else [Job(read)]
        )


FRAME, ARRAY = Collection(72, 4), Collection(64, 3.5)
NOTEBOOK, LOOP = Collection(24, 5, 3, 3, 35), Collection(20, 3, 2, 7, 15)
TRIALS = [round(random.Random(f"trial {number}").lognormvariate(2, 0.5), 1) for number in range(60)]
SEARCH_AT_ONCE = 8

# Each is run by the method of its name in `programs.py`.
COLLECTIONS = {
    "dataframe": Workload([Group("default", 0, 8, 20)], FRAME.jobs),
    "array": Workload([Group("default", 1, 8, 25)], ARRAY.jobs),
    "notebook": Workload([Group("default", 0, 8, 20, starts=24)], NOTEBOOK.jobs),
    "training": Workload([Group("default", 1, 8, 25, starts=21)], LOOP.jobs),
    "search": Workload(
        [Group("default", 0, 8, 15, starts=10)], [Job(flat(TRIALS), in_flight=SEARCH_AT_ONCE)]
    ),
}
SCENARIOS = SLEEPING | COLLECTIONS
