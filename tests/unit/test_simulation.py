"""The simulator's readers of recorded workloads, and its model on a job whose outcome is known."""

import json

import pytest

from tests.benchmarks.simulation.cluster import Cluster
from tests.benchmarks.simulation.nodes import EMPTY_FOR, Nodes
from tests.benchmarks.simulation.plot import DOCS, follow_one_job
from tests.benchmarks.simulation.scalers import SCALERS, simulate
from tests.benchmarks.simulation.traces import BadTrace, recorded
from tests.benchmarks.work import Group, Job, Task, Workload, flat, loop, staged


def test_a_log_gives_each_user_a_workload_with_a_task_for_four_processors(tmp_path):
    def row(submitted, seconds, processors):
        return f"1 {submitted} 0 {seconds} {processors} 0 0 0 0 0 1 7 1 3 0 0 0 0\n"

    (tmp_path / "log.swf").write_text("; a comment\n" + row(100, 60, 8) + row(150, -1, 8) + row(200, 5, 1))
    jobs = [Job(flat([60, 60], "application 3"), 0), Job(flat([5], "application 3"), 100)]
    assert list(recorded(tmp_path, 0)) == [("log-user-7", jobs, 32)]


def test_a_workflow_keeps_its_graph_and_loses_the_numbers_in_its_names(tmp_path):
    specified = [
        {"id": "b", "name": "merge_ID002", "parents": ["a"]},
        {"id": "a", "name": "load1_ID001", "parents": []},
    ]
    ran = [{"id": "a", "runtimeInSeconds": 2}, {"id": "b", "runtimeInSeconds": 3}]
    workflow = {"specification": {"tasks": specified}, "execution": {"tasks": ran}}
    (tmp_path / "flow.json").write_text(json.dumps({"workflow": workflow}))
    [(_, jobs, _)] = recorded(tmp_path, 0)
    assert [job.tasks for job in jobs] == [[Task("load", 2), Task("merge", 3, inputs=(0,))]] * 4


def test_a_broken_trace_is_named(tmp_path):
    (tmp_path / "flow.json").write_text("{}")
    with pytest.raises(BadTrace, match=r"flow\.json is not valid WfFormat"):
        list(recorded(tmp_path, 0))


def test_the_default_starts_gpu_pods_ahead_and_the_released_window_does_not():
    groups = [Group("cpu", 4, 4), Group("gpu", 0, 4, 120, {"GPU": 1})]
    job = Job(staged(flat([10] * 120, "clean"), flat([60] * 4, "train", "GPU")))
    ahead, late = (
        simulate(SCALERS[name](), Workload(groups, [job]), 600) for name in ("default", "window-300")
    )
    assert ahead.job_s <= 375
    assert late.job_s >= 480
    assert ahead.pod_s < late.pod_s


def test_the_operator_removes_a_pod_every_15_seconds():
    outcome = simulate(SCALERS["operator"](), Workload([Group("a", 0, 4, 0)], [Job(flat([200] * 4))]), 300)
    # It takes 15 s to see that the tasks are long. The last ends at 215 s, and a pod takes 2 s to stop.
    assert outcome.pod_s == (200 + 2) + sum(200 + 2 + idle for idle in (0, 15, 30))


def test_the_operator_cannot_remove_a_pod_that_is_still_starting():
    workload = Workload([Group("a", 0, 1, 200)], [Job(flat([1]))])
    cluster, operator = Cluster(workload), SCALERS["operator"]()
    cluster.resize(workload.groups[0], 4, id, drain=False)
    for second in range(100):
        operator.tick(cluster, second)
    assert len(cluster.active(workload.groups[0])) == 4


def test_a_shrink_deletes_only_pods_that_are_aside_and_empty(monkeypatch):
    deleted, resize = [], Cluster.resize

    def watched(cluster, group, size, order, drain):
        victims = sorted(cluster.active(group), key=order)[: max(0, len(cluster.active(group)) - size)]
        deleted.extend((pod.aside, pod.work, pod.results.total()) for pod in victims)
        resize(cluster, group, size, order, drain)

    monkeypatch.setattr(Cluster, "resize", watched)
    job = Job(flat([60] * 5 + [400], megabytes=300), pause=100, keeps_results=1)
    simulate(SCALERS["default"](), Workload([Group("a", 0, 6)], [job]), 300)
    assert deleted == [(True, None, 0)] * 6


def test_a_node_is_billed_until_it_has_been_empty_for_a_while():
    nodes = Nodes()
    placed = [nodes.place(0) for _ in range(5)]
    nodes.bill(10)
    nodes.free(placed[-1], 10)
    assert (nodes.place(20), len(set(placed))) == (placed[-1], 2)
    nodes.free(placed[-1], 20)
    assert nodes.billed == 2 * 10 + 10 + EMPTY_FOR


@pytest.mark.parametrize("earlier_jobs", [0, 6])
def test_a_loop_has_pods_although_no_single_pass_is_worth_one(earlier_jobs):
    """A pass takes 48 s on the one pod that is always there, and a new pod takes as long to join."""
    lone = [Job(flat([20] * 8, "other"), 3000 * number) for number in range(earlier_jobs)]
    passes = loop(flat([1] * 24, "read"), flat([2] * 24, "step"), 12, 20, 3000 * earlier_jobs)
    outcome = simulate(SCALERS["default"](), Workload([Group("a", 1, 8, 45)], lone + passes), 60)
    assert outcome.ended - 3000 * earlier_jobs - 12 * 20 < 0.45 * 12 * 48


def test_the_job_in_the_docs_goes_as_they_say():
    (outcome, _), page = follow_one_job(), (DOCS / "sizing.md").read_text()
    assert f"the group wants {outcome.pods_started}." in page
    assert f"At {outcome.job_s:.0f} s, the job ends" in page
    assert f"cost {outcome.pod_s:,.0f} pod-seconds" in page
