"""Moves a DaskWorkerGroup's workers into one Deployment with an HPA.

To shrink a group, the operator retires whichever workers the scheduler picks, of any group. So it must
never see a worker too many: its Deployments are hidden from it, the group is set to zero, and we delete
them ourselves. Each step can be read back from the cluster, so a second run finishes an interrupted one.
"""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial

from dask_hpa.attach.hook import GRACE
from dask_hpa.attach.live import draft_in_cluster, vet
from dask_hpa.attach.namespace import NamespaceObjects, read_namespace, url
from dask_hpa.attach.objects import LAST_APPLIED, Refusal, annotations_of, name_of, pod_spec_of, reference
from dask_hpa.attach.operator.objects import (
    cluster_of,
    deployment_of,
    operators_workers,
    refresh,
    replicas_of,
    scheduler_of,
    set_counted,
    set_replicas,
    with_clusters_worker,
    worker_deployment,
)
from dask_hpa.attach.operator.waiting import pods_gone, read_group, steady_scheduler
from dask_hpa.attach.options import Options
from dask_hpa.attach.plan import Edit, Phase, Plan, Restart
from dask_hpa.attach.restarts import asked_work
from dask_hpa.attach.scripts import scripts_config_map, scripts_owned_by
from dask_hpa.kube.client import Kube
from dask_hpa.platforms import operator_workers as declared
from dask_hpa.platforms.operator import GROUP
from dask_hpa.text import count
from dask_hpa.workload.fields import Json

# Given the scheduler's Service and some worker pods, says what work they have; nothing if they are idle.
AskWork = Callable[[Kube, NamespaceObjects, str, list[Json]], Awaitable[str]]

_KIND = GROUP.lower()


async def plan_move(
    kube: Kube, namespace: str, name: str, options: Options, ask: AskWork = asked_work
) -> Plan:
    """Reads the cluster and changes nothing. Call `apply` on the result."""
    objects, cluster, group = await read_group(kube, namespace, name, force=options.force)
    scheduler = scheduler_of(group)
    if options.scheduler not in (None, scheduler):
        raise Refusal(f"daskworkergroup/{name} belongs to service/{scheduler}; leave out --scheduler")
    if not options.force and (not options.leave_scheduler or operators_workers(objects, name)):
        objects = await steady_scheduler(kube, objects, scheduler)
    old, ours = operators_workers(objects, name), objects.find("Deployment", deployment_of(name))

    size = max(replicas_of(group), len(old), options.minimum or 0)
    # A change of limits must not wait for a new image, nor bring one in.
    follows = not (ours and options.only_tunes)
    ahead = declared.cluster_is_ahead(cluster, group, annotations_of(ours or {}))
    takes_cluster = ahead and follows and ours is not None
    wanted = with_clusters_worker(group, cluster) if takes_cluster else group
    in_line = declared.is_default(cluster, group) and (takes_cluster or not ahead)
    fresh = worker_deployment(cluster, wanted, min(size, options.maximum or size), in_line=in_line)
    for key, value in options.annotations.items():
        if annotations_of(fresh).get(key, value) != value:
            raise Refusal(f"daskworkergroup/{name} sets {key} itself; change it there, and attach it again")
    if ours and follows and options.grace is None:
        options = replace(options, grace=pod_spec_of(ours).get(GRACE))  # It outlives a new template.

    def renew(current: Json | None) -> Json:
        return fresh if current is None else refresh(current, fresh) if follows else current

    workers = renew(ours)
    others = [thing for thing in objects.listed if thing not in (*old, ours, objects.find(GROUP, name))]
    moved = replace(objects, listed=[*others, set_replicas(group, 0), workers])
    plan = await draft_in_cluster(kube, moved, workers, scheduler, options)
    plan.notes += _notes(objects, group, ours)
    scripts = objects.scripts or scripts_config_map()
    plan.amend(Phase.SCRIPTS, scripts, lambda current: scripts_owned_by(current, cluster))
    _plan_standing_down(plan, group, old)
    if takes_cluster:
        plan.amend(Phase.HAND_OVER, group, lambda current: with_clusters_worker(current, cluster))
    if left := declared.drift(cluster, wanted, annotations_of(workers)):
        plan.notes.append("; ".join(left))
    _plan_deployment(plan, ours, renew)
    _plan_removals(plan, group, old, None if options.force else ask)

    await vet(kube, plan, objects, name_of(workers), scheduler, options)
    if pods := _running(objects, group):
        busy, listed = await _work_on(kube, objects, group, ask), tuple(sorted(map(name_of, pods)))
        plan.restarts.append(Restart(name, "workers", listed, busy, kind=_KIND))
    return plan


def _plan_standing_down(plan: Plan, group: Json, old: list[Json]) -> None:
    def zero(current: Json) -> Json:
        if replicas_of(current) not in (0, replicas_of(group)):
            raise Refusal(f"daskworkergroup/{name_of(group)} was scaled meanwhile; try again")
        return set_replicas(current, 0)

    for deployment in old:
        plan.update(Phase.HAND_OVER, deployment, lambda current: set_counted(current, False))
    plan.update(Phase.HAND_OVER, group, zero)


def _plan_deployment(plan: Plan, ours: Json | None, renew: Callable[[Json | None], Json]) -> None:
    """The draft took the renewed Deployment as given, so one write must both renew and attach it."""
    attaching = plan.of(Phase.WORKERS)
    plan.changes = [change for change in plan.changes if change not in attaching]

    def edit(current: Json | None) -> Json | None:
        if current and not ours:  # Another run has made it since.
            return current
        workers = renew(current)
        return attaching[0].edit(workers) if attaching else workers

    async def own_autoscaler(kube: Kube) -> None:
        """A Deployment that was yet to be made had no UID, so the plan could not name it as the owner."""
        made = await kube.get(url("Deployment", plan.namespace, name_of(renew(None))))
        for change in plan.of(Phase.AUTOSCALER):
            change.edit = partial(_owned, change.edit, reference(made))

    plan.add(Phase.WORKERS, ours, edit)
    if not ours:
        plan.of(Phase.WORKERS)[0].then = own_autoscaler


def _owned(edit: Edit, owner: Json, current: Json | None) -> Json | None:
    wanted = edit(current)
    if wanted is None or current is not None:
        return wanted
    return wanted | {"metadata": wanted["metadata"] | {"ownerReferences": [owner]}}


def _plan_removals(plan: Plan, group: Json, old: list[Json], ask: AskWork | None) -> None:
    """With `ask`, work that has come since the plan was made keeps the operator's pods."""
    name = name_of(group)
    half_done = f"deployment/{deployment_of(name)} is attached, but the operator's pods of {_KIND}/{name}"

    async def still_idle(kube: Kube) -> bool:
        # A scheduler that was just restarted has no work to lose.
        if ask and not any(change.restarts_pods for change in plan.of(Phase.SCHEDULER)):
            objects = await read_namespace(kube, str(plan.namespace))
            objects = await steady_scheduler(kube, objects, scheduler_of(group))
            if busy := await _work_on(kube, objects, group, ask):
                raise Refusal(f"{half_done} stay for now ({busy}); do this again when the work has ended")
        return True

    async def await_end(kube: Kube) -> None:
        if not await pods_gone(kube, plan.namespace, name):
            raise Refusal(f"{half_done} are still ending; wait for them to go before you submit work")

    for deployment in old:
        plan.delete(Phase.CLEAN_UP, deployment)
    if removals := plan.of(Phase.CLEAN_UP):
        removals[0].only_if, removals[-1].then = still_idle, await_end


def _running(objects: NamespaceObjects, group: Json) -> list[Json]:
    old = operators_workers(objects, name_of(group))
    return [pod for deployment in old for pod in objects.running_in(deployment)]


async def _work_on(kube: Kube, objects: NamespaceObjects, group: Json, ask: AskWork) -> str:
    scheduler, pods = scheduler_of(group), _running(objects, group)
    return await ask(kube, objects, scheduler, pods) if pods and objects.running_behind(scheduler) else ""


def _notes(objects: NamespaceObjects, group: Json, ours: Json | None) -> list[str]:
    name, notes = name_of(group), []
    if ours and replicas_of(group):
        notes.append(
            f"daskworkergroup/{name} was scaled to {count(replicas_of(group), 'worker')} beside "
            f"deployment/{name_of(ours)}, which is a conflict; it goes back to 0, so use the limits instead"
        )
    if LAST_APPLIED in annotations_of(group) and replicas_of(group):
        notes.append(f"set replicas to 0 in the manifest of daskworkergroup/{name} before you apply it again")
    if ours is None:
        notes += [
            f"daskworkergroup/{name_of(other)} stays with the operator, which may retire workers of any "
            "group when you scale that one down"
            for other in objects.every(GROUP)
            if cluster_of(other) == cluster_of(group) and name_of(other) != name and replicas_of(other)
        ]
    return notes
