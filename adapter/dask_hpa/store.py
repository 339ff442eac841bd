"""The latest decision for every group. The collector writes; everything else reads."""

from collections.abc import Iterator

from dask_hpa.model.decision import Decision


class Unknown(Exception):
    """A group has no value that is safe to serve."""


class Store:
    def __init__(self) -> None:
        self._namespaces: dict[str, dict[str, Decision]] = {}
        # False until Kubernetes has been listed: a missing group is then unknown, not absent.
        self.synced = False

    def put(self, decision: Decision) -> None:
        self._namespaces.setdefault(decision.namespace, {})[decision.name] = decision

    def remove(self, namespace: str, name: str) -> None:
        groups = self._namespaces.get(namespace, {})
        groups.pop(name, None)
        if not groups:
            self._namespaces.pop(namespace, None)

    def get(self, namespace: str, name: str) -> Decision | None:
        return self._namespaces.get(namespace, {}).get(name)

    def decisions(self, namespace: str | None = None) -> Iterator[Decision]:
        for name in list(self._namespaces) if namespace is None else [namespace]:
            yield from list(self._namespaces.get(name, {}).values())


def served_value(decision: Decision, now: float) -> int:
    """Age is checked on every read, so a stalled collector can't leave an old number in service."""
    group = f"{decision.namespace}/{decision.name}"
    if decision.served is None:
        raise Unknown(f"{group} has no value: {decision.error}")
    if now > decision.expires:
        raise Unknown(f"{group} has no value: its last one expired {now - decision.expires:.0f} s ago")
    return decision.served
