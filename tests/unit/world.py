"""Short ways to describe a cluster to the policy, and to step it through time."""

from msgspec.structs import replace

from dask_hpa import names
from dask_hpa.model.cluster import Group, Hpa, Pod, PodShape, Settings
from dask_hpa.model.reading import Reading, Running, TaskKind, Worker
from dask_hpa.policy import History, Rules, Snapshot, plan
from dask_hpa.server.store import Store

START = 100_000.0
GIB = 2**30
GPU = {"GPU": 1.0}


def pod(name, startup=5, **fields):
    created = fields.pop("created", START - 1000)
    return Pod(name, f"uid-{name}", created, **{"owner": "rs", "ready_since": created + startup} | fields)


def pending(name, created=START, **fields):
    return pod(name, created=created, phase="Pending", ready_since=None, **fields)


def group(name="cpu", pods=0, *, low=1, high=50, window=60, threads=1, memory=4 * GIB, startup=5, **fields):
    if isinstance(pods, int):
        pods = [pod(f"{name}-p{number}", startup) for number in range(pods)]
    resources = fields.pop("resources", {})
    settings = {key: fields.pop(key) for key in Settings.__struct_fields__ if key in fields}
    active = sum(not each.terminating for each in pods)
    defaults = {
        "replicas": active,
        "status_replicas": active,
        "shape": PodShape(fields.pop("processes", 1), threads, memory, resources, "GPU" in resources),
        "settings": Settings(**{"scale_to_zero": low == 0} | settings),
        "hpas": (Hpa(name, max(low, 1), high, window, 0, 0),),
    }
    return Group("ns", name, f"uid-{name}", "scheduler", pods=tuple(pods), **defaults | fields)


def worker(of, index, *, tasks=0, age=0.0, kind=0, **fields):
    """The worker of one of a group's pods."""
    defaults = {
        "name": of.pods[index].name,
        "host": "",
        "threads": of.shape.threads or 1,
        "memory_limit": of.shape.memory or 0,
        "resources": of.shape.resources,
        "running": (Running(kind, tasks, age),) if tasks else (),
    }
    return Worker(**defaults | fields)


def workers(of, start=0, stop=None, **fields):
    return [worker(of, index, **fields) for index in range(len(of.pods))[start:stop]]


def reading(kinds=(), workers=(), source="probe", **fields):
    return Reading("scheduler-1", source, tuple(kinds), tuple(workers), **fields)


def backlog(tasks, of=None):
    return reading([TaskKind({}, tasks, 3600)], workers(of) if of else ())


def with_hpa(of, **fields):
    return replace(of, hpas=(replace(of.hpa, **fields),))


def patched(of, decision):
    """The group after the annotator's writes."""
    notes = {patch.uid: patch.annotations for patch in decision.patches}

    def apply(each):
        new = notes.get(each.uid, {})
        if names.DELETION_COST in new:
            cost = new[names.DELETION_COST] and int(new[names.DELETION_COST])
            each = replace(each, cost=cost, our_cost=cost)
        if names.PROTECTED in new:
            each = replace(each, protected=tuple(filter(None, (new[names.PROTECTED] or "").split(","))))
        return each

    return replace(of, pods=tuple(map(apply, of.pods)))


def causes(decision):
    return [reason.cause for reason in decision.reasons]


class Decided:
    """A decision whose status and actions can be read as one."""

    def __init__(self, decision):
        self.status, self.actions = decision.status, decision.actions

    def __getattr__(self, name):
        if name.startswith("for_"):
            return next(floor.pods for floor in self.status.floors if floor.name == name.removeprefix("for_"))
        return getattr(self.actions if hasattr(self.actions, name) else self.status, name)

    def __eq__(self, other):
        return (self.status, self.actions) == (other.status, other.actions)


class World:
    """Its HPA reads the number after every plan, unless `hpa_reads` is turned off."""

    def __init__(self):
        self.store, self.hpa_reads = Store(), True
        self.now = self.unbroken_since = START
        self.history, self.last, self.read_at = History(), None, None

    def see(self, groups, seen, after=1):
        """Plan on a good reading. One group gives one decision; a list gives a list."""
        self.now += after
        self.last, self.read_at = seen, self.now
        self.unbroken_since = self.unbroken_since or self.now
        return self._plan(groups, unbroken_since=self.unbroken_since)

    def miss(self, groups, after=1, **fields):
        """Plan after a failed reading."""
        self.now += after
        self.unbroken_since = None
        return self._plan(groups, error="it timed out", **fields)

    def _plan(self, groups, **fields):
        listed = tuple(groups) if isinstance(groups, list) else (groups,)
        told = {each.uid: self.store.told(each.uid) for each in listed}
        snapshot = Snapshot(listed, self.last, self.read_at, told=told, **fields)
        planned, self.history = plan(snapshot, self.history, Rules(), self.now)
        decisions = list(map(Decided, planned))
        for decision in decisions:
            if self.hpa_reads and decision.served is not None:
                self.store.hand_out(decision.status, self.now)
        return decisions if isinstance(groups, list) else decisions[0]


def settle(of, seen, world=None):
    """The decision once the window is over and the marks have been written."""
    world = world or World()
    world.see(of, seen)
    world.hpa_reads = False
    return world.see(patched(of, world.see(of, seen, after=of.hpa.down_window + 17)), seen)


def decide(groups, kinds=(), workers=(), **fields):
    return World().see(groups, reading(kinds, workers, **fields))


def wanted(groups, kinds=(), workers=(), **fields):
    return [decision.wanted for decision in decide(groups, kinds, workers, **fields)]
