"""The preStop command that runs the drain, alone or after the user's own hook."""

import json
import re
import shlex
from dataclasses import dataclass

from dask_hpa import names
from dask_hpa.attach.objects import Refusal, entry
from dask_hpa.workload.command import argv, invocations
from dask_hpa.workload.fields import Json, dig, items

GRACE = "terminationGracePeriodSeconds"
AUTO = "auto"  # For an interpreter: look for one when the hook runs.

# The user's hook goes first, as the container may end with the drain. Its time comes off the grace.
_FIRST = 'began=$(date +%s); "$@"; '
_GRACE_LEFT = "$(({grace} + began - $(date +%s)))"
_RUN = "exec {python} {drain} --grace {grace}"
# Any recent Python will do, since the drain then switches to the worker's. A start script may have none yet.
_SEARCH = (
    "for try in $(seq 60); do for python in python python3 "
    "$(for exe in /proc/[0-9]*/exe; do readlink $exe; done 2>/dev/null | grep /python[0-9.]*$); do "
    "\"$python\" -c 'import sys; sys.exit(sys.version_info < (3, 9))' 2>/dev/null && {run}; "
    "done; sleep 1; done; "
    "[ -f /dev/termination-log ] && echo dask-hpa/v1 NoPython >/dev/termination-log; exit 127"
)
_INTERPRETER = re.compile(r"""exec ('[^']*'|"\$python"|[\w@%+=:,./-]+) """ + re.escape(names.DRAIN_PATH))
_TOLD_GRACE = re.compile(rf"{re.escape(names.DRAIN_PATH)} [^;&|]*?--grace[ =](?:\$\(\()?([0-9]{{1,9}})")
_PYTHON = re.compile(r"(.*/)?python[0-9.]*")


@dataclass(frozen=True)
class Hook:
    own: tuple[str, ...] = ()  # The user's command.
    python: str | None = None  # None while it has no drain.

    def command(self, grace: int) -> list[str]:
        python = self.python or AUTO
        if not self.own and python != AUTO:  # This form needs no shell.
            return [python, names.DRAIN_PATH, "--grace", str(grace)]
        script = _RUN.format(
            python='"$python"' if python == AUTO else shlex.quote(python),
            drain=names.DRAIN_PATH,
            grace=_GRACE_LEFT.format(grace=grace) if self.own else grace,
        )
        script = _SEARCH.format(run=script) if python == AUTO else script
        return ["sh", "-c", _FIRST + script, "sh", *self.own] if self.own else ["sh", "-c", script]


def read_hook(pre_stop: Json) -> Hook | None:
    """None when the user has put the drain into a command of their own, which we must not rewrite."""
    if "sleep" in pre_stop:
        return Hook(("sleep", str(dig(pre_stop, "sleep").get("seconds", 0))))
    if pre_stop and "exec" not in pre_stop:
        raise Refusal(
            f"its preStop hook is of type {next(iter(pre_stop))}, and a container has only one; "
            "rewrite it as an exec command, and attach will run the drain after it"
        )
    words = _words(pre_stop)
    if not any(names.DRAIN_PATH in word for word in words):
        return Hook(tuple(words))
    if len(words) == 4 and words[1:3] == [names.DRAIN_PATH, "--grace"]:
        return Hook(python=words[0])
    if len(words) > 2 and (found := _INTERPRETER.search(words[2])):
        hook = Hook(tuple(words[4:]), AUTO if found[1] == '"$python"' else shlex.split(found[1])[0])
        if hook.command(told_grace(pre_stop) or 0) == words:
            return hook
    return None


def told_grace(pre_stop: Json) -> int | None:
    """The seconds that the drain is given, where the command shows them."""
    found = _TOLD_GRACE.search(" ".join(_words(pre_stop)))
    return int(found[1]) if found else None


def interpreter_for(container: Json) -> str:
    """A command that is Python itself shows where that is, and its image may have no shell."""
    first = next(iter(container.get("command") or ()), "")
    return str(first) if _PYTHON.fullmatch(str(first)) else AUTO


def may_not_start(container: Json, hook: Hook | None) -> bool:
    """The hook counts on `python` being on PATH, and the worker is started as if it were not."""
    if hook is None or hook.python != "python" or interpreter_for(container) == "python":
        return False
    first = next(iter(argv(container)), "")
    by_path = first.startswith("/") and any(
        found.word in (0, 1, 2) and found.offset is None for found in invocations(container)
    )
    return by_path or first.rpartition("/")[2] in ("uv", "pixi", "poetry", "pdm", "micromamba", "python3")


def liveness_of(container: Json) -> str | None:
    """The container's liveness probe, for the drain to tell a frozen worker by."""
    probe = dig(container, "livenessProbe")
    facts: Json = {"version": 1, "timeout": probe.get("timeoutSeconds") or 1}
    if command := dig(probe, "exec").get("command"):
        return json.dumps(facts | {"command": command})
    if not (http := dig(probe, "httpGet")):  # A frozen process still accepts connections.
        return None
    port = (entry(container, "ports", str(http.get("port"))) or {}).get("containerPort", http.get("port"))
    headers = {str(header.get("name")): header.get("value") for header in items(http.get("httpHeaders"))}
    facts |= {"port": port, "path": http.get("path") or "/", "scheme": http.get("scheme") or "HTTP"}
    return json.dumps(facts | {"host": http.get("host"), "headers": headers})


def _words(pre_stop: Json) -> list[str]:
    command = dig(pre_stop, "exec").get("command") or []
    if not isinstance(command, list):
        raise Refusal("its preStop hook's command is not a list; write it as a list of words")
    return [str(word) for word in command]
