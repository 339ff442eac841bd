"""Doctor's checks of the adapter: its APIs and its rights."""

import asyncio
import contextlib
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from dask_hpa.attach.objects import entry, labels_of, name_of
from dask_hpa.doctor.findings import Finding, Level
from dask_hpa.kube.client import Kube, KubeError, path
from dask_hpa.report.fetch import API_VERSIONS, Api, Standing, standing
from dask_hpa.workload.fields import Json, dig, items

INSTALL = "install"
_ONLY_NAMES = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
# Verb, API group and resource, in each namespace that has a group.
_NEEDED = (
    *(
        (verb, group, resource)
        for group, resource in (
            ("apps", "deployments"),
            ("apps", "replicasets"),
            ("autoscaling", "horizontalpodautoscalers"),
            ("", "pods"),
        )
        for verb in ("list", "watch")
    ),
    ("patch", "", "pods"),
    ("patch", "apps", "deployments/scale"),
    ("get", "", "services"),
    ("create", "", "events"),
    ("watch", "", "events"),
)


@dataclass(frozen=True)
class ApiState:
    standing: Standing
    registration: Json  # Its APIService; empty if there is none or this user may not read it.

    @property
    def registered_by_us(self) -> bool:
        return labels_of(self.registration).get("app.kubernetes.io/name") == "dask-hpa"

    @property
    def owner(self) -> str:
        service = dig(self.registration, "spec", "service")
        return (
            f"the Service {service.get('namespace')}/{service.get('name')}" if service else "another adapter"
        )


@contextlib.contextmanager
def _if_allowed() -> Iterator[None]:
    """Much of the install is closed to an ordinary user, and is then left unchecked."""
    try:
        yield
    except KubeError as error:
        if error.code != 403:
            raise


async def read_apis(kube: Kube) -> dict[Api, ApiState]:
    async def read(api: Api) -> ApiState:
        group, _, version = API_VERSIONS[api].partition("/")
        registration = None
        for candidate in dict.fromkeys((version, "v1beta1")):
            place = path("apiregistration.k8s.io/v1", "apiservices", name=f"{candidate}.{group}")
            with _if_allowed():
                registration = registration or await kube.find(place)
        return ApiState(await standing(kube, api), registration or {})

    return {api: await read(api) for api in API_VERSIONS}


def check_apis(apis: dict[Api, ApiState], *, all_by_keda: bool) -> Iterator[Finding]:
    for api, state in apis.items():
        name = API_VERSIONS[api].partition("/")[0]
        if state.standing == "ours":
            yield Finding("ok", INSTALL, "API", f"{name} is served")
        elif state.standing == "foreign":
            yield Finding("ok", INSTALL, "API", f"{name} belongs to {state.owner}")
        elif state.standing == "unavailable":
            yield _unavailable(name, state)
    if not any(state.standing == "ours" or _ours_but_down(state) for state in apis.values()):
        free = [api for api in ("custom", "external") if apis[api].standing == "absent"]
        if all_by_keda:
            cure = "set the chart's apis.status=true"
            yield Finding(
                "warning", INSTALL, "NoAPI", "dask-hpa owns no API, so its view can't be checked", cure
            )
        elif free:
            cure = f"install its chart with apis.{free[0]}=true"
            cure += "" if free[0] == "custom" else " and apis.custom=false"
            yield Finding("fault", INSTALL, "NoAPI", "dask-hpa serves no API", cure)
        else:
            cure = "install the chart with apis.custom=false, apis.status=true and keda.tokenSecret"
            cause = "other adapters own both metrics APIs"
            yield Finding("fault", INSTALL, "NoAPI", cause, f"{cure}, and attach with --via keda")


def our_service(apis: dict[Api, ApiState]) -> Json:
    """The adapter's Service, if an APIService shows it. The chart names its account and Role after it."""
    ours = [api.registration for api in apis.values() if api.registered_by_us]
    return dig(ours[0], "spec", "service") if ours else {}


async def check_account(kube: Kube, service: Json, namespaces: Iterable[str]) -> list[Finding]:
    home, name, findings = str(service.get("namespace")), str(service.get("name")), []
    with _if_allowed():
        findings.append(await _check_rights(kube, home, name, namespaces))
    with _if_allowed():
        findings += await _check_state(kube, home, name)
    return findings


async def _check_rights(kube: Kube, home: str, account: str, namespaces: Iterable[str]) -> Finding:
    async def lacks(namespace: str, verb: str, group: str, resource: str, name: str = "") -> str:
        main, _, sub = resource.partition("/")
        attributes = {"namespace": namespace, "verb": verb, "group": group, "name": name}
        spec = {
            "user": f"system:serviceaccount:{home}:{account}",
            "groups": ["system:serviceaccounts", f"system:serviceaccounts:{home}", "system:authenticated"],
            "resourceAttributes": attributes | {"resource": main, "subresource": sub},
        }
        review = await kube.call(
            "POST", path("authorization.k8s.io/v1", "subjectaccessreviews"), {"spec": spec}
        )
        where = f" in {namespace}" if namespace else ""
        return "" if dig(review, "status").get("allowed") else f"{verb} {resource}{where}"

    missing = [
        await lacks("", "create", "authorization.k8s.io", "subjectaccessreviews"),
        await lacks("kube-system", "get", "", "configmaps", "extension-apiserver-authentication"),
        await lacks(home, "update", "coordination.k8s.io", "leases", account),
    ]
    for namespace in namespaces:
        missing += await asyncio.gather(*(lacks(namespace, *right) for right in _NEEDED))
    if not any(missing):
        return Finding("ok", INSTALL, "Rights", f"the account {home}/{account} has the rights it needs")
    cause = f"the account {home}/{account} may not {', '.join(filter(None, missing))}"
    cure = "upgrade the release to restore its roles; if it sets watchNamespaces, list these namespaces there"
    return Finding("fault", INSTALL, "MissingRights", cause, cure)


async def _check_state(kube: Kube, home: str, name: str) -> list[Finding]:
    """The adapter's Role names the ConfigMaps in which it keeps what it has learnt. It can't create them."""
    role = await kube.find(path("rbac.authorization.k8s.io/v1", "roles", home, name)) or {}
    listing = await kube.raw("GET", path("v1", "configmaps", home), accept=_ONLY_NAMES)
    rules = [rule for rule in items(role.get("rules")) if "configmaps" in rule.get("resources", ())]
    needed = {each for rule in rules for each in rule.get("resourceNames", ())}
    if not (missing := needed - set(map(name_of, items(json.loads(listing).get("items"))))):
        return []
    cause = f"a restart loses what is learnt, as {home} lacks configmap/{', '.join(sorted(missing))}"
    return [Finding("warning", INSTALL, "NoState", cause, "upgrade or sync the release, which creates them")]


def _ours_but_down(state: ApiState) -> bool:
    return state.standing == "unavailable" and (state.registered_by_us or not state.registration)


def _unavailable(name: str, state: ApiState) -> Finding:
    condition = entry(dig(state.registration, "status"), "conditions", "Available", key="type") or {}
    detail = f" ({condition.get('message')})" if condition.get("status") == "False" else ""
    level: Level = "fault" if _ours_but_down(state) else "warning"
    cure = (
        "check that the adapter's pods are Ready; if the control plane can't reach pod addresses, set the "
        "chart's hostNetwork=true; on EKS Fargate, where 10250 is the kubelet's, set port=10251; "
        "if dask-hpa is gone, delete the APIService"
        if level == "fault"
        else f"repair {state.owner}, or delete its APIService"
    )
    cause = f"{name} is unavailable{detail}, which also blocks the deletion of namespaces"
    return Finding(level, INSTALL, "APIUnavailable", cause, cure)
