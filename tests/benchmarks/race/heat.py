"""One scenario under one contender, and what it cost."""

import contextlib
import math
import random
import time

from distributed import Client, wait

from dask_hpa.sandbox.journal import Journal
from dask_hpa.sandbox.waiting import SandboxError, wait_for
from tests.benchmarks.race import contenders
from tests.benchmarks.race.programs import Program
from tests.benchmarks.race.scenarios import COLLECTIONS, JOB_LIMIT, SCENARIOS, TAIL

LONG_TASK = 60


def run_heat(sandbox, lanes, name, contender, seed):
    """`lanes` bounds how many jobs run at once; waiting for pods to go takes no lane."""
    scenario, namespace = SCENARIOS[name], f"{name}-{contender}-{seed}"
    journal = Journal(sandbox.folder / namespace)
    journal.folder.mkdir()

    def pods():
        return [pod for pod in sandbox.node.pods(namespace) if contenders.SCHEDULER not in pod.name]

    with lanes:
        sandbox.create_namespace(namespace)
        sandbox.apply(contenders.BUILDERS[contender](scenario.groups), namespace)
        address = sandbox.service_address(namespace, contenders.SCHEDULER)
        with Client(address, timeout=120, set_as_default=False) as client:
            floor = sum(max(group.low, contender == "plain-hpa") for group in scenario.groups)
            wait_for(lambda: len(client.nthreads()) >= floor, "the first workers", timeout=300, every=1)
            if contender == "operator":
                sandbox.apply(contenders.operator_autoscaler(scenario.groups[0]), namespace)
            time.sleep(5 + random.Random(f"{name} {seed}").uniform(0, 15))  # Any phase of the timers.
            start = time.time()
            failure = _work(client, journal, name, start + JOB_LIMIT)
            end = time.time()

    with contextlib.suppress(SandboxError):
        wait_for(lambda: sum(not p.ended_at for p in pods()) <= floor, "idle pods to go", TAIL, every=2)
    new = [pod.created_at for pod in pods() if pod.created_at > start]
    wakes = new and not floor and contender not in contenders.PEERS
    result = {
        "scenario": name,
        "contender": contender,
        "job_s": round(end - start, 1),
        "pod_s": sum(_pod_seconds(group, pods(), start, end) for group in scenario.groups),
        "pods_started": len(new),
        "start_s": _process_starts(scenario, journal, pods(), start),
        "stop_s": [round(p.ended_at - p.deleted_at, 1) for p in pods() if p.ended_at and p.started],
        "wake_s": round(min(new) - start, 2) if wakes else None,
        "faults": _faults(scenario, journal, pods(), start, failure),
    }
    sandbox.delete_namespace(namespace)
    return result


def _work(client, journal, name, deadline):
    """Why the work failed, or None."""
    try:
        if name in COLLECTIONS:
            getattr(Program(client, journal, deadline), name)()
            return None
        for number, job in enumerate(SCENARIOS[name].jobs):
            futures = []
            for index, task in enumerate(job.tasks):
                key = f"{task.name}-{number}-{index}-{task.seconds}"
                inputs, needs = (
                    [futures[place] for place in task.inputs],
                    task.resource and {task.resource: 1},
                )
                futures.append(journal.submit(client, key, *inputs, seconds=task.seconds, resources=needs))
            for pause in (job.pause, 0) if job.keeps_results else (0,):
                with client.as_current():
                    wait(futures, timeout=max(1, deadline - time.time()))
                client.gather(futures)
                time.sleep(pause)
            del futures, inputs
            time.sleep(0 if job.keeps_results else job.pause)
    except Exception as error:
        return type(error).__name__
    return None


def _pods_of(group, pods):
    return [pod for pod in pods if f"-{group.name}-" in pod.name]


def _process_starts(scenario, journal, pods, start):
    """For each new pod that ran a task: from the end of its delay to its first one."""
    first = {entry.pod: entry.at for entry in reversed(journal.entries("start"))}
    return [
        round(first[pod.name] - pod.created_at - group.start_delay, 1)
        for group in scenario.groups
        for pod in _pods_of(group, pods)
        if pod.created_at > start and pod.name in first
    ]


def _pod_seconds(group, pods, start, end):
    """A fixed group costs nothing, or deleting it would be a gain. After the job, nor does a minimum."""
    if group.low == group.high:
        return 0
    lives, total = [(pod.created_at, pod.ended_at or math.inf) for pod in _pods_of(group, pods)], 0
    for second in range(round(end - start) + TAIL):
        at = start + second + 0.5
        total += max(0, sum(born <= at < gone for born, gone in lives) - group.low * (at > end))
    return total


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
        own = _pods_of(group, pods)
        faults["needless_pods"] += max(0, sum(pod.created_at > start for pod in own) - group.allowed_starts)
        faults["idle_pods_left"] += max(0, sum(not pod.ended_at for pod in own) - group.low)
        if group.low == group.high:
            faults["fixed_pods_lost"] += sum(bool(pod.deleted_at) for pod in own)
    return {name: value for name, value in faults.items() if value}
