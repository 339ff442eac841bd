"""The annotations that attach's flags set, and that `detach` takes back."""

from collections.abc import Mapping

from dask_hpa.attach.objects import annotate, annotations_of, discard, section
from dask_hpa.attach.record import noted, noting
from dask_hpa.workload.fields import Json, dig

# By annotation. None removes it.
Wanted = Mapping[str, str | None]


def set_settings(attached: Json, wanted: Wanted) -> None:
    """Edits a Deployment in place, after `mark_group`."""
    with noting(attached) as record:
        for key, value in wanted.items():
            present, earlier = annotations_of(attached).get(key), dig(record, "settings", key)
            if present == value:
                continue
            was = earlier.get("was") if earlier and earlier.get("set") == present else present
            section(record, "settings")[key] = {"was": was, "set": value}
            if was == value:
                discard(record, "settings", key)
            annotate(attached, key, value)


def settings_set(attached: Json) -> Wanted:
    settings = dig(noted(attached), "settings")
    return {key: dig(settings, key).get("set") for key in settings}


def restore_settings(deployment: Json, before: Json) -> None:
    """`before` is the record's part for the workers. A value that the user has changed since stays."""
    for key in dig(before, "settings"):
        setting = dig(before, "settings", key)
        if annotations_of(deployment).get(key) == setting.get("set"):
            annotate(deployment, key, setting.get("was"))
