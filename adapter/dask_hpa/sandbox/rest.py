"""Blocking calls to the sandbox's API server. Polling through kubectl would cost a core."""

import ssl
from pathlib import Path
from typing import Any

import httpx

from dask_hpa.kube.client import JSON, MERGE_PATCH
from dask_hpa.sandbox.waiting import SandboxError


class ApiError(SandboxError):
    """`code` is the HTTP status, or 0 when there was no answer."""

    def __init__(self, message: str, code: int) -> None:
        super().__init__(message)
        self.code = code


class Rest:
    def __init__(self, host: str, port: int, authority: Path, token: str) -> None:
        self._client = httpx.Client(
            base_url=f"https://{host}:{port}",
            verify=ssl.create_default_context(cafile=authority),
            headers={"Authorization": f"Bearer {token}"},
            limits=httpx.Limits(max_keepalive_connections=0),  # The API server may restart.
            timeout=60,
            trust_env=False,
        )

    def call(self, method: str, url: str, body: object = None, accept: str = JSON) -> Any:
        """The reply as JSON, or as text if it is not JSON. PATCH is a merge patch."""
        headers = {"Accept": accept, "Content-Type": MERGE_PATCH if method == "PATCH" else JSON}
        try:
            reply = self._client.request(method, url, json=body, headers=headers)
        except httpx.HTTPError as error:
            raise ApiError(f"no answer to {method} {url}: {error}", 0) from error
        content = reply.json() if reply.headers.get("Content-Type", "").startswith(JSON) else reply.text
        if reply.is_error:
            message = content.get("message", content) if isinstance(content, dict) else content
            raise ApiError(f"{method} {url}: {reply.status_code} {message}", reply.status_code)
        return content

    def answers(self, url: str) -> bool:
        try:
            self.call("GET", url)
        except ApiError:
            return False
        return True
