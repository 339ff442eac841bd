"""How messages name the caller's own options."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Wording:
    minimum: str = "--min"
    maximum: str = "--max"
    force: str = "--force"
    or_in_place: str = ", or pass --in-place if no sync will follow"
    or_choose_api: str = ", or pass --via"
    again: str = "the same command"


COMMAND_LINE = Wording()
PYTHON = Wording("minimum", "maximum", "force=True", "", "", "calling it again")
