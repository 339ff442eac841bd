"""The annotation in which `attach` notes what it replaced, so that `detach` can put it back."""

import contextlib
from collections.abc import Iterator

from dask_hpa import names
from dask_hpa.attach.objects import Refusal, annotate, annotations_of, compact, json_in, name_of, section
from dask_hpa.workload.fields import Json, dig

RECORD_VERSION = 1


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
