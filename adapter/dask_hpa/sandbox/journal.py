"""Tasks that write down each start and end, so that reruns are counted and not guessed."""

import functools
import json
import os
import time
from collections import Counter
from collections.abc import Callable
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
    """Pods share this machine's files, so they all write to one."""

    folder: Path

    def submit(
        self,
        client: Any,
        name: str,
        *inputs: Any,
        seconds: float = 0,
        work: Callable[..., object] | None = None,
        **options: Any,
    ) -> Any:
        """A task with the key `name`. It sleeps, then returns `work(*inputs)`, or else its name.

        `options` are Client.submit's, such as `resources`.
        """
        # Bound here because Dask would take a plain string that equals a key for that key's result.
        return client.submit(functools.partial(self.run, name, seconds, work), *inputs, key=name, **options)

    def run(self, name: str, seconds: float, work: Callable[..., object] | None, *inputs: object) -> object:
        self.write(name, "start")
        time.sleep(seconds)
        result = work(*inputs) if work else name
        self.write(name, "end")
        return result

    def write(self, task: str, event: str) -> None:
        line = json.dumps([task, event, os.environ.get("HOSTNAME", ""), time.time()])
        with (self.folder / "journal").open("a") as file:
            file.write(line + "\n")

    def entries(self, event: str) -> list[Entry]:
        file = self.folder / "journal"
        lines = file.read_text().split("\n")[:-1] if file.exists() else []
        return [entry for line in lines if (entry := Entry(*json.loads(line))).event == event]

    def reruns(self) -> dict[str, int]:
        """The tasks that started more than once, with their number of starts."""
        starts = Counter(entry.task for entry in self.entries("start"))
        return {task: number for task, number in starts.items() if number > 1}
