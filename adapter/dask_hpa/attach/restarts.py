"""Whether a restart would put work at risk. What can't be told counts as busy."""

import msgspec

from dask_hpa.attach.hook import GRACE, may_not_start, read_hook
from dask_hpa.attach.namespace import NamespaceObjects, url
from dask_hpa.attach.objects import entry, name_of, pod_spec_of
from dask_hpa.attach.plan import Plan, Restart
from dask_hpa.kube.client import Kube, KubeError
from dask_hpa.model.status import Activity, Status
from dask_hpa.policy.observe.matching import one_spelling
from dask_hpa.reasons import Cause
from dask_hpa.report.fetch import fetch_report
from dask_hpa.text import count, duration
from dask_hpa.workload import dashboard_address
from dask_hpa.workload.containers import has_drain, pre_stop, running, worker_container
from dask_hpa.workload.fields import Json, dig, items, mapping

COUNTS, IDENTITY = "/json/counts.json", "/json/identity.json"  # Dask's own routes.
_FRESH = 20.0  # A quiet scheduler is read every 15 s, and at once when it changes.
_AT_REST = {
    Activity.PENDING,
    Activity.STARTING,
    Activity.NEVER_JOINED,
    Activity.DROPPED,
    Activity.CRASHING,
    Activity.EMPTY,
}
# An actor, a shuffle or a pinned task has no end that the drain can wait for, or can't move.
_DRAINABLE = {
    Activity.IDLE,
    Activity.SHORT_TASKS,
    Activity.LONG_TASK,
    Activity.SECEDED,
    Activity.CANCELLED,
    Activity.DRAINING,
}


async def add_restarts(kube: Kube, plan: Plan, objects: NamespaceObjects, group: str, scheduler: str) -> None:
    rolled = [objects.require("Deployment", change.name) for change in plan.changes if change.restarts_pods]
    rolled = [deployment for deployment in rolled if objects.running_in(deployment)]
    if not rolled:
        return
    statuses = await _fresh_statuses(kube, objects.namespace, scheduler)
    after = {change.name: change.after or {} for change in plan.changes if change.restarts_pods}
    for deployment in rolled:
        name, pods = name_of(deployment), objects.running_in(deployment)
        if name != group:
            role, busy = "scheduler", await _scheduler_busy(kube, objects, scheduler, statuses)
        elif name in statuses:
            role, busy = "workers", _reported_work(statuses[name])
        else:
            role, busy = "workers", await asked_work(kube, objects, scheduler, pods)
        drains = ""
        if busy and name == group and _drain_suffices(objects, pods, statuses.get(name), after[name]):
            grace = min(pod["spec"].get(GRACE, 0) for pod in pods)
            busy, drains = "", f"they drain first, which gives their tasks {duration(grace)} to end"
        plan.restarts.append(Restart(name, role, tuple(sorted(map(name_of, pods))), busy, drains))


def _drain_suffices(objects: NamespaceObjects, pods: list[Json], status: Status | None, after: Json) -> bool:
    """Whether these pods can hand over all that they have, and new pods will be there to take it."""
    if status is None or status.has(Cause.DRAIN_FAILED):
        return False
    spec = dig(after, "spec")
    replaced = spec.get("replicas") != 0 and dig(spec, "strategy").get("type") != "Recreate"
    containers = [worker_container(pod["spec"]) for pod in pods]
    return (
        replaced
        and objects.scripts is not None
        and all(has_drain(pod["spec"]) for pod in pods)
        and not any(may_not_start(each, read_hook(pre_stop(each))) for each in containers)
        and all(pod.activity in _AT_REST | _DRAINABLE for pod in status.pods)
    )


def workers_in(identity: Json, pods: list[Json]) -> dict[str, Json]:
    """Those of the scheduler's workers that run in these pods, by address."""
    statuses = [dig(pod, "status") for pod in pods]
    addresses = [status.get("podIP") for status in statuses]
    addresses += [each.get("ip") for status in statuses for each in items(status.get("podIPs"))]
    hosts = {one_spelling(address) for address in addresses if address}
    # The operator names a worker after its Deployment, and Dask adds a number for each process.
    named = set(map(name_of, pods)) | {
        variable["value"]
        for pod in pods
        for container in items(dig(pod, "spec").get("containers"))
        if (variable := entry(container, "env", "DASK_WORKER_NAME")) and variable.get("value")
    }
    listed = {address: mapping(worker) for address, worker in dig(identity, "workers").items()}
    return {
        address: worker
        for address, worker in listed.items()
        if one_spelling(str(worker.get("host"))) in hosts
        or {str(worker.get("name")), str(worker.get("name")).rpartition("-")[0]} & named
    }


def work_on(identity: Json, pods: list[Json]) -> str:
    """What the workers in these pods have, from the scheduler's list of workers."""
    workers, listed = workers_in(identity, pods).values(), len(dig(identity, "workers"))
    if not workers or identity.get("n_workers", listed) != listed:
        return "the scheduler has work, and can't tell which of its workers are in these pods"
    counts = (each for worker in workers for each in dig(worker, "metrics", "task_counts").items())
    tasks = sum(n for state, n in counts if state not in ("released", "forgotten") and isinstance(n, int))
    return f"they run or hold {count(tasks, 'task')}" if tasks else ""


async def _fresh_statuses(kube: Kube, namespace: str | None, scheduler: str) -> dict[str, Status]:
    try:
        report = await fetch_report(kube, namespace, pods=True)
    except KubeError:
        return {}
    return {
        item.name: item
        for item in report.items
        if item.scheduler == scheduler
        and item.wanted is not None
        and item.read_at is not None
        and report.now - item.read_at < _FRESH
    }


def _reported_work(status: Status) -> str:
    busy = [pod for pod in status.pods if pod.activity not in _AT_REST]
    return f"work or data is on {count(len(busy), 'pod')} of {status.name}" if busy else ""


async def _scheduler_busy(
    kube: Kube, objects: NamespaceObjects, scheduler: str, statuses: dict[str, Status]
) -> str:
    for status in statuses.values():
        if tasks := sum(share.running + share.unstarted for share in status.shares):
            return f"it has {count(tasks, 'task')} to run"
        if work := _reported_work(status):
            return work
    # The report says nothing of workers that are in no group.
    unreported = [
        deployment
        for deployment in objects.every("Deployment")
        if name_of(deployment) not in statuses
        and running(pod_spec_of(deployment), "worker")
        and objects.running_in(deployment)
        and objects.dialled_service(deployment) in (None, scheduler)
    ]
    try:
        tasks = _number(await _ask(kube, objects, scheduler, COUNTS), "tasks")
    except KubeError as error:
        return "" if statuses and not unreported else _cannot_tell(error)
    return f"it has {count(tasks, 'task')} to run or in memory" if tasks else ""


async def scheduler_in_use(kube: Kube, objects: NamespaceObjects, scheduler: str) -> str:
    """Stricter than busy, since a job that is between two graphs has a client and no task."""
    if not objects.running_behind(scheduler):
        return ""
    try:
        return use_of(await _ask(kube, objects, scheduler, COUNTS))
    except KubeError as error:
        return _cannot_tell(error)


def use_of(counts: Json) -> str:
    # Dask counts a client of its own, for fire_and_forget.
    tasks, clients = _number(counts, "tasks"), _number(counts, "clients") - 1
    return f"it has {count(tasks, 'task')} and {count(clients, 'client')}" if tasks or clients > 0 else ""


async def asked_work(kube: Kube, objects: NamespaceObjects, scheduler: str, pods: list[Json]) -> str:
    try:
        if not _number(await _ask(kube, objects, scheduler, COUNTS), "tasks"):
            return ""
        return work_on(await _ask(kube, objects, scheduler, IDENTITY), pods)
    except KubeError as error:
        return _cannot_tell(error)


def _number(counts: Json, name: str) -> int:
    if not isinstance(number := counts.get(name), int):
        raise KubeError("its reply is not a Dask scheduler's")
    return number


def scheduler_pod(objects: NamespaceObjects, scheduler: str) -> Json:
    pods = objects.running_behind(scheduler)
    if len(pods) != 1:
        raise KubeError(f"service/{scheduler} selects {count(len(pods), 'running pod')}")
    return pods[0]


async def _ask(kube: Kube, objects: NamespaceObjects, scheduler: str, route: str) -> Json:
    pod = scheduler_pod(objects, scheduler)
    port, _, prefix = dashboard_address(objects.require("Service", scheduler), pod)
    proxy = url("Pod", objects.namespace, f"{name_of(pod)}:{port}/proxy")
    try:
        return await kube.get(f"{proxy}{prefix}{route}")
    except msgspec.DecodeError as error:
        raise KubeError("its reply is not JSON") from error


def _cannot_tell(error: KubeError) -> str:
    cause = "it is too busy to list its workers" if error.code == 500 else str(error)[:200]
    return f"counted as busy, as the scheduler could not be asked: {cause}"
