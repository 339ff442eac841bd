"""A worker that has no pod's name is found by any of its pod's addresses, however it is written."""

import msgspec
import pytest

from dask_hpa.kube import wire
from dask_hpa.model.reading import Worker
from dask_hpa.platforms import convert
from dask_hpa.policy.observe.matching import match_workers


def pod(name, *ips):
    status = {"podIP": ips[0], "podIPs": [{"ip": ip} for ip in ips]}
    source = {"metadata": {"name": name, "uid": name}, "spec": {}, "status": status}
    return convert.pod(msgspec.convert(source, wire.Pod))


def pod_at(host, *pods):
    return next(iter(match_workers(pods, [Worker(name="unnamed", host=host, threads=1)])[0]), None)


@pytest.mark.parametrize("ips", [("10.0.0.5", "fd00:10::a"), ("fd00:10:0:0:0:0:0:a", "10.0.0.5")])
@pytest.mark.parametrize(
    "host",
    [
        "10.0.0.5",
        "::ffff:10.0.0.5",
        "10-0-0-5.team.pod.cluster.local",
        "fd00:10::a",
        "[fd00:10::a]",
        "FD00:0010:0000:0000:0000:0000:0000:000A",
        "fd00:10::a%eth0",
        "fd00-10--a.team.pod.cluster.local",
    ],
)
def test_a_dual_stack_pod_is_found_by_either_address(ips, host):
    assert pod_at(host, pod("other", "10.0.0.6", "fd00:10::b"), pod("dual", *ips)) == "dual"


@pytest.mark.parametrize("host", ["fd00:10::c", ":::", "[", "", "a-b.c", "fd00:10::a:"])
def test_any_other_host_is_of_no_pod(host):
    assert pod_at(host, pod("dual", "10.0.0.5", "fd00:10::a")) is None


def test_an_address_that_pods_share_tells_nothing():
    on_the_node = [pod("a", "10.0.0.5", "fd00::1"), pod("b", "10.0.0.5", "fd00:0::1")]
    assert pod_at("fd00::1", *on_the_node) is None
