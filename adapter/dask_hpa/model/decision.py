"""What the policy decides for one group: a status to show, and actions for the leader."""

from msgspec import Struct

from dask_hpa.model.status import Status


class PodPatch(Struct, frozen=True, gc=False):
    name: str
    uid: str
    annotations: dict[str, str | None]


class Resize(Struct, frozen=True):
    """A change of size that can't wait for the HPA."""

    replicas: int
    event: str = ""
    message: str = ""


class Actions(Struct, frozen=True):
    """What the leader should do, to the Deployment as it was at `version`. They are never served."""

    version: str = ""
    patches: tuple[PodPatch, ...] = ()
    cross_zero_to: int | None = None
    reap: tuple[str, str] | None = None  # A pod's name and UID.
    resize: Resize | None = None


class Decision(Struct, frozen=True):
    status: Status
    actions: Actions = Actions()
