"""Text that is bound for a user's terminal."""


def printable(words: str) -> str:
    """Control characters are spelled out, since names of resources, keys and types are anyone's text."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in words)
