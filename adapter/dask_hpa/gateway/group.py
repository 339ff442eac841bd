"""The Deployment, the HPA and the scripts that stand for one Gateway cluster's workers."""

import copy
import math
from typing import Literal, NamedTuple

from dask_hpa import names
from dask_hpa.attach.autoscalers import horizontal_autoscaler
from dask_hpa.attach.namespace import url
from dask_hpa.attach.objects import Refusal, annotate, annotations_of, new_deployment, pod_spec_of, reference
from dask_hpa.attach.options import MOST_PODS
from dask_hpa.attach.pace import Pace, choose_pace, set_preference
from dask_hpa.attach.plan import Phase, Plan
from dask_hpa.attach.scripts import VOLUME, scripts_config_map
from dask_hpa.attach.wording import PYTHON
from dask_hpa.attach.workers import attach_workers
from dask_hpa.kube.client import Kube
from dask_hpa.text import printable
from dask_hpa.workload import InvalidSetting, read_settings, read_shape
from dask_hpa.workload.fields import Json
from dask_hpa.workload.settings import KNOWN, refuse_misspelt

Api = Literal["custom", "external"]

_INSTANCE = "gateway.dask.org/instance"
_CLUSTER, _COMPONENT = "gateway.dask.org/cluster", "app.kubernetes.io/component"


class Limits(NamedTuple):
    minimum: int
    maximum: int

    def nearest(self, pods: int) -> int:
        return min(max(pods, self.minimum), self.maximum)


def read_limits(message: Json) -> Limits | None:
    """None keeps the size that the cluster has now. Gateway has applied the administrator's limit."""
    if message["op"] == "scale":
        count = _pods("count", message["count"], 0)
        return Limits(count, count)
    if not message["active"]:
        return None
    maximum = _pods("maximum", message["maximum"], MOST_PODS)
    return Limits(min(_pods("minimum", message["minimum"], 0), maximum), maximum)  # As Gateway has it.


def _pods(parameter: str, value: object, default: int) -> int:
    if value is None or (parameter == "maximum" and value == math.inf):
        return default
    if not isinstance(value, int | float) or value < 0 or value % 1 != 0:
        raise Refusal(f"the {parameter} is {printable(repr(value), 40)}; give a whole number from 0 up")
    return int(min(value, MOST_PODS))


class Group:
    """`pod` is the worker pod that Gateway's controller would make, and `service` leads to its scheduler."""

    def __init__(self, namespace: str, cluster: str, pod: Json, service: str, api: Api) -> None:
        self.namespace, self.name, self._api = namespace, f"dask-worker-{cluster}", api
        self._selector = {_CLUSTER: cluster, _COMPONENT: "dask-worker"}
        self._deployment = attach_workers(self._plain_deployment(pod), service)
        preference = annotations_of(self._deployment).get(names.PREFER)
        self._pace, _ = choose_pace(Pace(preference=preference), None, None)
        set_preference(self._deployment, self._pace)
        # Scripts of its own go with the cluster, and no `attach` or `detach` of another group touches them.
        for volume in pod_spec_of(self._deployment)["volumes"]:
            if volume.get("name") == VOLUME:
                volume["configMap"]["name"] = self.name

    def _plain_deployment(self, pod: Json) -> Json:
        notes = pod["metadata"]["annotations"]
        try:
            refuse_misspelt(notes)
            read_settings(notes)
            read_shape(pod["spec"], notes)
        except InvalidSetting as error:
            raise Refusal(f"the workers' {error}") from None
        labels = pod["metadata"]["labels"] | self._selector
        pods = {
            # With this label, Gateway's controller would count the pods as its own, and delete Pending ones.
            "labels": {key: value for key, value in labels.items() if key != _INSTANCE},
            "annotations": {key: value for key, value in notes.items() if key not in KNOWN},
        }
        settings = {key: value for key, value in notes.items() if key in KNOWN}
        metadata = {"name": self.name, "labels": labels, "annotations": settings}
        template = {"metadata": pods, "spec": pod["spec"] | {"restartPolicy": "Always"}}
        return new_deployment(metadata, self._selector, template, replicas=0)

    async def plan(self, kube: Kube, limits: Limits | None, owner: Json | None) -> Plan:
        """Objects that exist keep all but their limits, so no call restarts a worker."""
        scripts, deployment, hpa = [
            await kube.find(url(kind, self.namespace, self.name))
            for kind in ("ConfigMap", "Deployment", "HorizontalPodAutoscaler")
        ]
        if limits is None:
            size = deployment["spec"]["replicas"] if deployment else 0
            limits = Limits(size, size)
        plan = Plan(self.namespace, wording=PYTHON)
        if limits.maximum == 0:  # An HPA can't say so, and a group that can't wake counts as a fault.
            for phase, found in ((Phase.RELEASE, hpa), (Phase.WORKERS, deployment)):
                if found:
                    plan.delete(phase, found)
            return plan

        def owned(thing: Json) -> Json:
            own = {"name": self.name, "labels": thing["metadata"]["labels"] | self._selector}
            owners = {"ownerReferences": [reference(owner)]} if owner else {}
            return thing | {"metadata": thing["metadata"] | own | owners}

        if not scripts:
            plan.ensure(Phase.SCRIPTS, None, owned(scripts_config_map()))
        # The HPA comes first, or its old limits could undo the new size.
        wanted = horizontal_autoscaler(
            self._deployment, *limits, window=self._pace.window or 0, via=self._api, zero_tolerance=True
        )
        if hpa:
            bounds = {key: wanted["spec"][key] for key in ("minReplicas", "maxReplicas")}
            plan.update(Phase.HAND_OVER, hpa, lambda now: now | {"spec": now["spec"] | bounds})
        else:
            plan.ensure(Phase.AUTOSCALER, None, owned(wanted))
        if deployment:
            plan.update(Phase.WORKERS, deployment, lambda now: _within(now, limits))
        else:
            plan.ensure(Phase.WORKERS, None, owned(_within(self._deployment, limits)))
        return plan


def _within(deployment: Json, limits: Limits) -> Json:
    """The HPA would get there too, but only at its next pass, and never from zero."""
    deployment = copy.deepcopy(deployment)
    deployment["spec"]["replicas"] = limits.nearest(deployment["spec"]["replicas"])
    annotate(deployment, names.SCALE_TO_ZERO, None if limits.minimum else "true")
    return deployment
