"""One process, as /proc shows it."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

WORKER_COMMAND = re.compile(r"\bdask[ _-](?:cuda[ _-]|gateway-)?worker\b|\bdask_cuda\.cli\b|\bdask[ _]spec\b")
WORKER_TITLE = re.compile(r"dask[ -]worker \[(\w+://\S+)\]")


class User(NamedTuple):
    uid: int
    gid: int
    groups: tuple[int, ...]


@contextmanager
def acting_as(user: User | None) -> Iterator[None]:
    """A container's root lacks SYS_PTRACE, so only a process's own user can look into it."""
    if user is None:
        yield
        return
    uid, gid = os.geteuid(), os.getegid()
    try:
        os.setegid(user.gid)
        os.seteuid(user.uid)
        yield
    finally:
        os.seteuid(uid)
        os.setegid(gid)


class Process(NamedTuple):
    pid: int
    parent: int
    age: float
    argv: list[str]
    env: dict[str, str]
    user: User | None = None  # Set if the hook, as it is, was refused the environment.
    closed: bool = False  # The environment could not be read at all.
    stopped: bool = False
    cpu: int = 0  # Clock ticks that it has used.

    @property
    def is_python(self) -> bool:
        return os.path.basename(self.argv[0]).startswith(("python", "pypy"))

    @property
    def names_worker(self) -> bool:
        return bool(WORKER_COMMAND.search(" ".join(self.argv)))

    @property
    def titled_address(self) -> str | None:
        """With setproctitle installed, Dask overwrites the arguments and the environment with this."""
        title = WORKER_TITLE.match(" ".join(self.argv))
        return title[1] if title else None

    @property
    def is_worker(self) -> bool:
        return bool(self.titled_address) or (self.is_python and self.names_worker)

    def option(self, flag: str) -> str | None:
        for word, following in zip(self.argv, [*self.argv[1:], None]):
            if word == flag:
                return following
            if word.startswith(flag + "="):
                return word.partition("=")[2]
        return None


def read_words(file: Path) -> list[str]:
    return os.fsdecode(file.read_bytes()).rstrip("\0").split("\0")


def read_status(pid: int | str, field: str) -> list[int]:
    line = re.search(rf"^{field}:(.*)", os.fsdecode(Path(f"/proc/{pid}/status").read_bytes()), re.MULTILINE)
    return [int(word) for word in line[1].split()] if line else []


def read_process(folder: Path, uptime: float, as_owner: bool) -> Process:
    pid, user, env = int(folder.name), None, None
    try:
        env = read_words(folder / "environ")
    except PermissionError:
        user = User(read_status(pid, "Uid")[1], read_status(pid, "Gid")[1], tuple(read_status(pid, "Groups")))
        if as_owner:
            with suppress(PermissionError), acting_as(user):
                env = read_words(folder / "environ")
    stat = (folder / "stat").read_bytes().rpartition(b")")[2].split()
    age = uptime - int(stat[19]) / os.sysconf("SC_CLK_TCK")
    variables = {k: v for k, _, v in (item.partition("=") for item in env or ()) if k and v}
    argv, cpu = read_words(folder / "cmdline"), int(stat[11]) + int(stat[12])
    return Process(pid, int(stat[1]), age, argv, variables, user, env is None, stat[0] == b"T", cpu)


def send_signal(process: Process, number: int) -> None:
    with suppress(OSError), acting_as(process.user):
        os.kill(process.pid, number)
