"""`prepare`, `adapt` and `explain`: dask-hpa for a `KubeCluster`, from Python."""

import contextlib
import json
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Protocol, get_args

from dask_hpa.attach.draft import limits_of, note_no_probe
from dask_hpa.attach.namespace import NamespaceObjects, read_namespace
from dask_hpa.attach.objects import Refusal, name_of
from dask_hpa.attach.operator.attach import plan_move
from dask_hpa.attach.operator.objects import CLUSTER, deployment_of
from dask_hpa.attach.operator.running_probe import start_probe
from dask_hpa.attach.operator.showing import read_scaling, scaling_after
from dask_hpa.attach.options import LONGEST_WINDOW, MOST_PODS, Options
from dask_hpa.attach.pace import Prefer
from dask_hpa.attach.plan import Plan, check_before_writing
from dask_hpa.attach.restarts import scheduler_pod, workers_in
from dask_hpa.attach.scheduler import has_current_probe, preload_probe
from dask_hpa.attach.wording import PYTHON
from dask_hpa.kube.client import Kube, KubeError, connect
from dask_hpa.model.cluster import Preference
from dask_hpa.platforms.operator_workers import scheduler_of_cluster
from dask_hpa.report.display import Scaling
from dask_hpa.report.fetch import OBJECT_NAME
from dask_hpa.text import count, printable
from dask_hpa.workload.fields import Json, dig

log = logging.getLogger("dask_hpa")

Limits = tuple[int, int]
_CONTROL = "_dask_hpa"
_RIGHTS = "; deploy/examples/adapt-role.yaml lists the rights that adapt needs"


class KubeCluster(Protocol):
    """What `adapt` uses of the operator's class."""

    name: str
    namespace: str | None
    scheduler_comm: Any

    def sync(self, func: Callable[[], Awaitable[Any]], /) -> Any: ...


def prepare(spec: dict[str, Any]) -> dict[str, Any]:
    """Add the probe to a DaskCluster that is yet to be created. Changes `spec`, and returns it.

    Unlike the probe that `adapt` starts, this one outlasts a restart of the scheduler.
    """
    pod_spec = dig(spec, "spec", "scheduler", "spec")
    if not pod_spec or spec.get("kind", CLUSTER) != CLUSTER:
        raise Refusal("prepare takes a DaskCluster as a dict with a scheduler, as `make_cluster_spec` gives")
    # `make_cluster_spec` puts the very same variables into the scheduler and the workers.
    pod_spec = json.loads(json.dumps(pod_spec))
    try:
        preload_probe(pod_spec, inline=True)
    except Refusal as refusal:
        raise Refusal(f"the scheduler of DaskCluster {name_of(spec)}: {refusal}") from None
    spec["spec"]["scheduler"]["spec"] = pod_spec
    return spec


def adapt(
    cluster: KubeCluster,
    minimum: int | None = None,
    maximum: int | None = None,
    group: str = "default",
    *,
    prefer: Prefer | None = None,
    scale_down_window: int | None = None,
    probe: bool = True,
    force: bool = False,
    kubeconfig: str | None = None,
    context: str | None = None,
) -> Any:
    """Autoscale one worker group with an HPA, in place of `cluster.adapt()`.

    Call it again to change the limits, which count pods; None keeps a limit. The first call replaces the
    group's pods, and raises `Refusal` if they have work, unless `force` is true. Unless `probe` is false, the
    probe is started in the scheduler, which is never restarted.

    The result shows each group's pods and the reason; with an asynchronous cluster, await it.
    From then on, this object's `scale` and `adapt` go through dask-hpa too.

    The operator (2026.3.0) sometimes writes a new DaskCluster's phase as Pending after Running, with or
    without dask-hpa. `KubeCluster` then waits for ever; create it again.
    """
    control = _control(cluster, "adapt", kubeconfig, context)
    _check_limits(minimum, maximum)
    _check("scale_down_window", scale_down_window, 0, LONGEST_WINDOW)
    if prefer not in (None, *get_args(Preference), "off"):
        raise ValueError(f'prefer must be "cost", "balance", "speed" or "off", not {prefer!r}')
    options = Options(minimum=minimum, maximum=maximum, prefer=prefer, window=scale_down_window, force=force)
    return cluster.sync(partial(control.move, control.whole_name(group), options, probe=probe))


def explain(
    cluster: KubeCluster,
    group: str | None = None,
    *,
    kubeconfig: str | None = None,
    context: str | None = None,
) -> Any:
    """Says why each of the cluster's groups, or the named one, has its size. It changes nothing.

    The result shows itself as text and as HTML; with an asynchronous cluster, await it.
    """
    control = _control(cluster, "explain", kubeconfig, context)

    async def read() -> Scaling:
        async with control.connected() as (kube, namespace):
            scaling = await read_scaling(kube, namespace, cluster.name)
        meant = (group, deployment_of(f"{cluster.name}-{group}"))
        if groups := tuple(each for each in scaling.groups if group is None or each.name in meant):
            return replace(scaling, groups=groups, detailed=True)
        others = ", ".join(each.name for each in scaling.groups)
        raise Refusal(
            f"dask-hpa scales no group{f' {group!r}' if group else ''} of cluster {cluster.name}; "
            + (f"it has {others}" if others else "call `dask_hpa.adapt(cluster, maximum=...)` first")
        )

    return cluster.sync(read)


@dataclass
class _Control:
    """Stands in for a cluster's own `scale` and `adapt`, which would start workers beside the HPA's."""

    cluster: KubeCluster
    kubeconfig: str | None
    context: str | None
    before_scale: dict[str, Limits] = field(default_factory=dict)  # By group, for `adapt` to return to.

    def scale(self, n: int, worker_group: str = "default") -> Any:
        """Keep a group at `n` pods, until `adapt` is called. With 0, it has pods only while it has work."""
        _check("n", n, 0, MOST_PODS, needed=True)
        name = self.whole_name(worker_group)

        async def pin() -> Scaling:
            earlier = self.before_scale.get(name) or await self._limits(name)
            # An HPA has no maximum of 0.
            most = n or (earlier[1] if earlier else 1)
            scaling = await self.move(name, Options(minimum=n, maximum=most))
            if earlier:
                self.before_scale[name] = earlier
            return scaling

        return self.cluster.sync(pin)

    def adapt(self, minimum: int | None = None, maximum: int | None = None) -> Any:
        """Autoscale the default group. A limit that is left out is the one from before any `scale`."""
        name = self.whole_name("default")
        low, high = self.before_scale.get(name, (None, None))
        minimum, maximum = low if minimum is None else minimum, high if maximum is None else maximum
        _check_limits(minimum, maximum)
        return self.cluster.sync(partial(self.move, name, Options(minimum=minimum, maximum=maximum)))

    def whole_name(self, group: str) -> str:
        if not OBJECT_NAME.fullmatch(name := f"{self.cluster.name}-{group}"):
            raise ValueError(f"{group!r} is not a worker group's name; give the one from `add_worker_group`")
        return name

    @contextlib.asynccontextmanager
    async def connected(self) -> AsyncIterator[tuple[Kube, str]]:
        if self.cluster.scheduler_comm is None or not self.cluster.namespace:
            raise Refusal(f"cluster {self.cluster.name} has not started; await it first")
        try:
            async with connect(self.kubeconfig, self.context) as kube:
                yield kube, self.cluster.namespace
        except (Refusal, KubeError) as error:
            cure = _RIGHTS if getattr(error, "code", 0) == 403 else ""
            raise Refusal(printable(f"{error}{cure}", 2000)) from None

    async def move(self, name: str, options: Options, *, probe: bool = False) -> Scaling:
        options = replace(options, leave_scheduler=True, wording=PYTHON)
        async with self.connected() as (kube, namespace):
            plan = await plan_move(kube, namespace, name, options, partial(_ask_scheduler, self.cluster))
            check_before_writing(plan, force=options.force)
            self._take_over()  # Even half a move makes the operator's own scaling unsafe.
            await plan.apply(kube, force=options.force)
            if probe:
                await self._start_probe(kube, plan)
            if options.minimum is not None or options.maximum is not None:
                self.before_scale.pop(name, None)
            for note in plan.notes:
                log.warning("dask-hpa: %s", printable(note, 2000))
            return await scaling_after(kube, namespace, self.cluster.name, name, options)

    async def _start_probe(self, kube: Kube, plan: Plan) -> None:
        objects = await read_namespace(kube, str(plan.namespace))
        try:
            pod = scheduler_pod(objects, scheduler_of_cluster(self.cluster.name))
            if not has_current_probe(pod["spec"]):
                await start_probe(self.cluster.scheduler_comm, pod["metadata"]["uid"])
        except (OSError, RuntimeError, KubeError) as error:
            cure = "call `adapt` again, or create the cluster from `dask_hpa.prepare(spec)`"
            note_no_probe(plan, f"it could not be started ({error})", cure)

    async def _limits(self, name: str) -> Limits | None:
        async with self.connected() as (kube, namespace):
            objects = await read_namespace(kube, namespace)
        workers = objects.find("Deployment", deployment_of(name))
        autoscaler = workers and objects.autoscaler(workers)
        return limits_of(workers, autoscaler) if workers and autoscaler else None

    def _take_over(self) -> None:
        own = vars(self.cluster)
        if _CONTROL not in own and (status := getattr(self.cluster, "_scaling_status", None)):
            # The widget shows this.
            own["_scaling_status"] = lambda: status().replace("Manual", "Adaptive, by dask-hpa")
        own.update({_CONTROL: self, "scale": self.scale, "adapt": self.adapt})


def _control(cluster: KubeCluster, caller: str, kubeconfig: str | None, context: str | None) -> _Control:
    """Credentials that are left out are those of the last `adapt`."""
    if not all(hasattr(cluster, part) for part in ("name", "namespace", "scheduler_comm", "sync")):
        raise TypeError(
            f"{caller} takes a dask_kubernetes.operator.KubeCluster, not {type(cluster).__name__}"
        )
    known: _Control = vars(cluster).get(_CONTROL) or _Control(cluster, None, None)
    return replace(known, kubeconfig=kubeconfig, context=context) if kubeconfig or context else known


async def _ask_scheduler(
    cluster: KubeCluster, kube: Kube, objects: NamespaceObjects, service: str, pods: list[Json]
) -> str:
    """Through the cluster's own connection, which is exact and needs no right to proxy to pods."""
    scheduler = cluster.scheduler_comm
    try:
        workers = list(workers_in(await scheduler.identity(), pods))
        if not workers:
            return ""
        # In this order, a task that ends between the questions is seen at least once.
        tasks = sum(map(len, (await scheduler.processing(workers=workers)).values()))
        results = sum(map(len, (await scheduler.has_what(workers=workers)).values()))
    except (OSError, KeyError) as error:
        return f"counted as busy, as the scheduler could not be asked: {error!r}"
    return f"they have {count(tasks, 'task')} and {count(results, 'result')}" if tasks or results else ""


def _check_limits(minimum: int | None, maximum: int | None) -> None:
    _check("minimum", minimum, 0, MOST_PODS)
    _check("maximum", maximum, 1, MOST_PODS)
    if minimum and maximum and minimum > maximum:
        raise ValueError(f"the maximum of {maximum} must be at least the minimum of {minimum}")


def _check(parameter: str, value: object, least: int, most: int, *, needed: bool = False) -> None:
    if (needed or value is not None) and (type(value) is not int or not least <= value <= most):
        raise ValueError(f"{parameter} must be a whole number from {least} to {most}, not {value!r}")
