"""A Dask scheduler and worker groups for the sandbox, onboarded as `dask-hpa attach` would do it."""

from collections.abc import Mapping, Sequence

from dask_hpa import names
from dask_hpa.attach.autoscalers import horizontal_autoscaler
from dask_hpa.attach.scheduler import add_probe
from dask_hpa.attach.scripts import scripts_config_map
from dask_hpa.attach.workers import attach_workers
from dask_hpa.kube.client import Json
from dask_hpa.sandbox.node import START_DELAY

IMAGE = "ghcr.io/dask/dask:latest"
SCHEDULER = "scheduler"
# Many idle Dask processes share a few cores here, so their timers for self-observation are slowed.
_QUIET = {
    "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",
    "DASK_DISTRIBUTED__ADMIN__TICK__INTERVAL": "500ms",
    "DASK_DISTRIBUTED__ADMIN__SYSTEM_MONITOR__INTERVAL": "2s",
    "DASK_DISTRIBUTED__WORKER__MEMORY__MONITOR_INTERVAL": "1s",
    "OPENBLAS_NUM_THREADS": "1",
}


def scheduler(name=SCHEDULER, *, probe: bool = True, ports: tuple[int, int] = (8786, 8787)) -> list[Json]:
    """A Deployment and a Service called `name`. `ports` are for Dask's own traffic and for HTTP."""
    comm, http = ports
    args = ["dask", "scheduler", "--host", "0.0.0.0", "--port", str(comm), "--no-dashboard"]
    container = _container("scheduler", [*args, "--dashboard-address", f":{http}"], {})
    named = {"tcp-comm": comm, "http-dashboard": http}
    container["ports"] = [{"name": key, "containerPort": port} for key, port in named.items()]
    container["readinessProbe"] = {"httpGet": {"path": "/health", "port": http}, "timeoutSeconds": 10}
    pod = deployment(name, container, grace=5)
    service = {
        "selector": {"app": name},
        "ports": [{"name": key, "port": port, "targetPort": key} for key, port in named.items()],
    }
    exposed = _object("v1", "Service", name, spec=service)
    return [scripts_config_map(), add_probe(pod), exposed] if probe else [pod, exposed]


def workers(
    name="workers",
    *,
    scheduler=SCHEDULER,
    port: int = 8786,
    replicas: int = 1,
    threads: int = 1,
    memory="1GiB",
    resources: Mapping[str, float] = {},
    start_delay: float = 0,
    annotations: Mapping[str, str] = {},
    env: Mapping[str, str] = {},
    args: Sequence[str] = (),
    labelled: bool = True,
    drain: bool = True,
    grace: int = 120,
) -> list[Json]:
    """The Deployment is the last object. Its pods have the label `app=<name>`, and workers their names."""
    words = ["dask", "worker", f"tcp://{scheduler}:{port}", "--name", "$(POD_NAME)", "--no-dashboard"]
    words += ["--nthreads", str(threads), "--memory-limit", memory, "--no-nanny"]
    if resources:
        words += ["--resources", ",".join(f"{key}={amount:g}" for key, amount in resources.items())]
    container = _container("worker", [*words, *args], env)
    container["env"].append({"name": "POD_NAME", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}})
    if "GPU" in resources:
        container["resources"] = {"limits": {"nvidia.com/gpu": str(int(resources["GPU"]))}}
    group = deployment(name, container, replicas=replicas, grace=grace, start_delay=start_delay)
    if drain:
        group = attach_workers(group, scheduler, grace=grace)
    group["metadata"].setdefault("annotations", {}).update(annotations)
    for meta in (group["metadata"], group["spec"]["template"]["metadata"]):
        meta["labels"][names.SCHEDULER_LABEL] = scheduler
        if not labelled:
            del meta["labels"][names.SCHEDULER_LABEL]
    return [scripts_config_map(), group] if drain else [group]


def hpa(name="workers", *, minimum: int = 1, maximum: int = 4, window: int = 3) -> list[Json]:
    """For the Deployment `name`. It grows in one step, and shrinks after `window` seconds."""
    return [horizontal_autoscaler({"metadata": {"name": name}}, minimum, maximum, window=window)]


def deployment(
    name: str, container: Json, *, replicas: int = 1, grace: int = 30, start_delay: float = 0
) -> Json:
    template = {
        "metadata": {"labels": {"app": name}, "annotations": {START_DELAY: f"{start_delay:g}"}},
        "spec": {"containers": [container], "terminationGracePeriodSeconds": grace},
    }
    spec = {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template}
    return _object("apps/v1", "Deployment", name, spec=spec)


def _object(api_version: str, kind: str, name: str, **fields: object) -> Json:
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "labels": {}}, **fields}


def _container(name: str, args: list[str], env: Mapping[str, str]) -> Json:
    variables = [{"name": key, "value": value} for key, value in {**_QUIET, **env}.items()]
    return {"name": name, "image": IMAGE, "args": args, "env": variables}
