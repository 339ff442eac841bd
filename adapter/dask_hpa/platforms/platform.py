"""What the adapter asks of a platform. Each overrides only what it has a part in."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from dask_hpa.config import Config
from dask_hpa.kube.client import Json, Kube
from dask_hpa.kube.index import Index
from dask_hpa.kube.watch import Watch
from dask_hpa.model.cluster import Group, Problem, SchedulerKey


class Platform:
    def __init__(self, config: Config, changed: Callable[[SchedulerKey], None]) -> None:
        self.config, self.changed = config, changed
        self.found: Index[SchedulerKey, Group] = Index(changed)  # Its own groups, without their pods.
        # The watches that its groups can't be trusted without, by namespace.
        self.needed: dict[str | None, list[Watch[Any]]] = {}

    def watches(self, kube: Kube, namespace: str | None) -> list[Watch[Any]]:
        """The watches to run for one namespace, or for all."""
        return []

    async def settled(self) -> None:
        """Until then, a group that it lacks is unknown and not absent."""

    def groups(self, key: SchedulerKey) -> list[Group]:
        return list(map(self.complete, self.found[key].values()))

    def complete(self, group: Group) -> Group:
        """Add the pods to one of its own groups."""
        return group

    def touch(self, uid: str) -> None:
        """Something has changed that `complete` adds to this group."""
        if key := self.found.keys.get(uid):
            self.changed(key)

    def amend(self, group: Group) -> Group:
        """Add what this platform knows of any platform's group."""
        return group

    def has_pod(self, uid: str) -> bool:
        return False

    def trouble(self, key: SchedulerKey) -> str:
        """Why what it knows of this scheduler's groups can't be trusted."""
        for watch in self.needed.get(key.namespace) or self.needed.get(None) or ():
            if not watch.current:
                return f"the adapter can't watch {watch.path}: {watch.error}"
        return ""

    @staticmethod
    def conflicts(deployment: Json, scheduler: str, namespace: Sequence[Json]) -> Iterator[Problem]:
        """For `attach` and `doctor`: how it would fight an HPA over this Deployment, given these objects."""
        return iter(())
