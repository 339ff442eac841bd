"""A list of changes that can be shown, rehearsed on the API server, and made."""

import asyncio
import bisect
import copy
import random
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from enum import IntEnum, auto

from dask_hpa import names
from dask_hpa.attach.namespace import url
from dask_hpa.attach.objects import Refusal, annotations_of, name_of, section
from dask_hpa.attach.wording import COMMAND_LINE, Wording
from dask_hpa.kube.client import Kube, KubeError
from dask_hpa.workload.fields import Json, dig

# From the object as it is now to what it should be. None is no object.
Edit = Callable[[Json | None], Json | None]

_ATTEMPTS = 20
_SECOND_LOOKS = 3
# KEDA's webhook says this while the target has an HPA, and for a moment longer, as it reads a cache.
_HAS_HPA = "is already managed by the hpa"


class Phase(IntEnum):
    """A plan's changes are made in this order, so that a second run can finish an interrupted one."""

    RELEASE = auto()  # An autoscaler that goes for good stops first.
    SCRIPTS = auto()  # Pods can't start without them.
    SCHEDULER = auto()  # Before the workers, whose label tells a second `detach` which scheduler to clean.
    HAND_OVER = auto()  # Another controller gives the workers up, or takes them back.
    WORKERS = auto()
    AUTOSCALER = auto()
    CLEAN_UP = auto()


@dataclass
class Change:
    phase: Phase
    kind: str
    name: str
    before: Json | None
    after: Json | None
    edit: Edit
    only_if: Callable[[Kube], Awaitable[bool]] | None = None  # Asked just before the write.
    then: Callable[[Kube], Awaitable[None]] | None = None  # Run just after it.

    @property
    def verb(self) -> str:
        return "create" if self.before is None else "delete" if self.after is None else "update"

    @property
    def restarts_pods(self) -> bool:
        templates = [dig(state, "spec", "template") for state in (self.before, self.after)]
        return all(templates) and templates[0] != templates[1]

    def __str__(self) -> str:
        return f"{self.kind.lower()}/{self.name}"


@dataclass(frozen=True)
class Restart:
    deployment: str
    role: str  # "scheduler" or "workers".
    pods: tuple[str, ...]
    busy: str  # Why work would be at risk; empty when it is known that none is.
    drains: str = ""  # How the drain protects the work, if the pods have some.
    kind: str = "deployment"  # Of what `deployment` names.


@dataclass
class Plan:
    namespace: str | None
    changes: list[Change] = field(default_factory=list)  # In the order that they must be made.
    restarts: list[Restart] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    forbidden: list[str] = field(default_factory=list)  # The changes that this user may not make.
    wording: Wording = COMMAND_LINE
    # Given the changes made, it finds those that a command which ran at the same time has left to make.
    afterwards: Callable[[Kube, "Plan"], Awaitable["Plan"]] | None = None

    def of(self, *phases: Phase) -> list[Change]:
        return [change for change in self.changes if change.phase in phases]

    def add(self, phase: Phase, before: Json | None, edit: Edit) -> None:
        """An edit that changes nothing is left out."""
        after = edit(before)
        if after != before and (named := before or after):
            change = Change(phase, named["kind"], name_of(named), before, after, edit)
            bisect.insort(self.changes, change, key=lambda each: each.phase)

    async def apply(self, kube: Kube, *, force: bool = False) -> None:
        """The changes become those that were made, with any further ones last."""
        await carry_out(kube, self, force=force)
        await _look_again(kube, self, force=force)

    def update(self, phase: Phase, before: Json, edit: Callable[[Json], Json]) -> None:
        def checked(current: Json | None) -> Json:
            if current is None or dig(current, "metadata").get("uid") != dig(before, "metadata").get("uid"):
                raise Refusal(f"{before['kind']} {name_of(before)} was deleted meanwhile; try again")
            return edit(current)

        self.add(phase, before, checked)

    def ensure(
        self, phase: Phase, before: Json | None, wanted: Json, spec: Callable[[Json], Json] | None = None
    ) -> None:
        """Create the object, or replace its content and keep whatever else its metadata holds.

        `spec` makes the new spec from the object that exists, where that is not to be replaced whole.
        """

        def edit(current: Json | None) -> Json:
            if current is None:
                return wanted
            merged = copy.deepcopy(current) | {key: wanted[key] for key in wanted if key != "metadata"}
            if spec:
                merged["spec"] = spec(current)
            for key, value in annotations_of(wanted).items():
                section(merged, "metadata", "annotations")[key] = value
            if "ownerReferences" in wanted["metadata"] and "ownerReferences" in current["metadata"]:
                # The Deployment may have been made again, with a new UID.
                owners = section(merged, "metadata")["ownerReferences"]
                for owner in wanted["metadata"]["ownerReferences"]:
                    owners[:] = [owner if old["name"] == owner["name"] else old for old in owners]
            return merged

        self.add(phase, before, edit)

    def amend(self, phase: Phase, thing: Json, edit: Callable[[Json], Json]) -> None:
        """A further edit to an object, made in the same write as the change that it may have already."""
        for change in self.changes:
            if (change.kind, change.name) == (thing["kind"], name_of(thing)):

                def both(current: Json | None, first: Edit = change.edit) -> Json | None:
                    edited = first(current)
                    return edited and edit(edited)

                change.edit, change.after = both, both(change.before)
                return
        self.update(phase, thing, edit)

    def delete(self, phase: Phase, before: Json) -> None:
        self.add(phase, before, lambda current: None)


async def rehearse(kube: Kube, plan: Plan) -> None:
    """Have the API server check every change, so that a refusal comes before the first write."""
    for change in plan.changes:
        try:
            await _write(kube, plan.namespace, change, {"dryRun": "All"})
        except KubeError as error:
            if _HAS_HPA in str(error) and any(other.verb == "delete" for other in plan.changes):
                continue  # A rehearsal leaves our HPA in place.
            # An admission webhook or policy may answer 403 too, whoever asks.
            if error.code == 403 and not re.search(r"denied (the )?request", str(error)):
                plan.forbidden.append(f"{change.verb} {change}: {error}")
            else:
                raise Refusal(f"Kubernetes refuses to {change.verb} {change}: {error}") from error


def check_before_writing(plan: Plan, *, force: bool) -> None:
    if plan.forbidden:
        raise Refusal(f"nothing was changed, since you may not {'; nor '.join(plan.forbidden)}")
    at_risk = [restart for restart in plan.restarts if restart.busy]
    if at_risk and not force:
        causes = " and ".join(f"the {r.role} of {r.kind}/{r.deployment} ({r.busy})" for r in at_risk)
        raise Refusal(
            f"nothing was changed, since this would restart {causes}; wait for the work to end, "
            f"or pass {plan.wording.force} and accept that it may be lost"
        )


async def carry_out(kube: Kube, plan: Plan, *, force: bool = False) -> None:
    check_before_writing(plan, force=force)
    for change in list(plan.changes):
        try:
            if change.only_if and not await change.only_if(kube):
                plan.changes.remove(change)
                continue
            await _write(kube, plan.namespace, change, {})
            if change.then:
                await change.then(kube)
        except KubeError as error:
            raise Refusal(
                f"could not {change.verb} {change}: {error}; any changes before it were made, "
                f"and {plan.wording.again} will make the rest"
            ) from error


async def _look_again(kube: Kube, plan: Plan, *, force: bool) -> None:
    for _ in range(_SECOND_LOOKS):
        if not plan.afterwards or not plan.changes:
            return
        try:
            rest = await plan.afterwards(kube, plan)
            if busy := next((restart for restart in rest.restarts if restart.busy and not force), None):
                raise Refusal(f"the probe stays on deployment/{busy.deployment} for now ({busy.busy})")
            if not rest.changes:
                return
            await carry_out(kube, rest, force=force)
        except (Refusal, KubeError) as error:
            raise Refusal(
                f"the changes were made, but not the clean-up after any command that ran at the same time: "
                f"{error}; {plan.wording.again} will finish that"
            ) from error
        plan.changes += rest.changes


async def _write(kube: Kube, namespace: str | None, change: Change, options: dict[str, str]) -> None:
    """Controllers and the HPA write these objects too, so each attempt edits the newest version."""
    here, params = url(change.kind, namespace, change.name), options | {"fieldManager": names.ATTACH_MANAGER}
    for attempt in range(1, _ATTEMPTS + 1):
        current = await kube.find(here)
        wanted = change.edit(current)
        try:
            if wanted == current:
                return
            if wanted is None:
                await kube.call("DELETE", here, params=options)
            elif current is None:
                await kube.call("POST", url(change.kind, namespace), wanted, params=params)
            else:
                await kube.call("PUT", here, wanted, params=params)
        except KubeError as error:
            if wanted is None and error.code == 404:
                return
            passing = error.code in (409, 429) or (not options and _HAS_HPA in str(error))
            if not passing or attempt == _ATTEMPTS:
                raise
            await asyncio.sleep(error.retry_after or random.uniform(0, 0.05 * attempt))
        else:
            return
