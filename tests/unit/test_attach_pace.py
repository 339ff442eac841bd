"""The preference, the window and the other settings, over several runs of `attach`."""

import pytest

from dask_hpa import names
from dask_hpa.attach.autoscalers import horizontal_autoscaler
from dask_hpa.attach.draft import draft
from dask_hpa.attach.namespace import NamespaceObjects
from dask_hpa.attach.objects import annotations_of
from dask_hpa.attach.options import Options
from dask_hpa.attach.views import Autoscaler
from dask_hpa.attach.workers import attach_workers, detach_workers
from tests.e2e.support import manifests
from tests.unit.test_attach_files import YAML, attach, written


def plain(**annotations):
    (group,) = manifests.workers(labelled=False, drain=False, annotations=annotations)
    return group


def released(window=300):
    group = attach_workers(plain(), manifests.SCHEDULER)
    return [group, horizontal_autoscaler(group, 1, 4, window=window)]


def after(objects, *runs, via="custom"):
    """The Deployment and its autoscaler."""
    state = {thing["kind"]: thing for thing in objects}
    for flags in runs:
        around = NamespaceObjects("team", [*manifests.scheduler(), *state.values()], "the test")
        plan = draft(around, state["Deployment"], Options(maximum=4, via=via, **flags))
        state |= {change.kind: change.after for change in plan.changes}
    return state["Deployment"], state.get("ScaledObject") or state["HorizontalPodAutoscaler"]


def pace(group, autoscaler):
    return annotations_of(group).get(names.PREFER), Autoscaler.of(autoscaler).window


@pytest.mark.parametrize("via", ["custom", "keda"])
@pytest.mark.parametrize(
    ("runs", "expected"),
    [
        ([{}], ("balance", 10)),
        ([{}, {}], ("balance", 10)),
        ([{"window": 60}, {}], (None, 60)),
        ([{"window": 0}, {}], (None, 0)),
        ([{"prefer": "off"}, {}], (None, 300)),
        ([{"prefer": "cost", "window": 60}], ("cost", 60)),
        ([{}, {"window": 60}], (None, 60)),
        ([{}, {"prefer": "balance"}, {"window": 60}], ("balance", 60)),
        ([{}, {"prefer": "off"}], (None, 300)),
        ([{"prefer": "cost", "window": 60}, {"prefer": "off"}], (None, 60)),
        ([{"prefer": "cost", "window": 300}, {"prefer": "speed"}], ("speed", 300)),
    ],
)
def test_a_new_group(runs, expected, via):
    group, autoscaler = after([plain()], *runs, via=via)
    assert pace(group, autoscaler) == expected
    assert not annotations_of(detach_workers(group))


def test_a_released_group_changes_only_when_it_opts_in():
    assert list(after(released(), {})) == released()
    assert pace(*after(released()[:1], {})) == (None, 300)
    assert pace(*after(released(), {"prefer": "speed"})) == ("speed", 10)
    assert pace(*after(released(120), {"prefer": "speed"})) == ("speed", 120)


def test_a_second_run_finishes_one_that_changed_only_the_deployment():
    group, _ = after([plain()], {})
    assert pace(*after([group], {})) == ("balance", 10)
    group, _ = after(released(), {"prefer": "cost"})
    assert pace(*after([group, released()[1]], {"prefer": "cost"})) == ("cost", 10)


@pytest.mark.parametrize("flags", [{}, {"prefer": "speed"}, {"prefer": "off", "minimum": 2}])
def test_detach_leaves_the_preference_and_the_sleep_that_the_manifest_had(flags):
    own = {names.PREFER: "cost", names.SCALE_TO_ZERO: "true"}
    group, _ = after([plain(**own)], flags, {})
    assert annotations_of(detach_workers(group)) == own


def test_a_preference_that_was_annotated_by_hand_is_no_default():
    assert pace(*after([plain(**{names.PREFER: "cost"})], {}, {"window": 60})) == ("cost", 60)
    group, hpa = after([plain()], {})
    annotations_of(group)[names.PREFER] = "speed"
    assert pace(*after([group, hpa], {"window": 60})) == ("speed", 60)


def test_detach_takes_back_the_settings_that_are_still_attachs():
    first = {"settings": {names.PRIORITY: "2", names.PRICE: "1", names.OBSERVE: "true"}}
    group, _ = after([plain(**{names.PRIORITY: "1"})], first, {"settings": {names.PRIORITY: "3"}})
    annotations_of(group)[names.PRICE] = "9"
    assert annotations_of(detach_workers(group)) == {names.PRIORITY: "1", names.PRICE: "9"}


def test_a_flag_mends_a_wrong_annotation():
    wrong = plain(**{names.PRIORITY: "high", names.PREFER: "cheap"})
    group, _ = after([wrong], {"prefer": "cost", "settings": {names.PRIORITY: None}})
    assert annotations_of(group).keys() == {names.ATTACHED, names.PREFER}


def test_a_component_that_is_written_again_keeps_its_pace_and_settings(tmp_path):
    def run(*flags):
        files = written(tmp_path, YAML, *flags)
        patch = files["patch-deployment-workers.yaml"]
        return *pace(patch, files["horizontalpodautoscaler-workers.yaml"]), annotations_of(patch).get(
            names.PRICE
        )

    assert run("--price=0.35") == run() == ("balance", 10, "0.35")
    assert run("--scale-down-window=300", "--price=off") == run() == (None, 300, None)
    assert run("--prefer=cost") == run() == ("cost", 10, None)


@pytest.mark.parametrize("flag", ["--priority=high", "--price=$3", "--price=", "--target-duration=0"])
def test_a_wrong_setting_is_refused_with_the_cure(tmp_path, flag):
    result = attach(tmp_path / "out", YAML, flag)
    assert result.exit_code == 2
    assert "won't do; write" in result.output
    assert not (tmp_path / "out").exists()
