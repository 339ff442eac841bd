"""The workers that one pod will start, worked out as `dask worker` does it."""

import ast
import contextlib
import math
import re
from collections.abc import Mapping

from dask_hpa import names
from dask_hpa.model.cluster import Lifetime, PodShape
from dask_hpa.workload import values
from dask_hpa.workload.command import Invocation
from dask_hpa.workload.containers import running, worker_container
from dask_hpa.workload.expansion import UNKNOWN, Budget, TooLong, environment, limit
from dask_hpa.workload.fields import Json, dig
from dask_hpa.workload.settings import parse_annotations

STATED = {  # The annotation that overrides each field of the shape.
    "processes": names.PROCESSES,
    "threads": names.THREADS,
    "memory": names.MEMORY,
    "resources": names.RESOURCES,
}
_ACCELERATOR_LIMIT = re.compile(r"gpu|nvidia\.com/|/tpu|/neuron|habana\.ai/", re.IGNORECASE)
_ACCELERATOR_RESOURCE = re.compile(r"(?<![a-z])(v?gpu|tpu|cuda)", re.IGNORECASE)
_RESOURCES_VARIABLE = "DASK_DISTRIBUTED__WORKER__RESOURCES"


def read_shape(pod_spec: Json, annotations: Mapping[str, str]) -> PodShape:
    stated = parse_annotations({key: text for key, text in annotations.items() if key in STATED.values()})
    container, worker, copies = _worker(pod_spec)
    cpu_limit = limit(container, "cpu")
    cores = math.ceil(cpu_limit) if cpu_limit and cpu_limit <= values.MAX_COUNT else None

    each = _processes(worker, container, cores)
    processes = stated.get(names.PROCESSES)
    if processes is None and each and copies:
        processes = each * copies
    each = each or (processes if copies == 1 else None)
    threads = stated.get(names.THREADS) or _threads(worker, cores, each)
    memory = stated.get(names.MEMORY)
    resources = stated.get(names.RESOURCES)
    if resources is None:
        resources = _resources(worker) or {}
    return PodShape(
        processes=processes,
        threads=threads,
        memory=memory or _memory(worker, limit(container, "memory"), cores, each, threads),
        resources=resources,
        accelerated=worker.program == "cuda-worker"
        or any(_ACCELERATOR_LIMIT.search(name) and limit(container, name) for name in _limits(container))
        or any(amount and _ACCELERATOR_RESOURCE.search(name) for name, amount in resources.items()),
    )


def read_lifetime(pod_spec: Json) -> Lifetime | None:
    worker = _worker(pod_spec)[1]

    def seconds(flag: str, setting: str) -> float:
        variable = worker.variables.get(f"DASK_DISTRIBUTED__WORKER__LIFETIME__{setting}", "")
        with contextlib.suppress(ValueError):
            return values.seconds(worker.options.get(flag, variable).strip()[:100])
        return 0.0

    duration = seconds("--lifetime", "DURATION")
    return Lifetime(duration, seconds("--lifetime-stagger", "STAGGER")) if duration else None


def unread(pod_spec: Json, annotations: Mapping[str, str]) -> list[str]:
    """The annotations that would say what the template leaves open."""
    shape = read_shape(pod_spec, annotations)
    known = {
        names.PROCESSES: shape.processes,
        names.THREADS: shape.threads,
        names.MEMORY: shape.memory,
        names.RESOURCES: annotations.get(names.RESOURCES, _resources(_worker(pod_spec)[1])),
    }
    return [key for key, value in known.items() if value is None]


def _worker(pod_spec: Json) -> tuple[Json, Invocation, int | None]:
    """The first worker command, and how many like it the pod runs."""
    found = running(pod_spec, "worker")
    if not found:
        container, variables = worker_container(pod_spec), {}
        with contextlib.suppress(TooLong):
            variables = environment(container, Budget())
        return container, Invocation("worker", {}, variables, open_ended=True), 1
    container, first = found[0]
    one_each = len({id(other) for other, _ in found}) == len(found)
    if one_each and all(_sizing(*other) == _sizing(container, first) for other in found):
        return container, first, len(found)
    agreed = {
        flag: value
        for flag, value in first.options.items()
        if all(other.options.get(flag) == value for _, other in found)
    }
    return container, Invocation(first.program, agreed, first.variables, open_ended=True), None


def _sizing(container: Json, worker: Invocation) -> object:
    flags = ("--nworkers", "--nprocs", "--nthreads", "--memory-limit", "--resources")
    return worker.program, container.get("resources"), [worker.option(flag) for flag in flags]


def _limits(container: Json) -> list[str]:
    limits = dig(container, "resources", "limits")
    return [name for name in list(limits)[:100] if isinstance(name, str)]


def _whole(text: str) -> int | None:
    return int(text) if re.fullmatch(r"\s*[+-]?[0-9]{1,5}\s*", text, re.ASCII) else None


def _processes(worker: Invocation, container: Json, cores: int | None) -> int | None:
    if worker.program == "cuda-worker":
        devices = worker.variables.get("CUDA_VISIBLE_DEVICES")
        if devices:
            return None if UNKNOWN in devices else len(devices.split(","))
        gpus = limit(container, "nvidia.com/gpu")
        return math.ceil(gpus) if gpus and gpus <= values.MAX_COUNT else None
    given = worker.option("--nworkers", "--nprocs")
    if given is None:
        return 1
    if given == "auto":
        if cores is None or cores <= 4:
            return cores
        return next(n for n in range(math.isqrt(cores - 1) + 1, cores + 1) if cores % n == 0)
    number = _whole(given)
    if number is not None and number < 0:
        number = cores + 1 + number if cores else None
    return number if number and number > 0 else None


def _shares_cores(worker: Invocation) -> bool:
    """Dask divides the cores among the processes. `--nworkers auto` does so even with `--nthreads`."""
    return worker.option("--nthreads") in (None, "0") or worker.option("--nworkers", "--nprocs") == "auto"


def _threads(worker: Invocation, cores: int | None, processes: int | None) -> int | None:
    given = worker.option("--nthreads")
    if worker.program == "cuda-worker" and given is None:
        return 1
    if _shares_cores(worker):
        # With more processes than cores, each takes all the cores.
        return (cores // processes or cores) if cores and processes else None
    number = _whole(given or "")
    return number if number and number > 0 else None


def _memory(
    worker: Invocation, total: float | None, cores: int | None, processes: int | None, threads: int | None
) -> int | None:
    given = worker.option("--memory-limit")
    if given is None or given == "auto":
        if total and worker.program == "cuda-worker":
            return int(total / processes) if processes else None
        if total and cores and threads:
            return int(total * min(1, threads / cores)) or None
        return (int(total / processes) or None) if total and processes and _shares_cores(worker) else None
    try:
        size = values.dask_bytes(given.replace(" ", ""))
    except ValueError:
        return None
    if size <= 1 and not given[-1].isalpha():
        size *= total or 0
    return int(min(size, total or 2**60)) or None


def _resources(worker: Invocation) -> dict[str, float] | None:
    given = worker.options.get("--resources")
    try:
        if given:
            return values.resources(given) if len(given) <= values.MAX_LENGTH else None
        configured = _configured_resources(worker.variables)
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return None
    return None if worker.open_ended and not configured else configured


def _configured_resources(variables: dict[str, str]) -> dict[str, float]:
    found: dict[object, object] = {}
    for name, value in variables.items():
        if name.upper() == _RESOURCES_VARIABLE:
            found = dict(ast.literal_eval(value[: values.MAX_LENGTH]))
        elif name.upper().startswith(f"{_RESOURCES_VARIABLE}__"):
            # Dask lower-cases the names of variables, so ...__GPU=1 offers "gpu".
            found[name[len(_RESOURCES_VARIABLE) + 2 :].lower()] = value
    return values.resources(",".join(f"{name}={amount}" for name, amount in found.items()))
