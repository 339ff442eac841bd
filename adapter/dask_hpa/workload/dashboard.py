"""Where a scheduler serves HTTP."""

import re

from dask_hpa.workload.containers import containers_of, running
from dask_hpa.workload.fields import Json, dig, items

DEFAULT_PORT = 8787
_PORT_NAMES = (re.compile(r"dashboard|web-?ui|bokeh"), re.compile(r"^(https?|web|ui)$"))
_PLAIN_PATH = re.compile(r"(/[\w~@-][\w.~@-]*+)*", re.ASCII)


def dashboard_address(service: Json, pod: Json) -> tuple[int, int, str]:
    """The pod's HTTP port, the Service's port for it or 0, and the prefix as "/path" or ""."""
    spec = dig(pod, "spec")
    service_ports = items(dig(service, "spec").get("ports"), 100)
    by_name = {
        str(port.get("name")): _port(port.get("containerPort"))
        for container in items(spec.get("containers"), 50)
        for port in items(container.get("ports"), 100)
    }

    def target(port: Json) -> int:
        wanted = port.get("targetPort") or port.get("port")
        return _port(wanted) or by_name.get(str(wanted), 0)

    commanded, prefix = 0, ""
    for _, scheduler in running(spec, "scheduler")[:1]:
        address = scheduler.option("--dashboard-address")
        commanded = DEFAULT_PORT if address is None else _port(address.rpartition(":")[2])
        prefix = _prefix(scheduler.options.get("--dashboard-prefix", ""))

    declared = [(str(port.get("name")), target(port)) for port in service_ports] + [
        (str(port.get("name")), _port(port.get("containerPort")))
        for container in containers_of(spec, "scheduler")
        for port in items(container.get("ports"), 100)
    ]
    sure, vague = ([port for name, port in declared if port and kind.search(name)] for kind in _PORT_NAMES)
    usual = [port for _, port in declared if port == DEFAULT_PORT]
    pod_port = commanded or [*sure, *usual, *vague, DEFAULT_PORT][0]
    exposed = [_port(port.get("port")) for port in service_ports if target(port) == pod_port]
    return pod_port, exposed[0] if exposed else 0, prefix


def _port(value: object) -> int:
    text = str(value)
    return int(text) if re.fullmatch(r"[0-9]{1,5}", text) and int(text) < 65536 else 0


def _prefix(text: str) -> str:
    """The prefix goes into URLs, so anything but a plain path is dropped."""
    path = f"/{text.strip('/')}".rstrip("/")
    return path if len(path) <= 300 and _PLAIN_PATH.fullmatch(path) else ""
