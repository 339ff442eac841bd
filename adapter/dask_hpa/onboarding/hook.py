"""The preStop command that runs the drain, alone or after the user's own hook."""

import re
import shlex
from dataclasses import dataclass

from dask_hpa import names
from dask_hpa.onboarding.objects import Refusal
from dask_hpa.workload.fields import Json, dig

# The user's hook goes first, as the container may end with the drain. Its time comes off the grace.
_CHAIN = 'began=$(date +%s); "$@"; exec {python} {drain} --grace $(({grace} + began - $(date +%s)))'
_CHAINED = re.compile(
    re.escape(_CHAIN.format(python="PYTHON", drain=names.DRAIN_PATH, grace="GRACE"))
    .replace("PYTHON", r"('[^']*'|[\w@%+=:,./-]+)")
    .replace("GRACE", "[0-9]+")
)
_GRACE = re.compile(rf"{re.escape(names.DRAIN_PATH)} [^;&|]*?--grace[ =](?:\$\(\()?([0-9]{{1,9}})")


@dataclass(frozen=True)
class Hook:
    own: tuple[str, ...] = ()  # The user's command.
    python: str = "python"  # Kept if the user has put another interpreter there.

    def command(self, grace: int) -> list[str]:
        if not self.own:
            return [self.python, names.DRAIN_PATH, "--grace", str(grace)]
        script = _CHAIN.format(python=shlex.quote(self.python), drain=names.DRAIN_PATH, grace=grace)
        return ["sh", "-c", script, "sh", *self.own]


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
    if len(words) == 4 and words[1:3] == [names.DRAIN_PATH, "--grace"]:
        return Hook(python=words[0])
    if len(words) > 4 and (chained := _CHAINED.fullmatch(words[2])):
        return Hook(tuple(words[4:]), shlex.split(chained[1])[0])
    return None if any(names.DRAIN_PATH in word for word in words) else Hook(tuple(words))


def told_grace(pre_stop: Json) -> int | None:
    """The seconds that the drain is given, where the command shows them."""
    found = _GRACE.search(" ".join(_words(pre_stop)))
    return int(found[1]) if found else None


def _words(pre_stop: Json) -> list[str]:
    return [str(word) for word in dig(pre_stop, "exec").get("command") or ()]
