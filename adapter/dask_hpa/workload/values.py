"""Values as people type them. Each parser raises ValueError with the cure."""

import math
import re

MAX_LENGTH = 2000
MAX_COUNT = 100_000

_NUMBER = r"(?:[0-9]{1,30}(?:\.[0-9]{0,30})?|\.[0-9]{1,30})(?:[eE][+-]?[0-9]{1,2})?"
_AMOUNT = re.compile(rf"\+?({_NUMBER}) ?([A-Za-z]{{0,3}})")
_SPAN = re.compile(rf"({_NUMBER}) *([A-Za-z]+) *")
_POWERS = {letter: power for power, letter in enumerate("kmgtp", start=1)}
_FRACTIONS = {"m": 1e3, "u": 1e6, "n": 1e9}
_SECONDS = {
    "ms": 0.001,
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1.0),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60.0),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600.0),
    **dict.fromkeys(("d", "day", "days"), 86400.0),
}
_TRUTH = {
    **dict.fromkeys(("true", "yes", "y", "on", "1"), True),
    **dict.fromkeys(("false", "no", "n", "off", "0"), False),
}


def is_switch(text: str) -> bool:
    return text.lower() in _TRUTH


def truth(text: str) -> bool:
    if not is_switch(text):
        raise ValueError('write "true" or "false"')
    return _TRUTH[text.lower()]


def integer(text: str) -> int:
    if not re.fullmatch(r"[+-]?[0-9]{1,9}(\.0*)?", text):
        raise ValueError('write a whole number of up to nine digits, such as "10"')
    return int(float(text))


def positive_count(text: str) -> int:
    if not re.fullmatch(r"\+?[0-9]{1,9}(\.0*)?", text) or not 1 <= float(text) <= MAX_COUNT:
        raise ValueError(f'write a whole number from 1 to {MAX_COUNT}, such as "4"')
    return int(float(text))


def seconds(text: str) -> float:
    """`90`, `90s`, `1.5m`, `2 minutes` or `1m30s`."""
    cure = ValueError('write seconds or a duration, such as "90", "90s" or "1.5m"')
    if re.fullmatch(_NUMBER, text):
        return float(text)
    total, position, last_unit = 0.0, 0, math.inf
    while position < len(text) or position == 0:
        span = _SPAN.match(text, position)
        # A capital M is as often a month or a million.
        unit = _SECONDS.get(span[2].lower()) if span and span[2] != "M" else None
        if span is None or unit is None or unit >= last_unit:
            raise cure
        total, position, last_unit = total + float(span[1]) * unit, span.end(), unit
    return total


def dask_bytes(text: str) -> float:
    """A size as Dask reads it: case never matters, and an `i` makes the unit binary."""
    amount = _AMOUNT.fullmatch(text)
    unit = amount[2].lower().removesuffix("b") if amount else ""
    if amount is None or (unit and unit.removesuffix("i") not in _POWERS):
        raise ValueError('write a size with its unit, such as "4GiB" or "4 GB"')
    base = 1024 if unit.endswith("i") else 1000
    return float(amount[1]) * float(base ** _POWERS.get(unit[:1], 0))


def memory(text: str) -> int:
    size = dask_bytes(text)
    if text.endswith("m"):
        raise ValueError('"m" is a thousandth to Kubernetes and a megabyte to Dask; write "MB" or "MiB"')
    if not 1e6 <= size <= 2**60:
        raise ValueError('write the size for one process with its unit, 1 MB or more, such as "4GiB"')
    return int(size)


def quantity(value: object) -> float | None:
    """A Kubernetes quantity, or None if it isn't one."""
    amount = _AMOUNT.fullmatch(str(value)[:100])
    if amount is None:
        return None
    try:
        number = (
            float(amount[1]) / _FRACTIONS[amount[2]] if amount[2] in _FRACTIONS else dask_bytes(amount[0])
        )
    except ValueError:
        return None
    return number if number <= 2**63 else None


def resources(text: str) -> dict[str, float]:
    """`GPU=1,MEM=2e9`, with commas or spaces. Nothing at all means no resources."""
    found: dict[str, float] = {}
    for pair in "=".join(part.strip() for part in text.split("=")).replace(",", " ").split():
        name, _, amount = pair.partition("=")
        if not (re.fullmatch(r"[\w./:+-]{1,200}", name) and re.fullmatch(_NUMBER, amount)):
            raise ValueError('write NAME=NUMBER pairs with no units, such as "GPU=1,MEM=2e9"')
        if found.setdefault(name, float(amount)) != float(amount):
            raise ValueError(f"give {name} only once")
    return found
