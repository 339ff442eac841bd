"""Tasks that write down each start and end, so that reruns are counted and not guessed."""

import functools
import json
import operator
import os
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Entry:
    task: str
    event: str  # "start" or "end"
    pod: str
    at: float


@dataclass(frozen=True)
class Journal:
    """Pods share this machine's files, so one folder serves as the log and as the gates."""

    folder: Path

    def submit(
        self,
        client: Any,
        name: str,
        *inputs: Any,
        seconds: float = 0,
        gate: str = "",
        size: int = 0,
        **options: Any,
    ) -> Any:
        """A task with the key `name`. It waits for `inputs` and its `gate`, then sleeps.

        Its result is its name, or `size` bytes. `options` are Client.submit's, such as `resources`.
        """
        # Bound here because Dask would take a plain string that equals a key for that key's result.
        task = functools.partial(self._task, name, seconds, gate, size)
        return client.submit(task, *inputs, key=name, **options)

    def submit_together(
        self, client: Any, names: list[str], *, gate: str = "", size: int = 0, **options: Any
    ) -> Any:
        """Tasks in one graph, so that no reading of the scheduler sees only some of them."""
        tasks = [functools.partial(self._task, name, 0, gate, size) for name in names]
        return client.map(operator.call, tasks, key=names, **options)

    def _task(self, name: str, seconds: float, gate: str, size: int, *_: object) -> str | bytes:
        self.write(name, "start")
        while gate and not self._gate(gate).exists():
            time.sleep(0.05)
        time.sleep(seconds)
        self.write(name, "end")
        return os.urandom(size) if size else name

    def write(self, task: str, event: str) -> None:
        line = json.dumps([task, event, os.environ.get("HOSTNAME", ""), time.time()])
        with (self.folder / "journal").open("a") as file:
            file.write(line + "\n")

    def open(self, *gates: str) -> None:
        for gate in gates:
            self._gate(gate).touch()

    def entries(self, event: str) -> list[Entry]:
        file = self.folder / "journal"
        lines = file.read_text().split("\n")[:-1] if file.exists() else []
        return [entry for line in lines if (entry := Entry(*json.loads(line))).event == event]

    def started(self) -> dict[str, str]:
        """Each task that has started, with the pod of its latest start."""
        return {entry.task: entry.pod for entry in self.entries("start")}

    def running(self) -> dict[str, str]:
        """Those of `started` that have not ended on that pod."""
        ended = {(entry.task, entry.pod) for entry in self.entries("end")}
        return {task: pod for task, pod in self.started().items() if (task, pod) not in ended}

    def reruns(self) -> dict[str, int]:
        """The tasks that started more than once, with their number of starts."""
        starts = Counter(entry.task for entry in self.entries("start"))
        return {task: number for task, number in starts.items() if number > 1}

    def _gate(self, name: str) -> Path:
        return self.folder / f"gate-{name}"
