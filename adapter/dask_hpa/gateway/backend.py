"""Gateway's Kubernetes backend, with `scale` and `adapt` turned into a Deployment and its HPA."""

import asyncio
import contextlib
import re
import uuid
from collections.abc import Iterator
from typing import Any
from weakref import WeakValueDictionary

from aiohttp import web
from dask_gateway_server.backends.base import PublicException
from dask_gateway_server.backends.kubernetes import KubeBackend
from dask_gateway_server.backends.kubernetes.controller import KubeController
from dask_gateway_server.models import Cluster, User
from dask_gateway_server.utils import FrozenAttrDict
from traitlets import Bool, Enum

from dask_hpa.attach.namespace import url
from dask_hpa.attach.objects import Refusal
from dask_hpa.attach.plan import Plan, carry_out, rehearse
from dask_hpa.gateway import cluster_config
from dask_hpa.gateway.group import Api, Group, Limits, read_limits
from dask_hpa.kube.client import KubeError, connect
from dask_hpa.report.fetch import standing
from dask_hpa.text import printable
from dask_hpa.workload.fields import Json

# The scheduler retires every worker beyond its count. Being told a count also ends its own adapting.
_KEEP_EVERY_WORKER = {"op": "scale", "count": 10**9}
_LACKS_RIGHT = re.compile(r'User ".*" cannot \w+ resource')
_RIGHTS = "give Gateway's server the rights that dask-hpa's docs/gateway.md lists"


class Backend(KubeBackend):  # type: ignore[misc]
    """Clusters that Gateway's own backend started stay as they are, and `adaptive_period` has no effect.

    If the administrator goes back to that backend, our clusters keep scaling within their last limits, but
    a further `scale` or `adapt` retires all their workers.
    """

    metrics_api: "Enum[Api]" = Enum(
        ["custom", "external"], "custom", config=True, help="The API from which the HPAs read their metric."
    )
    probe = Bool(True, config=True, help="Whether each new scheduler gets the probe.")

    async def setup(self, app: web.Application) -> None:
        self._stack = contextlib.AsyncExitStack()
        self._kube = await self._stack.enter_async_context(connect())
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        # It never runs here, and only describes pods.
        self._controller = KubeController(
            config=self.config, log=self.log, gateway_instance=self.gateway_instance, api_url=self.api_url
        )
        await super().setup(app)

    async def cleanup(self) -> None:
        if hasattr(self, "_stack"):  # Gateway cleans up after a failed start too.
            await self._stack.aclose()
        await super().cleanup()

    async def process_cluster_options(self, user: User, request: Json) -> tuple[Json, Any]:
        """A cluster that could never have workers is refused before it starts."""
        options, config = await super().process_cluster_options(user, request)
        with self._public("dask-hpa can't give a new cluster workers"):
            group = self._group(config.namespace, uuid.uuid4().hex, config.to_dict())
            plan = await group.plan(self._kube, Limits(0, 1), owner=None)
            await self._rehearse(plan)
        return options, config

    def make_cluster_object(self, username: str, options: Json, config: Any) -> Json:
        made: Json = super().make_cluster_object(username, options, config)
        cluster_config.take_over(made["spec"]["config"])
        if self.probe:
            cluster_config.preload_probe(made["spec"]["config"])
        return made

    async def get_cluster(self, cluster_name: str, wait: bool = False) -> Cluster | None:
        cluster = await super().get_cluster(cluster_name, wait)
        if cluster and cluster_config.is_taken_over(cluster.config):
            cluster.config = cluster_config.with_true_limit(cluster.config)
        return cluster

    async def on_cluster_heartbeat(self, cluster_name: str, msg: Json) -> None:
        """A heartbeat is how Gateway's controller learns to make pods."""
        cluster = self.clusters.get(cluster_name)
        if cluster and not cluster_config.is_taken_over(cluster.config):
            await super().on_cluster_heartbeat(cluster_name, msg)

    async def forward_message_to_scheduler(self, cluster: Cluster, msg: Json) -> None:
        if not cluster_config.is_taken_over(cluster.config):
            await super().forward_message_to_scheduler(cluster, msg)
            return
        namespace, name = cluster.name.split(".")
        async with self._turns.setdefault(cluster.name, asyncio.Lock()):
            with self._public(f"dask-hpa can't {msg['op']} cluster {cluster.name}"):
                cluster_config.check_version(cluster.config)
                limits = read_limits(msg)
                if limits and limits.minimum < limits.maximum:
                    await self._require_adapter()
                await super().forward_message_to_scheduler(cluster, _KEEP_EVERY_WORKER)
                # The DaskCluster would be no owner: Gateway keeps it for a day after the cluster stops.
                scheduler = await self._kube.get(url("Pod", namespace, f"dask-scheduler-{name}"))
                plan = await self._group(namespace, name, cluster.config).plan(self._kube, limits, scheduler)
                await self._rehearse(plan)
                await carry_out(self._kube, plan)

    def _group(self, namespace: str, name: str, config: Json) -> Group:
        pod = self._controller.make_pod(namespace, name, FrozenAttrDict(config), is_worker=True)
        return Group(namespace, name, pod, self._controller.make_service_name(name), self.metrics_api)

    async def _rehearse(self, plan: Plan) -> None:
        await rehearse(self._kube, plan)
        if plan.forbidden:
            raise Refusal(f"it may not {plan.forbidden[0]}")

    async def _require_adapter(self) -> None:
        """An adapter that is down will be back, and another one may serve the metric from Prometheus."""
        if await standing(self._kube, self.metrics_api) == "absent":
            raise Refusal(
                f"nothing serves the {self.metrics_api} metrics API; have the dask-hpa chart installed, "
                "and use `scale` until then"
            )

    @contextlib.contextmanager
    def _public(self, what: str) -> Iterator[None]:
        """Gateway shows the user only this kind of error, and sends it in HTTP's status line."""
        try:
            yield
        except (Refusal, KubeError) as error:
            # A quota or an admission policy answers 403 too, and more rights would not help.
            cure = f"; {_RIGHTS}" if _LACKS_RIGHT.search(str(error)) else ""
            message = f"{what}: {printable(str(error), 1000)}{cure}"
            self.log.warning("%s", message)
            raise PublicException(message) from error
