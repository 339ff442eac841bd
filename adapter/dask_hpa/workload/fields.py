"""Reads objects as plain dicts, where any field may be absent, null or of another type."""

from typing import Any

Json = dict[str, Any]


def mapping(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def items(value: object, limit: int = 2000) -> list[Json]:
    return [item for item in value[:limit] if isinstance(item, dict)] if isinstance(value, list) else []


def dig(value: object, *keys: str) -> Json:
    for key in keys:
        value = mapping(value).get(key)
    return mapping(value)
