"""The demo's sandbox and adapter, with what only the tests do to them."""

import base64
import contextlib
import json
import uuid
from urllib.parse import urlencode

import pytest

from dask_hpa.sandbox import adapter, cluster
from dask_hpa.sandbox.node.network_shim import Network
from tests.e2e.support.launch import Launch


class Sandbox(cluster.Sandbox):
    launch = Launch

    def items(self, resource, namespace=None, selector=""):
        query = urlencode({"labelSelector": selector})
        return self.rest.call("GET", f"{self.rest.url(resource, namespace)}?{query}")["items"]

    def delete(self, resource, name, namespace=None, grace=None):
        """Returns at once; a pod then has its grace period."""
        self.rest.call("DELETE", self.rest.url(resource, namespace, name), {"gracePeriodSeconds": grace})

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
        replica = super().start(*flags, command=command)
        replica.http("/metrics")  # It now knows the token, and takes it during an outage too.
        return replica

    def kill(self, replica):
        replica.process.kill()
        self.stop(replica)


def _identity(item):
    return item["kind"], item["metadata"].get("namespace", ""), item["metadata"]["name"]
