"""Nodes under a node autoscaler. It adds one for a pod that finds no room, and removes one that stays empty.

It moves no pod. A pod's start-up is the same on a new node as on an old one, so nodes only change the bill.
"""

import itertools
import math
from collections import Counter

PODS_PER_NODE = 4
EMPTY_FOR = 60


class Nodes:
    """Those of one group."""

    def __init__(self):
        self.pods, self._emptied, self._serial = Counter(), {}, itertools.count()
        self.billed = self.in_use = self.needed = 0.0  # Node-seconds.

    def place(self, now):
        """On the node with most room, as the Kubernetes scheduler does by default."""
        for node in [node for node, at in self._emptied.items() if now >= at + EMPTY_FOR]:
            del self._emptied[node]
        if self._emptied:
            node, at = self._emptied.popitem()
            self.billed -= at + EMPTY_FOR - now
        else:
            roomy = (node for node, pods in self.pods.items() if pods < PODS_PER_NODE)
            node = min(roomy, key=self.pods.get, default=None) or f"node{next(self._serial)}"
        self.pods[node] += 1
        return node

    def free(self, node, now):
        self.pods[node] -= 1
        if not self.pods[node]:
            del self.pods[node]
            self._emptied[node] = now
            self.billed += EMPTY_FOR

    def bill(self, seconds):
        self.billed += len(self.pods) * seconds
        self.in_use += len(self.pods) * seconds
        self.needed += math.ceil(self.pods.total() / PODS_PER_NODE) * seconds
