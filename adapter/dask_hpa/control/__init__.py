"""The loops: the collector decides on every replica, and the writers act on the leader."""
