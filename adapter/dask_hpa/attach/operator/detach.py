"""Hands a group's workers back to the operator."""

from dask_hpa.attach.autoscalers import plan_autoscaler_removal
from dask_hpa.attach.objects import name_of
from dask_hpa.attach.operator.objects import (
    deployment_of,
    operators_workers,
    replicas_of,
    scheduler_of,
    set_counted,
    set_replicas,
)
from dask_hpa.attach.operator.waiting import read_group
from dask_hpa.attach.plan import Phase, Plan, Restart, rehearse
from dask_hpa.attach.restarts import add_restarts, asked_work
from dask_hpa.attach.shared_parts import follow_detach, plan_probe_removal
from dask_hpa.kube.client import Kube
from dask_hpa.text import count


async def plan_hand_back(
    kube: Kube,
    namespace: str,
    name: str,
    *,
    replicas: int | None = None,
    keep_probe: bool = False,
    force: bool = False,
) -> Plan:
    """Reads the cluster and changes nothing. Our pods go last, and drain into the operator's new ones."""
    objects, _, group = await read_group(kube, namespace, name, force=force)
    scheduler, old = scheduler_of(group), operators_workers(objects, name)
    ours = objects.find("Deployment", deployment_of(name))
    plan = Plan(namespace)
    for autoscaler in objects.autoscalers(ours) if ours else ():
        plan_autoscaler_removal(plan, Phase.RELEASE, objects, autoscaler)
    if not keep_probe:
        plan_probe_removal(plan, objects, scheduler, leaving=ours)

    # An interrupted move may have left some of the operator's workers hidden from it.
    for deployment in old:
        plan.update(Phase.HAND_OVER, deployment, lambda current: set_counted(current, True))
    asked = replicas if replicas is not None else ours["spec"].get("replicas", 0) if ours else 0
    size = max(asked, replicas_of(group), len(old))  # Any less, and it would retire workers of any group.
    plan.update(
        Phase.HAND_OVER, group, lambda current: set_replicas(current, max(size, replicas_of(current)))
    )
    if replicas is not None and size > replicas:
        plan.notes.append(f"daskworkergroup/{name} keeps the {count(size, 'worker')} that the operator has")
    if ours:
        plan.delete(Phase.CLEAN_UP, ours)
        if size == 0 and replicas is None:
            plan.notes.append(f"daskworkergroup/{name} stays at 0, and nothing will wake it; pass --replicas")

    await rehearse(kube, plan)
    await add_restarts(kube, plan, objects, deployment_of(name), scheduler)
    follow_detach(plan, scheduler, keep_probe=keep_probe, keep_scripts=True)
    if plan.restarts:
        plan.notes.append("--keep-probe would leave the scheduler running")
    pods = objects.running_in(ours) if ours else []
    if pods and size:
        plan.notes.append(f"{count(len(pods), 'pod')} will drain, and the operator's workers take the data")
    elif pods:
        busy = await asked_work(kube, objects, scheduler, pods)
        plan.restarts.append(Restart(deployment_of(name), "workers", tuple(sorted(map(name_of, pods))), busy))
    return plan
