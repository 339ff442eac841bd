"""Which pods go, and how far the number may fall.

A shrink asks first. Pods are chosen, the probe sets them aside and empties them, and the leader marks them.
Only then does the number fall, and no further than the ReplicaSet would delete those very pods.
"""
