"""Every replica follows the shards' ConfigMaps, and the leader writes them."""

import asyncio
import contextlib
import logging
import sys
import zlib
from dataclasses import dataclass

import msgspec

from dask_hpa import clock, text
from dask_hpa.kube import wire
from dask_hpa.kube.client import Kube, KubeError, path
from dask_hpa.kube.lease import Lease
from dask_hpa.kube.watch import Watch
from dask_hpa.server.learnt import codec
from dask_hpa.server.learnt.shard import Learnt, Shard

log = logging.getLogger(__name__)

PAUSE = 2.0  # Between writes, at the least.
BYTES_PER_SECOND = 20_000
RETRY_AFTER = 30.0
SWEEP_EVERY = 60.0
LOAD_WITHIN, FLUSH_WITHIN = 5.0, 3.0
GROUPS_PER_TURN = 20
CURE = "`helm upgrade` creates its ConfigMaps and its rights to them"


class _ConfigMap(wire.Object):
    binary_data: dict[str, bytes] = msgspec.field(default_factory=dict)


@dataclass
class _Place:
    name: str
    shard: Shard
    version: str = ""  # Of the ConfigMap as it was last merged or written. Empty if it can't be read.
    checksum: int | None = None  # Of that content.


class Keeper:
    def __init__(self, kube: Kube, lease: Lease, learnt: Learnt, namespace: str, name: str) -> None:
        self._kube, self._lease, self._namespace = kube, lease, namespace
        self._learnt, self._swept = learnt, clock.now()
        self._places = {
            f"{name}-state-{number}": _Place(f"{name}-state-{number}", shard)
            for number, shard in enumerate(learnt.shards)
        }
        self._arrived: asyncio.Queue[tuple[_Place, _ConfigMap | None]] = asyncio.Queue()
        self._watches = [self._watch(place) for place in self._places.values()]
        self._writing = asyncio.Lock()
        self._said: set[str] = set()

    def _watch(self, place: _Place) -> Watch[_ConfigMap]:
        return Watch(
            self._kube,
            path("v1", "configmaps", self._namespace),
            _ConfigMap,
            lambda found: self._arrived.put_nowait((place, found)),
            lambda uid: self._arrived.put_nowait((place, None)),
            fields=f"metadata.name={place.name}",  # A right that names the object covers only such a watch.
            optional=True,
        )

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for part in (*(watch.run() for watch in self._watches), self._read(), self._write()):
                tasks.create_task(part)

    async def loaded(self) -> None:
        """Returns once the stored state is in memory, or is not worth waiting for."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(LOAD_WITHIN):
                for watch in self._watches:
                    await watch.settled.wait()
                await self._arrived.join()
                for place in self._places.values():
                    if not place.version:
                        self._say_absent(place)

    async def flush(self) -> None:
        """Stores all that has changed. For a leader that is about to stop."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(FLUSH_WITHIN), self._writing:
                await asyncio.gather(*map(self._store, self._due_by(sys.float_info.max)))

    async def _read(self) -> None:
        while True:
            place, found = await self._arrived.get()
            if found is None:
                place.version, place.checksum = "", None
                self._say_absent(place)
            else:
                await self._merge(place, found)
                place.version = found.metadata.resource_version
            self._arrived.task_done()

    async def _merge(self, place: _Place, found: _ConfigMap) -> None:
        packed, shard = found.binary_data.get(codec.KEY, b""), place.shard
        if others := sorted(found.binary_data.keys() - {codec.KEY}):
            self._say("newer", f"{self._named(place)} has {others[0]}, which this release can't read")
        if zlib.crc32(packed) == place.checksum:  # Our own write, or a change of its labels.
            return
        place.checksum = zlib.crc32(packed)
        try:
            document = codec.decode(packed) if packed else None
        except ValueError as error:
            self._say("damaged", f"{self._named(place)} is damaged ({error}), and will be written again")
            document = None
        if document is None:
            if packed or shard.entries:
                shard.due = clock.now()
            return
        for count, (uid, stored) in enumerate(document.groups.items(), 1):
            for name in shard.merge(uid, stored, document.saved, clock.now()):
                self._say(name, f"{self._named(place)} has {name} that can't be read, and are learnt again")
            if count % GROUPS_PER_TURN == 0:
                await asyncio.sleep(0)

    async def _write(self) -> None:
        while True:
            if clock.now() - self._swept > SWEEP_EVERY:
                self._swept = clock.now()
                self._learnt.forget_the_gone(self._swept)
            async with self._writing:
                due = self._due_by(clock.now())
                size = await self._store(due[0]) if due else 0
            await asyncio.sleep(max(PAUSE, size / BYTES_PER_SECOND))

    def _due_by(self, time: float) -> list[_Place]:
        """The most overdue first."""
        due = (place for place in self._places.values() if place.version and place.shard.due <= time)
        return sorted(due, key=lambda place: place.shard.due) if self._lease.held else []

    async def _store(self, place: _Place) -> int:
        """Returns the bytes sent. The write names a version, so it never replaces what we have not merged."""
        version, (body, left_out) = place.version, place.shard.take(clock.now())
        if left_out:
            self._say("full", f"{self._named(place)} has no room for {text.count(len(left_out), 'group')}")
        packed = await asyncio.to_thread(codec.compress, body)
        place.checksum = zlib.crc32(packed)
        patch = {"metadata": {"resourceVersion": version}, "binaryData": {codec.KEY: packed}}
        target = path("v1", "configmaps", self._namespace, place.name)
        try:
            reply = await self._kube.raw("PATCH", target, patch, params={"fieldManager": "dask-hpa"})
        except KubeError as error:
            overtaken = error.code == 409
            place.shard.due = min(place.shard.due, clock.now() + (0 if overtaken else RETRY_AFTER))
            if not overtaken:
                cure = f"; {CURE}" if error.code in (403, 404) else ""
                self._say(f"write {error.code}", f"can't write {self._named(place)}: {error}{cure}")
        else:
            if place.version == version:
                place.version = msgspec.json.decode(reply, type=wire.Object).metadata.resource_version
        return len(packed)

    def _named(self, place: _Place) -> str:
        return f"the ConfigMap {self._namespace}/{place.name}"

    def _say_absent(self, place: _Place) -> None:
        self._say("absent", f"{self._named(place)} is missing, or the adapter may not read it; {CURE}")

    def _say(self, topic: str, message: str) -> None:
        """Once, since the cause is mostly the same for every shard, and scaling goes on."""
        if topic not in self._said:
            self._said.add(topic)
            log.warning("what is learnt may not outlive a restart: %s", text.printable(message, 600))
