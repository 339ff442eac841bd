"""A real Kubernetes control plane and a stand-in node on this machine, for the demo and the tests."""
