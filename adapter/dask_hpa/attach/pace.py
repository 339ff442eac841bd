"""A group's preference and its scale-down window, which are chosen together.

With a preference the adapter decides how long idle pods stay, so the HPA's own window must be short.
"""

from dataclasses import dataclass
from typing import Literal

from dask_hpa import names
from dask_hpa.attach.objects import annotate, annotations_of, restore
from dask_hpa.attach.record import noting, read_record
from dask_hpa.attach.views import DEFAULT_WINDOW, Autoscaler
from dask_hpa.model.cluster import Preference
from dask_hpa.workload.fields import Json, dig

Prefer = Preference | Literal["off"]

DEFAULT_PREFERENCE: Preference = "balance"
SHORT_WINDOW = 10
_DEFAULT_MARK = "default_preference"  # In the record: the value that attach chose by itself.


@dataclass(frozen=True)
class Pace:
    window: int | None = None  # None while there is no autoscaler.
    preference: str | None = None
    by_default: bool = False  # Nobody asked for the preference.
    attached: bool = False

    @classmethod
    def of(cls, deployment: Json, autoscaler: Json | None) -> "Pace":
        record, preference = read_record(deployment), annotations_of(deployment).get(names.PREFER)
        return cls(
            window=Autoscaler.of(autoscaler).window if autoscaler else None,
            preference=preference,
            by_default=preference is not None and dig(record, "workers").get(_DEFAULT_MARK) == preference,
            attached=autoscaler is not None or "workers" in record,
        )


def choose_pace(now: Pace, prefer: Prefer | None, window: int | None) -> tuple[Pace, list[str]]:
    """What the group gets for these flags, and notes on whatever changes that they did not name."""
    if not now.attached and (now.preference, prefer, window) == (None, None, None):
        return Pace(SHORT_WINDOW, DEFAULT_PREFERENCE, by_default=True), []
    preference, by_default, notes = now.preference, now.by_default, []
    if prefer:
        preference, by_default = None if prefer == "off" else prefer, False
    elif by_default and window is not None:
        preference, by_default = None, False
        notes.append(f"the window that you gave replaces the default preference for {now.preference}")

    if window is not None:
        return Pace(window, preference, by_default), notes
    if now.window is None:
        window = SHORT_WINDOW if preference else DEFAULT_WINDOW
    elif prefer == "off" and now.window == SHORT_WINDOW:
        window = DEFAULT_WINDOW
        notes.append(f"with no preference, the scale-down window goes from {now.window} s back to {window} s")
    # The same preference again finishes a run that was interrupted between the two objects.
    elif prefer and preference and now.window == DEFAULT_WINDOW and now.preference in (None, prefer):
        window = SHORT_WINDOW
        notes.append(
            f"the scale-down window goes from {now.window} s to {window} s, "
            "since the preference now decides how long idle pods stay"
        )
    return Pace(now.window if window is None else window, preference, by_default), notes


def set_preference(attached: Json, pace: Pace) -> None:
    """Edits a Deployment in place, after `mark_group`."""
    with noting(attached) as record:
        restore(record, _DEFAULT_MARK, pace.preference if pace.by_default else None)
    annotate(attached, names.PREFER, pace.preference)
