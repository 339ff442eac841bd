"""Kubernetes label selectors."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from dask_hpa.text import printable

MAX_TERMS = 64  # Each is tried on every group, in the loop that serves everyone.

_NAME = r"[A-Za-z0-9](?:[A-Za-z0-9._-]{0,61}[A-Za-z0-9])?"
_DNS_LABEL = r"[a-z0-9][a-z0-9-]*+(?<!-)"
_PREFIX = rf"(?=[^/]{{1,253}}/){_DNS_LABEL}(?:\.{_DNS_LABEL})*/"
_NUMBER = r"[0-9]{1,18}"
_VALUE = rf"\s*+(?:{_NAME})?\s*+"
_TERM = re.compile(
    rf"""\s*+ (?P<absent> !\s*+ )? (?P<key> (?:{_PREFIX})? {_NAME} )
    (?(absent) | (?: \s*+ (?P<equals> ==? | != ) (?P<value> {_VALUE} )
        | \s*+ (?P<order> [<>] ) \s*+ (?P<bound> {_NUMBER} )
        | \s++ (?P<member> in | notin ) \s*+ \( (?P<values> {_VALUE} (?:,{_VALUE})* ) \) )? )
    \s*+ (?: ,(?!\s*+\Z) | \Z )""",
    re.VERBOSE | re.ASCII,
)
_CURE = (
    f"write up to {MAX_TERMS} terms such as KEY, !KEY, KEY=VALUE, KEY!=VALUE, KEY in (VALUES), KEY notin "
    "(VALUES), KEY>N or KEY<N; a value has at most 63 letters, digits, '.', '_' and '-'"
)


class BadSelector(ValueError):
    pass


class Term(NamedTuple):
    key: str
    operator: str  # Empty asks only that the label exists.
    values: frozenset[str]

    def matches(self, labels: Mapping[str, str]) -> bool:
        value = labels.get(self.key)
        if self.operator in ("<", ">"):
            if not (value and re.fullmatch(_NUMBER, value)):
                return False
            number, bound = int(value), int(min(self.values))
            return number > bound if self.operator == ">" else number < bound
        found = value is not None if self.operator in ("", "!") else value in self.values
        return found != (self.operator in ("!", "!=", "notin"))


class Selector(NamedTuple):
    terms: tuple[Term, ...] = ()

    def matches(self, labels: Mapping[str, str]) -> bool:
        return all(term.matches(labels) for term in self.terms)

    def pinned(self, key: str) -> str | None:
        """The one value that `key` must have, if the selector leaves only one."""
        listing = (term for term in self.terms if term.key == key and term.operator in ("=", "==", "in"))
        return next((min(term.values) for term in listing if len(term.values) == 1), None)


def parse(text: str) -> Selector:
    terms, rest = list[Term](), text.strip()
    while rest:
        if len(terms) == MAX_TERMS or not (found := _TERM.match(rest)):
            raise BadSelector(f'can\'t read the selector at "{printable(rest, 120)}": {_CURE}')
        operator = found["equals"] or found["order"] or found["member"] or ("!" if found["absent"] else "")
        listed = (found["value"] or found["bound"] or found["values"] or "").split(",")
        terms.append(Term(found["key"], operator, frozenset(map(str.strip, listed))))
        rest = rest[found.end() :]
    return Selector(tuple(terms))
