"""Blocking calls to the sandbox's API server. Polling through kubectl would cost a core."""

import http.client
import json
import ssl
from pathlib import Path
from typing import Any

from dask_hpa.kube.client import JSON, MERGE_PATCH, Json, path
from dask_hpa.sandbox.waiting import SandboxError

_DISCOVERY = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"


class ApiError(SandboxError):
    """`code` is the HTTP status, or 0 when there was no answer."""

    def __init__(self, message: str, code: int) -> None:
        super().__init__(message)
        self.code = code


class Rest:
    def __init__(self, host: str, port: int, authority: Path, token: str) -> None:
        self._host, self._port, self._token = host, port, token
        self._tls = ssl.create_default_context(cafile=authority)
        self._resources: dict[str, tuple[str, str, bool]] = {}

    def call(self, method: str, url: str, body: object = None, accept: str = JSON) -> Any:
        """The reply as JSON, or as text if it is not JSON. PATCH is a merge patch."""
        headers = {
            "Authorization": f"Bearer {self._token}",
            "Accept": accept,
            "Content-Type": MERGE_PATCH if method == "PATCH" else JSON,
        }
        connection = http.client.HTTPSConnection(self._host, self._port, timeout=60, context=self._tls)
        try:
            connection.request(method, url, None if body is None else json.dumps(body), headers)
            reply = connection.getresponse()
            text = reply.read().decode()
        except (OSError, http.client.HTTPException) as error:
            raise ApiError(f"no answer to {method} {url}: {error}", 0) from error
        finally:
            connection.close()
        content = json.loads(text) if reply.headers.get_content_type() == JSON else text
        if reply.status >= 400:
            message = content.get("message", text) if isinstance(content, dict) else text
            raise ApiError(f"{method} {url}: {reply.status} {message}", reply.status)
        return content

    def answers(self, url: str) -> bool:
        try:
            self.call("GET", url)
        except ApiError:
            return False
        return True

    def url(self, resource: str, namespace: str | None = None, name: str = "") -> str:
        """`resource` is spelled as for kubectl: `deployments`, `deployment`, `deploy`."""
        if resource not in self._resources:
            for root in ("/api", "/apis"):
                for group in self.call("GET", root, accept=_DISCOVERY)["items"]:
                    self._learn(group)
        if resource not in self._resources:
            raise ApiError(f"the API server has no resource called {resource!r}", 404)
        api_version, plural, namespaced = self._resources[resource]
        return path(api_version, plural, namespace if namespaced else None, name)

    def _learn(self, group: Json) -> None:
        group_name = group.get("metadata", {}).get("name", "")
        for version in group.get("versions", []):
            api_version = f"{group_name}/{version['version']}".lstrip("/")
            for resource in version.get("resources", []):
                plural = resource["resource"]
                spellings = [plural, f"{plural}.{group_name}", resource.get("singularResource", "")]
                for spelling in spellings + resource.get("shortNames", []):
                    found = (api_version, plural, resource["scope"] == "Namespaced")
                    self._resources.setdefault(spelling, found)
