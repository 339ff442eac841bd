import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from dask_hpa.model.cluster import Settings
from dask_hpa.workload import InvalidSetting, read_settings, read_shape, sift
from dask_hpa.workload.settings import KNOWN

POD = {"containers": [{"name": "worker", "args": ["dask", "worker", "--resources", "OLD=1"]}]}


def read(key, value):
    annotations = {f"dask-hpa/{key}": value}
    parsed, shape = read_settings(annotations), read_shape(POD, annotations)
    return getattr(shape if hasattr(shape, key) else parsed, key.replace("-", "_"))


@pytest.mark.parametrize(
    ("key", "typed", "meant"),
    [
        ("memory", ["4GiB", "4Gi", "4 gib", " 4096Mi\n", "4294967296"], 4 * 2**30),
        ("memory", ["4 GB", "4G", "4gb", "4e9", "4000MB", "0.004TB"], 4 * 10**9),
        ("target-duration", ["90", "90s", "1.5m", "1m30s", "90 seconds", "1.5 min", "90000ms"], 90),
        ("paused", ["true", "True", "yes", "ON", "1", "\u201ctrue\u201d"], True),
        ("scale-to-zero", ["false", "No", "off", "0"], False),
        ("resources", ["GPU=1,MEM=2e9", "GPU=1 MEM=2e9", "GPU = 1, MEM = 2e9,"], {"GPU": 1, "MEM": 2e9}),
        ("resources", [""], {}),
        ("threads", ["4", " 4 ", "4.0"], 4),
        ("priority", ["-3"], -3),
        ("priority", ["0"], 0),
    ],
)
def test_values_are_read_as_people_type_them(key, typed, meant):
    assert [read(key, value) for value in typed] == [meant] * len(typed)


@pytest.mark.parametrize(
    ("key", "typed"),
    [
        ("memory", ["4", "0.5", "4000m", "4,5GB", "-4GB", "auto", "4 GiBs", "1e99", "nan", ""]),
        ("target-duration", ["0", "-5", "1M", "5 parsecs", "1,5m", "inf", "1s1m", "1m30", ""]),
        ("paused", ["", "maybe", "2"]),
        ("resources", ["GPU", "GPU:1", "GPU=1,GPU=2", "MEM=2GB", "GPU=-1", "GPU=nan", "=1", '{"GPU": 1}']),
        ("threads", ["0", "1.5", "auto", "-1", "1000000", "\u0664"]),
        ("priority", ["high", "1.5"]),
    ],
)
def test_a_wrong_or_ambiguous_value_is_named_and_quoted(key, typed):
    for value in typed:
        with pytest.raises(InvalidSetting) as refusal:
            read(key, value)
        assert str(refusal.value).startswith(f'annotation dask-hpa/{key} is "{value}": ')


@pytest.mark.parametrize(
    ("key", "cure"),
    [
        ("dask-hpa/pause", "rename it to dask-hpa/paused"),
        ("dask-hpa/scaleToZero", "rename it to dask-hpa/scale-to-zero"),
        ("dask-hpa.io/threads", "rename it to dask-hpa/threads"),
        ("dask-hpa/scheduler", "that is a label"),
        ("dask-hpa/zzz", "remove it"),
    ],
)
def test_a_misspelt_key_gets_its_cure(key, cure):
    with pytest.raises(InvalidSetting, match=cure):
        read_settings({key: "true"})


def test_other_annotations_and_the_attach_record_are_no_settings():
    assert read_settings({"dask.org/x": "?", "dask-hpa/attached": "{}"}) == Settings()


@seed(1)
@settings(max_examples=300, deadline=None, database=None)
@given(st.sampled_from(list(KNOWN)), st.text() | st.text("0123456789.e-+ ,=GiBmsh"))
def test_any_text_is_read_or_refused_on_one_short_line(key, value):
    try:
        parsed, shape = read_settings({key: value}), read_shape(POD, {key: value})
    except InvalidSetting as refusal:
        assert key in str(refusal)
        assert str(refusal).isprintable()
    else:
        assert parsed.target_duration > 0
        assert all(0 <= amount < float("inf") for amount in shape.resources.values())


KEYS = st.sampled_from(list(KNOWN)) | st.text(max_size=8).map("dask-hpa/{}".format)


@seed(1)
@settings(max_examples=200, deadline=None, database=None)
@given(st.dictionaries(KEYS, st.sampled_from(["1", "true", "cost", "4Gi", ""]) | st.text(), max_size=4))
def test_every_annotation_is_used_or_reported(annotations):
    usable, problem, ignored = sift(annotations)
    read_settings(usable)
    assert problem or len(usable) + len(ignored) == len(annotations)
