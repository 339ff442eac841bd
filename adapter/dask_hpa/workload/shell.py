"""Enough of `sh` to find the words of each command in a start-up script. Nothing is run.

shlex won't do: it forgets which words were quoted and where they were, and splits `$(nproc --all)`.
"""

import re
from collections.abc import Iterator, Mapping

from dask_hpa.workload.expansion import UNKNOWN, Budget

# Inner text is bounded, so that brackets which never close cost little.
_SUBSTITUTION = r"\$\((?:[^()]|\([^()]{0,200}+\)){0,200}+\)|`[^`]{0,200}+`"
_PIECE = rf"""'[^']*+'?|"(?:\\.|[^"\\])*+"?|\\.|{_SUBSTITUTION}|\$\{{[^{{}}]{{0,200}}+\}}"""
_TOKEN = re.compile(
    rf"""(?P<skip>[ \t\r]+|\\\n|\#[^\n]*)
    |(?P<redirect>[0-9]?(?:[<>]&|&>>?|>>?|<<?))
    |(?P<end>[;&|()\n])
    |(?P<word>(?:{_PIECE}|[^ \t\r\n;&|()<>])++)""",
    re.VERBOSE | re.DOTALL,
)
_VARIABLE = r"\$(?:(?P<name>[A-Za-z_]\w*+|[0-9@*])|\{(?P<braced>[^{}]{0,200}+)\})"
_UNQUOTED = re.compile(
    rf"""'(?P<single>[^']*+)'?|"(?P<double>(?:\\.|[^"\\])*+)"?|\\(?P<escaped>.)"""
    rf"|(?P<run>{_SUBSTITUTION})|{_VARIABLE}",
    re.DOTALL,
)
_QUOTED = re.compile(rf'\\(?P<escaped>[$`"\\\n])|(?P<run>{_SUBSTITUTION})|{_VARIABLE}')
_SPLIT = "\x1f"


def commands(script: str, budget: Budget) -> Iterator[list[re.Match[str]]]:
    """Each simple command's words, as written."""
    words: list[re.Match[str]] = []
    redirected = False
    for token in _TOKEN.finditer(budget.spend(script)):
        budget.spend("")
        if token.lastgroup == "redirect":
            redirected = True
        elif token.lastgroup == "word":
            if not redirected:
                words.append(token)
            redirected = False
        elif token.lastgroup == "end" and words:
            yield words
            words = []
    if words:
        yield words


def expand_word(word: str, variables: Mapping[str, str], budget: Budget, *, split: bool = True) -> list[str]:
    def quoted(found: re.Match[str]) -> str:
        if found["escaped"]:
            return found["escaped"].strip("\n")
        value = UNKNOWN if found["run"] else _variable(found["name"] or found["braced"], variables)
        return budget.spend(value.replace(" ", _SPLIT) if found[0] in ("$@", "${@}") else value)

    def unquoted(found: re.Match[str]) -> str:
        if found["single"] is not None:
            return found["single"]
        if found["double"] is not None:
            return _QUOTED.sub(quoted, found["double"])
        value = quoted(found)
        return re.sub(r"\s", _SPLIT, value) if split and not found["escaped"] else value

    text = _UNQUOTED.sub(unquoted, word)
    if text == "" and word[0] in "'\"":
        return [""]
    return [part for part in text.split(_SPLIT) if part]


def _variable(expression: str, variables: Mapping[str, str]) -> str:
    with_default = re.fullmatch(r"(\w+):?[-=]([^$`]*)", expression)
    if with_default:
        return variables.get(with_default[1]) or with_default[2].strip("'\"")
    return variables.get(expression, UNKNOWN)  # The image may set it.
