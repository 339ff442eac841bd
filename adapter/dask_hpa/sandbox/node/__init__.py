"""A stand-in for the kubelet, kube-proxy and the cluster's DNS. Each container is a process.

There are no images: commands come from this Python environment. Init containers, resource limits and all
probes but HTTP readiness are ignored. Only Python programs get their pod's address and the Services' names.
"""

NAME = "sandbox"
# On a pod: the seconds it stays Pending, as if its image were being pulled.
START_DELAY = "sandbox.dask-hpa.io/start-delay"
