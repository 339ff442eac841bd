"""What the leader writes, and what the probe is told."""
