"""Whether a restart would put work at risk. What can't be told counts as busy."""

import msgspec

from dask_hpa.kube.client import Kube, KubeError
from dask_hpa.kube.reports import fetch_report
from dask_hpa.model.decision import Activity, Decision
from dask_hpa.onboarding.objects import entry, name_of, pod_spec_of
from dask_hpa.onboarding.plan import Plan, Restart
from dask_hpa.onboarding.surroundings import Surroundings, url
from dask_hpa.text import count
from dask_hpa.workload import dashboard_address
from dask_hpa.workload.containers import running
from dask_hpa.workload.fields import Json, dig, items, mapping

_FRESH = 10.0
_AT_REST = {Activity.PENDING, Activity.STARTING, Activity.NEVER_JOINED, Activity.DROPPED, Activity.EMPTY}
_NOT_WORK = ("released", "forgotten")


class _Counts(msgspec.Struct):
    tasks: int


async def add_restarts(kube: Kube, plan: Plan, around: Surroundings, group: str, scheduler: str) -> None:
    rolled = [around.require("Deployment", change.name) for change in plan.changes if change.restarts_pods]
    rolled = [deployment for deployment in rolled if around.running_in(deployment)]
    if not rolled:
        return
    decisions = await _fresh_decisions(kube, around.namespace, scheduler)
    for deployment in rolled:
        name, pods = name_of(deployment), around.running_in(deployment)
        if name != group:
            role, busy = "scheduler", await _scheduler_busy(kube, around, scheduler, decisions)
        elif name in decisions:
            role, busy = "workers", _reported_work(decisions[name])
        else:
            role, busy = "workers", await asked_work(kube, around, scheduler, pods)
        plan.restarts.append(Restart(name, role, tuple(sorted(map(name_of, pods))), busy))


def workers_in(identity: Json, pods: list[Json]) -> dict[str, Json]:
    """Those of the scheduler's workers that run in these pods, by address."""
    hosts = {dig(pod, "status").get("podIP") for pod in pods}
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
        if worker.get("host") in hosts
        or {str(worker.get("name")), str(worker.get("name")).rpartition("-")[0]} & named
    }


def work_on(identity: Json, pods: list[Json]) -> str:
    """What the workers in these pods have, from the scheduler's /json/identity.json."""
    workers, listed = workers_in(identity, pods).values(), len(dig(identity, "workers"))
    if not workers or identity.get("n_workers", listed) != listed:  # The list may be cut short.
        return "the scheduler has work, and can't tell which of its workers are in these pods"
    tasks = sum(
        number
        for worker in workers
        for state, number in dig(worker, "metrics", "task_counts").items()
        if state not in _NOT_WORK and isinstance(number, int)
    )
    return f"they run or hold {count(tasks, 'task')}" if tasks else ""


async def _fresh_decisions(kube: Kube, namespace: str | None, scheduler: str) -> dict[str, Decision]:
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


def _reported_work(decision: Decision) -> str:
    busy = [pod for pod in decision.pods if pod.activity not in _AT_REST]
    return f"work or data is on {count(len(busy), 'pod')} of {decision.name}" if busy else ""


async def _scheduler_busy(
    kube: Kube, around: Surroundings, scheduler: str, decisions: dict[str, Decision]
) -> str:
    for decision in decisions.values():
        if tasks := sum(share.running + share.unstarted for share in decision.shares):
            return f"it has {count(tasks, 'task')} to run"
        if work := _reported_work(decision):
            return work
    # The report says nothing of workers that are in no group.
    unreported = [
        deployment
        for deployment in around.every("Deployment")
        if name_of(deployment) not in decisions
        and running(pod_spec_of(deployment), "worker")
        and around.running_in(deployment)
        and around.dialled_service(deployment) in (None, scheduler)
    ]
    try:
        tasks = await _task_count(kube, around, scheduler)
    except KubeError as error:
        return "" if decisions and not unreported else _cannot_tell(error)
    return f"it has {count(tasks, 'task')} to run or in memory" if tasks else ""


async def asked_work(kube: Kube, around: Surroundings, scheduler: str, pods: list[Json]) -> str:
    try:
        if not await _task_count(kube, around, scheduler):
            return ""
        return work_on(await _ask(kube, around, scheduler, "/json/identity.json"), pods)
    except KubeError as error:
        return _cannot_tell(error)


async def _task_count(kube: Kube, around: Surroundings, scheduler: str) -> int:
    try:
        return msgspec.convert(await _ask(kube, around, scheduler, "/json/counts.json"), _Counts).tasks
    except msgspec.ValidationError as error:
        raise KubeError("its reply is not a Dask scheduler's") from error


async def _ask(kube: Kube, around: Surroundings, scheduler: str, route: str) -> Json:
    service = around.find("Service", scheduler) or {}
    pods = around.running_behind(service)
    if len(pods) != 1:
        raise KubeError(f"service/{scheduler} selects {count(len(pods), 'running pod')}")
    port, _, prefix = dashboard_address(service, pods[0])
    proxy = url("Pod", around.namespace, f"{name_of(pods[0])}:{port}/proxy")
    try:
        return await kube.get(f"{proxy}{prefix}{route}")
    except msgspec.DecodeError as error:
        raise KubeError("its reply is not JSON") from error


def _cannot_tell(error: KubeError) -> str:
    cause = "it is too busy to list its workers" if error.code == 500 else str(error)[:200]
    return f"counted as busy, as the scheduler could not be asked: {cause}"
