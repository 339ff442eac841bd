"""Which worker runs in which pod."""

from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from ipaddress import IPv6Address
from typing import TypeVar

from dask_hpa.model.cluster import Pod
from dask_hpa.model.reading import Departure, Worker

W = TypeVar("W", Worker, Departure)


def match_workers(listed: Iterable[Pod], workers: Iterable[W]) -> tuple[dict[str, list[W]], list[W]]:
    """Each pod's workers by its UID, and the unmapped ones, which are of no known pod."""
    pods = list(listed)
    by_name = {pod.name: pod.uid for pod in pods}
    by_alias: dict[str, str] = {}
    by_ip: dict[str, str] | None = None
    matched: dict[str, list[W]] = {}
    unmapped = []
    for worker in workers:
        uid = by_name.get(worker.name)
        if uid is None:
            if by_ip is None:  # Not needed where every worker has its pod's name.
                by_alias = _unique((pod.worker_name, pod.uid) for pod in pods if pod.worker_name)
                by_ip = _unique((ip, pod.uid) for pod in pods for ip in addresses_of(pod))
            stem, _, suffix = worker.name.rpartition("-")
            stem = stem if suffix.isdigit() else ""
            label = worker.host.partition(".")[0]  # In a mesh, workers advertise DNS names.
            uid = (
                by_name.get(stem)
                or by_alias.get(worker.name)
                or by_alias.get(stem)
                or by_ip.get(one_spelling(worker.host))
                or by_name.get(label)
                or by_ip.get(label.replace("-", "."))
                or by_ip.get(one_spelling(label.replace("-", ":")))
            )
        if uid is None:
            unmapped.append(worker)
        else:
            matched.setdefault(uid, []).append(worker)
    return matched, unmapped


def addresses_of(pod: Pod) -> set[str]:
    return {one_spelling(ip) for ip in (pod.ip, *pod.other_ips) if ip}


@lru_cache(maxsize=1 << 16)  # Every plan asks again for every pod.
def one_spelling(host: str) -> str:
    """An IPv6 address can be written in many ways, and can stand for an IPv4 one. Other hosts are kept."""
    try:
        address = IPv6Address(host.strip("[]").partition("%")[0])
    except ValueError:
        return host
    return str(address.ipv4_mapped or address)


def _unique(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    listed = list(pairs)
    seen = Counter(key for key, _ in listed)
    return {key: value for key, value in listed if seen[key] == 1}
