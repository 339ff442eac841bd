"""The `dask-hpa/*` annotations of a Deployment."""

import difflib
import re
import textwrap
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar, cast, get_args

from dask_hpa import names
from dask_hpa.model.cluster import Preference, Problem, Settings
from dask_hpa.text import printable
from dask_hpa.workload import values
from dask_hpa.workload.timetable import read_schedule, read_warm_up

T = TypeVar("T")


def _target(text: str) -> float:
    duration = values.seconds(text)
    if not 0.001 <= duration <= 7 * 86400:
        raise ValueError('write a duration above zero and up to a week, such as "30s"')
    return duration


def _preference(text: str) -> Preference:
    if text.lower() not in get_args(Preference):
        raise ValueError('write "cost", "balance" or "speed"')
    return cast(Preference, text.lower())


def _price(text: str) -> float:
    if not re.fullmatch(r"[0-9]{1,9}(\.[0-9]{0,9})?|\.[0-9]{1,9}", text):
        raise ValueError('write what one pod costs for an hour, with a point and no currency, such as "0.35"')
    return float(text)


_PARSERS: dict[str, Callable[[str], Any]] = {
    names.THREADS: values.positive_count,
    names.PROCESSES: values.positive_count,
    names.MEMORY: values.memory,
    names.RESOURCES: values.resources,
    names.TARGET_DURATION: _target,
    names.PRIORITY: values.integer,
    names.SCALE_TO_ZERO: values.truth,
    names.PAUSED: values.truth,
    names.OBSERVE: values.truth,
    names.PROTECT_BUSY: values.truth,
    names.PREFER: _preference,
    names.PRICE: _price,
    names.SCHEDULE: read_schedule,
    names.WARM: read_warm_up,
}
KNOWN = tuple(_PARSERS)
# Work gets the right pods without these, so a wrong one is only reported. Any other holds the size.
_DISPENSABLE = (names.PRICE, names.PROTECT_BUSY, names.SCHEDULE, names.WARM)
_MEANT_FOR_US = re.compile(r"dask[-_.]?hpa(\.[a-z]{1,10})?/", re.IGNORECASE)
# What word processors and chat programs make of quotes, hyphens and spaces.
_PLAIN = str.maketrans("\u201c\u201d\u201e\u2018\u2019\u2013\u2212\u00a0", '"""\'\'-- ', "\u200b\ufeff")


class InvalidSetting(ValueError):
    """An annotation that can't be used."""

    def __init__(self, key: str, value: object, cure: str, *, holds: bool) -> None:
        self.cause, self.cure = f'annotation {printable(key, 80)} is "{printable(str(value), 60)}"', cure
        self.holds = holds
        super().__init__(f"{self.cause}: {cure}")


class Sifted(NamedTuple):
    usable: dict[str, str]
    problem: Problem | None  # A wrong setting that holds the size.
    ignored: tuple[Problem, ...]


def sift(annotations: Mapping[str, str]) -> Sifted:
    """Set the wrong settings apart, so that the others still count."""
    usable, problem, ignored = {}, None, []
    for key, value in annotations.items():
        try:
            if parse_annotations({key: value}):
                usable[key] = value
        except InvalidSetting as error:
            if error.holds:
                problem = problem or Problem(error.cause, error.cure)
            else:
                ignored.append(Problem(error.cause, error.cure))
    return Sifted(usable, problem, tuple(ignored[: len(KNOWN)]))


def read_settings(annotations: Mapping[str, str]) -> Settings:
    """Each field is named after its annotation. The other annotations are the shape's."""
    given = parse_annotations(annotations)
    by_field = {key.partition("/")[2].replace("-", "_"): value for key, value in given.items()}
    own = {field: by_field[field] for field in Settings.__struct_fields__ if field in by_field}
    return Settings(**own, has_target=names.TARGET_DURATION in given)


def parse_annotations(annotations: Mapping[str, str]) -> dict[str, Any]:
    """The value of each setting. Raises InvalidSetting for a wrong value or a misspelt key."""
    refuse_misspelt(annotations)
    return {key: annotation(annotations, key, _PARSERS[key]) for key in annotations if key in KNOWN}


def annotation(annotations: Mapping[str, str], key: str, parse: Callable[[str], T]) -> T | None:
    if key not in annotations:
        return None
    typed = str(annotations[key])
    try:
        if len(typed) > values.MAX_LENGTH:
            raise ValueError(f"keep it under {values.MAX_LENGTH} characters")
        text = textwrap.dedent(typed.translate(_PLAIN).expandtabs(2)).strip()
        if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'":  # A shell leaves curly quotes in.
            text = text[1:-1]
        return parse(text)
    except ValueError as error:
        raise InvalidSetting(key, typed, str(error), holds=key not in _DISPENSABLE) from None


def refuse_misspelt(annotations: Mapping[str, str]) -> None:
    for key, value in annotations.items():
        if key not in KNOWN and key != names.ATTACHED and _MEANT_FOR_US.match(key):
            raise _misspelt(key, str(value))


def _misspelt(key: str, typed: str) -> InvalidSetting:
    """A misspelt `paused` that was ignored would leave someone sure that the brake is on."""
    if key == names.SCHEDULER_LABEL:
        cure = "that is a label; move it to the labels of the Deployment and of its pod template"
        return InvalidSetting(key, typed, cure, holds=False)
    by_word = {known.partition("/")[2]: known for known in KNOWN}
    for close in difflib.get_close_matches(key.partition("/")[2][:80].lower(), by_word, n=1):
        cure = f"there is no such setting; rename it to {by_word[close]}"
        return InvalidSetting(key, typed, cure, holds=by_word[close] not in _DISPENSABLE)
    cure = f"there is no such setting; remove it, or use one of {', '.join(by_word)}"
    return InvalidSetting(key, typed, cure, holds=values.is_switch(typed))  # Such as `freeze: "true"`.
