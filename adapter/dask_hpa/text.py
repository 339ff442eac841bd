"""Wording shared by reasons, logs and the terminal."""

from collections.abc import Mapping


def printable(text: str, limit: int = 300) -> str:
    """A tenant's text on one line, with control characters spelled out."""
    if len(text) > limit:
        text = text[: limit - 3] + "..."
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def number(value: float) -> str:
    return f"{value:,.2f}".rstrip("0").rstrip(".")


def duration(seconds: float) -> str:
    if seconds < 10:
        return f"{round(seconds, 1):g} s"
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def size(number: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if number < 1024:
            return f"{round(number, 1):g} {unit}"
        number /= 1024
    return f"{round(number, 1):g} TiB"


def needs(resources: Mapping[str, float]) -> str:
    listed = ",".join(f"{name}={amount:g}" for name, amount in sorted(resources.items()))
    return printable(listed, 80) or "no resources"


def amount(value: float) -> str:
    """Pod-hours or money. A little is not shown as none."""
    return f"{value:,.2f}" if value >= 0.005 else "<0.01" if value else "0"
