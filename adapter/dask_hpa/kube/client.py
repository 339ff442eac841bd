"""Raw calls to the Kubernetes API, each with a timeout.

kr8s supplies the credentials and the connection. Its objects, discovery and retries stay unused: they
are slow, depend on every aggregated API being up, and close running watches on any 403.
"""

import asyncio
import contextlib
import ssl
import time
from collections.abc import AsyncIterator, Callable, Mapping
from pathlib import Path
from typing import Any

import httpx
import kr8s
import kr8s.asyncio
import msgspec

Json = dict[str, Any]
Params = Mapping[str, str | int]

JSON = "application/json"
MERGE_PATCH = "application/merge-patch+json"
TIMEOUT = 10.0
CREDENTIALS_LIFETIME = 60.0  # Service account tokens rotate on disk.


class KubeError(Exception):
    """A failed call. `code` is the HTTP status, or 0 when there was no answer."""

    def __init__(self, message: str, code: int = 0, retry_after: float = 0.0) -> None:
        super().__init__(message)
        self.code = code
        self.retry_after = retry_after


def path(api_version: str, plural: str, namespace: str | None = None, name: str = "") -> str:
    root = "/api/v1" if api_version == "v1" else f"/apis/{api_version}"
    scope = f"/namespaces/{namespace}" if namespace else ""
    return f"{root}{scope}/{plural}" + (f"/{name}" if name else "")


class Kube:
    def __init__(self, api: kr8s.asyncio.Api) -> None:
        self._api = api
        self._authenticated_at = time.monotonic()
        self._copies = _copies(api)
        # Told each call's method, status (0 for none) and seconds.
        self.observe: Callable[[str, int, float], None] = lambda method, code, seconds: None

    @property
    def namespace(self) -> str:
        """The namespace of the current context."""
        return self._api.auth.namespace or "default"

    async def get(self, path: str, params: Params | None = None) -> Json:
        return await self.call("GET", path, params=params)

    async def find(self, path: str) -> Json | None:
        try:
            return await self.get(path)
        except KubeError as error:
            if error.code == 404:
                return None
            raise

    async def call(
        self, method: str, path: str, body: object = None, *, params: Params | None = None
    ) -> Json:
        """PATCH is a merge patch."""
        return msgspec.json.decode(await self.raw(method, path, body, params=params), type=Json)

    async def raw(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        params: Params | None = None,
        accept: str = JSON,
        timeout: float = TIMEOUT,
    ) -> bytes:
        async with self.stream(method, path, body, params=params, accept=accept, timeout=timeout) as reply:
            return await reply.aread()

    @contextlib.asynccontextmanager
    async def stream(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        params: Params | None = None,
        accept: str = JSON,
        timeout: float = TIMEOUT,
        silence: float | None = None,
    ) -> AsyncIterator[httpx.Response]:
        """`timeout` bounds the whole exchange, and `silence` each wait within it."""
        _, base, rest = path.split("/", 2) if path.count("/") > 1 else ("", "", path[1:])
        started, answered = time.monotonic(), False
        try:
            async with (
                asyncio.timeout(timeout),
                self._api.call_api(
                    method,
                    version="",
                    base=f"/{base}" if base else "/.",
                    url=rest,
                    raise_for_status=False,
                    stream=True,
                    follow_redirects=False,
                    params=params,
                    content=None if body is None else msgspec.json.encode(body),
                    headers=await self._headers(method, accept),
                    timeout=httpx.Timeout(silence or timeout, connect=min(timeout, TIMEOUT)),
                ) as reply,
            ):
                answered = True
                self.observe(method, reply.status_code, time.monotonic() - started)
                if not reply.is_success:
                    raise await self._refusal(reply)
                yield reply
        except (httpx.HTTPError, kr8s.APITimeoutError, TimeoutError, ssl.SSLError) as error:
            if not answered:
                self.observe(method, 0, time.monotonic() - started)
            cause = str(error) or type(error).__name__
            raise KubeError(f"no answer from the Kubernetes API to {method} {path}: {cause}") from error

    async def _headers(self, method: str, accept: str) -> dict[str, str]:
        auth = self._api.auth
        if time.monotonic() - self._authenticated_at > CREDENTIALS_LIFETIME:
            self._authenticated_at = time.monotonic()
            server = auth.server
            try:
                await auth.reauthenticate()
            except (OSError, ValueError) as error:
                raise KubeError(f"can't reload the Kubernetes credentials: {error}") from error
            finally:
                auth.server = auth.server or server
                self.remove_copies(keep=_copies(self._api))
        headers = {"Accept": accept, "Content-Type": MERGE_PATCH if method == "PATCH" else JSON}
        if auth.token:
            headers["Authorization"] = f"Bearer {auth.token}"
        return headers

    def remove_copies(self, keep: frozenset[str] = frozenset()) -> None:
        for file in self._copies - keep:
            Path(file).unlink(missing_ok=True)
        self._copies = keep

    async def _refusal(self, reply: httpx.Response) -> KubeError:
        if reply.status_code == 401:
            self._authenticated_at = float("-inf")
        body = await reply.aread()
        try:
            message = str(msgspec.json.decode(body, type=Json)["message"])
        except (msgspec.DecodeError, KeyError):
            message = body[:200].decode(errors="replace").strip() or reply.reason_phrase
        wait = reply.headers.get("Retry-After", "")
        return KubeError(message, reply.status_code, float(wait) if wait.isdecimal() else 0.0)


def _copies(api: kr8s.asyncio.Api) -> frozenset[str]:
    """On each reading of a kubeconfig, kr8s writes its inline keys to temporary files and leaves them."""
    auth = api.auth
    files = (
        (auth._cluster, "certificate-authority", auth.server_ca_file),
        (auth._user, "client-certificate", auth.client_cert_file),
        (auth._user, "client-key", auth.client_key_file),
    )
    return frozenset(
        str(file)
        for section, key, file in files
        if f"{key}-data" in section and key not in section and Path(str(file)).name.startswith("tmp")
    )


@contextlib.asynccontextmanager
async def connect(kubeconfig: str | None = None, context: str | None = None) -> AsyncIterator[Kube]:
    """Read the credentials as kubectl does, or the pod's service account. Nothing is sent yet."""
    # The factory would share one client across callers and call /version with no timeout.
    api = kr8s.asyncio.Api(kubeconfig=kubeconfig, context=context, bypass_factory=True)
    try:
        await api.auth
        await api._create_session()
    except (OSError, ValueError, KeyError) as error:
        raise KubeError(
            f"can't read Kubernetes credentials ({error}); check KUBECONFIG, --kubeconfig and --context"
        ) from error
    kube = Kube(api)
    try:
        yield kube
    finally:
        kube.remove_copies()
        if api._session:
            await api._session.aclose()
