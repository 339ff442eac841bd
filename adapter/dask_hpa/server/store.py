"""The latest status for every group. The collector writes; everything else reads."""

from collections.abc import Iterator

from dask_hpa.model.status import Status
from dask_hpa.policy import Told
from dask_hpa.policy.tuning import HPA_LAG
from dask_hpa.server.learnt.shard import Learnt

_NOTHING_TOLD = Told()


class Unknown(Exception):
    """A group has no value that is safe to serve."""


class Store:
    def __init__(self) -> None:
        self._namespaces: dict[str, dict[str, Status]] = {}
        self._told: dict[str, Told] = {}
        # False until Kubernetes has been listed: a missing group is then unknown, not absent.
        self.synced = False
        self.learnt = Learnt()

    def put(self, status: Status) -> None:
        self._namespaces.setdefault(status.namespace, {})[status.name] = status

    def remove(self, namespace: str, name: str) -> None:
        groups = self._namespaces.get(namespace, {})
        groups.pop(name, None)
        if not groups:
            self._namespaces.pop(namespace, None)

    def get(self, namespace: str, name: str) -> Status | None:
        return self._namespaces.get(namespace, {}).get(name)

    def statuses(self, namespace: str | None = None) -> Iterator[Status]:
        for name in list(self._namespaces) if namespace is None else [namespace]:
            yield from list(self._namespaces.get(name, {}).values())

    def hand_out(self, status: Status, now: float, lag: float = HPA_LAG) -> int:
        """The number for an HPA, which may act on it for `lag` seconds. The policy is told of each one.

        Age is checked on every read, so a stalled collector can't leave an old number in service.
        """
        if status.served is None:
            raise Unknown(f"{status} has no value: {status.error}")
        if now > status.expires:
            raise Unknown(f"{status} has no value: its last one expired {now - status.expires:.0f} s ago")
        kept = max(status.window or 0, lag)
        last = {value: at for value, at in self.told(status.uid).last.items() if now - at < kept}
        self._told[status.uid] = Told(last | {status.served: now}, lag)
        return status.served

    def told(self, uid: str) -> Told:
        return self._told.get(uid, _NOTHING_TOLD)

    def forget(self, uid: str) -> None:
        self._told.pop(uid, None)
