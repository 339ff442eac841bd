"""Put each new reason on the Deployment as an Event, once."""

import asyncio
from dataclasses import dataclass, field
from functools import cached_property

from dask_hpa import clock
from dask_hpa.model.decision import Decision
from dask_hpa.reasons import Cause, Reason
from dask_hpa.server.write import calls
from dask_hpa.server.write.writer import Writer

SETTLE = 5.0  # A reason that passes sooner is not news.
QUIET = 600.0  # Nor is one that comes back within this time.
SPACING = 0.04  # A new leader has news of every group, and none of it is urgent.

_Topic = tuple[Cause, str]


def _topic(reason: Reason) -> _Topic:
    """Counts in a message change all the time, but another wrong setting is another matter."""
    of_a_setting = reason.cause in (Cause.INVALID_SETTING, Cause.IGNORED_SETTING)
    return reason.cause, reason.message if of_a_setting else ""


@dataclass
class _Said:
    since: dict[_Topic, float] = field(default_factory=dict)
    announced: dict[_Topic, float] = field(default_factory=dict)


class Announcer(Writer[_Said]):
    @cached_property
    def _pace(self) -> asyncio.Lock:
        return asyncio.Lock()

    def has_work(self, decision: Decision, now: float) -> bool:
        said = self.memory.get(decision.status.uid) or self.memory.setdefault(decision.status.uid, _Said())
        said.since = {
            (topic := _topic(reason)): said.since.get(topic, now) for reason in decision.status.reasons
        }
        said.announced = {t: at for t, at in said.announced.items() if t in said.since or now - at < QUIET}
        news = self._news(decision, now)
        if news and not self.lease.held:  # The leader has had its time to say them.
            old = (topic for topic in map(_topic, news) if now - said.since[topic] > QUIET / 10)
            said.announced |= dict.fromkeys(old, now)
        return bool(news)

    def _news(self, decision: Decision, now: float) -> list[Reason]:
        said = self.memory[decision.status.uid]
        return [
            reason
            for reason in decision.status.reasons
            if (topic := _topic(reason)) not in said.announced and now - said.since[topic] >= SETTLE
        ]

    async def act(self, decision: Decision) -> None:
        said, now = self.memory[decision.status.uid], clock.now()
        for reason in self._news(decision, now):
            cause, detail = topic = _topic(reason)
            once, warning = (detail, now // QUIET), cause.is_fault or cause is Cause.WORK_LOST
            async with self._pace:
                await asyncio.sleep(SPACING)
            await calls.post_event(
                self.kube, decision.status, cause, reason.message, once=once, warning=warning
            )
            said.announced[topic] = now
