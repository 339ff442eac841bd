"""The demo's journal, with tasks that wait at a gate until a test opens it."""

import functools
import operator
import os
import time

from dask_hpa.sandbox import journal


class Journal(journal.Journal):
    def __reduce__(self):
        """Pods can't import the tests, so they get the plain journal."""
        return journal.Journal, (self.folder,)

    def submit(self, client, name, *inputs, seconds=0, gate="", size=0, **options):
        """It waits for `inputs` and its `gate`, then sleeps. Its result is its name, or `size` bytes."""
        return client.submit(self._task(name, seconds, gate, size), *inputs, key=name, **options)

    def submit_together(self, client, names, *, gate="", size=0, **options):
        """Tasks in one graph, so that no reading of the scheduler sees only some of them."""
        tasks = [self._task(name, 0, gate, size) for name in names]
        return client.map(operator.call, tasks, key=names, **options)

    def _task(self, name, seconds, gate, size):
        opened = self._gate(gate)

        def work(*_):  # Nested, so that it travels by value.
            while gate and not opened.exists():
                time.sleep(0.05)
            time.sleep(seconds)
            return os.urandom(size) if size else name

        return functools.partial(self.run, name, 0, work)

    def open(self, *gates):
        for gate in gates:
            self._gate(gate).touch()

    def started(self):
        """Each task that has started, with the pod of its latest start."""
        return {entry.task: entry.pod for entry in self.entries("start")}

    def running(self):
        """Those of `started` that have not ended on that pod."""
        ended = {(entry.task, entry.pod) for entry in self.entries("end")}
        return {task: pod for task, pod in self.started().items() if (task, pod) not in ended}

    def _gate(self, name):
        return self.folder / f"gate-{name}"
