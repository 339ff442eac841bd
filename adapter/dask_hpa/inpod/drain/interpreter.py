"""The hook takes on the worker's user, interpreter and environment."""

import importlib.util
import os
import re
import shutil
import sys
from contextlib import suppress
from pathlib import Path

from dask_hpa.inpod.drain.logs import log
from dask_hpa.inpod.drain.pod import OWN_TABLE_ENV, POD_ENV, Pod, owns_process_table
from dask_hpa.inpod.drain.processes import Process

SCRIPT = os.path.abspath(sys.argv[0])
BEGAN_ENV = "DASK_HPA_DRAIN_BEGAN"  # Carries the start time across a switch of interpreter.
SWITCHED_ENV = "DASK_HPA_DRAIN_SWITCHED"
FOREIGN_ENV = "DASK_HPA_DRAIN_FOREIGN"  # Other pods' workers, which the worker's user can't tell apart.


def become_workers_user(pod: Pod) -> bool:
    """For good, since the hook goes on to run that user's interpreter with that user's environment."""
    serving = {listener.pid for listener in pod.listeners.values()}
    workers = [p for p in pod.processes if p.is_worker]
    wrappers = {p.parent for p in workers}
    candidates = workers or [p for p in pod.processes if p.is_python and p.pid in serving]
    candidates.sort(key=lambda p: (p.pid not in serving, p.pid in wrappers))
    user = candidates[0].user if candidates else None
    if user:
        if owns_process_table(as_owner=True):
            os.environ[OWN_TABLE_ENV] = "1"
        os.environ[FOREIGN_ENV] = " ".join(map(str, pod.foreign))
        log.info("continuing as user %d, who runs the worker", user.uid)
        with suppress(PermissionError):  # A user namespace may forbid it.
            os.setgroups(user.groups)
        os.setgid(user.gid)
        os.setuid(user.uid)
    return user is not None


def reaches_every_worker() -> bool:
    """Logs each worker that the hook can't drain, which must not pass for a pod without workers."""
    pod = Pod(as_owners=True)
    suspects = [p for p in pod.doubtful if str(p.pid) not in os.environ.get(FOREIGN_ENV, "").split()]
    workers = [p for p in (*pod.processes, *suspects) if p.is_worker]
    wrappers = {p.parent for p in workers}
    missed = [p for p in workers if (p.user or p in suspects) and p.pid not in wrappers]
    for process in missed:
        if process.user and (process.closed or process not in suspects):
            cause = (
                f"it runs as user {process.user.uid} and is closed to the hook, which is user {os.getuid()}; "
                "set the container's runAsUser and runAsGroup instead of changing user in the entrypoint"
            )
        else:
            cause = f"it lacks {' and '.join(POD_ENV)}; have the entrypoint pass them on (`su -` does not)"
        log.error("cannot drain process %d, a Dask worker: %s", process.pid, cause)
    return not missed


def start_again(python: str, began: float) -> None:
    os.execve(python, [python, SCRIPT, *sys.argv[1:]], {**os.environ, BEGAN_ENV: repr(began)})


def adopt_interpreter(pod: Pod, began: float) -> None:
    """A hook skips the image's entrypoint, which may have chosen an interpreter and set Dask's options."""
    search_path, python = os.environ.get("PYTHONPATH"), None
    for worker in pod.interpreters()[:1]:
        os.environ.update(worker.env)
        with suppress(OSError):
            os.chdir(f"/proc/{worker.pid}/cwd")
        python = shutil.which(worker.argv[0])
    titled = [p for p in pod.processes if p.titled_address]
    if python is None and titled and importlib.util.find_spec("distributed") is None:
        python = _interpreter_of_titled(titled[0])
    same = python == sys.executable and search_path == os.environ.get("PYTHONPATH")
    if python and not same and SWITCHED_ENV not in os.environ:
        os.environ[SWITCHED_ENV] = "1"
        start_again(python, began)


def _interpreter_of_titled(worker: Process) -> str:
    """Its arguments are erased, but the compiled modules that it has loaded show where its packages are."""
    loaded = os.fsdecode(Path(f"/proc/{worker.pid}/maps").read_bytes())
    folders = re.findall(r" (/.*?/(?:site|dist)-packages)/", loaded)
    os.environ["PYTHONPATH"] = os.pathsep.join(dict.fromkeys(folders))
    return os.readlink(f"/proc/{worker.pid}/exe")
