"""What would keep the adapter from reading a scheduler's dashboard port, as far as the objects show."""

import ipaddress
from collections.abc import Iterator

from dask_hpa.attach.conflicts import Problem
from dask_hpa.attach.namespace import NamespaceObjects
from dask_hpa.attach.objects import labels_of, name_of, selects
from dask_hpa.workload import dashboard_address
from dask_hpa.workload.containers import running
from dask_hpa.workload.fields import Json, dig, items

_APP, _NAMESPACE = "app.kubernetes.io/name", "kubernetes.io/metadata.name"
_RELEASE = "app.kubernetes.io/instance"  # Its value is the administrator's choice, which we can't see.


def obstacles(objects: NamespaceObjects, scheduler: str, home: str) -> Iterator[Problem]:
    """`home` is the adapter's namespace."""
    templates = [dig(owner, "spec", "template") for owner in objects.behind(scheduler)]
    for pod in [*templates, *objects.running_behind(scheduler)][:1]:
        port, _, _ = dashboard_address(objects.find("Service", scheduler) or {}, pod)
        for _, program in running(dig(pod, "spec"), "scheduler")[:1]:
            if _is_loopback(address := program.options.get("--dashboard-address", "")):
                cause = f"its scheduler serves HTTP only on {address}, where the adapter can't read it"
                yield Problem(
                    "LoopbackDashboard", cause, f"start the scheduler with --dashboard-address :{port}"
                )

        policies = [found for found in objects.every("NetworkPolicy") if _guards(found, pod)]
        rules = [rule for policy in policies for rule in items(dig(policy, "spec").get("ingress"))]
        if policies and not any(
            _opens(rule, pod, port) and _admits(rule, home, objects.namespace) for rule in rules
        ):
            listed = " and ".join(f"networkpolicy/{name_of(policy)}" for policy in policies[:5])
            yield Problem(
                "NetworkPolicy",
                f"no rule of {listed} lets an adapter in namespace {home} reach its scheduler's port {port}",
                f"allow that port to the pods with the label {_APP}=dask-hpa in the adapter's namespace",
            )


def _is_loopback(address: str) -> bool:
    host = address.rpartition("://")[2].rpartition(":")[0].strip("[]")
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _guards(policy: Json, pod: Json) -> bool:
    spec = dig(policy, "spec")
    return "Ingress" in str(spec.get("policyTypes") or "Ingress") and _takes(
        dig(spec, "podSelector"), labels_of(pod)
    )


def _opens(rule: Json, pod: Json, port: int) -> bool:
    own_names = [
        declared.get("name")
        for container in items(dig(pod, "spec").get("containers"))
        for declared in items(container.get("ports"))
        if declared.get("containerPort") == port
    ]

    def covers(entry: Json) -> bool:
        first, last = entry.get("port"), entry.get("endPort")
        if isinstance(first, int) and isinstance(last, int):
            return first <= port <= last
        return first in (None, port, *own_names)

    entries = items(rule.get("ports"))
    return not entries or any(covers(e) for e in entries if e.get("protocol") in (None, "TCP"))


def _admits(rule: Json, home: str, here: str | None) -> bool:
    """What can't be told from here, such as an address or a namespace's labels, counts as admitted."""

    def may_be_adapter(peer: Json) -> bool:
        pods, places = dig(peer, "podSelector"), dig(peer, "namespaceSelector")
        if "ipBlock" in peer:
            return True
        if not _takes(pods, {_APP: "dask-hpa", _RELEASE: dig(pods, "matchLabels").get(_RELEASE)}):
            return False
        if peer.get("namespaceSelector") is None:
            return home == here
        return bool(dig(places, "matchLabels").get(_NAMESPACE, home) == home)

    peers = items(rule.get("from"))
    return not peers or any(map(may_be_adapter, peers))


def _takes(selector: Json, labels: Json) -> bool:
    """In a NetworkPolicy, an empty selector takes everything."""
    return not any(selector.values()) or selects(selector, labels)
