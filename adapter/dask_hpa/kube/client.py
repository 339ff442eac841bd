"""Raw calls to the Kubernetes API, each with a timeout.

Client libraries' objects, discovery and retries are slow, and depend on every aggregated API being up.
"""

import asyncio
import contextlib
import ssl
import time
from collections.abc import AsyncIterator, Callable, Mapping
from typing import Any

import httpx
import msgspec

from dask_hpa.kube.credentials import Credentials, load, open_session
from dask_hpa.kube.kubeconfig import CredentialsError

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
    def __init__(self, session: httpx.AsyncClient, credentials: Credentials) -> None:
        self._session = session
        self._credentials = credentials
        self._authenticated_at = time.monotonic()
        self._refused = False
        # Told each call's method, status (0 for none) and seconds.
        self.observe: Callable[[str, int, float], None] = lambda method, code, seconds: None

    @property
    def namespace(self) -> str:
        """The namespace that kubectl would use."""
        return self._credentials.namespace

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
            # `aread` would keep the body on the reply, whose cycles last until a full collection.
            return b"".join([chunk async for chunk in reply.aiter_bytes()])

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
    ) -> AsyncIterator[httpx.Response]:
        """`timeout` bounds the whole exchange."""
        server_name = self._credentials.cluster.tls_server_name
        if self._credentials.may_prompt:  # Typing a password is no part of the call's time.
            await self._renew()
        started, answered = time.monotonic(), False
        try:
            async with (
                asyncio.timeout(timeout),
                self._session.stream(
                    method,
                    path,
                    extensions={"sni_hostname": server_name} if server_name else None,
                    params=params,
                    content=None if body is None else msgspec.json.encode(body),
                    headers=await self._headers(method, accept),
                    timeout=httpx.Timeout(timeout, connect=min(timeout, TIMEOUT)),
                ) as reply,
            ):
                answered = True
                self.observe(method, reply.status_code, time.monotonic() - started)
                if not reply.is_success:
                    raise await self._refusal(reply)
                yield reply
        except (httpx.HTTPError, TimeoutError, ssl.SSLError) as error:
            if not answered:
                self.observe(method, 0, time.monotonic() - started)
            cause = str(error) or type(error).__name__
            raise KubeError(f"no answer from the Kubernetes API to {method} {path}: {cause}") from error

    async def _renew(self) -> None:
        if self._refused or time.monotonic() - self._authenticated_at > CREDENTIALS_LIFETIME:
            # If this fails, later calls go on with the old credentials, which may still be good.
            refused, self._refused, self._authenticated_at = self._refused, False, time.monotonic()
            try:
                self._credentials = await self._credentials.renewed(refused=refused)
            except CredentialsError as error:
                raise KubeError(f"can't reload the Kubernetes credentials: {error}") from error
            self._authenticated_at = time.monotonic()

    async def _headers(self, method: str, accept: str) -> httpx.Headers:
        await self._renew()
        content = [("Accept", accept), ("Content-Type", MERGE_PATCH if method == "PATCH" else JSON)]
        return httpx.Headers([*content, *self._credentials.headers], encoding="utf-8")

    async def _refusal(self, reply: httpx.Response) -> KubeError:
        if reply.status_code == 401:
            self._refused = True
        body = await reply.aread()
        try:
            message = str(msgspec.json.decode(body, type=Json)["message"])
        except (msgspec.DecodeError, KeyError):
            message = body[:200].decode(errors="replace").strip() or reply.reason_phrase
        wait = reply.headers.get("Retry-After", "")
        return KubeError(message, reply.status_code, float(wait) if wait.isdecimal() else 0.0)


@contextlib.asynccontextmanager
async def connect(kubeconfig: str | None = None, context: str | None = None) -> AsyncIterator[Kube]:
    """Read the credentials as kubectl does, or the pod's service account. Nothing is sent yet."""
    try:
        credentials = await load(kubeconfig, context)
        session = open_session(credentials)
    except CredentialsError as error:
        raise KubeError(f"can't read Kubernetes credentials: {error}") from error
    async with session:
        yield Kube(session, credentials)
