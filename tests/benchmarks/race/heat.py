"""One scenario under one contender, and what it cost."""

import contextlib
import math
import random
import time

from distributed import Client, wait

from dask_hpa.sandbox.journal import Journal
from dask_hpa.sandbox.waiting import SandboxError, wait_for
from tests.benchmarks.race import contenders
from tests.benchmarks.race.scenarios import JOB_LIMIT, SCENARIOS, TAIL

LONG_TASK = 60
LONG_TAIL = 400  # Long enough for the longest window to end.
BUILDERS = {
    "operator": contenders.operator,
    "plain-hpa": contenders.plain_hpa,
    "dask-hpa": contenders.dask_hpa,
}


def run_heat(sandbox, lanes, name, contender, window, seed):
    """`lanes` bounds how many jobs run at once; waiting for pods to go takes no lane."""
    scenario, namespace = SCENARIOS[name], f"{name}-{contender}-{window}-{seed}"
    journal = Journal(sandbox.folder / namespace)
    journal.folder.mkdir()

    def pods():
        return [pod for pod in sandbox.node.pods(namespace) if contenders.SCHEDULER not in pod.name]

    with lanes:
        sandbox.create_namespace(namespace)
        sandbox.apply(BUILDERS[contender](scenario.groups, window), namespace)
        address = sandbox.service_address(namespace, contenders.SCHEDULER)
        with Client(address, timeout=120, set_as_default=False) as client:
            floor = sum(max(group.low, contender == "plain-hpa") for group in scenario.groups)
            wait_for(lambda: len(client.nthreads()) >= floor, "the first workers", timeout=300, every=1)
            if contender == "operator":
                sandbox.apply(contenders.operator_autoscaler(scenario.groups[0]), namespace)
            time.sleep(5 + random.Random(f"{name} {seed}").uniform(0, 15))  # Any phase of the timers.
            start = time.time()
            failure = _work(client, journal, scenario.steps, start + JOB_LIMIT)
            end = time.time()

    time.sleep(TAIL)
    with contextlib.suppress(SandboxError):
        wait_for(
            lambda: sum(not p.ended_at for p in pods()) <= floor, "idle pods to go", window + 60, every=2
        )
    new = [pod.created_at for pod in pods() if pod.created_at > start]
    wakes = new and not floor and contender == "dask-hpa"
    result = {
        "scenario": name,
        "contender": contender,
        "window": window,
        "job_s": round(end - start, 1),
        "pod_s": _pod_seconds(pods(), start, end + TAIL),
        "pod_s_settled": _pod_seconds(pods(), start, end + LONG_TAIL),
        "wake_s": round(min(new) - start, 2) if wakes else None,
        "faults": _faults(scenario, journal, pods(), start, failure),
    }
    sandbox.delete_namespace(namespace)
    return result


def _work(client, journal, steps, deadline):
    """Why the job failed, or None."""
    try:
        for number, step in enumerate(steps):
            futures = [
                journal.submit(
                    client, f"work-{number}-{index}-{seconds}", seconds=seconds, resources=step.resources
                )
                for index, seconds in enumerate(step.seconds)
            ]
            for pause in (step.pause, 0) if step.keep_results else (0,):
                with client.as_current():
                    wait(futures, timeout=max(1, deadline - time.time()))
                client.gather(futures)
                time.sleep(pause)
            del futures
            time.sleep(0 if step.keep_results else step.pause)
    except Exception as error:
        return type(error).__name__
    return None


def _pod_seconds(pods, start, end):
    return round(sum(max(0, min(pod.ended_at or end, end) - max(pod.created_at, start)) for pod in pods))


def _faults(scenario, journal, pods, start, failure):
    deleted = {pod.name: pod.deleted_at or math.inf for pod in pods}
    lengths = ((entry, float(entry.task.rpartition("-")[2])) for entry in journal.entries("start"))
    faults = {
        "job_failed": failure,
        "tasks_rerun": sum(starts - 1 for starts in journal.reruns().values()),
        "busy_pods_deleted": sum(
            entry.at < deleted[entry.pod] < entry.at + seconds
            for entry, seconds in lengths
            if seconds >= LONG_TASK
        ),
        "fixed_pods_lost": 0,
        "needless_pods": 0,
        "idle_pods_left": 0,
    }
    for group in scenario.groups:
        own = [pod for pod in pods if f"-{group.name}-" in pod.name]
        allowed = group.high - group.low if group.needed else 0
        faults["needless_pods"] += max(0, sum(pod.created_at > start for pod in own) - allowed)
        faults["idle_pods_left"] += max(0, sum(not pod.ended_at for pod in own) - group.low)
        if group.low == group.high:
            faults["fixed_pods_lost"] += sum(bool(pod.deleted_at) for pod in own)
    return {name: value for name, value in faults.items() if value}
