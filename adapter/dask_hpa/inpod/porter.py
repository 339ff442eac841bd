"""A worker's end of a copy: it weighs, sends and fetches results. This runs in the worker.

The recipient decides. It takes one batch at a time, and measures itself before each result and while it
loads one. So no number of senders can overfill it, and no wrong guess at a size.
"""

import asyncio
import io
import math
import os
import pickle
import random
import time
from collections.abc import Awaitable
from contextlib import suppress
from functools import cache
from typing import Any
from weakref import WeakKeyDictionary

from dask_hpa.inpod.devices import DEVICE_RESOURCE
from dask_hpa.inpod.room import SAFE_SHARE, NoRoom, Room, check_device, device_use
from dask_hpa.inpod.scale import CHUNK, Scale, weigh
from dask_hpa.inpod.weight import FULL, Weight

DEVICE_FILES = ("/dev/nvidiactl", "/dev/kfd", "/dev/accel0")
QUEUE_PATIENCE = 5.0  # For the recipient to finish another sender's batch.
CHUNK_PATIENCE, SLOWEST_PICKLING = 20.0, 2e7  # Seconds, and bytes of the batch for each further one.
SURVEY_TIME = 0.3


def flaw_of(error: BaseException) -> str:
    return FULL if isinstance(error, (NoRoom, MemoryError)) else repr(error)[:200]


class Line:
    """A connection as a thread uses it."""

    def __init__(self, comm: Any, size: int) -> None:
        self.comm, self.loop = comm, asyncio.get_running_loop()
        self.patience, self.unsent = CHUNK_PATIENCE + size / SLOWEST_PICKLING, bytearray()
        self.broken = False  # Tells its errors from those of a result's own code.

    def wait(self, call: Awaitable[Any]) -> Any:
        try:
            return asyncio.run_coroutine_threadsafe(asyncio.wait_for(call, self.patience), self.loop).result()
        except Exception:
            self.broken = True
            raise

    def write(self, view: Any) -> None:
        for start in range(0, len(view), CHUNK):
            self.unsent += view[start : start + CHUNK]
            if len(self.unsent) >= CHUNK:
                self.flush()

    def flush(self, **ending: str) -> None:
        self.wait(self.comm.write({"chunk": bytes(self.unsent), **ending}))
        self.unsent.clear()
        self.wait(self.comm.read())  # Dask would queue any number of chunks.


class Incoming(io.RawIOBase):
    """The file that results are unpickled from. It raises NoRoom before they fill the worker."""

    def __init__(self, line: Line, room: Room) -> None:
        self.line, self.room = line, room
        self.unread, self.weight, self.flaw = memoryview(b""), Weight(), ""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not self.unread:
            if self.flaw:
                raise EOFError
            self.room.check(0, self.weight.loose)
            message = self.line.wait(self.line.comm.read())
            self.line.wait(self.line.comm.write("more"))
            self.unread, self.flaw = memoryview(message["chunk"]), message.get("flaw", "")
        count = min(len(buffer), len(self.unread))
        buffer[:count], self.unread = self.unread[:count], self.unread[count:]
        return count


class Porter:
    def __init__(self, worker: Any, name: str) -> None:
        self.worker, self.name = worker, name
        self.weights: WeakKeyDictionary[Any, Weight] = WeakKeyDictionary()  # By the worker's TaskState.
        # The probe and the drain may be of different releases, each with a porter of its own.
        self.door = vars(worker).setdefault("dask_hpa_door", asyncio.Lock())
        self.most_on_device = 0
        self.has_device = bool(
            any(map(DEVICE_RESOURCE.search, worker.state.total_resources))
            or os.environ.get("CUDA_VISIBLE_DEVICES")
            or any(map(os.path.exists, DEVICE_FILES))
            or device_use()
        )
        worker.handlers[name] = self.answer

    async def answer(self, comm: Any, call: str, **arguments: Any) -> Any:
        if call == "send":
            return await self.send(comm, **arguments)
        return await getattr(self, call)(**arguments)

    async def introduce(self) -> dict[str, Any]:
        return {
            "pod": os.environ.get("DASK_HPA_POD_NAME") or os.environ.get("HOSTNAME", ""),
            "device": self.has_device,
            "memory": self.worker.monitor.get_process_memory(),
            "most_on_device": max(await asyncio.to_thread(self.on_device), self.most_on_device),
        }

    async def survey(self) -> tuple[int, int, int]:
        """The bytes by which Dask underrates the results in memory, those on the GPU, and its size."""

        def from_sample() -> tuple[int, int, int]:
            held = self.in_memory()
            random.shuffle(held)
            weights = self.weigh_all(held, time.monotonic() + SURVEY_TIME)
            hidden = sum(max(0, w.size - w.device - task.get_nbytes()) for task, w in weights.items())
            device = sum(weight.device for weight in weights.values())
            times = len(held) / max(1, len(weights))
            return round(hidden * times), round(device * times), (device_use() or (0, 0))[1]

        return await asyncio.to_thread(from_sample)

    def in_memory(self) -> list[tuple[Any, Any]]:
        """Tasks and their values. Reading through Dask's buffer would change what it spills."""
        data, tasks = self.worker.data, self.worker.state.tasks
        stores = data, getattr(getattr(data, "fast", None), "d", None), getattr(data, "device", None)
        pairs = [pair for store in stores if isinstance(store, dict) for pair in store.copy().items()]
        return [(task, value) for key, value in pairs if (task := tasks.get(key))]

    def weight(self, task: Any, value: Any, room: Room) -> Weight:
        if task not in self.weights or self.weights[task].flaw == FULL:
            self.weights[task] = weigh(value, task.get_nbytes(), room, self.has_device)
        return self.weights[task]

    def weigh_all(self, held: list[tuple[Any, Any]], until: float = math.inf) -> dict[Any, Weight]:
        room = self.own_room()
        due = (pair for pair in held if pair[0] in self.weights or time.monotonic() < until)
        return {task: self.weight(task, value, room) for task, value in due}

    def on_device(self) -> int:
        weights = self.weigh_all(self.in_memory()) if self.has_device else {}
        held = sum(weight.device for weight in weights.values())
        self.most_on_device = max(self.most_on_device, held)
        return held

    def own_room(self) -> Room:
        def pickle_size(task: Any) -> int:
            return self.weights[task].loose if task in self.weights else int(task.get_nbytes())

        heaviest = cache(lambda: max((pickle_size(task) for task, _ in self.in_memory()), default=0))
        return Room(self.worker, SAFE_SHARE, heaviest)

    def load(self, key: Any, room: Room) -> Any:
        """One that was spilled comes back from the disk, as a whole pickle."""
        slow = getattr(self.worker.data, "slow", None)
        if spilled := getattr(slow, "weight_by_key", {}).get(key):
            task = self.worker.state.tasks[key]
            in_arrays = str(getattr(task.type, "__module__", "")).startswith(("numpy", "pandas", "pyarrow"))
            built = 0 if in_arrays else max(spilled.memory, spilled.disk)
            room.check(spilled.disk + built, 0)
        return self.worker.data[key]

    async def weigh(self, keys: list[Any], budget: int) -> list[Any]:
        """For the first keys, up to `budget` bytes: each one's type and weight, or None if it is gone."""
        found: list[tuple[Any, Any, Weight | None]] = []
        room, counted = self.own_room(), 0
        for key in keys:
            task, value, known = self.worker.state.tasks.get(key), None, None
            if task is None or key not in self.worker.data:
                found.append((None, value, known))
                continue
            if counted > budget:
                break
            before = room.used()
            try:
                value = self.load(key, room)
            except (NoRoom, Exception) as error:
                known = Weight(task.get_nbytes(), flaw=flaw_of(error))
            found.append((task, value, known))
            counted += max(task.get_nbytes(), room.used() - before)

        def weigh_found() -> list[Any]:
            rows: list[Any] = []
            room, total = self.own_room(), 0
            for task, value, known in found:
                if task is None:
                    rows.append(None)
                    continue
                weight, kind = known or self.weight(task, value, room), task.type or type(value)
                if total and total + weight.size > budget:
                    break
                total += weight.size
                rows.append((f"{kind.__module__}.{kind.__qualname__}", *weight))
            return rows

        return await asyncio.to_thread(weigh_found)

    async def send(self, comm: Any, rows: list[Any], size: int) -> None:
        """One pickle after another. The first that fails ends the stream, with its cause."""
        line, flaw = Line(comm, size), ""
        values: list[tuple[Any, ...]] = []

        def dump_all(flaw: str) -> None:
            room = self.own_room()
            try:
                for held, (_, weight) in zip(values, rows):
                    if held:
                        Scale(room, line.write).dump(held[0], Weight(*weight).plain)
                    else:
                        line.write(pickle.dumps(()))
            except (NoRoom, Exception) as error:
                flaw = flaw_of(error)
            if not line.broken:
                with suppress(Exception):  # The recipient hangs up when it has what it wants.
                    line.flush(flaw=flaw)

        try:
            room = self.own_room()
            for key, _ in rows:
                values.append((self.load(key, room),) if key in self.worker.data else ())
        except (NoRoom, Exception) as error:
            flaw = flaw_of(error)
        await asyncio.to_thread(dump_all, flaw)
        comm.abort()

    async def fetch(self, source: str, rows: list[Any], share: float, trusted: int) -> dict[str, Any]:
        """Takes the results in order, and says how far it came and what stopped it."""
        from distributed.comm.core import connect

        try:
            await asyncio.wait_for(self.door.acquire(), QUEUE_PATIENCE)
        except asyncio.TimeoutError:
            return {"done": 0, "keys": [], "stop": "busy", "cause": ""}
        try:
            size = sum(Weight(*weight).size for _, weight in rows)
            comm = await connect(source, **self.worker.connection_args)
            try:
                await comm.write(
                    {"op": self.name, "call": "send", "rows": rows, "size": size, "reply": False}
                )
                values: list[Any] = []
                stop, cause = await asyncio.to_thread(
                    self.take, Line(comm, size), rows, share, trusted, values
                )
            finally:
                comm.abort()
            data = {key: held[0] for (key, _), held in zip(rows, values) if held}
            self.worker.update_data(data={k: v for k, v in data.items() if k not in self.worker.data})
            for key, weight in rows:
                if key in data and key in self.worker.state.tasks:
                    self.weights[self.worker.state.tasks[key]] = Weight(*weight)
            return {"done": len(values), "keys": list(data), "stop": stop, "cause": cause}
        finally:
            self.door.release()

    def take(
        self, line: Line, rows: list[Any], share: float, trusted: int, values: list[Any]
    ) -> tuple[str, str]:
        """Adds to `values`. Returns a word for what stopped it, if anything did, and the error."""
        heaviest = cache(lambda: max((w.loose for w in self.weigh_all(self.in_memory()).values()), default=0))
        room = Room(self.worker, share, heaviest)
        incoming, managed, on_device = Incoming(line, room), 0, self.on_device()
        file = io.BufferedReader(incoming)
        try:
            for _, row in rows:
                incoming.weight = weight = Weight(*row)
                managed += weight.size
                room.check(weight.size + weight.piece, weight.loose, managed)
                if weight.device and self.has_device:
                    check_device(weight.device, on_device, share, max(trusted, self.most_on_device))
                    on_device += weight.device
                values.append(pickle.load(file))
        except (NoRoom, MemoryError):
            return "full", ""
        except Exception as error:
            if line.broken:
                return "cut off", repr(error)[:200]
            if incoming.flaw and isinstance(error, (EOFError, pickle.UnpicklingError)):
                return "unsent", incoming.flaw
            return "full" if "out of memory" in str(error).lower() else "refused", repr(error)[:200]
        return "", ""
