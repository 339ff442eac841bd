"""Every tunable number of the policy, with the reason for its value. Seconds, unless a unit is given."""

# Readings

STALE_AFTER = 30.0  # Two HPA passes may use one reading. After that the size is unknown.
NO_SCHEDULER_AFTER = 600.0  # A scheduler that has had no pod for this long is gone, not restarting.
WATCH_LAG = 5.0  # Sound watches of a Deployment and of its pods agree sooner than this.
LONG_TASK = 30.0  # A shrink waits for a shorter task, and keeps the pod of a longer one.
OVERDUE_TASK = 5.0  # A task that has run this long, with nothing to predict its end, counts as long.

# Shrinks

HPA_LAG = 10.0  # From giving a number to the HPA to seeing the Deployment change. It is usually below 0.1.
SHORTEST_HOLD = 3.0  # Bridges the moment between two computations of one program.
HOLD_STARTUPS = 0.1  # In start-ups. The dearer a pod is to replace, the longer that moment may be.
PERIOD_SLACK = 1.1  # In HPA periods. Its passes come a little more than one apart.
LARGE_DATA = 2**30  # Bytes. Copying this much takes long enough to outrank freeing a node.
STUCK_AFTER = 120.0  # Setting aside and marking take two readings, so this is a fault.

# Actions

PROTECTION_LASTS = 30.0  # It outlasts the gaps between tasks, which bounds the writes to a pod.
WAKING_LASTS = 4.0  # A loop of `submit` may go on for a few readings after the first task.
YIELD_FOR = 30.0  # After a quota's last refusal, so that the room is not taken back before it is used.
QUOTA_SETTLES = 1.5  # For Kubernetes to count a pod that has left the quota, or a new size.
