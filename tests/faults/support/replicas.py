"""The adapter's two replicas, handled as their Deployment would."""

from prometheus_client.parser import text_string_to_metric_families

from tests.e2e.support import wait_for


def metric(replica, name, **labels):
    """The sum of a replica's series that have these labels."""
    text = replica.metrics()
    assert text, f"{replica.process.log.stem} does not answer"
    samples = (sample for family in text_string_to_metric_families(text) for sample in family.samples)
    return sum(
        s.value for s in samples if s.name == f"dask_hpa_{name}" and s.labels.items() >= labels.items()
    )


def answers(replica, code):
    """How often Kubernetes has given this replica that status; 0 is no answer."""
    return metric(replica, "kube_requests_total", code=str(code))


class Replicas:
    def __init__(self, adapter):
        self._adapter = adapter
        self.altered = False

    def __iter__(self):
        return iter(list(self._adapter.replicas))

    def fill(self):
        while len(self._adapter.replicas) < 2:
            self._adapter.start()

    def leaders(self):
        return [replica for replica in self if metric(replica, "leader")]

    def leader(self):
        (leader,) = wait_for(self.leaders, "a leader")
        return leader

    def roll(self, *flags, command=()):
        """One at a time: a new replica is ready before an old one stops."""
        self.altered = bool(flags or command)
        for old in self:
            self._adapter.start(*flags, command=command)
            assert self._adapter.stop(old) == 0

    def check(self):
        for replica in self:
            replica.process.check()
            assert "Traceback" not in replica.process.output()
