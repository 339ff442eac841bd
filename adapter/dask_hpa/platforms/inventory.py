"""All platforms' groups, kept current by watches."""

from collections.abc import Callable
from typing import Any

from dask_hpa.config import Config
from dask_hpa.kube.client import Kube
from dask_hpa.kube.watch import Watch
from dask_hpa.model.cluster import Group, SchedulerKey
from dask_hpa.platforms.deployments import Deployments
from dask_hpa.platforms.gateway import Gateway
from dask_hpa.platforms.nodes import Nodes
from dask_hpa.platforms.operator import Operator
from dask_hpa.platforms.platform import Platform

PLATFORMS: tuple[type[Platform], ...] = (Deployments, Operator, Gateway, Nodes)


class Inventory:
    def __init__(self, config: Config) -> None:
        self.on_change: Callable[[SchedulerKey], None] = lambda key: None
        self._platforms = [kind(config, lambda key: self.on_change(key)) for kind in PLATFORMS]

    def watches(self, kube: Kube, namespace: str | None) -> list[Watch[Any]]:
        return [watch for platform in self._platforms for watch in platform.watches(kube, namespace)]

    async def settled(self) -> None:
        for platform in self._platforms:
            await platform.settled()

    def trouble(self, key: SchedulerKey) -> str:
        return next(filter(None, (platform.trouble(key) for platform in self._platforms)), "")

    def schedulers(self) -> set[SchedulerKey]:
        return {key for platform in self._platforms for key in platform.found.keys.values()}

    def has_pod(self, uid: str) -> bool:
        return any(platform.has_pod(uid) for platform in self._platforms)

    def has_groups(self, key: SchedulerKey) -> bool:
        return any(platform.found[key] for platform in self._platforms)

    def groups(self, key: SchedulerKey) -> list[Group]:
        groups = [group for platform in self._platforms for group in platform.groups(key)]
        for platform in self._platforms:
            groups = list(map(platform.amend, groups))
        return groups
