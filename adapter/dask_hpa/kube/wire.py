"""The few fields that we read of Kubernetes objects. The decoder skips the rest."""

from datetime import datetime
from typing import Any

from msgspec import Struct, field


class _Camel(Struct, rename="camel", kw_only=True):
    pass


class Owner(_Camel):
    kind: str
    name: str
    uid: str
    controller: bool = False


class Meta(_Camel):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    owner_references: list[Owner] = []

    @property
    def created(self) -> float:
        return self.creation_timestamp.timestamp() if self.creation_timestamp else 0.0

    @property
    def controller(self) -> str:
        return next((owner.uid for owner in self.owner_references if owner.controller), "")


class Object(_Camel):
    metadata: Meta


class Condition(_Camel):
    type: str
    status: str
    reason: str = ""
    message: str = ""
    last_transition_time: datetime | None = None


class Status(_Camel):
    conditions: list[Condition] = []

    def condition(self, name: str) -> Condition | None:
        return next((condition for condition in self.conditions if condition.type == name), None)


class Template(_Camel):
    metadata: Meta = field(default_factory=Meta)
    spec: dict[str, Any] = {}


class DeploymentSpec(_Camel):
    template: Template
    replicas: int = 1


class DeploymentStatus(Status):
    replicas: int = 0


class ManagedSpec(Struct):
    replicas: dict[str, Any] | None = field(default=None, name="f:replicas")


class ManagedFields(Struct):
    spec: ManagedSpec = field(default_factory=ManagedSpec, name="f:spec")


class Manager(_Camel):
    manager: str = ""
    fields_v1: ManagedFields = field(default_factory=ManagedFields)


class DeploymentMeta(Meta):
    managed_fields: list[Manager] = []


class Deployment(Object):
    metadata: DeploymentMeta
    spec: DeploymentSpec
    status: DeploymentStatus = field(default_factory=DeploymentStatus)


class Variable(_Camel):
    name: str
    value: str = ""


class Container(_Camel):
    env: list[Variable] = []


class Gate(_Camel):
    name: str = ""


class PodSpec(_Camel):
    containers: list[Container] = []
    scheduling_gates: list[Gate] = []
    node_name: str = ""


class Waiting(_Camel):
    reason: str = ""


class Terminated(_Camel):
    exit_code: int = 0
    reason: str = ""
    message: str = ""
    finished_at: datetime | None = None


class ContainerState(_Camel):
    waiting: Waiting | None = None
    terminated: Terminated | None = None


class ContainerStatus(_Camel):
    name: str = ""
    restart_count: int = 0
    last_state: ContainerState = field(default_factory=ContainerState)
    state: ContainerState = field(default_factory=ContainerState)


class PodIp(_Camel):
    ip: str = ""


class PodStatus(Status):
    phase: str = "Pending"
    pod_ip: str = field(default="", name="podIP")
    pod_ips: list[PodIp] = field(default_factory=list, name="podIPs")
    init_container_statuses: list[ContainerStatus] = []
    container_statuses: list[ContainerStatus] = []


class Pod(Object):
    spec: PodSpec
    status: PodStatus = field(default_factory=PodStatus)


class ScaleTarget(_Camel):
    kind: str
    name: str


class ScalingRules(_Camel):
    stabilization_window_seconds: int | None = None
    tolerance: str | None = None
    select_policy: str | None = None


class Behavior(_Camel):
    scale_up: ScalingRules = field(default_factory=ScalingRules)
    scale_down: ScalingRules = field(default_factory=ScalingRules)


class HpaSpec(_Camel):
    scale_target_ref: ScaleTarget
    max_replicas: int
    min_replicas: int = 1
    behavior: Behavior = field(default_factory=Behavior)


class Hpa(Object):
    spec: HpaSpec
    status: Status = field(default_factory=Status)


class Taint(_Camel):
    key: str = ""


class NodeSpec(_Camel):
    taints: list[Taint] = []


class Node(Object):
    spec: NodeSpec = field(default_factory=NodeSpec)


class Involved(_Camel):
    name: str = ""
    uid: str = ""
    field_path: str = ""


class Event(Object):
    involved_object: Involved = field(default_factory=Involved)
    last_timestamp: datetime | None = None
