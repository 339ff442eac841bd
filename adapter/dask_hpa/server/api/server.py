"""The two listeners: plain for the kubelet's probes, and TLS for all that names a group or takes a token."""

import asyncio
import contextlib
import logging
import ssl
import time
from collections.abc import AsyncIterator, Awaitable, Callable

from aiohttp import web
from aiohttp.http import HttpProcessingError

from dask_hpa import names
from dask_hpa.config import Config
from dask_hpa.kube.client import Kube
from dask_hpa.server.api import keda, routes
from dask_hpa.server.api.aggregated import Aggregated
from dask_hpa.server.api.answers import Answers
from dask_hpa.server.api.certificates import Certificates
from dask_hpa.server.api.exposition import Exposition
from dask_hpa.server.api.replies import Refusal, bearer_token, refuse
from dask_hpa.server.api.scrapers import Scrapers
from dask_hpa.server.api.tls import Tls, follow_files
from dask_hpa.server.store import Store
from dask_hpa.server.telemetry import Telemetry
from dask_hpa.text import printable

log = logging.getLogger(__name__)
# Malformed HTTP is answered with 400. Anyone can send it, so it earns no traceback in the log.
log.addFilter(lambda record: not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError)))

FINISH_WITHIN = 5.0
MAX_HEADERS = 4096  # The API server sends one for each of the caller's groups.
API_LABELS = {names.CUSTOM_API: "custom", names.EXTERNAL_API: "external", names.STATUS_API: "status"}

Handler = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]


class Server:
    def __init__(
        self, config: Config, kube: Kube, store: Store, telemetry: Telemetry, stopping: asyncio.Event
    ) -> None:
        self._config, self._kube, self._store = config, kube, store
        self._telemetry, self._stopping = telemetry, stopping
        self._tls, answers = Tls(), Answers(store, config.watch_namespaces)
        self._aggregated = Aggregated(kube, self._tls, answers)
        self._keda, self._scrapers = keda.Keda(answers, config.json_token_file), Scrapers(kube)
        self._exposition = Exposition(telemetry, config.via_prometheus)

    async def run(self) -> None:
        """Returns once `stopping` is set and the requests in flight are answered."""
        config, tls = self._config, self._tls
        async with (
            _listen(self._plain, config.host, config.http_port, "--http-port"),
            _listen(self._secure, config.host, config.port, "--port", tls.context) as secure,
            asyncio.TaskGroup() as tasks,
        ):
            keepers = [
                tasks.create_task(self._aggregated.follow_front_proxy(secure)),
                tasks.create_task(
                    follow_files(tls, config.tls_dir)
                    if config.tls_dir
                    else Certificates(self._kube, config.namespace, config.name, tls.present).run()
                ),
            ]
            log.info("listening on port %d (TLS) and port %d (plain)", config.port, config.http_port)
            await self._stopping.wait()
            for keeper in keepers:
                keeper.cancel()

    def _unready(self) -> list[str]:
        checks = {
            "stopping": self._stopping.is_set(),
            "no serving certificate yet": not self._tls.has_certificate,
            "the front proxy's CA is not loaded": not self._aggregated.knows_front_proxy,
            "the worker groups are not listed yet": not self._store.synced,
        }
        return [problem for problem, present in checks.items() if present]

    async def _secure(self, request: web.BaseRequest) -> web.StreamResponse:
        started = time.perf_counter()
        try:
            if request.path == "/metrics":  # Not counted below: it would swamp the APIs' latency.
                await self._scrapers.admit(bearer_token(request))
                return await self._exposition.handle(request)
            if request.path.startswith(keda.PREFIX):
                response = self._keda.handle(request)
            else:
                response = await self._aggregated.handle(request)
        except Refusal as refusal:
            response = refuse(refusal.code, str(refusal))
        except Exception:
            log.exception("failed to answer %s", printable(request.path))
            response = refuse(500, "dask-hpa failed to answer; see its log")
        if response.status == 401:
            response.force_close()  # So that a renewed client certificate gets its handshake.
        self._telemetry.request(_api_label(request.path), response.status, time.perf_counter() - started)
        return response

    async def _plain(self, request: web.BaseRequest) -> web.StreamResponse:
        if request.method not in ("GET", "HEAD"):
            return refuse(405, "only GET is allowed")
        match request.path:
            case "/healthz":  # Everything runs on one loop, so a stalled adapter gives no answer at all.
                return _health([])
            case "/readyz":
                return _health(self._unready())
            case "/metrics" if self._config.public_metrics:
                return await self._exposition.handle(request)
        return refuse(
            404, "this port serves /healthz and /readyz; ask the TLS port for the rest, with a token"
        )


@contextlib.asynccontextmanager
async def _listen(
    handler: Handler, host: str | None, port: int, flag: str, context: ssl.SSLContext | None = None
) -> AsyncIterator[web.Server]:
    server = web.Server(handler, logger=log, access_log=None, max_headers=MAX_HEADERS)
    runner = web.ServerRunner(server, shutdown_timeout=FINISH_WITHIN)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port, ssl_context=context).start()
        except OSError as error:
            cause = f"can't listen on port {port} ({error.strerror}); choose another with {flag}"
            raise OSError(error.errno, cause) from None
        yield server
    finally:
        await runner.cleanup()


def _health(problems: list[str]) -> web.Response:
    return web.Response(status=503 if problems else 200, text="\n".join(problems or ["ok"]) + "\n")


def _api_label(path: str) -> str:
    if path.startswith(keda.PREFIX):
        return "keda"
    if path.removesuffix("/") in routes.DISCOVERY:
        return "discovery"
    return API_LABELS.get(path.removeprefix("/apis/").partition("/")[0], "other")
