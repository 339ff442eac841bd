"""Which containers of a pod run Dask, and which are sidecars."""

from dask_hpa import names
from dask_hpa.workload.command import Invocation, invocations
from dask_hpa.workload.expansion import Budget
from dask_hpa.workload.fields import Json, dig, items

_MOST_CONTAINERS = 50


def running(pod_spec: Json, role: str) -> list[tuple[Json, Invocation]]:
    """The containers whose command shows a "worker" or a "scheduler", once for each that they start."""
    budget = Budget()
    return [
        (container, found)
        for container in items(pod_spec.get("containers"), _MOST_CONTAINERS)
        for found in invocations(container, budget)
        if found.program.endswith(role)
    ]


def containers_of(pod_spec: Json, role: str) -> list[Json]:
    """By command, or else the likeliest one by name and image."""
    if shown := {id(container): container for container, _ in running(pod_spec, role)}:
        return list(shown.values())

    def unlikeliness(container: Json) -> tuple[bool, ...]:
        name, image = str(container.get("name")), str(container.get("image"))
        return name != role, role not in name, "dask" not in name, "dask" not in image

    return sorted(items(pod_spec.get("containers"), _MOST_CONTAINERS), key=unlikeliness)[:1]


def worker_container(pod_spec: Json) -> Json:
    """The container itself, not a copy. Empty when the pod has none."""
    return next(iter(containers_of(pod_spec, "worker")), {})


def pre_stop(container: Json) -> Json:
    return dig(container, "lifecycle", "preStop")


def drains(container: Json) -> bool:
    command = dig(pre_stop(container), "exec").get("command")
    return isinstance(command, list) and any(names.DRAIN_PATH in str(word) for word in command)


def has_drain(pod_spec: Json) -> bool:
    workers = containers_of(pod_spec, "worker")
    return bool(workers) and all(map(drains, workers))
