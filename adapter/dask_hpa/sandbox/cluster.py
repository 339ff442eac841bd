"""The sandbox as its users hold it: start it, then drive it as an administrator would."""

import contextlib
import json
import os
import subprocess
import tempfile
import uuid
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Self

from dask_hpa.kube.client import Json, path
from dask_hpa.sandbox.addresses import Addresses
from dask_hpa.sandbox.background import Background
from dask_hpa.sandbox.control_plane import ControlPlane
from dask_hpa.sandbox.node.agent import Node
from dask_hpa.sandbox.node.image import Image
from dask_hpa.sandbox.node.launch import Launch
from dask_hpa.sandbox.node.pod import Machine
from dask_hpa.sandbox.node.services import Services, unprivileged
from dask_hpa.sandbox.processes import Processes
from dask_hpa.sandbox.tools import CONTROL_PLANE, tool
from dask_hpa.sandbox.waiting import SandboxError, wait_for


class Sandbox:
    """A context manager. Leaving it ends every process and removes `folder`, logs included."""

    launch = Launch  # The tests' pods need more than the demo's.

    def __init__(self, hpa_period: float = 15.0, api_server_flags: Sequence[str] = ()) -> None:
        self.hpa_period, self._api_server_flags = hpa_period, api_server_flags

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
            self.background = stack.enter_context(contextlib.closing(Background()))
            self.records = self.folder / "services.json"
            image = Image(self.folder / "image", self.records)
            machine = Machine(self.folder, self.addresses, self.processes, image, self.launch)
            self.node = Node(machine, Services(self.records))
            self.rest.call("POST", "/api/v1/nodes", self.node.manifest())
            self._run_pods()
            self._stack = stack.pop_all()
        return self

    def _run_pods(self) -> None:
        self.control_plane.start_controllers(self.hpa_period)
        self._node_running = self.background.start(self.node.run(self.kubeconfig))

    def check(self) -> None:
        """Raise if a part of the cluster has died."""
        self.control_plane.check()
        if self._node_running.done():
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
        env |= {f"HELM_{kind}_HOME": str(self.folder / "helm") for kind in ("CACHE", "CONFIG", "DATA")}
        env |= {"KUBECACHEDIR": str(self.folder / "kubectl"), "KUBERC": "off"}
        return env | {"KUBECONFIG": str(kubeconfig or self.kubeconfig)}

    def kubectl(self, *args: str | Path, stdin: str = "", kubeconfig: Path | None = None) -> str:
        return self.run(tool("kubectl"), *args, stdin=stdin, kubeconfig=kubeconfig)

    def helm(self, *args: str | Path, stdin: str = "") -> str:
        return self.run(tool("helm"), *args, stdin=stdin)

    def service_address(self, namespace: str, name: str, port: int | None = None) -> str:
        """`host:port` for any program on this machine, once a ready pod is behind the Service."""
        url = path("v1", "services", namespace, name)
        wait_for(lambda: self.rest.answers(url), f"Service {name}")
        spec = self.rest.call("GET", url)["spec"]
        address = (spec["clusterIP"], unprivileged(port or spec["ports"][0]["port"]))
        wait_for(lambda: self.node.services.serves(address), f"a ready pod behind Service {name}", every=0.05)
        return "{}:{}".format(*address)

    def apply(self, objects: Json | Iterable[Json], namespace: str | None = None) -> None:
        items = [objects] if isinstance(objects, dict) else list(objects)
        listing = json.dumps({"apiVersion": "v1", "kind": "List", "items": items})
        scope = ["--namespace", namespace] if namespace else []
        self.kubectl("apply", *scope, "--filename", "-", stdin=listing)

    def service_account_kubeconfig(self, namespace: str, name: str) -> Path:
        """A new file with a new token each time."""
        url = path("v1", "serviceaccounts", namespace, f"{name}/token")
        token = self.rest.call("POST", url, {"spec": {"expirationSeconds": 30 * 86400}})["status"]["token"]
        file = self.folder / f"kubeconfig-{uuid.uuid4().hex[:8]}"
        return self.control_plane.write_kubeconfig(file, token, namespace)

    def run(self, *words: str | Path, stdin: str = "", kubeconfig: Path | None = None) -> str:
        """Standard output. A failure raises SandboxError with standard error as its text."""
        env = self.environment(kubeconfig)
        done = subprocess.run(words, input=stdin, capture_output=True, text=True, env=env, timeout=300)
        if done.returncode:
            raise SandboxError(f"{' '.join(map(str, words))}: {done.stderr.strip()}")
        return done.stdout
