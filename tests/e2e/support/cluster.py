"""The demo's sandbox and adapter, with what only the tests do to them."""

import base64
import contextlib
import json
import signal
import uuid
from concurrent.futures import Future
from dataclasses import dataclass
from urllib.parse import urlencode

import httpx
import pytest

from dask_hpa.kube.client import path
from dask_hpa.sandbox import adapter, cluster
from dask_hpa.sandbox.node.network_shim import Network
from dask_hpa.sandbox.rest import ApiError
from dask_hpa.sandbox.waiting import SandboxError, wait_for
from tests.e2e.support.launch import Launch

DISCOVERY = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"


class Sandbox(cluster.Sandbox):
    launch = Launch

    def url(self, resource, namespace=None, name=""):
        """`resource` is spelled as for kubectl: `deployments`, `deployment`, `deploy`."""
        known = vars(self).setdefault("_resources", {})
        if resource not in known:
            for spelling, found in _resources(self.rest):
                known.setdefault(spelling, found)
        if resource not in known:
            raise ApiError(f"the API server has no resource called {resource!r}", 404)
        api_version, plural, namespaced = known[resource]
        return path(api_version, plural, namespace if namespaced else None, name)

    def get(self, resource, name, namespace=None):
        return self.rest.call("GET", self.url(resource, namespace, name))

    def find(self, resource, name, namespace=None):
        try:
            return self.get(resource, name, namespace)
        except ApiError as error:
            if error.code == 404:
                return None
            raise

    def patch(self, resource, name, namespace, patch):
        self.rest.call("PATCH", self.url(resource, namespace, name), patch)

    def create_namespace(self, name):
        self.rest.call("POST", "/api/v1/namespaces", {"metadata": {"name": name}})
        wait_for(lambda: self.find("serviceaccount", "default", name), f"namespace {name}", every=0.05)

    def delete_namespace(self, name):
        """Its pods are killed with no grace; Kubernetes removes the rest in its own time."""
        if self.find("namespace", name) is None:
            return
        self.rest.call("DELETE", self.url("namespace", name=name))
        for resource in ("hpa", "deployments", "replicasets", "pods"):
            self.rest.call("DELETE", self.url(resource, name), {"gracePeriodSeconds": 0})

    def spawn(self, name, command, env=None):
        """Run a program beside the cluster, with its output in `logs/<name>.log`. Python sees Services."""
        full = self.node.machine.image.with_network(self.environment() | (env or {}))
        return self.processes.start(command, self.folder / "logs" / f"{name}.log", full)

    def items(self, resource, namespace=None, selector=""):
        query = urlencode({"labelSelector": selector})
        return self.rest.call("GET", f"{self.url(resource, namespace)}?{query}")["items"]

    def delete(self, resource, name, namespace=None, grace=None):
        """Returns at once; a pod then has its grace period."""
        self.rest.call("DELETE", self.url(resource, namespace, name), {"gracePeriodSeconds": grace})

    def user_kubeconfig(self, name, namespace="default"):
        """A user who has no rights until a binding names them."""
        plane = self.control_plane
        file = plane.write_kubeconfig(self.folder / f"kubeconfig-{uuid.uuid4().hex[:8]}", "", namespace)
        certificate, key = (
            base64.b64encode(pem.read_bytes()).decode() for pem in plane.authority.issue(name)
        )
        config = json.loads(file.read_text())
        config["users"][0]["user"] = {"client-certificate-data": certificate, "client-key-data": key}
        file.write_text(json.dumps(config))
        return file

    def stop_api_server(self):
        self.control_plane.running.pop("kube-apiserver").kill()

    @contextlib.contextmanager
    def service_names(self, namespace="default"):
        """Meanwhile this process too resolves Services, as a notebook in the cluster would."""
        with pytest.MonkeyPatch.context() as patch:
            for each in Network(str(self.records), namespace).patches():
                patch.setattr(*each)
            yield


class BareSandbox(Sandbox):
    """It only stores objects: it has no controllers, and runs no pods."""

    def _run_pods(self):
        self._node_running = Future()

    def create_namespace(self, name):
        self.rest.call("POST", "/api/v1/namespaces", {"metadata": {"name": name}})
        self.rest.call("POST", self.url("serviceaccounts", name), {"metadata": {"name": "default"}})


@dataclass(frozen=True)
class Replica(adapter.Replica):
    token: str

    def metrics(self):
        """Empty if it gives none. Release 0.2.0, which benchmarks run too, has them on the plain port."""
        headers = {"Authorization": f"Bearer {self.token}"}
        for address in (f"https://{self.host}:{self.port}", f"http://{self.host}:{self.http_port}"):
            with contextlib.suppress(httpx.HTTPError):
                reply = httpx.get(
                    f"{address}/metrics", headers=headers, verify=False, trust_env=False, timeout=10
                )
                if reply.is_success:
                    return reply.text
        return ""


class Adapter(adapter.Adapter):
    def install(self, values=None):
        """Like `helm upgrade`, it removes the objects that these values no longer give."""
        before = self.objects
        super().install(values)
        kept = set(map(_identity, self.objects))
        if outdated := [item for item in before if _identity(item) not in kept]:
            listing = json.dumps({"apiVersion": "v1", "kind": "List", "items": outdated})
            self._sandbox.kubectl("delete", "--ignore-not-found", "--filename=-", stdin=listing)

    def start(self, *flags, command=()):
        started = super().start(*flags, command=command)
        replica = self.replicas[-1] = Replica(**vars(started), token=self._sandbox.control_plane.token)
        replica.metrics()  # It now knows the token, and takes it during an outage too.
        return replica

    def decision(self, namespace, group):
        """None while the adapter can't be reached or does not know the group."""
        try:
            return next((item for item in self.report(namespace).items if item.name == group), None)
        except ApiError:
            return None

    def stop(self, replica):
        """With SIGTERM, and SIGKILL after 30 s. Returns the exit code."""
        self.replicas.remove(replica)
        self._balance()
        replica.process.signal(signal.SIGTERM)
        with contextlib.suppress(SandboxError):
            wait_for(lambda: replica.process.poll() is not None, "it to end", timeout=30, every=0.05)
        return replica.process.kill()

    def kill(self, replica):
        replica.process.kill()
        self.stop(replica)


def _resources(rest):
    for root in ("/api", "/apis"):
        for group in rest.call("GET", root, accept=DISCOVERY)["items"]:
            group_name = group.get("metadata", {}).get("name", "")
            for version in group.get("versions", []):
                api_version = f"{group_name}/{version['version']}".lstrip("/")
                for resource in version.get("resources", []):
                    plural = resource["resource"]
                    spellings = [plural, f"{plural}.{group_name}", resource.get("singularResource", "")]
                    for spelling in spellings + resource.get("shortNames", []):
                        yield spelling, (api_version, plural, resource["scope"] == "Namespaced")


def _identity(item):
    return item["kind"], item["metadata"].get("namespace", ""), item["metadata"]["name"]
