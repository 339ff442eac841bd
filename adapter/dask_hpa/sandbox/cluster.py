"""The sandbox as its users hold it: start it, then drive it as an administrator would."""

import contextlib
import json
import os
import subprocess
import tempfile
import uuid
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Self

from dask_hpa.kube.client import Json
from dask_hpa.sandbox.addresses import Addresses
from dask_hpa.sandbox.background import Background
from dask_hpa.sandbox.control_plane import ControlPlane
from dask_hpa.sandbox.node.agent import Node
from dask_hpa.sandbox.node.image import Image
from dask_hpa.sandbox.node.launch import Launch
from dask_hpa.sandbox.node.pod import Machine
from dask_hpa.sandbox.node.services import Services, unprivileged
from dask_hpa.sandbox.processes import Process, Processes
from dask_hpa.sandbox.rest import ApiError
from dask_hpa.sandbox.tools import CONTROL_PLANE, tool
from dask_hpa.sandbox.waiting import SandboxError, wait_for


class Sandbox:
    """A context manager. Leaving it ends every process and removes `folder`, logs included."""

    launch = Launch  # The tests' pods need more than the demo's.

    def __init__(
        self, hpa_period: float = 15.0, api_server_flags: Sequence[str] = (), *, bare: bool = False
    ) -> None:
        """A `bare` sandbox only stores objects: it has no controllers, and runs no pods."""
        self.hpa_period, self._bare = hpa_period, bare
        self._api_server_flags = api_server_flags

    def __enter__(self) -> Self:
        for name in CONTROL_PLANE:
            tool(name)
        with contextlib.ExitStack() as stack:
            self.addresses = stack.enter_context(contextlib.closing(Addresses()))
            self.folder = Path(tempfile.mkdtemp(prefix="dask-hpa-"))
            self.processes = stack.enter_context(contextlib.closing(Processes(self.folder)))
            (self.folder / "logs").mkdir()
            self.control_plane = ControlPlane(
                self.folder, self.processes, self.addresses, self._api_server_flags
            )
            self.kubeconfig = self.control_plane.kubeconfig
            self.rest = self.control_plane.rest
            self.control_plane.start()
            if not self._bare:
                self.control_plane.start_controllers(self.hpa_period)
            self.background = stack.enter_context(contextlib.closing(Background()))
            self._start_node()
            self._stack = stack.pop_all()
        return self

    def _start_node(self) -> None:
        self.records = self.folder / "services.json"
        image = Image(self.folder / "image", self.records)
        machine = Machine(self.folder, self.addresses, self.processes, image, self.launch)
        self.node = Node(machine, Services(self.records))
        self.rest.call("POST", "/api/v1/nodes", self.node.manifest())
        self._node_running = None if self._bare else self.background.start(self.node.run(self.kubeconfig))

    def check(self) -> None:
        """Raise if a part of the cluster has died."""
        self.control_plane.check()
        if self._node_running and self._node_running.done():
            raise SandboxError(f"the stand-in node stopped: {self._node_running.exception()!r}")

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def environment(self, kubeconfig: Path | None = None) -> dict[str, str]:
        """For a program on this machine that should see the sandbox, and no other cluster or proxy."""
        foreign = ("HELM_", "KUBERNETES_", "DASK_HPA_")
        env = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(foreign) and not name.lower().endswith("_proxy")
        }
        homes = {f"HELM_{kind}_HOME": str(self.folder / "helm") for kind in ("CACHE", "CONFIG", "DATA")}
        return (
            env
            | homes
            | {
                "KUBECONFIG": str(kubeconfig or self.kubeconfig),
                "KUBECACHEDIR": str(self.folder / "kubectl"),
                "KUBERC": "off",
            }
        )

    def kubectl(self, *args: str | Path, stdin: str = "", kubeconfig: Path | None = None) -> str:
        """Standard output. A failure raises SandboxError with standard error as its text."""
        return self._run("kubectl", args, stdin, kubeconfig)

    def helm(self, *args: str | Path, stdin: str = "") -> str:
        return self._run("helm", args, stdin, None)

    def spawn(self, name: str, command: Sequence[str | Path], env: Mapping[str, str] = {}) -> Process:
        """Run a program beside the cluster, with its output in `logs/<name>.log`. Python sees Services."""
        full = self.node.machine.image.with_network({**self.environment(), **env})
        return self.processes.start(command, self.folder / "logs" / f"{name}.log", full)

    def service_address(self, namespace: str, name: str, port: int | None = None) -> str:
        """`host:port` for any program on this machine, once a ready pod is behind the Service."""
        spec = wait_for(lambda: self.find("service", name, namespace), f"Service {name}")["spec"]
        address = (spec["clusterIP"], unprivileged(port or spec["ports"][0]["port"]))
        wait_for(lambda: self.node.services.serves(address), f"a ready pod behind Service {name}", every=0.05)
        return "{}:{}".format(*address)

    def apply(self, objects: Json | Iterable[Json], namespace: str | None = None) -> None:
        items = [objects] if isinstance(objects, dict) else list(objects)
        listing = json.dumps({"apiVersion": "v1", "kind": "List", "items": items})
        scope = ["--namespace", namespace] if namespace else []
        self.kubectl("apply", *scope, "--filename", "-", stdin=listing)

    def get(self, resource: str, name: str, namespace: str | None = None) -> Json:
        found: Json = self.rest.call("GET", self.rest.url(resource, namespace, name))
        return found

    def find(self, resource: str, name: str, namespace: str | None = None) -> Json | None:
        try:
            return self.get(resource, name, namespace)
        except ApiError as error:
            if error.code == 404:
                return None
            raise

    def patch(self, resource: str, name: str, namespace: str | None, patch: Json) -> None:
        self.rest.call("PATCH", self.rest.url(resource, namespace, name), patch)

    def create_namespace(self, name: str) -> None:
        self.rest.call("POST", "/api/v1/namespaces", {"metadata": {"name": name}})
        if self._bare:
            self.rest.call("POST", self.rest.url("serviceaccounts", name), {"metadata": {"name": "default"}})
        wait_for(lambda: self.find("serviceaccount", "default", name), f"namespace {name}", every=0.05)

    def delete_namespace(self, name: str) -> None:
        """Its pods are killed with no grace; Kubernetes removes the rest in its own time."""
        if self.find("namespace", name) is None:
            return
        self.rest.call("DELETE", self.rest.url("namespace", name=name))
        for resource in ("hpa", "deployments", "replicasets", "pods"):
            self.rest.call("DELETE", self.rest.url(resource, name), {"gracePeriodSeconds": 0})

    def service_account_kubeconfig(self, namespace: str, name: str) -> Path:
        """A new file with a new token each time."""
        url = self.rest.url("serviceaccounts", namespace, name) + "/token"
        token = self.rest.call("POST", url, {"spec": {"expirationSeconds": 30 * 86400}})["status"]["token"]
        file = self.folder / f"kubeconfig-{uuid.uuid4().hex[:8]}"
        return self.control_plane.write_kubeconfig(file, token, namespace)

    def _run(self, name: str, args: Sequence[str | Path], stdin: str, kubeconfig: Path | None) -> str:
        done = subprocess.run(
            [tool(name), *args],
            input=stdin,
            capture_output=True,
            text=True,
            env=self.environment(kubeconfig),
            timeout=300,
        )
        if done.returncode:
            raise SandboxError(f"{name} {' '.join(map(str, args))}: {done.stderr.strip()}")
        return done.stdout
