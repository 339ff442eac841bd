"""The annotation in which `attach` notes what it replaced, settings too, so that `detach` can put it back."""

import contextlib
from collections.abc import Iterator, Mapping

from dask_hpa import names
from dask_hpa.attach.objects import (
    Refusal,
    annotate,
    annotations_of,
    compact,
    discard,
    json_in,
    name_of,
    section,
)
from dask_hpa.workload.fields import Json, dig

RECORD_VERSION = 1
# By annotation. None removes it.
Wanted = Mapping[str, str | None]


def read_record(deployment: Json) -> Json:
    """`workers` and `probe` each hold the earlier values of their fields."""
    if annotations_of(deployment).get(names.ATTACHED) is None:
        return {}
    record = json_in(deployment, names.ATTACHED)
    if record.pop("version", None) != RECORD_VERSION:
        raise Refusal(
            f"deployment/{name_of(deployment)}: this version can't read the annotation {names.ATTACHED}; "
            "upgrade dask-hpa, or remove the annotation to forget what attach replaced"
        )
    return record


def write_record(deployment: Json, record: Json) -> None:
    annotate(deployment, names.ATTACHED, compact({"version": RECORD_VERSION} | record) if record else None)


def noted(deployment: Json) -> Json:
    """The record's part for the workers."""
    return dig(read_record(deployment), "workers")


@contextlib.contextmanager
def noting(deployment: Json) -> Iterator[Json]:
    """The same part, to be edited."""
    record = read_record(deployment)
    yield section(record, "workers")
    write_record(deployment, record)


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
