"""How each group stood over the last week, as a bounded number of steps.

A step is a state, not an event, so a replica that misses one mends its history with the next plan. The last
step holds until now, also through a time in which no adapter ran, as the group's size does.
"""

import bisect
from collections.abc import Sequence
from itertools import pairwise

from msgspec.structs import replace

from dask_hpa.model.bounds import Amount, Text
from dask_hpa.model.status import Change, Step, Use
from dask_hpa.policy.inputs import LearntState
from dask_hpa.reasons import Cause
from dask_hpa.server.learnt.usage import DAY, NOTHING

KEPT_FOR = 7 * DAY
SKEW = 5.0  # Replicas see one event, and their clocks agree, within this.
THIN_TO = 0.8  # Of the room, so that thinning is rare.
NEWS_WEIGHT = 1000  # A change of the last day outlasts the detail of all but the last minutes.
RECENT = 60.0


class SizeHistory(LearntState, frozen=True):
    steps: tuple[Step, ...] = ()
    # What shows the group once it is gone.
    namespace: Text = ""
    name: Text = ""
    scheduler: Text = ""
    price: Amount | None = None
    labels: tuple[tuple[Text, Text], ...] = ()  # Those that its short names come from.

    @property
    def ended(self) -> float | None:
        """When the group was detached or deleted."""
        return self.steps[-1].at if self.steps and self.steps[-1].short is Cause.DETACHED else None

    def merged(self, stored: "SizeHistory", saved: float) -> "SizeHistory":
        """The leader's word, and ours for the time after it."""
        if not stored.steps:
            return self
        last = stored.steps[-1]
        after = last.at + (SKEW if last.tasks or last.results else 0)  # Or one loss would count twice.
        later = tuple(step for step in self.steps if step.at > after)
        return replace(self, steps=stored.steps + later) if later else stored

    def since(self, start: float) -> tuple[Step, ...]:
        """The first is the one that held at that time."""
        return self.steps[max(0, bisect.bisect(self.steps, start, key=lambda step: step.at) - 1) :]

    def pod_seconds(self, start: float, now: float) -> dict[str, float]:
        steps, total = self.since(start), NOTHING
        for step, end in zip(steps, [*(step.at for step in steps[1:]), now], strict=False):
            seconds = max(0.0, min(end, now) - max(step.at, start))
            total = tuple(so_far + pods * seconds for so_far, pods in zip(total, step.uses, strict=True))
        return {use.value: round(seconds, 1) for use, seconds in zip(Use, total, strict=True)}

    def last_changes(self, most: int) -> tuple[Change, ...]:
        changes = list[Change]()
        for step, before in pairwise(reversed(self.steps)):
            if step.folded or len(changes) == most:
                break
            if step.size != before.size:
                changes.append(Change(step.at, before.size, step.size, step.why))
        return tuple(reversed(changes))

    def within(self, room: int, now: float) -> "SizeHistory":
        """It gives up detail, never time: the shortest and oldest steps are joined to their neighbours."""
        if len(self.steps) <= room and (len(self.steps) < 2 or self.steps[1].at > now - KEPT_FOR):
            return self
        steps = self.since(now - KEPT_FOR)
        keep = int(room * THIN_TO) if len(steps) > room else room
        while len(steps) > keep:
            steps = _with_pairs_joined(steps, len(steps) - keep, now)
        return replace(self, steps=steps)


def _with_pairs_joined(steps: Sequence[Step], most: int, now: float) -> tuple[Step, ...]:
    news = [True, *(_is_news(before, step) for before, step in pairwise(steps))]

    def detail(index: int) -> tuple[bool, float]:
        end = steps[index + 1].at
        weight = NEWS_WEIGHT if news[index] and now - end < DAY else 1
        # News that joined a quiet step would seem to have come when that began.
        misleads = news[index] and not news[index - 1]
        return misleads, weight * (end - steps[index - 1].at) / (max(0.0, now - end) + RECENT)

    joining = set[int]()
    for index in sorted(range(1, len(steps) - 1), key=detail)[:most]:
        if not {index - 1, index + 1} & joining:
            joining.add(index)
    kept = list[Step]()
    for index, step in enumerate(steps):
        kept.append(_joined(kept.pop(), step, steps[index + 1].at) if index in joining else step)
    return tuple(kept)


def _is_news(before: Step, step: Step) -> bool:
    return (
        bool(step.size != before.size or step.folded or step.tasks or step.results)
        or step.short != before.short
    )


def _joined(first: Step, second: Step, end: float) -> Step:
    """The pod-seconds and the losses add up. The other numbers are those of the longer step."""
    share = min(1.0, max(0.0, (second.at - first.at) / (end - first.at))) if end > first.at else 0.0
    pairs = zip(first.uses, second.uses, strict=True)
    step = replace(
        first if share >= 0.5 else second,
        at=first.at,
        size=second.size,
        uses=tuple(float(f"{a * share + b * (1 - share):.4g}") or 0 for a, b in pairs),
        tasks=first.tasks + second.tasks,
        results=first.results + second.results,
    )
    if second.size == first.size and not second.folded:
        return replace(step, why=first.why, folded=first.folded, peak=first.peak)
    highest = max(first, second, key=lambda each: each.peak or each.size)
    folded = (first.folded or bool(first.why)) + (second.folded or 1)
    return replace(step, why=highest.why, folded=folded, peak=highest.peak or highest.size)
