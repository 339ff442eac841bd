"""What is learnt, in memory. Groups are spread over shards, each of which is stored as one object."""

import math
import zlib
from collections import Counter
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TypeVar, cast

import msgspec
from msgspec import Raw

from dask_hpa.policy.inputs import LearntState
from dask_hpa.server.learnt import codec
from dask_hpa.server.learnt.history import KEPT_FOR, SizeHistory

# The chart makes as many ConfigMaps. The second half has the histories, which so crowd out nothing.
SHARDS = 16
_HALF = SHARDS // 2
# By then every replica has seen the same event, so none adds it again to what the leader stored.
SETTLES_IN = 5.0
FORGET_AFTER = 3600.0
FORMER_KEPT = 200  # Groups that are gone, and whose history and usage are still shown.

L = TypeVar("L", bound=LearntState)


@dataclass(slots=True)
class Entry:
    seen: float  # When its group was last planned, or else when it was first read.
    namespace: str = ""  # Empty until then.
    states: dict[type[LearntState], LearntState] = field(default_factory=dict)
    foreign: codec.Stored = field(default_factory=dict)  # A newer release's kinds, which are passed on.


class Shard:
    def __init__(self, room: int = codec.MOST_BYTES) -> None:
        self._room = room
        self.entries: dict[str, Entry] = {}
        self.due = math.inf  # When it should next be stored.
        self._changed = -math.inf

    def note(self, uid: str, namespace: str, state: LearntState, now: float, within: float = 0.0) -> None:
        """`within` is how long a change may go unstored, if no decision depends on it."""
        entry = self.entries.get(uid) or self.entries.setdefault(uid, Entry(now))
        entry.seen, entry.namespace = now, namespace
        kind = type(state)
        known = entry.states.get(kind) or kind()
        if state is known or state == known:
            return
        entry.states[kind] = state
        self.due = min(self.due, now + (within or SETTLES_IN))
        if not within:
            self._changed = now

    def merge(self, uid: str, stored: codec.Stored, saved: float, now: float) -> list[str]:
        """Takes in what another process stored. Returns the names of the states that can't be read."""
        entry, kinds, damaged = self.entries.setdefault(uid, Entry(now)), codec.kinds(), []
        entry.foreign = {name: raw.copy() for name, raw in stored.items() if name not in kinds}
        for name in stored.keys() & kinds.keys():
            kind = kinds[name]
            try:
                theirs, ours = msgspec.json.decode(stored[name], type=kind), entry.states.get(kind)
                entry.states[kind] = theirs if ours is None else ours.merged(theirs, saved)
            except Exception:  # Whatever is stored, the adapter goes on.
                damaged.append(name)
        return damaged

    def forget_the_gone(self, now: float, spared: Container[str] = ()) -> None:
        for uid in [uid for uid, entry in self.entries.items() if now - entry.seen > FORGET_AFTER]:
            if uid not in spared:
                del self.entries[uid]
                self.due = min(self.due, now)

    def take(self, now: float) -> tuple[bytes, list[str]]:
        """Its JSON, and the groups left out. It counts as stored, unless it has yet to settle."""
        self.due = self._changed + SETTLES_IN if now < self._changed + SETTLES_IN else math.inf
        return codec.encode(self._fairly(), now, self._room)

    def _fairly(self) -> Iterator[tuple[str, Mapping[str, LearntState | Raw]]]:
        """Namespaces take turns, so that one with too many groups crowds out only its own."""
        counted, turns = Counter[str](), {}
        for uid, entry in sorted(self.entries.items(), key=lambda item: -item[1].seen):
            counted[entry.namespace] += 1
            turns[uid] = (not entry.namespace, counted[entry.namespace])
        for uid in sorted(turns, key=turns.__getitem__):
            entry = self.entries[uid]
            if entry.states or entry.foreign:
                yield uid, {**entry.foreign, **{kind.__name__: state for kind, state in entry.states.items()}}


class Learnt:
    def __init__(self) -> None:
        self.shards = [
            Shard(codec.MOST_BYTES if n < _HALF else codec.MOST_HISTORY_BYTES) for n in range(SHARDS)
        ]

    def shard(self, uid: str) -> Shard:
        return self.shards[zlib.crc32(uid.encode()) % _HALF]

    def history_shard(self, uid: str) -> Shard:
        return self.shards[_HALF + zlib.crc32(uid.encode()) % _HALF]

    def history(self, uid: str) -> SizeHistory:
        return _history(self.history_shard(uid).entries.get(uid))

    def former(self) -> dict[str, SizeHistory]:
        """The groups that were detached or deleted, by UID."""
        entries = (item for shard in self.shards[_HALF:] for item in shard.entries.items())
        return {uid: past for uid, entry in entries if (past := _history(entry)).ended is not None}

    def forget_the_gone(self, now: float) -> None:
        ended = {uid: past.ended or 0 for uid, past in self.former().items()}
        latest = sorted(ended, key=ended.__getitem__)[-FORMER_KEPT:]
        spared = {uid for uid in latest if now - ended[uid] < KEPT_FOR}
        for shard in self.shards:
            shard.forget_the_gone(now, spared)

    def of(self, uid: str) -> dict[type[LearntState], LearntState]:
        entry = self.shard(uid).entries.get(uid)
        return entry.states if entry else {}

    def recall(self, uid: str, kind: type[L]) -> L:
        return cast(L, self.of(uid).get(kind) or kind())


def _history(entry: Entry | None) -> SizeHistory:
    return cast(SizeHistory, (entry and entry.states.get(SizeHistory)) or SizeHistory())
