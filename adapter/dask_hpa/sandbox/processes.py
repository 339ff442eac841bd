"""Child processes that never outlive their owner."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path

from dask_hpa.sandbox.waiting import SandboxError

# The child holds the janitor's pipe until it has named itself, so no moment is left to leak it in.
_ENLIST = 'echo "+$$" >&0; exec "$@" </dev/null'


class Process:
    """A process and everything in its group."""

    def __init__(self, popen: subprocess.Popen[bytes], log: Path, owner: "Processes") -> None:
        self._popen, self._owner = popen, owner
        self.pid, self.log = popen.pid, log

    def poll(self) -> int | None:
        return self._popen.poll()

    def signal(self, number: int) -> None:
        """Signal the first process alone, as a container runtime does."""
        self._popen.send_signal(number)

    def signal_all(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.pid, number)

    def kill(self) -> int:
        self._owner.kill(self)
        return self._popen.wait()

    def output(self) -> str:
        return self.log.read_text(errors="replace")

    def check(self) -> None:
        if (code := self.poll()) is not None:
            last = "\n".join(self.output().splitlines()[-15:])
            raise SandboxError(f"{self.log.stem} ended with code {code}. Its last words:\n{last}")


class Processes:
    """Starts processes. On `close`, or when this process dies, they die and `folder` is removed."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._live: set[Process] = set()
        self._lock = threading.RLock()
        reader, writer = os.pipe()
        self._pipe = os.fdopen(writer, "wb", buffering=0)
        self._janitor = subprocess.Popen(
            [sys.executable, "-I", "-S", Path(__file__).with_name("janitor.py"), folder],
            stdin=reader,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        os.close(reader)

    def start(
        self,
        command: Sequence[str | Path],
        log: Path,
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
    ) -> Process:
        with self._lock, log.open("ab") as output:
            popen = subprocess.Popen(
                ["/bin/sh", "-c", _ENLIST, "sandbox", *command],
                stdin=self._pipe,
                stdout=output,
                stderr=output,
                env=env,
                cwd=cwd or self._folder,
                start_new_session=True,
            )
            process = Process(popen, log, self)
            self._live.add(process)
            return process

    def kill(self, process: Process) -> None:
        """Only once, since its group's number may then go to a stranger."""
        with self._lock:
            if process in self._live:
                process.signal_all(signal.SIGKILL)
                self._live.remove(process)
                self._pipe.write(f"-{process.pid}\n".encode())

    def close(self) -> None:
        with self._lock:
            try:
                for process in list(self._live):
                    process.kill()
            finally:
                self._pipe.close()
        self._janitor.wait()
