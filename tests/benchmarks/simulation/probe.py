"""The probe's side of a shrink: it sets pods aside as it is advised, and honours the locks."""

from dask_hpa.model.reading import Shrinks


class Probe:
    def __init__(self):
        self.locks, self._recalled = {}, set()

    def shrinks(self, cluster):
        return Shrinks({pod.name: self._state(pod) for pod in cluster.all_pods() if pod.aside}, self.locks)

    def follow(self, advice, cluster):
        self.locks = dict.fromkeys(advice.locks, (advice.sender,))
        listed, recalled = {leaver.uid for leaver in advice.aside}, set()
        for pod in cluster.all_pods():
            if pod.leaving or pod.aside == (pod.name in listed):
                continue
            if pod.aside and self._state(pod) != "emptying" and pod.group.name in self.locks:
                recalled.add(pod)
            else:
                cluster.set_aside(pod, not pod.aside)
        self._recalled = recalled

    def _state(self, pod):
        if pod in self._recalled:
            return "recalled"
        return "emptying" if pod.work or pod.copy else "empty"
