"""What the dashboard's page shows, in the words of `explain`. inpod/probe/page.js lays it out."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from dask_hpa import text
from dask_hpa.model.status import Activity, PodVerdict, Status, Tier
from dask_hpa.report.answer import answer
from dask_hpa.report.evidence import evidence
from dask_hpa.report.history import entries
from dask_hpa.report.layout import Section, Table

VERSION = 1
MOST_BYTES = 400_000  # A scheduler takes this in, and sends it on, in a few milliseconds.
MOST_ROWS = 4000  # Of pods, and of the history's steps. The groups share them.

_WHY, _SHOWN_OTHERWISE = ("Cause", "Faults", "Also"), ("Removal", "Workers", "Changes", "Usage")
_STATES = {
    Tier.ABSENT: "not working",
    Tier.EMPTY: "idle",
    Tier.IDLE: "holding data",
    Tier.BUSY: "busy",
    Tier.HELD: "held",
}


def picture(groups: Sequence[Status], now: float) -> str:
    """JSON. Until it is short enough, each group's pods and history are halved, and at last all detail."""
    groups, rows = sorted(groups, key=lambda group: group.name), MOST_ROWS // max(1, len(groups))
    while True:
        shown = [_group(group, now, rows) for group in groups]
        encoded = msgspec.json.encode({"version": VERSION, "now": now, "groups": shown})
        if len(encoded) <= MOST_BYTES or not rows:
            return encoded.decode()
        rows //= 2


def _group(group: Status, now: float, rows: int) -> dict[str, Any]:
    sections = [_printable(section) for block in evidence(group, now) for section in block if rows]
    steps = group.history[-rows - 1 :]
    return {
        "name": group.name,
        "answer": answer(group, now).sentence,
        "why": [section for section in sections if section.title in _WHY],
        "pods": [
            Section("Pods", list(_pods(group, now, rows))),
            *(s for s in sections if s.title == "Usage"),
        ],
        "details": [section for section in sections if section.title not in _WHY + _SHOWN_OTHERWISE],
        "steps": [(s.at, s.wanted, max(0, s.size - s.joined), s.joined, s.peak) for s in steps],
        "changes": [(e.at, e.until, e.kind, text.printable(e.sentence, 1000)) for e in entries(steps, now)],
        "cut": len(steps) < len(group.history),
    }


def _printable(section: Section) -> Section:
    return section._replace(
        parts=[text.printable(p, 1000) if isinstance(p, str) else p for p in section.parts]
    )


def _pods(group: Status, now: float, rows: int) -> Iterator[str | Table]:
    if not group.is_judged(now):
        yield "It is unknown what the pods are doing."
        return
    pods = sorted(group.pods, key=lambda pod: (-pod.tier, pod.name))
    states = [f"{number:,} {state}" for state, number in Counter(map(_state, pods)).items()]
    yield f"{', '.join(states)}." if pods else "There are none."
    if pods and rows:
        yield Table(["Pod", "State", "Tasks", "Results"], list(map(_row, pods[:rows])), "<<>>")
    if len(pods) > rows:
        yield f"`dask-hpa explain -o json` lists {text.count(len(pods) - rows, 'more pod')}."


def _state(pod: PodVerdict) -> str:
    if pod.activity is Activity.DRAINING:
        return "leaving"
    if pod.aside:
        return "set aside"
    return "starting" if pod.activity in (Activity.PENDING, Activity.STARTING) else _STATES[pod.tier]


def _row(pod: PodVerdict) -> list[str]:
    state = _state(pod)
    if state in ("held", "set aside", "not working") or pod.activity in (Activity.PENDING, Activity.UNMAPPED):
        state += f": {pod.activity.value}"
    return [text.printable(pod.name), state, f"{pod.tasks:,}", text.size(pod.bytes)]
