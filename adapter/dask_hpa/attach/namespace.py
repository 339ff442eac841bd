"""The objects of one namespace, from a cluster or from files, and how they relate."""

import asyncio
import re
from dataclasses import dataclass

from dask_hpa import names
from dask_hpa.attach.objects import (
    Refusal,
    entry,
    labels_of,
    name_of,
    namespace_of,
    owner_of,
    pod_labels_of,
    pod_spec_of,
    selects,
)
from dask_hpa.kube.client import Kube, KubeError, path
from dask_hpa.report.fetch import OBJECT_NAME
from dask_hpa.workload import worker_container
from dask_hpa.workload.command import argv
from dask_hpa.workload.fields import Json, dig, items

KEDA_API = "keda.sh/v1alpha1"
KINDS = {
    "Deployment": ("apps/v1", "deployments"),
    "Service": ("v1", "services"),
    "Pod": ("v1", "pods"),
    "ConfigMap": ("v1", "configmaps"),
    "HorizontalPodAutoscaler": ("autoscaling/v2", "horizontalpodautoscalers"),
    "ScaledObject": (KEDA_API, "scaledobjects"),
    "TriggerAuthentication": (KEDA_API, "triggerauthentications"),
    "NetworkPolicy": ("networking.k8s.io/v1", "networkpolicies"),
    "DaskAutoscaler": (names.OPERATOR_API, "daskautoscalers"),
    "DaskWorkerGroup": (names.OPERATOR_API, "daskworkergroups"),
}
_OPTIONAL = ("ScaledObject", "TriggerAuthentication", "NetworkPolicy", "DaskAutoscaler", "DaskWorkerGroup")
_ADDRESS = re.compile(
    r"(?:^|\s|(?:tcp|tls|ucx)://)([a-z][-a-z0-9]{0,62})(?:\.([-.a-z0-9]{1,200}))?:[0-9]{2,5}\b"
)


@dataclass(frozen=True)
class NamespaceObjects:
    namespace: str | None
    listed: list[Json]
    where: str  # For messages: "namespace team-a", or a file's name.

    def every(self, kind: str) -> list[Json]:
        return [thing for thing in self.listed if thing.get("kind") == kind]

    def find(self, kind: str, name: str) -> Json | None:
        return next((thing for thing in self.every(kind) if name_of(thing) == name), None)

    def require(self, kind: str, name: str) -> Json:
        if found := self.find(kind, name):
            return found
        others = ", ".join(sorted(map(name_of, self.every(kind)))[:10])
        raise Refusal(f"there is no {kind} {name} in {self.where}" + (f"; it has {others}" if others else ""))

    def within(self, namespace: str | None) -> "NamespaceObjects":
        """Files may hold objects of several namespaces, and objects that name none."""
        listed = [thing for thing in self.listed if namespace_of(thing) in (None, namespace)]
        return NamespaceObjects(namespace, listed, self.where)

    @property
    def scripts(self) -> Json | None:
        return self.find("ConfigMap", names.SCRIPTS_CONFIG_MAP)

    def groups(self) -> list[Json]:
        return [found for found in self.every("Deployment") if names.SCHEDULER_LABEL in labels_of(found)]

    def autoscalers(self, deployment: Json) -> list[Json]:
        """The HPAs and ScaledObjects that scale it. KEDA's own HPA counts as part of its ScaledObject."""
        hpas = [
            hpa
            for hpa in self.every("HorizontalPodAutoscaler")
            if not self.find("ScaledObject", owner_of(hpa, "ScaledObject") or "")
        ]
        return [
            autoscaler
            for autoscaler in hpas + self.every("ScaledObject")
            if (target := dig(autoscaler, "spec", "scaleTargetRef")).get("name") == name_of(deployment)
            and target.get("kind", "Deployment") == "Deployment"
        ]

    def autoscaler(self, deployment: Json) -> Json | None:
        return next(iter(self.autoscalers(deployment)), None)

    def behind(self, service: str) -> list[Json]:
        """The Deployments whose pods the Service selects."""
        selector = self._selector(service)
        return [found for found in self.every("Deployment") if selects(selector, pod_labels_of(found))]

    def running_behind(self, service: str) -> list[Json]:
        selector = self._selector(service)
        return [pod for pod in self._running() if selects(selector, labels_of(pod))]

    def running_in(self, deployment: Json) -> list[Json]:
        return [pod for pod in self._running() if belongs_to(pod, deployment)]

    def injected_into(self, deployment: Json) -> set[str]:
        """The ordinary containers that its pods have, and its template lacks."""
        template = pod_spec_of(deployment)
        declared = items(template.get("containers")) + items(template.get("initContainers"))
        live = [each for pod in self.running_in(deployment) for each in items(pod["spec"].get("containers"))]
        return {str(each.get("name")) for each in live} - {str(each.get("name")) for each in declared}

    def dialled_service(self, deployment: Json) -> str | None:
        """The Service here that the workers' scheduler address names, if the template shows one."""
        container = worker_container(pod_spec_of(deployment))
        variable = entry(container, "env", "DASK_SCHEDULER_ADDRESS") or {}
        text = " ".join([*argv(container), str(variable.get("value"))])
        hosts = {
            host
            for host, domain in _ADDRESS.findall(text)
            if self.find("Service", host)
            and (not domain or self.namespace in (None, domain.partition(".")[0]))
        }
        return hosts.pop() if len(hosts) == 1 else None

    def _selector(self, service: str) -> Json:
        return {"matchLabels": dig(self.find("Service", service), "spec", "selector")}

    def _running(self) -> list[Json]:
        return [
            pod
            for pod in self.every("Pod")
            if dig(pod, "status").get("phase") == "Running" and "deletionTimestamp" not in pod["metadata"]
        ]


def belongs_to(pod: Json, deployment: Json) -> bool:
    """By owner: a ReplicaSet is named after its Deployment and its template's hash."""
    return (owner_of(pod, "ReplicaSet") or "").rpartition("-")[0] == name_of(deployment)


def url(kind: str, namespace: str | None, name: str = "") -> str:
    return path(*KINDS[kind], namespace, name)


async def read_namespace(kube: Kube, namespace: str) -> NamespaceObjects:
    if not OBJECT_NAME.fullmatch(namespace):
        raise Refusal(f'"{namespace}" is not the name of a namespace')
    lists = await asyncio.gather(
        *(list_kind(kube, kind, namespace) for kind in KINDS), return_exceptions=True
    )
    objects: list[Json] = []
    for found in lists:
        if isinstance(found, BaseException):
            raise found
        objects += found
    return NamespaceObjects(namespace, objects, f"namespace {namespace}")


async def list_kind(kube: Kube, kind: str, namespace: str | None) -> list[Json]:
    only = {"fieldSelector": f"metadata.name={names.SCRIPTS_CONFIG_MAP}"} if kind == "ConfigMap" else None
    try:
        listing = await kube.get(url(kind, namespace), only)
    except KubeError as error:
        if kind in _OPTIONAL and error.code in (403, 404):
            return []
        raise
    return [{"apiVersion": KINDS[kind][0], "kind": kind} | item for item in listing.get("items") or ()]
