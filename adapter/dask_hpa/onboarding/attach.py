"""`attach` in a cluster: the draft, fitted to what that cluster has and is doing."""

from dataclasses import replace

from dask_hpa import names
from dask_hpa.kube.client import Kube, KubeError, path
from dask_hpa.kube.reports import API_VERSIONS, Api, standing
from dask_hpa.onboarding import autoscalers
from dask_hpa.onboarding.activity import add_restarts
from dask_hpa.onboarding.autoscalers import Via, route_of
from dask_hpa.onboarding.conflicts import replicas_reset
from dask_hpa.onboarding.draft import Options, draft, refuse_conflicts, scheduler_for, token_secret_for
from dask_hpa.onboarding.objects import (
    Refusal,
    name_of,
    owner_of,
)
from dask_hpa.onboarding.operator.objects import scripts_owned_by
from dask_hpa.onboarding.plan import Plan, rehearse
from dask_hpa.onboarding.surroundings import Surroundings, read_surroundings, url
from dask_hpa.workload.fields import Json, dig

HPA = "HorizontalPodAutoscaler"
_ONLY_METADATA = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
_STANDINGS = {
    "foreign": "belongs to another adapter",
    "absent": "is not registered",
    "unavailable": "is down",
}


async def plan_attach(kube: Kube, namespace: str, name: str, options: Options) -> Plan:
    """Reads the cluster and changes nothing. Pass the result to `carry_out`."""
    around = await read_surroundings(kube, namespace)
    deployment = around.require("Deployment", name)
    plan = await draft_in_cluster(kube, around, deployment, options)
    scripts = around.find("ConfigMap", names.SCRIPTS_CONFIG_MAP)
    if scripts and not owner_of(deployment, "DaskWorkerGroup"):
        plan.amend(scripts, lambda current: scripts_owned_by(current, None))
    await rehearse(kube, plan)
    await add_restarts(kube, plan, around, name, scheduler_for(around, deployment, options))
    return plan


async def draft_in_cluster(kube: Kube, around: Surroundings, deployment: Json, options: Options) -> Plan:
    namespace, name = str(around.namespace), name_of(deployment)
    scheduler = scheduler_for(around, deployment, options)
    around.require("Service", scheduler)
    refuse_conflicts(around, deployment, scheduler)
    in_use = next(map(route_of, around.autoscalers(deployment)), None)
    via, notes = await _choose_api(kube, options.via or in_use)
    zero_tolerance = via != "keda" and await keeps_tolerance(kube, around, deployment)
    plan = draft(around, deployment, replace(options, via=via, zero_tolerance=zero_tolerance))
    plan.notes += notes + [problem.about(deployment) for problem in replicas_reset(deployment)]
    if via == "keda":
        plan.notes += await _missing_token(kube, namespace, token_secret_for(around, name, options))
    return plan


async def keeps_tolerance(kube: Kube, around: Surroundings, deployment: Json) -> bool:
    """A feature gate decides, and the field is dropped in silence, so only a trial can tell."""
    trial = autoscalers.horizontal_autoscaler(deployment, 1, 1, zero_tolerance=True)
    trial["metadata"] = {"generateName": "dask-hpa-trial-"}
    try:
        seen = [await kube.call("POST", url(HPA, around.namespace), trial, params={"dryRun": "All"})]
    except KubeError:
        seen = around.every(HPA)
    return any("tolerance" in dig(hpa, "spec", "behavior", "scaleUp") for hpa in seen)


async def _missing_token(kube: Kube, namespace: str, secret: str) -> list[str]:
    try:
        await kube.raw("GET", path("v1", "secrets", namespace, secret), accept=_ONLY_METADATA)
    except KubeError as error:
        if error.code == 404:
            return [f"KEDA needs secret/{secret} here, with the `token` of the chart's keda.tokenSecret"]
    return []


async def _choose_api(kube: Kube, asked: Via | None) -> tuple[Via, list[str]]:
    if asked == "keda":
        if await kube.find(f"/apis/{autoscalers.KEDA_API}") is None:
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
    raise Refusal(f"{cause}; install the dask-hpa chart and check it with `dask-hpa doctor`, or pass --via")
