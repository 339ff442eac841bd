"""Starts a container's programs, with the variables and files that its spec asks for."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import aiohttp

from dask_hpa.kube.client import Json, Kube, KubeError, path
from dask_hpa.sandbox.node.image import Image
from dask_hpa.sandbox.processes import Process, Processes


class Waiting(Exception):
    """The container can't start yet. `reason` is the kubelet's word for it."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


@dataclass
class Launch:
    """Nothing can be mounted without privileges, so mount paths are rewritten wherever they are named."""

    kube: Kube
    processes: Processes
    image: Image
    pod: Json
    container: Json
    folder: Path
    ip: str

    def __post_init__(self) -> None:
        self.log = self.folder / f"{self.container['name']}.log"
        self._declared: dict[str, str] = {}
        self._mounts: dict[str, str] = {}

    async def prepare(self) -> None:
        """Before each start of the container. Raises Waiting."""
        volumes = {volume["name"]: volume for volume in self.pod["spec"].get("volumes", [])}
        for mount in self.container.get("volumeMounts", []):
            folder = self.folder / "volumes" / mount["name"]
            folder.mkdir(parents=True, exist_ok=True)
            for name, text in (await self._files(volumes[mount["name"]])).items():
                (folder / name).write_text(text, "utf-8")
            # TMPDIR is the pod's own already, and tests name files in the machine's /tmp.
            if (target := mount["mountPath"].rstrip("/")) != "/tmp":
                self._mounts[target] = str(folder / mount.get("subPath", ""))
        self._declared = await self._imports()
        for variable in self.container.get("env", []):
            if "valueFrom" not in variable:
                self._declared[variable["name"]] = self._expand(variable.get("value", ""))
            elif (value := await self._value_from(variable["valueFrom"])) is not None:
                self._declared[variable["name"]] = value

    @property
    def command(self) -> list[str]:
        """As in Kubernetes, only this gets $(VAR) expansion. Hooks and probes don't."""
        words = self.container.get("command", []) + self.container.get("args", [])
        return [self._expand(word) for word in words] or ["sleep", "2147483647"]

    def start(self, words: Sequence[str]) -> Process:
        name, namespace = self.pod["metadata"]["name"], self.pod["metadata"]["namespace"]
        env = self.image.defaults()
        env |= {"HOME": str(self.folder), "TMPDIR": str(self.folder / "tmp"), "HOSTNAME": name}
        env |= {key: self._relocate(value) for key, value in self._declared.items()}
        env = self.image.with_network(env, namespace=namespace, pod_ip=self.ip, hostname=name)
        return self.processes.start([self._relocate(word) for word in words], self.log, env, self.folder)

    async def passes(self, probe: Json) -> bool:
        if not (target := probe.get("httpGet")):
            return True
        if (port := port_number([self.container], target["port"])) is None:
            return False
        url = f"{target['scheme'].lower()}://{self.ip}:{port}/{target.get('path', '').lstrip('/')}"
        async with aiohttp.ClientSession() as http, http.get(url, ssl=False, allow_redirects=False) as reply:
            return reply.status < 400

    async def _files(self, volume: Json) -> dict[str, str]:
        if "secret" in volume:
            raise _unsupported("a Secret's volume")
        ref = volume.get("configMap")
        return await self._read("configmaps", ref, "ContainerCreating") if ref else {}

    async def _imports(self) -> dict[str, str]:
        if "envFrom" in self.container:
            raise _unsupported("envFrom")
        return {}

    async def _value_from(self, source: Json) -> str | None:
        """None leaves the variable unset."""
        fields = {f"metadata.{key}": str(self.pod["metadata"][key]) for key in ("name", "namespace", "uid")}
        fields["status.podIP"] = self.ip
        wanted = source.get("fieldRef", {}).get("fieldPath")
        if wanted not in fields:
            raise _unsupported(f"a variable from {wanted or ', '.join(source)}")
        return fields[wanted]

    async def _read(self, plural: str, ref: Json, reason: str) -> dict[str, str]:
        try:
            found = await self.kube.get(path("v1", plural, self.pod["metadata"]["namespace"], ref["name"]))
        except KubeError as error:
            if error.code == 404 and ref.get("optional"):
                return {}
            raise Waiting(reason, str(error)) from error
        return dict(found.get("data", {}))

    def _expand(self, text: str) -> str:
        return re.sub(r"\$\$|\$\(([^)]*)\)", lambda m: self._declared.get(m[1], m[0]) if m[1] else "$", text)

    def _relocate(self, text: str) -> str:
        if not self._mounts:
            return text
        targets = "|".join(map(re.escape, sorted(self._mounts, key=len, reverse=True)))
        return re.sub(rf"(?<![\w./-])({targets})(?![\w.-])", lambda m: self._mounts[m[1]], text)


def port_number(containers: Sequence[Json], port: int | str) -> int | None:
    if isinstance(port, int):
        return port
    ports = (listed for container in containers for listed in container.get("ports", []))
    return next((listed["containerPort"] for listed in ports if listed.get("name") == port), None)


def _unsupported(what: str) -> Waiting:
    return Waiting("CreateContainerConfigError", f"the demo's node can't provide {what}; use a real cluster")
