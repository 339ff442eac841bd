"""The best that a scaler could do in the race, if it acts only once there is work."""

import itertools
import math
import statistics

from tests.benchmarks.race.scenarios import PROCESS_START


def best_job_seconds(scenario, hpa_period=0):
    """Every group is asked for its maximum at the first task, and never shrinks.

    Tasks run in the order submitted, with no overhead. With `hpa_period`, a group that has pods grows at
    the HPA's next pass, and the result is the mean over its phases. An empty group is woken at once.
    """
    waits = [hpa_period * (phase + 0.5) / 100 for phase in range(100)]
    return statistics.mean(_job_ends(scenario, PROCESS_START, wait)[-1] for wait in waits)


def trades(scenario, process_start=PROCESS_START):
    """Job seconds and pod-seconds of one group, for each size in the first job and each in the later ones.

    No pod waits for an HPA, and none is paid for once it is no longer wanted.
    """
    (group,), found = scenario.groups, []
    for first in range(max(1, group.low), group.high + 1):
        for later in range(max(1, group.low), first + 1):
            ends = _job_ends(scenario, process_start, 0, first, later)
            shrinks = ends[0] - scenario.jobs[0].pause
            found.append((ends[-1], first * shrinks + later * (ends[-1] - shrinks)))
    return found


def least_cost(choices, theirs, most_time):
    """The least ratio of pod-seconds to `theirs` with a ratio of job time up to `most_time`, or infinity.

    `choices` has each program's trades, and the ratios are geometric means over the programs.
    """
    front = [(1.0, 1.0)]
    for options, (job, pods) in zip(choices, theirs, strict=True):
        pairs = sorted((a * x / job, b * y / pods) for (a, b), (x, y) in itertools.product(front, options))
        front = []
        for pair in pairs:
            front += [pair] * (not front or pair[1] < front[-1][1])
    fast_enough = (cost for time, cost in front if time <= most_time ** len(theirs))
    return min(fast_enough, default=math.inf) ** (1 / len(theirs))


def _job_ends(scenario, process_start, wait, first=None, later=None):
    """With the pause after each. `later` of the `first` pods stay after the first job."""
    now, found = 0, []
    slots = [
        [0 if n < group.low else (wait if group.low else 0) + group.start_delay + process_start, group]
        for group in scenario.groups
        for n in range(first or group.high)
    ]
    for job in scenario.jobs:
        ends = []
        for task in job.tasks:
            fitting = (slot for slot in slots if task.resource in (None, *slot[1].resources))
            slot = min(fitting, key=lambda slot: slot[0])
            slot[0] = max(slot[0], now, *(ends[place] for place in task.inputs)) + task.seconds
            ends.append(slot[0])
        found.append(now := max(ends) + job.pause)
        slots = slots[:later]
    return found
