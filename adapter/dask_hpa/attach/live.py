"""`attach` in a cluster: the draft, fitted to what that cluster has and is doing."""

import re
from dataclasses import replace

from dask_hpa import names
from dask_hpa.attach.autoscalers import horizontal_autoscaler, token_secret
from dask_hpa.attach.conflicts import replicas_reset
from dask_hpa.attach.draft import draft, note_no_probe, scheduler_for
from dask_hpa.attach.managers import manager_of, refuse_gateways, refuse_managed
from dask_hpa.attach.namespace import KEDA_API, NamespaceObjects, read_namespace, url
from dask_hpa.attach.objects import Refusal, labels_of
from dask_hpa.attach.options import Options
from dask_hpa.attach.plan import Phase, Plan, rehearse
from dask_hpa.attach.restarts import add_restarts, scheduler_in_use
from dask_hpa.attach.scripts import scripts_owned_by
from dask_hpa.attach.shared_parts import follow_attach
from dask_hpa.attach.views import Autoscaler, Via
from dask_hpa.attach.wording import Wording
from dask_hpa.kube.client import Kube, KubeError, path
from dask_hpa.report.fetch import API_VERSIONS, Api, standing
from dask_hpa.workload.fields import Json, dig

HPA = "HorizontalPodAutoscaler"
_ONLY_METADATA = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
_NATIVE_SIDECARS_FROM = 29
_STANDINGS = {
    "foreign": "belongs to another adapter",
    "absent": "is not registered",
    "unavailable": "is down",
}


async def plan_attach(kube: Kube, namespace: str, name: str, options: Options) -> Plan:
    """Reads the cluster and changes nothing. Call `apply` on the result."""
    objects = await read_namespace(kube, namespace)
    deployment = objects.require("Deployment", name)
    refuse_gateways(deployment)
    scheduler = scheduler_for(objects, deployment, options)
    plan = await draft_in_cluster(kube, objects, deployment, scheduler, options)
    if objects.scripts and not labels_of(deployment).get(names.WORKER_GROUP_LABEL):
        plan.amend(Phase.SCRIPTS, objects.scripts, lambda current: scripts_owned_by(current, None))
    await vet(kube, plan, objects, name, scheduler, options)
    return plan


async def vet(
    kube: Kube, plan: Plan, objects: NamespaceObjects, group: str, scheduler: str, options: Options
) -> None:
    """Finds what stands against a whole plan: a manager, the API server, work that a restart would lose."""
    if not options.in_place:
        refuse_managed(plan)
    await rehearse(kube, plan)
    await add_restarts(kube, plan, objects, group, scheduler)
    follow_attach(plan, objects, scheduler)


async def draft_in_cluster(
    kube: Kube, objects: NamespaceObjects, deployment: Json, scheduler: str, options: Options
) -> Plan:
    objects.require("Service", scheduler)
    in_use = Autoscaler.of(objects.autoscaler(deployment) or {}).route
    via, notes = await _choose_api(kube, options.via or in_use, options.wording)
    options = replace(
        options,
        scheduler=scheduler,
        via=via,
        zero_tolerance=via != "keda" and await keeps_tolerance(kube, objects, deployment),
        native_sidecars=await _has_native_sidecars(kube),
    )
    plan = draft(objects, deployment, options)
    plan.notes += notes + [problem.about(deployment) for problem in replicas_reset(deployment)]
    if not options.probe:
        await _spare_scheduler(kube, plan, objects, scheduler, options)
    if via == "keda":
        plan.notes += await _missing_token(
            kube, objects.namespace, token_secret(objects, deployment, options)
        )
    return plan


async def keeps_tolerance(kube: Kube, objects: NamespaceObjects, deployment: Json) -> bool:
    """A feature gate decides, and the field is dropped in silence, so only a trial can tell."""
    trial = horizontal_autoscaler(deployment, 1, 1, zero_tolerance=True)
    trial["metadata"] = {"generateName": "dask-hpa-trial-"}
    try:
        seen = [await kube.call("POST", url(HPA, objects.namespace), trial, params={"dryRun": "All"})]
    except KubeError:
        seen = objects.every(HPA)
    return any("tolerance" in dig(hpa, "spec", "behavior", "scaleUp") for hpa in seen)


async def _has_native_sidecars(kube: Kube) -> bool:
    """An older cluster would drop the field that makes one, and the worker would wait for it for ever."""
    version = re.match(r"v1\.(\d+)", str((await kube.get("/version")).get("gitVersion")))
    return not version or int(version[1]) >= _NATIVE_SIDECARS_FROM


async def _spare_scheduler(
    kube: Kube, plan: Plan, objects: NamespaceObjects, scheduler: str, options: Options
) -> None:
    """A probe that nobody asked for is not worth a job, nor a fight with the scheduler's manager."""
    for change in plan.of(Phase.SCHEDULER):
        if not options.in_place and (manager := manager_of(change.before or {})):
            note_no_probe(plan, f"{manager} manages it", "add it to its manifests with `dask-hpa attach -f`")
        elif in_use := await scheduler_in_use(kube, objects, scheduler):
            cure = "pass --probe when it is idle, or --probe --force to restart it now and lose its work"
            note_no_probe(plan, f"adding it takes a restart ({in_use})", cure)
        else:
            continue
        plan.changes.remove(change)


async def _missing_token(kube: Kube, namespace: str | None, secret: str) -> list[str]:
    try:
        await kube.raw("GET", path("v1", "secrets", namespace, secret), accept=_ONLY_METADATA)
    except KubeError as error:
        if error.code == 404:
            return [f"KEDA needs secret/{secret} here, with the `token` of the chart's keda.tokenSecret"]
    return []


async def _choose_api(kube: Kube, asked: Via | None, wording: Wording) -> tuple[Via, list[str]]:
    if asked == "keda":
        if await kube.find(f"/apis/{KEDA_API}") is None:
            raise Refusal(
                "KEDA is not installed in this cluster; install it, or use --via custom or external"
            )
        return asked, []
    candidates: tuple[Api, ...] = (asked,) if asked else ("custom", "external")
    found = []
    for api in candidates:
        state = await standing(kube, api)
        if state == "ours":
            return "custom" if api == "custom" else "external", []
        found.append(f"{API_VERSIONS[api].partition('/')[0]} {_STANDINGS[state]}")
    cause = f"no API offers {names.METRIC} ({', '.join(found)})"
    if asked:
        return asked, [f"{cause}; until one does, the group keeps its size and never wakes from zero"]
    raise Refusal(
        f"{cause}; install the dask-hpa chart and check it with `dask-hpa doctor`{wording.or_choose_api}"
    )
