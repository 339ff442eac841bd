"""The shortest job that a scaler can give, if it acts only once there is work."""

import heapq
import statistics

from tests.benchmarks.race.scenarios import PROCESS_START


def best_job_seconds(scenario, hpa_period=0):
    """Every group is asked for its maximum at the first task, and never shrinks.

    Tasks run in the order submitted, with no overhead. With `hpa_period`, a group that has pods grows at
    the HPA's next pass, and the result is the mean over its phases. An empty group is woken at once.
    """
    waits = [hpa_period * (phase + 0.5) / 100 for phase in range(100)]
    return statistics.mean(_job_seconds(scenario, wait) for wait in waits)


def _job_seconds(scenario, wait):
    now = 0
    for step in scenario.steps:
        free_at = sorted(
            max(now, joined)
            for group in scenario.groups
            if step.resources.keys() <= group.resources.keys()
            for joined in _join_times(group, wait)
        )
        for seconds in step.seconds:
            end = free_at[0] + seconds
            heapq.heapreplace(free_at, end)
            now = max(now, end)
        now += step.pause
    return now


def _join_times(group, wait):
    added = (wait if group.low else 0) + group.start_delay + PROCESS_START
    return [0] * group.low + [added] * (group.high - group.low)
