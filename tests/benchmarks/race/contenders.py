"""Each contender builds the same scheduler and workers, under its own autoscaler."""

import json
import ssl
import threading
import urllib.request
from datetime import UTC, datetime
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from dask_hpa import names
from dask_hpa.attach.pace import DEFAULT_PREFERENCE, SHORT_WINDOW
from dask_hpa.sandbox.node import START_DELAY
from tests.e2e.support import manifests
from tests.platforms.dask_operator import API

SCHEDULER = "dask-scheduler"
EXTERNAL = f"{names.EXTERNAL_API}/v1beta1"


def _object(api, kind, name, spec):
    return {"apiVersion": api, "kind": kind, "metadata": {"name": name}, "spec": spec}


def _workers(group, **options):
    return manifests.workers(
        f"dask-{group.name}",
        scheduler=SCHEDULER,
        resources=group.resources,
        start_delay=group.start_delay,
        **{"replicas": group.low, "drain": False, "labelled": False, "grace": 30} | options,
    )


def _hpa(group, window):
    return manifests.hpa(f"dask-{group.name}", minimum=max(group.low, 1), maximum=group.high, window=window)


def dask_hpa(groups, window, prefer=None):
    objects = manifests.scheduler(SCHEDULER)
    for group in groups:
        notes = {names.SCALE_TO_ZERO: str(group.low == 0)} | ({names.PREFER: prefer} if prefer else {})
        objects += _workers(group, drain=True, labelled=True, grace=600, annotations=notes)[-1:]
        objects += _hpa(group, window)
    return objects


def plain_hpa(groups, window=30):
    """The HPA's default growth, on Dask's own target; no drain, no deletion cost, no zero."""
    objects = manifests.scheduler(SCHEDULER, probe=False)
    for group in groups:
        (hpa,) = _hpa(group, window)
        source = {"metric": {"name": "target"}, "target": {"type": "AverageValue", "averageValue": "1"}}
        hpa["spec"]["metrics"] = [{"type": "External", "external": source}]
        hpa["spec"]["behavior"] = {"scaleDown": {"stabilizationWindowSeconds": window}}
        objects += [*_workers(group, replicas=max(group.low, 1)), hpa]
    return objects


def operator(groups):
    """A DaskAutoscaler scales the first group only, and has no window."""

    def worker(group):
        pod = _workers(group)[-1]["spec"]["template"]["spec"]
        args = pod["containers"][0]["args"]
        args[args.index("--name") + 1] = "$(DASK_WORKER_NAME)"
        notes = {START_DELAY: str(group.start_delay)}
        return {"replicas": group.low, "spec": pod, "metadata": {"annotations": notes}}

    deployment, service = manifests.scheduler(SCHEDULER, probe=False)
    container = deployment["spec"]["template"]["spec"]["containers"][0]
    container["readinessProbe"]["httpGet"]["port"] = (
        "http-dashboard"  # The operator's schema takes no number.
    )
    selector = {"dask.org/cluster-name": "dask", "dask.org/component": "scheduler"}
    scheduler = {
        "spec": deployment["spec"]["template"]["spec"],
        "service": service["spec"] | {"selector": selector, "type": "ClusterIP"},
    }
    first, *others = groups
    return [
        _object(API, "DaskCluster", "dask", {"scheduler": scheduler, "worker": worker(first)}),
        *(
            _object(
                API, "DaskWorkerGroup", f"dask-{group.name}", {"cluster": "dask", "worker": worker(group)}
            )
            for group in others
        ),
    ]


BUILDERS = {
    "operator": operator,
    "default": partial(dask_hpa, window=SHORT_WINDOW, prefer=DEFAULT_PREFERENCE),
    "speed": partial(dask_hpa, window=SHORT_WINDOW, prefer="speed"),
    "cost": partial(dask_hpa, window=SHORT_WINDOW, prefer="cost"),
    "window-300": partial(dask_hpa, window=300),
    "plain-hpa": plain_hpa,
}
PEERS = ("operator", "plain-hpa")


def operator_autoscaler(group):
    return _object(
        API, "DaskAutoscaler", "dask", {"cluster": "dask", "minimum": group.low, "maximum": group.high}
    )


def serve_dask_target(sandbox, certificate, key):
    """An external metrics API that passes on each namespace's `desired_workers`."""
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            _, found, rest = self.path.partition("/namespaces/")
            body = {"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": EXTERNAL}
            listed = {"name": "target", "singularName": "", "namespaced": True, "verbs": ["get"]}
            body["resources"] = [listed | {"kind": "ExternalMetricValueList"}]
            if found:
                service = sandbox.find("service", SCHEDULER, rest.partition("/")[0])
                try:
                    url = f"http://{service['spec']['clusterIP']}:8787/json/counts.json"
                    target = json.load(direct.open(url, timeout=3))["desired_workers"]
                except (OSError, TypeError):
                    return self.send_error(503)
                now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
                item = {"metricName": "target", "timestamp": now, "value": str(target)}
                body = {"kind": "ExternalMetricValueList", "apiVersion": EXTERNAL, "items": [item]}
            elif not self.path.startswith(f"/apis/{EXTERNAL}"):
                return self.send_error(404)
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            return self.wfile.write(json.dumps(body).encode())

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer((sandbox.addresses.node, 0), Handler)
    server.handle_error = lambda *_: None  # The API server drops its spare probes.
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    host, port = server.server_address
    backend = {
        "service": {"namespace": "default", "name": "target", "port": port},
        "group": names.EXTERNAL_API,
        "version": "v1beta1",
        "insecureSkipTLSVerify": True,
        "groupPriorityMinimum": 100,
        "versionPriority": 100,
    }
    sandbox.apply(
        _object("v1", "Service", "target", {"type": "ExternalName", "externalName": host}), "default"
    )
    name = f"v1beta1.{names.EXTERNAL_API}"
    sandbox.apply(_object("apiregistration.k8s.io/v1", "APIService", name, backend))
    sandbox.kubectl("wait", "--for=condition=Available", "--timeout=120s", f"apiservice/{name}")
