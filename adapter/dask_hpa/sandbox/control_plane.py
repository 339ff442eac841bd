"""etcd, the API server, the controller manager and the scheduler, unprivileged and on loopback."""

import base64
import json
import os
import secrets
from collections.abc import Callable, Sequence
from pathlib import Path

from dask_hpa.sandbox import pki
from dask_hpa.sandbox.addresses import Addresses
from dask_hpa.sandbox.processes import Process, Processes
from dask_hpa.sandbox.rest import Rest
from dask_hpa.sandbox.tools import tool
from dask_hpa.sandbox.waiting import wait_for

FRONT_PROXY_NAME = "front-proxy-client"
# A socket in our private folder: whoever can reach etcd can run pods as this user.
_ETCD = "unix://etcd:0"
_ETCD_PEER = "unix://etcd:1"
# The node sends no heartbeats, and EndpointSlices refuse loopback addresses.
_CONTROLLERS = (
    "*,-node-lifecycle-controller,-endpoints-controller,-endpointslice-controller,"
    "-endpointslice-mirroring-controller"
)


class ControlPlane:
    def __init__(
        self, folder: Path, processes: Processes, addresses: Addresses, api_server_flags: Sequence[str] = ()
    ) -> None:
        self._folder, self._processes, self._addresses = folder, processes, addresses
        self._flags = api_server_flags
        self.running: dict[str, Process] = {}
        self.port = addresses.free_port()
        self.url = f"https://{addresses.node}:{self.port}"

        self._pki = folder / "pki"
        self._pki.mkdir()
        self.authority = pki.Authority(self._pki, "ca")
        self.front_proxy_authority = pki.Authority(self._pki, "front-proxy-ca")
        self.front_proxy_client = self.front_proxy_authority.issue(FRONT_PROXY_NAME)
        self.serving_files = self.authority.issue("kube-apiserver", addresses.node)
        self._accounts_key = self.authority.issue("service-accounts")[1]
        self.token = secrets.token_hex(16)
        (self._pki / "tokens.csv").write_text(f"{self.token},admin,admin,system:masters\n")
        self.kubeconfig = self.write_kubeconfig(folder / "kubeconfig", self.token)
        self.rest = Rest(addresses.node, self.port, self.authority.certificate, self.token)

    def start(self) -> None:
        self._run(
            "etcd",
            "--data-dir=etcd-data",
            "--unsafe-no-fsync",
            "--enable-grpc-gateway=false",
            f"--listen-client-urls={_ETCD}",
            f"--advertise-client-urls={_ETCD}",
            f"--listen-peer-urls={_ETCD_PEER}",
        )
        self._wait((self._folder / "etcd:0").exists, "etcd")
        self.start_api_server()

    def start_controllers(self, hpa_period: float) -> None:
        client = (f"--kubeconfig={self.kubeconfig}", "--leader-elect=false", "--secure-port=0")
        self._run("kube-scheduler", *client)
        self._run(
            "kube-controller-manager",
            *client,
            f"--controllers={_CONTROLLERS}",
            f"--root-ca-file={self.authority.certificate}",
            f"--service-account-private-key-file={self._accounts_key}",
            "--use-service-account-credentials",
            f"--horizontal-pod-autoscaler-sync-period={hpa_period:g}s",
            "--kube-api-qps=200",
            "--kube-api-burst=400",
        )
        account = "/api/v1/namespaces/default/serviceaccounts/default"
        self._wait(lambda: self.rest.answers(account), "the controller manager")

    def start_api_server(self) -> None:
        self._run(
            "kube-apiserver",
            f"--etcd-servers={_ETCD}",
            f"--bind-address={self._addresses.node}",
            f"--advertise-address={self._addresses.node}",
            f"--secure-port={self.port}",
            "--permit-address-sharing",
            "--endpoint-reconciler-type=none",
            f"--service-cluster-ip-range={self._addresses.services}",
            f"--tls-cert-file={self.serving_files[0]}",
            f"--tls-private-key-file={self.serving_files[1]}",
            f"--client-ca-file={self.authority.certificate}",
            f"--token-auth-file={self._pki / 'tokens.csv'}",
            "--authorization-mode=RBAC",
            "--disable-admission-plugins=TaintNodesByCondition",
            f"--service-account-key-file={self._accounts_key}",
            f"--service-account-signing-key-file={self._accounts_key}",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--requestheader-client-ca-file={self.front_proxy_authority.certificate}",
            f"--requestheader-allowed-names={FRONT_PROXY_NAME}",
            "--requestheader-username-headers=X-Remote-User",
            "--requestheader-group-headers=X-Remote-Group",
            "--requestheader-extra-headers-prefix=X-Remote-Extra-",
            f"--proxy-client-cert-file={self.front_proxy_client[0]}",
            f"--proxy-client-key-file={self.front_proxy_client[1]}",
            *self._flags,
        )
        self._wait(lambda: self.rest.answers("/readyz"), "the API server")

    def check(self) -> None:
        for process in self.running.values():
            process.check()

    def write_kubeconfig(self, file: Path, token: str, namespace: str = "default") -> Path:
        authority = base64.b64encode(self.authority.certificate.read_bytes()).decode()
        context = {"cluster": "sandbox", "user": "sandbox", "namespace": namespace}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [
                {"name": "sandbox", "cluster": {"server": self.url, "certificate-authority-data": authority}}
            ],
            "users": [{"name": "sandbox", "user": {"token": token}}],
            "contexts": [{"name": "sandbox", "context": context}],
            "current-context": "sandbox",
        }
        draft = file.with_name(f"{file.name}.new")
        draft.touch(0o600)
        draft.write_text(json.dumps(config, indent=2))
        return draft.replace(file)  # A running client may read it at any moment.

    def _run(self, name: str, *flags: str) -> None:
        # No proxy settings or ETCD_* variables of the user's. A lazier collector shortens the start.
        env = {"HOME": str(self._folder), "GOGC": "300"}
        if os.uname().machine == "aarch64":
            env["ETCD_UNSUPPORTED_ARCH"] = "arm64"
        log = self._folder / "logs" / f"{name}.log"
        self.running[name] = self._processes.start([tool(name), *flags], log, env)

    def _wait(self, ready: Callable[[], bool], what: str) -> None:
        def alive_and_ready() -> bool:
            self.check()
            return ready()

        wait_for(alive_and_ready, what, timeout=180)
