"""A request to an aggregated API: who asks, whether they may, and the answer."""

import logging

from aiohttp import web

from dask_hpa.kube.client import Kube, KubeError
from dask_hpa.kube.follow import follow
from dask_hpa.server.api import routes
from dask_hpa.server.api.answers import Answers
from dask_hpa.server.api.frontproxy import CONFIG_MAP, FrontProxy
from dask_hpa.server.api.replies import Refusal, reply
from dask_hpa.server.api.review import Access, Reviewer, User
from dask_hpa.server.api.tls import Tls
from dask_hpa.text import printable

log = logging.getLogger(__name__)

AGGREGATOR = "system:kube-aggregator"  # The API server itself.


class Aggregated:
    def __init__(self, kube: Kube, tls: Tls, answers: Answers) -> None:
        self._kube, self._tls, self._answers = kube, tls, answers
        self._reviewer = Reviewer(kube)
        self._front_proxy = FrontProxy()

    @property
    def knows_front_proxy(self) -> bool:
        return bool(self._front_proxy.authorities)

    async def follow_front_proxy(self, listener: web.Server) -> None:
        async def reload() -> None:
            front_proxy = FrontProxy.from_config_map((await self._kube.get(CONFIG_MAP)).get("data") or {})
            if self._tls.trust(front_proxy.authorities):
                for connection in listener.connections:
                    connection.force_close()  # The API server repeats a GET on a new connection.
            self._front_proxy = front_proxy
            if not front_proxy.authorities:
                raise ValueError("the API server has none; start it with --requestheader-client-ca-file")

        await follow(self._kube, [CONFIG_MAP], "load the front proxy's CA", reload)

    async def handle(self, request: web.BaseRequest) -> web.Response:
        certificate = self._tls.client(request.get_extra_info("ssl_object"))
        user = self._front_proxy.identify(certificate, request.headers)
        if request.method != "GET" or request.query.get("watch", "false").lower() not in ("false", "0"):
            raise Refusal(405, "dask-hpa's APIs can be read, but neither written nor watched")
        path = request.path.removesuffix("/")
        if path in routes.DISCOVERY:
            # One refusal would hide our APIs from every HPA for a minute, so no review may cause it.
            if user.name != AGGREGATOR:
                await self._authorize(user, path)
            return reply(routes.DISCOVERY[path])
        access = routes.access(path)
        await self._authorize(user, access)
        return reply(self._answers.read(access, request.query))

    async def _authorize(self, user: User, wish: Access | str) -> None:
        try:
            allowed = await self._reviewer.allows(user, wish)
        except KubeError as error:
            raise Refusal(503, f"dask-hpa can't check the caller's rights: {printable(str(error))}") from None
        except UnicodeEncodeError:
            raise Refusal(400, "the caller's identity or the path is not UTF-8") from None
        if allowed:
            return
        if isinstance(wish, str):
            raise Refusal(403, f'"{printable(user.name)}" may not get {wish}')
        resource = "/".join(filter(None, (wish.resource, wish.subresource)))
        scope = f"in the namespace {printable(wish.namespace)}" if wish.namespace else "across the cluster"
        raise Refusal(
            403,
            f'"{printable(user.name)}" may not {wish.verb} {resource} of {wish.group} {scope}; '
            "the roles view and dask-hpa-viewer grant it",
        )
