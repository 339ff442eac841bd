"""What the tests' pods need of the stand-in node, and the demo's don't."""

import asyncio
import base64
import math

from dask_hpa.sandbox.node import launch
from dask_hpa.sandbox.node.launch import Waiting, port_number
from dask_hpa.workload.values import quantity

DEAD_REGISTRY = "registry.invalid/"  # No image of this registry can be pulled.
_BAD_CONFIG = "CreateContainerConfigError"


class Launch(launch.Launch):
    async def prepare(self):
        if (image := self.container["image"]).startswith(DEAD_REGISTRY):
            raise Waiting("ImagePullBackOff", f'Back-off pulling image "{image}"')
        await super().prepare()

    async def passes(self, probe):
        if "exec" in probe:
            process = self.start(probe["exec"]["command"])
            try:
                while process.poll() is None:
                    await asyncio.sleep(0.1)
            finally:
                code = process.kill()
            return code == 0
        if "tcpSocket" in probe:
            port = port_number([self.container], probe["tcpSocket"]["port"])
            _, writer = await asyncio.open_connection(self.ip, port)
            writer.close()
            return True
        return await super().passes(probe)

    async def _files(self, volume):
        if ref := volume.get("secret"):
            return await self._read("secrets", ref | {"name": ref["secretName"]}, "ContainerCreating")
        return await super()._files(volume)

    async def _imports(self):
        imported = {}
        for source in self.container.get("envFrom", []):
            for key, plural in (("configMapRef", "configmaps"), ("secretRef", "secrets")):
                if key in source:
                    data = await self._read(plural, source[key], _BAD_CONFIG)
                    imported |= {source.get("prefix", "") + name: text for name, text in data.items()}
        return imported

    async def _value_from(self, source):
        if ref := source.get("resourceFieldRef"):
            kind, _, name = ref["resource"].partition(".")
            amount = quantity(self.container["resources"][kind][name])
            return str(math.ceil(round(amount / (quantity(ref.get("divisor", "1")) or 1), 6)))
        for key, plural in (("configMapKeyRef", "configmaps"), ("secretKeyRef", "secrets")):
            if ref := source.get(key):
                data = await self._read(plural, ref, _BAD_CONFIG)
                if ref["key"] not in data and not ref.get("optional"):
                    raise Waiting(_BAD_CONFIG, f"no key {ref['key']} in {plural}/{ref['name']}")
                return data.get(ref["key"])
        return await super()._value_from(source)

    async def _read(self, plural, ref, reason):
        data = await super()._read(plural, ref, reason)
        if plural == "secrets":
            return {key: base64.b64decode(text).decode() for key, text in data.items()}
        return data
