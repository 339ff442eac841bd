"""Finds the Dask program in a container's command, however it is wrapped."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from dask_hpa.workload import shell
from dask_hpa.workload.expansion import UNKNOWN, Budget, TooLong, environment, expand
from dask_hpa.workload.fields import Json

Program = Literal["worker", "cuda-worker", "scheduler"]

_PROGRAMS: dict[tuple[str, ...], Program] = {
    ("dask", "worker"): "worker",
    ("dask-worker",): "worker",
    ("dask-gateway-worker",): "worker",
    ("distributed.cli.dask_worker",): "worker",
    ("dask", "cuda", "worker"): "cuda-worker",
    ("dask-cuda-worker",): "cuda-worker",
    ("dask_cuda.cli", "worker"): "cuda-worker",
    ("dask_cuda.cli.dask_cuda_worker",): "cuda-worker",
    ("dask", "scheduler"): "scheduler",
    ("dask-scheduler",): "scheduler",
    ("dask-gateway-scheduler",): "scheduler",
    ("distributed.cli.dask_scheduler",): "scheduler",
}
_SHELLS = frozenset({"sh", "bash", "dash", "ash", "zsh", "ksh"})
_ONLY_MENTION = frozenset(
    {"echo", "printf", "which", "type", "pip", "nc", "ping", "nslookup", "getent", "curl", "wget", "mkdir"}
)
_KEYWORDS = frozenset({"if", "then", "else", "elif", "while", "until", "do", "!", "{", "export"})
# No flag is taken for another's value. These take no other word either, such as an address or `$FLAGS`.
_SWITCHES = re.compile(
    r"--((no|enable|disable)-.*|dashboard|nanny|lifetime-restart|show|jupyter|shared-filesystem"
    r"|rmm-(async|managed-memory|track-allocations))"
)
_WORKER_FLAGS = re.compile(r"--(nthreads|nworkers|nprocs|memory-limit)(=|$)")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
_DEEPEST_SHELL = 3


@dataclass(frozen=True)
class Invocation:
    program: Program
    options: dict[str, str]  # The last value of each flag.
    variables: dict[str, str]
    # There may be more flags than we can see, so the absence of one proves nothing.
    open_ended: bool = False
    # Where another flag can go: after this word of `command + args`, or at this offset in that word.
    word: int | None = None
    offset: int | None = None

    def option(self, *flags: str) -> str | None:
        """None when the flag is absent; a value containing UNKNOWN when we can't tell."""
        for flag in flags:
            if flag in self.options:
                return self.options[flag]
        return UNKNOWN if self.open_ended else None


def argv(container: Json) -> list[str]:
    parts = (container.get("command"), container.get("args"))
    return [str(word) for part in parts if isinstance(part, list) for word in part[:2000]]


def invocations(container: Json, budget: Budget | None = None) -> list[Invocation]:
    """Every Dask program that the container's command starts."""
    budget = budget or Budget()
    try:
        variables = environment(container, budget)
        words = [expand(word, variables, container, budget) for word in argv(container)]
        found = list(_in_words(words, variables, budget, 0))
        if len(found) == 1 and found[0].offset is not None and found[0].word is not None:
            found = [_in_unexpanded(found[0], argv(container)[found[0].word], budget)]
    except TooLong:
        return []
    if not found and any(_WORKER_FLAGS.match(word) for word in words):
        # The image's entrypoint or a wrapper script takes the worker's own flags.
        return [replace(_parse("worker", words, variables), open_ended=True)]
    return found


def _in_words(
    words: list[str], variables: dict[str, str], budget: Budget, depth: int
) -> Iterator[Invocation]:
    for index, word in enumerate(words):
        name = word.rpartition("/")[2]
        if index == 0 and name in _ONLY_MENTION:
            return
        if index and words[index - 1] in ("-n", "--name"):  # As in `conda run -n dask-worker`.
            continue
        if assignment := _ASSIGNMENT.fullmatch(word):
            variables[assignment[1]] = assignment[2]
            continue
        for length in (1, 2, 3):
            key = (name, *words[index + 1 : index + length])
            if key in _PROGRAMS and "://" not in word:
                found = _parse(_PROGRAMS[key], words[index + len(key) :], variables)
                yield replace(found, word=index + len(key) - 1)
                return
        if name in _SHELLS and depth < _DEEPEST_SHELL and (at := _script_index(words, index)):
            positional = {str(number): value for number, value in enumerate(words[at + 1 : at + 11])}
            inner = variables | positional | dict.fromkeys("@*", " ".join(words[at + 2 :]))
            budget.spend(" " * len(inner))
            for found in _in_script(words[at], inner, budget, depth + 1):
                yield replace(found, word=at, offset=0)
            return


def _script_index(words: list[str], shell_index: int) -> int | None:
    for index in range(shell_index + 1, min(shell_index + 8, len(words) - 1)):
        if re.fullmatch(r"-[a-zA-Z]{0,8}c[a-zA-Z]{0,8}", words[index]):
            return index + 2 if words[index + 1] == "--" and index + 2 < len(words) else index + 1
    return None


def _in_script(script: str, variables: dict[str, str], budget: Budget, depth: int) -> Iterator[Invocation]:
    in_loop = False
    for tokens in shell.commands(script, budget):
        written = [token[0] for token in tokens]
        in_loop = written[0] == "for" or (in_loop and written[0] != "done")
        words: list[str] = []
        for word in written:
            if words or word not in _KEYWORDS:
                words += shell.expand_word(word, variables, budget, split=not _ASSIGNMENT.match(word))
        for found in _in_words(words, variables, budget, depth):
            yield from [found, found] if in_loop else [found]


def _in_unexpanded(found: Invocation, script: str, budget: Budget) -> Invocation:
    """Locate the program in the script as it is written, which is what an edit must change."""
    for tokens in shell.commands(script, budget):
        for plain in _in_words([token[0] for token in tokens], {}, budget, _DEEPEST_SHELL):
            if plain.program == found.program and plain.word is not None:
                return replace(found, offset=tokens[plain.word].end())
    return replace(found, word=None, offset=None)


def _parse(program: Program, words: list[str], variables: dict[str, str]) -> Invocation:
    options: dict[str, str] = {}
    # One unknown word is taken for the scheduler's address. Any other could hold flags.
    needs_address = program != "scheduler" and "DASK_SCHEDULER_ADDRESS" not in variables
    loose: list[str] = []
    awaiting = ""  # The flag that may take the next word.
    for word in words:
        if word.startswith("--"):
            flag, equals, value = word.partition("=")
            options[flag] = value
            awaiting = "" if equals or _SWITCHES.fullmatch(flag) else flag
        elif awaiting:
            options[awaiting], awaiting = word, ""
        else:
            loose.append(word)
    open_ended = UNKNOWN in loose and not (needs_address and len(loose) == 1)
    if loose == [UNKNOWN] and variables.get("DASK_SCHEDULER_ADDRESS") == UNKNOWN and program != "scheduler":
        open_ended = False
    return Invocation(program, options, variables, open_ended)
