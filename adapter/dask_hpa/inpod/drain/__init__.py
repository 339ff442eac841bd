"""A worker pod's preStop hook: the pod's Dask workers leave, and no task reruns and no result is lost.

It works without the adapter and the probe, and when many pods leave together. It considers only processes
that carry this pod's DASK_HPA_POD_NAME and DASK_HPA_POD_IP, and the sockets that they listen on, so it never
drains another pod's worker. It takes the interpreter, environment, user, scheduler and certificates from the
worker's process. Becoming another user takes root with SETUID and SETGID. With `setproctitle` installed,
certificates must be in Dask's configuration or in the flags. A pod's workers must share one scheduler.

It exits with 1 if it cut something short, and leaves one word for the cause in the termination message.
Run by hand, it puts the workers back in service on Ctrl-C.

It can't know of a notice that is shorter than --grace. Data is still copied first, but a task that is killed
counts once towards KilledWorker. Nor can it kill a frozen worker that is the container's first process, so
give that one's liveness probe a terminationGracePeriodSeconds of its own.

`distributed` is imported late, because the hook may first have to switch to the worker's interpreter.
"""
