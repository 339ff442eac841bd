"""Tell an unmapped worker, which is of no group, from one whose pod a silent watch has not shown.

Taken for unmapped, it would count as free capacity, and its own group would shrink under it.
"""

from collections.abc import Sequence

from dask_hpa import names
from dask_hpa.kube.client import Kube, KubeError
from dask_hpa.model.cluster import SchedulerKey
from dask_hpa.model.reading import Worker
from dask_hpa.platforms.inventory import Inventory
from dask_hpa.policy.observe.matching import match_workers
from dask_hpa.server.collect.locate import running_pods


class UnmappedWorkers:
    def __init__(self, key: SchedulerKey, kube: Kube, inventory: Inventory) -> None:
        self._key, self._kube, self._inventory = key, kube, inventory
        self._checked: set[str] = set()

    def any_new(self, workers: Sequence[Worker]) -> bool:
        """If so, `verify` must pass before these workers are planned."""
        new = [worker for worker in workers if worker.name not in self._checked]
        if (
            new
            and match_workers(
                (pod for group in self._inventory.groups(self._key) for pod in group.pods), new
            )[1]
        ):
            return True
        if new or len(workers) != len(self._checked):
            self._checked = {worker.name for worker in workers}
        return False

    async def verify(self, workers: Sequence[Worker]) -> None:
        selector = f"{names.SCHEDULER_LABEL}={self._key.service}"
        if not all(
            map(self._inventory.has_pod, await running_pods(self._kube, self._key.namespace, selector))
        ):
            raise KubeError("the adapter's watch of pods has fallen behind, and will be renewed")
        self._checked = {worker.name for worker in workers}
