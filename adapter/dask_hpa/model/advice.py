"""What the adapter tells a probe."""

from msgspec import Struct


class Answer(Struct, frozen=True, gc=False):
    """To the request of the same id."""

    id: int
    group: str = ""
    workers: tuple[str, ...] = ()  # To keep.
    ready: int = 0  # Pods whose workers the reading already showed as kept.
    note: str = ""  # What the others wait for.
    refusal: str = ""  # Why they can't come, with the cure.
    threads: int = 0  # That the scheduler's groups would have at their maximum.


class Coming(Struct, frozen=True, gc=False):
    """One group's workers that are on their way."""

    workers: int
    resources: dict[str, float]
    patience: float  # Seconds after which they are overdue.


class Leaver(Struct, frozen=True, gc=False):
    """A pod to set aside and empty, with all that its workers can be known by, even those yet to join."""

    uid: str
    group: str  # Its UID.
    name: str
    workers: tuple[str, ...]
    hosts: tuple[str, ...]


class Advice(Struct, frozen=True):
    scheduler_id: str
    turn: int
    answers: tuple[Answer, ...] = ()
    coming: tuple[Coming, ...] = ()
    unfit: tuple[dict[str, float], ...] = ()  # Needs of waiting tasks that no group offers.
    offers: str = ""  # What the groups do offer, in words.
    version: int = 1
    sender: str = ""  # This replica of the adapter.
    aside: tuple[Leaver, ...] | None = None  # All that should be. Only the leader says.
    locks: tuple[str, ...] = ()  # The groups whose emptied pods must stay aside for this sender.
    lease: float = 0.0  # Seconds after which both end, unless they are renewed.
    page: str = ""  # What the dashboard's page shows, as JSON.
