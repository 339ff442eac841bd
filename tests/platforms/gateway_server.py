"""Dask Gateway's real server and controller on the sandbox. Clients reach schedulers directly."""

import contextlib
import os
import subprocess
import sys
import uuid
from importlib.resources import files
from pathlib import Path

import pytest
import yaml
from dask_gateway import BasicAuth, Gateway

from tests.e2e.support import SandboxError, wait_for

CLUSTERS = "daskclusters.gateway.dask.org"
EXAMPLE = Path(__file__).parents[2] / "deploy/examples/gateway"
STOCK = 'c.DaskGateway.backend_class = "dask_gateway_server.backends.kubernetes.KubeBackend"\n'
OURS = f"{STOCK}# The chart always writes that line, and the launcher in our image overrides it.\n"
LAUNCHER = files("dask_hpa.gateway") / "dask-gateway-server"
ACCOUNT = "api-dask-gateway"


class ClosedOnce(Gateway):
    def __del__(self):
        """Gateway's own would close it a second time, which raises."""


def definition(group, kind):
    """Gateway's CRDs and Traefik's come in Helm charts, not in the Python package."""
    plural = f"{kind.lower()}s"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    version = {"name": "v1alpha1", "served": True, "storage": True, "schema": schema}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [version | {"subresources": {"status": {}}}],
        },
    }


class GatewayServer:
    """The server has the rights that Gateway's chart gives it, and after `grant` those of our example."""

    def __init__(self, sandbox, namespace, folder, stack):
        self.sandbox, self.namespace, self._folder, self._stack = sandbox, namespace, folder, stack
        self._api, self._health = (f"{sandbox.addresses.node}:{p}" for p in sandbox.addresses.free_ports(2))
        self._server = None
        definitions = [
            definition("gateway.dask.org", "DaskCluster"),
            definition("traefik.io", "IngressRoute"),
            definition("traefik.io", "IngressRouteTCP"),
        ]
        sandbox.apply(definitions)
        for item in definitions:
            sandbox.kubectl("wait", "--for=condition=Established", f"crd/{item['metadata']['name']}")
        sandbox.kubectl("create", "serviceaccount", ACCOUNT, "-n", namespace)
        self._kubeconfig = sandbox.service_account_kubeconfig(namespace, ACCOUNT)
        role, binding = yaml.safe_load_all((EXAMPLE / "rbac.yaml").read_text())
        role["rules"] = [
            {"apiGroups": [""], "resources": ["secrets"], "verbs": ["get"]},
            {"apiGroups": ["gateway.dask.org"], "resources": ["daskclusters"], "verbs": ["*"]},
        ]
        role["metadata"]["name"] = binding["metadata"]["name"] = binding["roleRef"]["name"] = ACCOUNT
        self._bind(role, binding, CLUSTERS)
        self._spawn("controller", ["kube-controller"], "", {})

    def grant(self):
        self._bind(*yaml.safe_load_all((EXAMPLE / "rbac.yaml").read_text()), "deployments")

    def _bind(self, role, binding, creatable):
        binding["subjects"][0]["namespace"] = self.namespace
        self.sandbox.apply([role, binding])
        command = ["auth", "can-i", "create", creatable, "-n", self.namespace]

        def allowed():
            with contextlib.suppress(SandboxError):
                return self.sandbox.kubectl(*command, kubeconfig=self._kubeconfig)

        wait_for(allowed, "the rights to take effect")

    def start(self, backend, **cluster_config):
        """Kills the server that runs, if one does."""
        if self._server:
            self._server.kill()
        lines = "".join(f"c.KubeClusterConfig.{key} = {value!r}\n" for key, value in cluster_config.items())
        self._server = self._spawn("server", [], backend + lines, {"KUBECONFIG": str(self._kubeconfig)})

    def _spawn(self, part, words, lines, env):
        # As in Gateway's chart, neither part is told the other's settings.
        own = "KubeBackend" if part == "server" else "KubeController"
        settings = {
            "DaskGateway.address": self._api,
            "KubeController.address": self._health,
            f"{own}.api_url": f"http://{self._api}/api",
            f"{own}.gateway_instance": self.namespace,
            "KubeClusterConfig.namespace": self.namespace,
        }
        name = f"gateway-{part}-{uuid.uuid4().hex[:6]}"
        config = self._folder / f"{name}.py"
        config.write_text("".join(f"c.{key} = {value!r}\n" for key, value in settings.items()) + lines)
        programs = Path(sys.executable).parent
        program = LAUNCHER if lines.startswith(OURS) else programs / "dask-gateway-server"
        path = {"PATH": f"{programs}:{os.environ['PATH']}"}
        process = self.sandbox.spawn(name, [program, *words, "--config", config], env | path)
        self._stack.callback(lambda: print("\n".join(process.output().splitlines()[-20:])))
        self._stack.callback(process.kill)
        wait_for(lambda: process.check() or "listening at" in process.output(), name)
        return process

    def client(self, **options):
        return self._stack.enter_context(
            ClosedOnce(f"http://{self._api}", auth=BasicAuth("alice"), **options)
        )

    def new_cluster(self, **options):
        """Gateway's own `GatewayCluster`, and its name in Kubernetes."""
        full_name = self.client().submit(**options)
        name = full_name.partition(".")[2]
        service = wait_for(
            lambda: self.sandbox.find("service", f"dask-{name}", self.namespace), "its Service"
        )
        scheduler = self.sandbox.node.pod(self.namespace, f"dask-scheduler-{name}")
        wait_for(lambda: scheduler.ready, "the scheduler to be ready")
        # Gateway waits for Endpoints, which refuse the sandbox's loopback addresses. Nothing dials this one.
        metadata = {key: service["metadata"][key] for key in ("name", "labels")}
        subsets = [{"addresses": [{"ip": "192.0.2.1"}]}]
        endpoints = {"apiVersion": "v1", "kind": "Endpoints", "metadata": metadata, "subsets": subsets}
        self.sandbox.apply(endpoints, self.namespace)
        cluster = self.client(proxy_address=f"tls://{scheduler.ip}:8786").connect(full_name)
        return self._stack.enter_context(cluster), name


@pytest.fixture
def gateway(sandbox, namespace, tmp_path):
    with contextlib.ExitStack() as stack:
        yield GatewayServer(sandbox, namespace, tmp_path, stack)


@pytest.fixture
def serve(adapter):
    """`serve(**values)` applies the chart with those values, and gives its one new replica."""

    def restart(**values):
        for replica in list(adapter.replicas):
            adapter.stop(replica)
        adapter.install(values)
        return adapter.start()

    yield restart
    restart()


def cli(sandbox, *words, code=0):
    command = [sys.executable, "-m", "dask_hpa", *words]
    done = subprocess.run(command, env=sandbox.environment(), capture_output=True, text=True)
    assert done.returncode == code, done.stderr
    return done.stdout or done.stderr
