"""The annotations that ask for pods by the clock. Each parser raises ValueError with the cure."""

import difflib
import re
from datetime import UTC, datetime
from functools import cache, lru_cache
from zoneinfo import available_timezones

import yaml
from cronsim import CronSim, CronSimError

from dask_hpa import clock
from dask_hpa.model.cluster import Period, WarmUp
from dask_hpa.text import printable
from dask_hpa.workload import values

LONGEST_WARM_UP = 7 * 86400
CLOCK_SKEW = 300
MOST_PERIODS = 8
FIELDS = Period.__struct_fields__
EXAMPLE = '{start: "0 8 * * mon-fri", end: "0 18 * * mon-fri", timezone: Europe/Berlin, pods: 4}'
_WEEKDAYS = ("sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
# The values of each cron field, and their names.
_CRON_FIELDS = (
    (range(60), ()),
    (range(24), ()),
    (range(1, 32), ()),
    (range(1, 13), _MONTHS),
    (range(7), tuple(day[:3] for day in _WEEKDAYS)),
)


def read_warm_up(text: str) -> WarmUp:
    cure = ValueError('write it with `dask-hpa warm`, or like "8 until 2030-01-31T18:00:00+01:00"')
    pods, _, until = text.partition(" until ")
    try:
        end = datetime.fromisoformat(until.strip())
        warm_up = WarmUp(values.positive_count(pods.strip()), end.timestamp())
    except (ValueError, OverflowError):
        raise cure from None
    if end.tzinfo is None:
        raise cure
    if warm_up.until > clock.now() + LONGEST_WARM_UP + CLOCK_SKEW:
        raise ValueError("end it within a week; for longer, raise the minimum or set a schedule")
    return warm_up


def write_warm_up(warm_up: WarmUp) -> str:
    return f"{warm_up.pods} until {datetime.fromtimestamp(warm_up.until, UTC):%Y-%m-%dT%H:%M:%SZ}"


@lru_cache(maxsize=1024)  # A Deployment is read again with every change of its status.
def read_schedule(text: str) -> tuple[Period, ...]:
    try:
        listed = yaml.load(text, yaml.BaseLoader) or []  # This loader makes only strings, lists and dicts.
    except (yaml.YAMLError, RecursionError, OverflowError, ValueError):  # The last two: a wild escape.
        raise ValueError(f"write YAML, with the cron expressions in quotes, such as {EXAMPLE}") from None
    entries = listed if isinstance(listed, list) else [listed]
    if len(entries) > MOST_PERIODS:
        raise ValueError(f"write at most {MOST_PERIODS} periods")
    return tuple(map(_period, entries))


def _period(entry: object) -> Period:
    if not isinstance(entry, dict) or not all(isinstance(value, str) for value in entry.values()):
        raise ValueError(f"write a list of periods such as {EXAMPLE}")
    if unknown := [key for key in entry if key not in FIELDS]:
        raise ValueError(f'a period has no "{printable(unknown[0], 40)}"; it has {", ".join(FIELDS)}')
    if missing := [key for key in FIELDS if key not in entry]:
        raise ValueError(f"add {' and '.join(missing)} to the period, as in {EXAMPLE}")
    start, end = _cron(entry["start"]), _cron(entry["end"])
    if start == end:
        raise ValueError("give the period an end that differs from its start")
    try:
        pods = values.positive_count(entry["pods"])
    except ValueError as error:
        raise ValueError(f"for pods, {error}") from None
    return Period(start, end, _zone(entry["timezone"]), pods)


def _cron(text: str) -> str:
    shown, text = printable(text, 40), text.lower().replace("?", "*")
    fields = re.sub("|".join(_WEEKDAYS), lambda day: day[0][:3], text).split()
    if len(fields) != 5:
        raise ValueError(f'write "{shown}" as five cron fields: minute, hour, day, month and weekday')
    fields = [
        ",".join(_unwrapped(term, *kind) for term in field.split(","))
        for field, kind in zip(fields, _CRON_FIELDS, strict=True)
    ]
    try:
        next(CronSim(" ".join(fields), datetime(2025, 1, 1, tzinfo=UTC)))
    except (CronSimError, ValueError) as error:
        raise ValueError(f'correct the cron expression "{shown}" ({str(error).lower()})') from None
    except StopIteration:
        raise ValueError(f'correct the cron expression "{shown}", whose day never comes') from None
    return " ".join(fields)


def _unwrapped(term: str, every: range, names: tuple[str, ...]) -> str:
    """cronsim takes no range that runs past its field's end, such as `sat-sun` or `22-2`."""
    found = re.fullmatch(r"([a-z]{3}|[0-9]{1,2})-([a-z]{3}|[0-9]{1,2})(?:/([1-9][0-9]?))?", term)
    if not found:
        return term
    numbers = dict(zip(names, every, strict=False))
    first, last = (int(word) if word.isdigit() else numbers.get(word, -1) for word in found.group(1, 2))
    if first <= last or first not in every or last not in every:
        return term
    listed = [*range(first, every.stop), *range(every.start, last + 1)]
    return ",".join(map(str, listed[:: int(found[3] or 1)]))


def _zone(text: str) -> str:
    if zone := _zones().get(text.lower()):
        return zone
    close = difflib.get_close_matches(text.lower()[:40], _zones(), n=1)
    example = _zones()[close[0]] if close else "Europe/Berlin"
    raise ValueError(f'there is no time zone "{printable(text, 40)}"; write one such as {example}, or UTC')


@cache
def _zones() -> dict[str, str]:
    return {zone.lower(): zone for zone in available_timezones() - {"localtime"}}
