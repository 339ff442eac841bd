"""The chart, installed by Helm on a sandbox of its own, and the serving side alone under the chart's rights.

These tests change what a whole cluster shares, and fill the store themselves.
"""

import asyncio
import http.client
import json
import socket
import ssl
from pathlib import Path

from dask_hpa import clock
from dask_hpa.config import Config
from dask_hpa.kube.client import connect
from dask_hpa.model.status import Status
from dask_hpa.sandbox.waiting import wait_for
from dask_hpa.server.api.server import Server
from dask_hpa.server.store import Store
from dask_hpa.server.telemetry import Telemetry

CHART = Path(__file__).parents[2] / "deploy/helm/dask-hpa"
NAME = "dask-hpa"
PORT = 8443  # The Service's. Each sandbox has a loopback address of its own.
ACCOUNT = f"system:serviceaccount:{NAME}:{NAME}"
CUSTOM = "/apis/custom.metrics.k8s.io/v1beta2"
EXTERNAL = "/apis/external.metrics.k8s.io/v1beta1"
STATUS = "/apis/status.dask-hpa.io/v1"


def helm_install(sandbox, **values):
    """Installs or upgrades. The pods find no node, and so stay out of the way."""
    values = json.dumps({"nodeSelector": {"no": "node"}} | values)
    sandbox.helm(
        "upgrade", "--install", NAME, CHART, "-n", NAME, "--create-namespace", "-f", "-", stdin=values
    )


def route_to_this_machine(sandbox):
    spec = {"type": "ExternalName", "externalName": sandbox.addresses.node}
    sandbox.patch("service", NAME, NAME, {"spec": spec})


def our_api_services(sandbox):
    return [
        each for each in sandbox.items("apiservices") if each["spec"].get("service", {}).get("name") == NAME
    ]


def wait_until_available(sandbox):
    def available():
        roots = ["/apis/{group}/{version}".format(**each["spec"]) for each in our_api_services(sandbox)]
        return all(map(sandbox.rest.answers, roots))

    wait_for(available, "the APIServices")


def decision(namespace, name, served, error=""):
    return Status(
        namespace=namespace,
        name=name,
        uid=f"{namespace}-{name}",
        scheduler="scheduler",
        wanted=served,
        served=served,
        error=error,
        expires=clock.now() + 3600,
    )


class Replica:
    """A context manager."""

    def __init__(self, sandbox, store=None, **settings):
        self.sandbox, self.store = sandbox, store or Store()
        ports = dict(zip(("port", "http_port"), sandbox.addresses.free_ports(2), strict=True))
        self.config = Config(host=sandbox.addresses.node, **ports | settings)
        self.reviews = 0

    def __enter__(self):
        self._stopping = asyncio.Event()
        self._running = self.sandbox.background.start(
            self._serve(self.sandbox.service_account_kubeconfig(NAME, NAME))
        )
        wait_for(
            lambda: self.unready() <= {"the worker groups are not listed yet"}, "the replica", every=0.05
        )
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._stopping.set)
        self._running.result(30)

    async def _serve(self, kubeconfig):
        self._loop = asyncio.get_running_loop()
        async with connect(str(kubeconfig)) as kube:
            kube.observe = self._count_reviews
            await Server(self.config, kube, self.store, Telemetry(self.store), self._stopping).run()

    def _count_reviews(self, method, code, seconds):
        self.reviews += method == "POST"

    def unready(self):
        if self._running.done():
            self._running.result()
        try:
            return set(self.plain("/readyz")[1].splitlines()) - {"ok"}
        except ConnectionError:
            return {"not listening"}

    def plain(self, path, headers=()):
        connection = http.client.HTTPConnection(self.config.host, self.config.http_port, timeout=30)
        try:
            return ask(connection, path, headers)
        finally:
            connection.close()

    def dial(self, client=None, authority=None):
        """A TLS connection that never reconnects. With `authority`, the server is verified against it."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        if authority:
            context.verify_flags |= ssl.VERIFY_X509_STRICT
            context.load_verify_locations(cadata=authority.decode())
        else:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        if client:
            context.load_cert_chain(*client)
        connection = http.client.HTTPConnection(self.config.host)
        connection.auto_open = False
        plain = socket.create_connection((self.config.host, self.config.port), timeout=30)
        connection.sock = context.wrap_socket(plain, server_hostname=f"{NAME}.{NAME}.svc")
        return connection

    def secure(self, path, headers=(), client=None, authority=None, method="GET"):
        """The status and body; status 0 when TLS fails."""
        try:
            connection = self.dial(client, authority)
            try:
                return ask(connection, path, headers, method)
            finally:
                connection.close()
        except OSError as error:
            return 0, str(error)


def ask(connection, path, headers=(), method="GET"):
    connection.putrequest(method, path)
    for name, value in headers:
        connection.putheader(name, value)
    connection.endheaders()
    reply = connection.getresponse()
    assert "Retry-After" not in reply.headers
    text = reply.read().decode()
    return reply.status, json.loads(text) if reply.headers.get_content_type() == "application/json" else text
