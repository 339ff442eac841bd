"""Kubernetes label selectors."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from dask_hpa.text import printable

MAX_TERMS = 64  # Each is tried on every group, in the loop that serves everyone.

_TOKEN = re.compile(r"==|!=|[=!(),<>]|[^=!(),<> \t\r\n]+")
_NAME = re.compile(r"[A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?")
_DNS_LABEL = re.compile(r"[a-z0-9]([a-z0-9-]*[a-z0-9])?")
_INTEGER = re.compile(r"[0-9]{1,63}")

Operator = Literal["in", "notin", "exists", "absent", ">", "<"]


class BadSelector(ValueError):
    pass


@dataclass(frozen=True)
class Term:
    key: str
    operator: Operator
    values: frozenset[str] = frozenset()

    def matches(self, labels: Mapping[str, str]) -> bool:
        value = labels.get(self.key)
        match self.operator:
            case "in":
                return value in self.values
            case "notin":
                return value not in self.values
            case "exists":
                return value is not None
            case "absent":
                return value is None
        number, bound = _integer(value or ""), int(min(self.values))
        return number is not None and (number > bound if self.operator == ">" else number < bound)


@dataclass(frozen=True)
class Selector:
    terms: tuple[Term, ...] = ()

    def matches(self, labels: Mapping[str, str]) -> bool:
        return all(term.matches(labels) for term in self.terms)

    def pinned(self, key: str) -> str | None:
        """The one value that `key` must have, if the selector leaves only one."""
        for term in self.terms:
            if term.key == key and term.operator == "in" and len(term.values) == 1:
                return min(term.values)
        return None


def parse(text: str) -> Selector:
    try:
        return Selector(tuple(map(_term, _split(_TOKEN.findall(text)))))
    except BadSelector as error:
        raise BadSelector(f'can\'t read the selector "{printable(text, 120)}": {error}') from None


def _split(tokens: list[str]) -> list[list[str]]:
    """The tokens of each term. A comma within brackets ends none."""
    terms: list[list[str]] = [[]]
    in_brackets = False
    for token in tokens:
        in_brackets = token == "(" or (in_brackets and token != ")")
        if token == "," and not in_brackets:
            terms.append([])
        else:
            terms[-1].append(token)
    if len(terms) > MAX_TERMS:
        raise BadSelector(f"it has more than {MAX_TERMS} terms")
    return terms if tokens else []


def _term(tokens: list[str]) -> Term:
    match tokens:
        case [key]:
            return Term(_key(key), "exists")
        case ["!", key]:
            return Term(_key(key), "absent")
        case [key, "=" | "==", *value]:
            return Term(_key(key), "in", _values([" ".join(value)]))
        case [key, "!=", *value]:
            return Term(_key(key), "notin", _values([" ".join(value)]))
        case [key, "in" | "notin" as operator, "(", *listed, ")"]:
            values = _values(value.strip(" ") for value in " ".join(listed).split(","))
            return Term(_key(key), "in" if operator == "in" else "notin", values)
        case [key, ">" | "<" as operator, bound]:
            if _integer(bound) is None:
                raise BadSelector(f"{operator} needs a whole number, not {_quote(bound)}")
            return Term(_key(key), ">" if operator == ">" else "<", frozenset({bound}))
    raise BadSelector(
        "expected KEY, !KEY, KEY=VALUE, KEY!=VALUE, KEY in (VALUES), KEY notin (VALUES), KEY>N or KEY<N, "
        f"found {_quote(' '.join(tokens))}"
    )


def _key(text: str) -> str:
    prefix, slash, name = text.rpartition("/")
    good_prefix = len(prefix) <= 253 and all(_DNS_LABEL.fullmatch(part) for part in prefix.split("."))
    if not _NAME.fullmatch(name) or (slash and not good_prefix):
        raise BadSelector(f"expected a label key, found {_quote(text)}")
    return text


def _values(texts: Iterable[str]) -> frozenset[str]:
    values = frozenset(texts)
    for value in values:
        if value and not _NAME.fullmatch(value):
            raise BadSelector(
                f"{_quote(value)} is no label value: use at most 63 letters, digits, '.', '_' and '-', "
                "with a letter or digit at each end"
            )
    return values


def _integer(text: str) -> int | None:
    return int(text) if _INTEGER.fullmatch(text) and int(text) < 2**63 else None


def _quote(token: str) -> str:
    return f'"{printable(token, 70)}"' if token else "nothing"
