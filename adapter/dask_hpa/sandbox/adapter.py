"""The real chart, with `dask-hpa serve` running beside the cluster under the chart's service account."""

import contextlib
import itertools
import json
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import httpx
import msgspec
import yaml

from dask_hpa import names
from dask_hpa.kube.client import Json, path
from dask_hpa.model.status import Report
from dask_hpa.sandbox.cluster import Sandbox
from dask_hpa.sandbox.forwarder import Forwarder
from dask_hpa.sandbox.processes import Process
from dask_hpa.sandbox.waiting import SandboxError, wait_for

RELEASE = NAMESPACE = "dask-hpa"
_serials = itertools.count(1)


def chart() -> Path:
    """A wheel carries the chart; a checkout has it in deploy/."""
    here = Path(__file__).resolve().parent
    return here / "chart" if (here / "chart").is_dir() else here.parents[2] / "deploy/helm/dask-hpa"


@dataclass(frozen=True)
class Replica:
    process: Process
    host: str
    port: int
    http_port: int

    def ready(self) -> bool:
        self.process.check()
        with contextlib.suppress(httpx.HTTPError):
            return httpx.get(f"http://{self.host}:{self.http_port}/readyz", trust_env=False).is_success
        return False


class Adapter:
    """EndpointSlices refuse loopback, so the chart's Service becomes an ExternalName for our balancer."""

    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox
        self._balancer = Forwarder((sandbox.addresses.node, sandbox.addresses.free_port()))
        self.replicas: list[Replica] = []
        self.objects: list[Json] = []
        self._arguments: list[str] = []

    def install(self, values: Json | None = None) -> None:
        """Apply the chart. Replicas that run keep their flags."""
        sandbox, (host, port) = self._sandbox, self._balancer.address
        ours = sandbox.folder / "values.json"
        apis = {"custom": True, "external": True}
        ours.write_text(json.dumps({"apis": apis, "hpaPeriod": sandbox.hpa_period}))
        version = sandbox.rest.call("GET", "/version")["gitVersion"]
        options = [f"--namespace={NAMESPACE}", f"--kube-version={version}", f"--values={ours}", "--values=-"]
        rendered = sandbox.helm("template", RELEASE, chart(), *options, stdin=json.dumps(values or {}))
        self.objects = []
        for item in filter(None, yaml.safe_load_all(rendered)):
            if item["kind"] == "Deployment":
                self._arguments = item["spec"]["template"]["spec"]["containers"][0]["args"]
                continue
            if item["kind"] == "Service":
                item["spec"] = {"type": "ExternalName", "externalName": host}
            elif item["kind"] == "APIService":
                item["spec"]["service"]["port"] = port
            self.objects.append(item)
        sandbox.apply(
            [{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE}}, *self.objects]
        )
        self.kubeconfig = sandbox.service_account_kubeconfig(NAMESPACE, RELEASE)

    def start(self, *flags: str, command: Sequence[str] = ()) -> Replica:
        """Add a replica and wait until the API server serves through it.

        It gets the chart's flags, then `flags`. `command` takes the place of `dask-hpa`.
        """
        sandbox, name = self._sandbox, f"dask-hpa-{next(_serials)}"
        host, (port, http_port) = sandbox.addresses.next_pod(), sandbox.addresses.free_ports(2)
        place = [f"--host={host}", f"--port={port}", f"--http-port={http_port}"]
        process = sandbox.processes.start(  # It dials only addresses, so it needs no stand-in for DNS.
            [*(command or [sys.executable, "-m", "dask_hpa"]), *self._arguments, *place, *flags],
            sandbox.folder / "logs" / f"{name}.log",
            sandbox.environment(self.kubeconfig) | {"HOSTNAME": name},
        )
        replica = Replica(process, host, port, http_port)
        try:
            wait_for(replica.ready, f"{name} to be ready")
        except SandboxError as error:
            process.kill()
            raise SandboxError(f"{error}\nIts log:\n{process.output()[-2000:]}") from error
        self.replicas.append(replica)
        self._balance()
        self.wait_until_available()
        return replica

    def wait_until_available(self) -> None:
        specs = [item["spec"] for item in self.objects if item["kind"] == "APIService"]

        def nudged_and_served() -> bool:
            for replica in self.replicas:
                replica.process.check()
            if all(self._sandbox.rest.answers(f"/apis/{spec['group']}/{spec['version']}") for spec in specs):
                return True
            # The API server checks again when endpoints change. Ours can't, so we touch the Service.
            touch = {"metadata": {"annotations": {"sandbox.dask-hpa.io/touched": str(next(_serials))}}}
            self._sandbox.rest.call("PATCH", path("v1", "services", NAMESPACE, RELEASE), touch)
            return False

        wait_for(nudged_and_served, "the adapter's APIServices to be available", every=0.5)

    def report(self, namespace: str) -> Report:
        url = f"/apis/{names.CUSTOM_API}/v1beta2/namespaces/{namespace}/deployments.apps/*/{names.REPORT}"
        reply = self._sandbox.rest.call("GET", f"{url}?pods=true")
        return msgspec.json.decode(json.dumps(reply), type=Report)

    def _balance(self) -> None:
        backends = [(replica.host, replica.port) for replica in self.replicas]
        self._sandbox.background.start(self._balancer.lead_to(backends)).result()
