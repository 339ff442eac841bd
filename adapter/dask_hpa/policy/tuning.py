"""Every tunable number of the policy, with the reason for its value. Seconds, unless a unit is given."""

# Readings

STALE_AFTER = 30.0  # Two HPA passes may use one reading. After that the size is unknown.
NO_SCHEDULER_AFTER = 600.0  # A scheduler that has had no pod for this long is gone, not restarting.
WATCH_LAG = 5.0  # Sound watches of a Deployment and of its pods agree sooner than this.
LONG_TASK = 30.0  # A shrink waits for a shorter task, and keeps the pod of a longer one.
OVERDUE_TASK = 5.0  # A task that has run this long, with nothing to predict its end, counts as long.
SILENT_WORKER = 60.0  # A worker of no known pod that misses so many heartbeats is no capacity.
MOST_UNMAPPED_SHAPES = 32  # Of such workers, that count. It bounds what a tenant can make a plan cost.
JOIN_TOGETHER = 30.0  # A pod's process that is this much later than its first is not counted on.
GONE_PODS_KEPT = 360.0  # To tell whose a lost worker was. A scheduler keeps a silent one for five minutes.
BAD_NEWS_LASTS = 3600.0  # A loss or a failed drain. Kubernetes keeps an Event as long, so replicas agree.
DRAIN_SETTLES = 5.0  # By then it shows whether the scheduler went at the same time, which ends any hook.

# Start-ups

STARTUPS_KEPT = 7  # Their median ignores the few that met a cold node.
LONGEST_STARTUP = 900.0  # A longer one was an outage, and says nothing of the next.
GUESSED_STARTUP = 30.0  # Until one is measured: an image pull on a node that is there.
GUESSED_ACCELERATED_STARTUP = 120.0  # A GPU pod usually needs a new node, and has a large image.
LEAST_LEAD = 120.0  # Before a scheduled period. After a night at zero, a start may need a node.
LATE_AFTER_STARTUPS = 3  # Start-ups, after which a pod's work moves to another group,
LEAST_PATIENCE = 60.0  # but no sooner than this, since even a quick start can meet a cold node,
UNMEASURED_PATIENCE = 300.0  # or than this, if nothing says how long a start takes.
NODE_PATIENCE = 45.0  # For a pod that no node takes. A node autoscaler answers well within this.
ORDERED_NODE_PATIENCE = 180.0  # Once it has ordered a node, which clouds deliver within this,
ORDERED_NODE_STARTUPS = 1.5  # or within so many start-ups, where those are slower.
SHORTAGE_LASTS = 3600.0  # Sold-out nodes seldom come back sooner, so the next job falls back at once.
SHORTAGE_RENEWED = 60.0  # It is stored each time, so not with every reading.

# Forecasts

# Pod-seconds that a second's wait is worth, for each pod that the job could use. Four times apart.
WAIT_WORTH = {"cost": 0.4, "balance": 1.6, "speed": 6.4}
CHURN = 10.0  # What a pod costs beyond its start-up and the HPA's wait: it is set aside, drains and stops.
UNKNOWN_TASK = 20.0  # A task of which nothing is known. Guessing too low costs a whole further start-up.
LONGER_THAN_INPUTS = 4.0  # Times. An unknown stage after short tasks is usually short too,
SHORTEST_GUESS = 2.0  # but is not taken for shorter than this.
SIZE_STEP = 1.25  # Times, between the sizes that are tried. The cost is flat near its least.
POUR_FROM = 3  # Tasks for each slot, from which whole tasks no longer matter to the forecast.
KEEP_STARTUPS = 1.5  # Start-ups. A stage that is this near keeps its pods, allowing for a late forecast.

# Pauses between jobs

RETURNS_KEPT = 20  # Pauses. Enough to judge by, and few enough to follow a change of habit.
SLACK, SLACK_SECONDS = 1.25, 5.0  # Times, and more. The next pause may be longer than one that was seen.
DOUBT = 0.5  # The weight, in pauses, of the chance that the work never comes back.
LONGEST_WAIT = 3600.0  # However sure a forecast seems, a pod waits for a job no longer than this.
STARTS_AFTER = 3.0  # Starts that missing pods would have paid for, before they are started between jobs.
CLOCKWORK_RETURNS, CLOCKWORK_SHARE = 3, 0.6  # So many jobs, and this share, at one interval are no chance.

# Results

FILL, PROCESS_FILL = 0.6, 0.7  # Of a worker's memory. Dask spills when its results, or its process, pass it.
LEAST_FILL = 0.2  # Of that memory, which is left for results however large the process is.
UNKNOWN_MEMORY = 2**30  # Bytes that any worker is trusted with.
ANY_GPU_TAKES = 32 * 2**20  # Bytes. A small part of what merely starting CUDA takes.
DOUBT_LASTS = 900.0  # Without the probe, memory that may be results or a leak keeps pods for this long.
STRANDED_AFTER = 10.0  # A leaving worker that has placed no result for this long has nowhere to put them.
EXPIRE_TOGETHER = 20.0  # Workers that expire this close to each other can't save each other's results.

# Shrinks

HPA_LAG = 10.0  # From giving a number to the HPA to seeing the Deployment change. It is usually below 0.1.
SHORTEST_HOLD = 3.0  # Bridges the moment between two computations of one program.
PERIOD_SLACK = 1.1  # In HPA periods. Its passes come a little more than one apart.
LARGE_DATA = 2**30  # Bytes. Copying this much takes long enough to outrank freeing a node.
STUCK_AFTER = 120.0  # Setting aside and marking take two readings, so this is a fault.

# Actions

PROTECTION_LASTS = 30.0  # It outlasts the gaps between tasks, which bounds the writes to a pod.
WAKING_LASTS = 4.0  # A loop of `submit` may go on for a few readings after the first task.
YIELD_FOR = 30.0  # After a quota's last refusal, so that the room is not taken back before it is used.
QUOTA_SETTLES = 1.5  # For Kubernetes to count a pod that has left the quota, or a new size.
