"""What the probe and the watches would say of a simulated cluster. Nothing of the future is in it."""

import math
from collections import defaultdict

from dask_hpa.inpod.probe.stages import MAX_STAGES, in_order
from dask_hpa.model.cluster import Pod
from dask_hpa.model.reading import ClientWaits, Reading, Running, Stage, TaskKind, Worker


def pod_of(pod, now):
    """With no readiness probe, a pod is Ready as soon as it runs, which is before its worker joins."""
    runs = pod.created + pod.group.start_delay
    return Pod(
        *(pod.name, pod.name, pod.created),
        phase="Pending" if now < runs else "Running",
        ready_since=None if now < runs else runs,
        terminating=pod.leaving,
        cost=pod.cost,
        our_cost=pod.cost,
        node=pod.node,
    )


def reading_of(cluster, shrinks, turn):
    kinds, places, kinds_of_name = [], {}, defaultdict(set)

    def kind(name, resource):
        length = cluster.lengths.get(name)
        label = resource, length and math.floor(math.log(max(length.average, 0.01), 4))
        if label not in places:
            places[label] = len(kinds)
            kinds.append([_needs(resource), 0, length and length.average, length and length.mean])
        kinds_of_name[name].add(places[label])
        return places[label]

    keys, workers = cluster.open_jobs + len(cluster.holding), []
    for pod in cluster.all_pods():
        if pod.joined is not None:
            task = pod.task
            running = (Running(kind(task.name, task.resource), 1, cluster.now - pod.work[2]),) if task else ()
            held = {"keys": keys, "bytes": round(pod.results.total() * 1e6), "aside": pod.aside}
            workers.append(Worker(pod.name, "", 1, resources=pod.group.resources, running=running, **held))
    for (name, resource), tasks in cluster.queued.items():
        row = kinds[kind(name, resource)]
        row[1] += tasks
        if length := cluster.lengths.get(name):
            row[2] += (length.average - row[2]) * tasks / row[1]
            row[3] += (length.mean - row[3]) * tasks / row[1]
    stages = _stages(cluster, kinds_of_name) if cluster.waiting else ()
    return Reading(
        *("simulated", "probe", tuple(TaskKind(*row) for row in kinds), tuple(workers)),
        stages=stages,
        finished=cluster.finished,
        waits=ClientWaits(turn),
        shrinks=shrinks,
    )


def _needs(resource):
    return {resource: 1} if resource else {}


def _stages(cluster, kinds_of_name):
    waiting, stages, places = defaultdict(dict), [], defaultdict(list)
    for (name, resource), tasks in cluster.waiting.items():
        waiting[name][resource] = tasks
    for name, chained in in_order({name: cluster.inputs[name] for name in waiting}):
        inputs, length = cluster.inputs[name], cluster.lengths.get(name)
        behind = tuple(sorted({index for other in inputs for index in kinds_of_name.get(other, ())}))
        after = tuple(index for other in inputs for index in places[other])
        for resource, tasks in waiting[name].items():
            places[name].append(len(stages))
            stages.append(Stage(tasks, _needs(resource), length and length.mean, behind, after, chained))
    return tuple(stages[:MAX_STAGES])
