"""Moves a DaskWorkerGroup's workers into one Deployment with an HPA.

To shrink a group, the operator retires whichever workers the scheduler picks, of any group. So it must
never see a worker too many: its Deployments are hidden from it, the group is set to zero, and we delete
them ourselves. Each step can be read back from the cluster, so a second run finishes an interrupted one.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace

from dask_hpa import names
from dask_hpa.attach.draft import Options
from dask_hpa.attach.live import draft_in_cluster
from dask_hpa.attach.managers import refuse_managed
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
from dask_hpa.attach.plan import (
    Change,
    Phase,
    Plan,
    Restart,
    carry_out,
    check_before_writing,
    look_again,
    rehearse,
)
from dask_hpa.attach.restarts import add_restarts, asked_work
from dask_hpa.attach.scripts import scripts_config_map, scripts_owned_by
from dask_hpa.attach.shared_parts import follow_attach
from dask_hpa.attach.views import GRACE
from dask_hpa.kube.client import Kube, KubeError
from dask_hpa.platforms import operator_workers as declared
from dask_hpa.platforms.operator import GROUP
from dask_hpa.text import count
from dask_hpa.workload.fields import Json

# Given the scheduler's Service and some worker pods, says what work they have; nothing if they are idle.
AskWork = Callable[[Kube, NamespaceObjects, str, list[Json]], Awaitable[str]]

_PODS_END_WITHIN = 60.0


@dataclass
class Move(Plan):
    group: Json = field(default_factory=dict)
    ask: AskWork = asked_work
    begun: bool = False  # It got past its checks, so the operator may no longer have the group.

    async def apply(self, kube: Kube, *, force: bool = False) -> None:
        await carry_out_move(kube, self, force=force)


async def plan_move(
    kube: Kube, namespace: str, name: str, options: Options, *, force: bool = False, ask: AskWork = asked_work
) -> Move:
    """Reads the cluster and changes nothing. Pass the result to `carry_out_move`."""
    objects, cluster, group = await read_group(kube, namespace, name, force=force)
    scheduler = scheduler_of(group)
    if options.scheduler not in (None, scheduler):
        raise Refusal(f"daskworkergroup/{name} belongs to service/{scheduler}; leave out --scheduler")
    if not force and (not options.leave_scheduler or operators_workers(objects, name)):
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
    drafted = await draft_in_cluster(kube, moved, workers, replace(options, scheduler=scheduler))
    drafted.amend(
        Phase.SCRIPTS,
        objects.find("ConfigMap", names.SCRIPTS_CONFIG_MAP) or scripts_config_map(),
        lambda scripts: scripts_owned_by(scripts, cluster),
    )

    move = Move(
        namespace,
        notes=drafted.notes + _notes(objects, group, ours),
        wording=options.wording,
        group=group,
        ask=ask,
    )
    move.changes = drafted.of(Phase.SCRIPTS, Phase.SCHEDULER, Phase.AUTOSCALER)
    _plan_standing_down(move, group, old)
    if takes_cluster:
        move.amend(Phase.HAND_OVER, group, lambda current: with_clusters_worker(current, cluster))
    if left := declared.drift(cluster, wanted, annotations_of(workers)):
        move.notes.append("; ".join(left))
    follow_attach(move, objects, scheduler)
    _plan_deployment(move, ours, renew, drafted.of(Phase.WORKERS))
    for deployment in old:
        move.delete(Phase.CLEAN_UP, deployment)

    if not options.in_place:
        refuse_managed(move)
    await rehearse(kube, move)
    await add_restarts(kube, move, objects, name_of(workers), scheduler)
    if pods := _running(objects, name):
        busy = await _work_on(kube, move, objects, pods)
        move.restarts.append(Restart(name, "workers", tuple(sorted(map(name_of, pods))), busy))
    return move


async def carry_out_move(kube: Kube, move: Move, *, force: bool = False) -> None:
    name = name_of(move.group)
    for restart in move.restarts:
        if restart.deployment == name and restart.busy and not force:
            raise Refusal(
                f"nothing was changed, since this would replace the pods of daskworkergroup/{name} "
                f"({restart.busy}); wait for the work to end, or pass {move.wording.force} "
                "and accept that it may be lost"
            )
    first = move.of(Phase.SCRIPTS, Phase.SCHEDULER, Phase.HAND_OVER, Phase.WORKERS)
    check_before_writing(move, force=force)
    move.begun = True
    await carry_out(kube, replace(move, changes=first), force=force)
    try:
        await _finish_move(kube, move, force=force)
    except KubeError as error:
        raise Refusal(
            f"daskworkergroup/{name} is moved only in part: {error}; {move.wording.again} will finish it"
        ) from error
    await look_again(kube, move, force=force)


async def _finish_move(kube: Kube, move: Move, *, force: bool) -> None:
    name, ours = name_of(move.group), deployment_of(name_of(move.group))
    beside, removals = move.of(Phase.AUTOSCALER), move.of(Phase.CLEAN_UP)
    owner = reference(await kube.get(url("Deployment", move.namespace, ours)))
    await carry_out(
        kube, Plan(move.namespace, [_owned(change, owner) for change in beside], wording=move.wording)
    )
    if not removals:
        return

    # A scheduler that was just restarted has no work to lose.
    if not force and not any(change.restarts_pods for change in move.of(Phase.SCHEDULER)):
        objects = await read_namespace(kube, str(move.namespace))
        objects = await steady_scheduler(kube, objects, scheduler_of(move.group))
        if busy := await _work_on(kube, move, objects, _running(objects, name)):
            raise Refusal(
                f"deployment/{ours} is attached, but the operator's pods of daskworkergroup/{name} stay for "
                f"now ({busy}); do this again when the work has ended"
            )
    await carry_out(kube, Plan(move.namespace, removals, wording=move.wording))
    if not await pods_gone(kube, move.namespace, name, _PODS_END_WITHIN):
        raise Refusal(
            f"deployment/{ours} is attached, but the operator's pods of daskworkergroup/{name} are still "
            "ending; wait for them to go before you submit work"
        )


def _plan_standing_down(move: Move, group: Json, old: list[Json]) -> None:
    def zero(current: Json) -> Json:
        if replicas_of(current) not in (0, replicas_of(group)):
            raise Refusal(f"daskworkergroup/{name_of(group)} was scaled meanwhile; try again")
        return set_replicas(current, 0)

    for deployment in old:
        move.update(Phase.HAND_OVER, deployment, lambda current: set_counted(current, False))
    move.update(Phase.HAND_OVER, group, zero)


def _plan_deployment(
    move: Move, ours: Json | None, renew: Callable[[Json | None], Json], attaching: list[Change]
) -> None:
    def edit(current: Json | None) -> Json | None:
        if current and not ours:  # Another run has made it since.
            return current
        workers = renew(current)
        return attaching[0].edit(workers) if attaching else workers

    if (after := edit(ours)) != ours:
        move.add(Change(Phase.WORKERS, "Deployment", deployment_of(name_of(move.group)), ours, after, edit))


def _owned(change: Change, owner: Json) -> Change:
    """A Deployment that is yet to be made has no UID, so the plan could not name it as the owner."""

    def edit(current: Json | None) -> Json | None:
        wanted = change.edit(current)
        if wanted is None or current is not None:
            return wanted
        return wanted | {"metadata": wanted["metadata"] | {"ownerReferences": [owner]}}

    return replace(change, edit=edit)


def _running(objects: NamespaceObjects, group: str) -> list[Json]:
    return [pod for deployment in operators_workers(objects, group) for pod in objects.running_in(deployment)]


async def _work_on(kube: Kube, move: Move, objects: NamespaceObjects, pods: list[Json]) -> str:
    scheduler = scheduler_of(move.group)
    if not pods or not objects.running_behind(objects.find("Service", scheduler) or {}):
        return ""
    return await move.ask(kube, objects, scheduler, pods)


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
