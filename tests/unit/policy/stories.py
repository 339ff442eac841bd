"""Random clusters with every oddity that the policy may meet, each followed for a few minutes."""

import random

from msgspec.structs import replace

from dask_hpa.model.cluster import Crash, HookFailure, Lifetime, Period, Problem, WarmUp
from dask_hpa.model.reading import ClientWaits, Departure, Request, Shrinks, Stage, TaskKind, Worker
from tests.unit.world import GIB, GPU, START, World, group, patched, pending, pod, reading, with_hpa, worker

ODD_GROUPS = [
    *({"threads": None}, {"processes": None}, {"memory": None}, {"processes": 2}, {"threads": 4}),
    *({"resources": GPU}, {"resources": GPU}, {"priority": 1}, {"has_drain": False}, {"protect_busy": True}),
    *({"paused": True}, {"observe": True}, {"problem": Problem("it is odd", "mend it")}),
    *({"hpas": ()}, {"hpas": (), "sized_by": "Gateway"}, {"create_failure": "exceeded quota: team"}),
    *({"prefer": None}, {"prefer": None, "window": 300}, {"target_duration": 60, "has_target": True}),
    *({"lifetime": Lifetime(1200)}, {"warm": WarmUp(3, START + 100)}),
    {"schedule": (Period("0 4 * * *", "0 5 * * *", "UTC", 3),)},
    {"hook_failures": (HookFailure("old", START),)},
]
ODD_HPAS = [{"active": False}, {"up_tolerance": 0.1, "down_tolerance": 0.1}, {"crosses_zero": True}]
ODD_WORKERS = [
    *({"keys": 1, "sole_keys": 1, "bytes": size * GIB} for size in (0, 1, 3)),
    *({"status": "paused"}, {"status": "closing_gracefully"}, {"cancelled": 1}, {"actors": 1}),
]
ODD_WAITS = [
    *({"workers": workers} for workers in (1, 6)),
    *({"requests": (Request(1, pods, name),)} for pods, name in ((2, ""), (30, ""), (2, "a"), (1, "x"))),
    {"shuffles": 1},
]


def story(seed):
    """Yields the groups, the reading (None if it failed), the decisions and the advice of each plan."""
    chance, world = random.Random(seed), World()
    groups = [_group(chance, name) for name in "abc"[: chance.randint(1, 3)]]
    source, seen = chance.choice(["probe", "probe", "stock"]), None
    for turn in range(12):
        after = chance.choice([1, 1, 5, 20, 70, 400])
        if chance.random() < 0.1:
            decisions = world.miss(groups, after, absent_since=chance.choice([None, START - 600]))
            yield groups, None, decisions, world.history.advice
            continue
        seen = seen if seen and chance.random() < 0.5 else _reading(chance, groups, source)
        seen = _answered(seen, world.history.advice, turn)
        decisions = world.see(groups, seen, after)
        yield groups, seen, decisions, world.history.advice
        groups = [_acted_on(chance, *each, world.now) for each in zip(groups, decisions, strict=True)]


def _some(chance, oddities):
    return {key: value for odd in chance.sample(oddities, chance.randint(0, 2)) for key, value in odd.items()}


def _pod(chance, name):
    return chance.choice(
        [
            *[pod(name, chance.choice([3, 60]))] * 10,
            pending(name, chance.choice([START, START - 999])),
            pending(name, scheduled=False, unschedulable="no node"),
            pending(name, waiting="ImagePullBackOff"),
            pod(name, ready_since=None),
            pod(name, terminating=True),
            pod(name, owner="new"),
            pod(name, crash=Crash("worker", "3 restarts")),
        ]
    )


def _group(chance, name):
    low, pods = chance.randint(0, 2), [_pod(chance, f"{name}-p{n}") for n in range(chance.randint(0, 4))]
    limits = {"low": low, "high": max(1, low + chance.choice([0, 3, 20]))}
    made = group(name, pods, **limits, **{"prefer": "balance", "window": 10} | _some(chance, ODD_GROUPS))
    made = replace(made, replicas=max(0, made.replicas + chance.choice([0, 0, 0, 0, 2, -1])))
    return with_hpa(made, **_some(chance, ODD_HPAS)) if made.hpa and chance.random() < 0.3 else made


def _reading(chance, groups, source):
    needs = [{}, GPU] if source == "probe" else [{}]
    lengths = [None, 0.01, 2.0, 10.0, 600.0]
    kinds = [TaskKind(need, chance.choice([0, 0, 1, 7, 200]), chance.choice(lengths)) for need in needs]
    crew = [Worker("stray", "10.9.9.9", 1)] if chance.random() < 0.1 else []
    for each in groups:
        for index in (n for n, p in enumerate(each.pods) if p.phase == "Running" and chance.random() < 0.9):
            tasks = {"tasks": chance.randint(0, 1), "age": chance.choice([0.1, 8.0, 100.0])}
            tasks["kind"] = len(kinds) - 1 if each.shape.resources else 0
            crew.append(worker(each, index, **tasks, **_some(chance, ODD_WORKERS)))
    if source == "stock":
        return reading(kinds, crew, source, unplaced=chance.choice([0, 0, 3]))
    stages = [
        Stage(chance.choice([1, 30]), chance.choice(needs), chance.choice(lengths), (0,), chained=chained)
        for chained in chance.choice([(), (), (False,), (False, True)])
    ]
    waits = ClientWaits(listening=True, **_some(chance, ODD_WAITS) if chance.random() < 0.4 else {})
    lost = (Departure(chance.randint(1, 9), "a-p0", "", 1, 0),) if chance.random() < 0.1 else ()
    return reading(kinds, crew, stages=tuple(stages), waits=waits, shrinks=Shrinks(), departures=lost)


def _answered(seen, advice, turn):
    """The probe has emptied the pods that it was asked to, and holds the locks."""
    if not seen.shrinks:
        return seen
    leavers, locks = (advice.aside, advice.locks) if advice else ((), ())
    aside = {name for leaver in leavers for name in leaver.workers}
    return replace(
        seen,
        workers=tuple(replace(each, aside=each.name in aside) for each in seen.workers),
        shrinks=Shrinks({leaver.uid: "empty" for leaver in leavers}, dict.fromkeys(locks, ("",))),
        waits=replace(seen.waits, turn=turn),
    )


def _acted_on(chance, of, decision, now):
    """Now and then, the HPA follows a higher number, and the new pods start at once."""
    of, size = patched(of, decision), min(decision.served or 0, of.hpa.maximum if of.hpa else 0)
    if size <= of.replicas or of.create_failure or chance.random() < 0.7:
        return of
    more = [pod(f"{of.name}-p{len(of.pods) + n}", 0, created=now) for n in range(size - of.replicas)]
    return replace(of, replicas=size, status_replicas=of.status_replicas + len(more), pods=(*of.pods, *more))
