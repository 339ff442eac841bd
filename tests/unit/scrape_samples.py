"""Replies in the shapes that real schedulers give, for tests to damage."""

import json

WORKER = {"name": "worker-0", "host": "10.0.0.1", "threads": 4, "memory_limit": 2**32, "silent": 0.2}
WORKER |= {"resources": {"GPU": 1}, "running": [[0, 1, 2.5]], "unstarted": 3, "pinned": 1, "seceded": 1}
WORKER |= {"actors": 1, "keys": 5, "sole_keys": 4, "bytes": 1000, "status": "running"}
COUNTS = {"tasks": 20, "waiting": 1, "processing": 2, "unrunnable": 0, "memory": 3, "erred": 0}
COUNTS |= {"released": 0, "workers": 1, "cores": 1, "desired_workers": 2}
BEAT = {"managed_bytes": 10, "memory": 100, "task_counts": {"memory": 1, "long-running": 1}}
IDENTITY = {"id": "Scheduler-1", "workers": {"tcp://10.0.0.1:1": {"status": "running", "metrics": BEAT}}}
HEADINGS = "Worker,Name,Cores,Memory,Memory use,Occupancy,Processing,In-memory,Services,Logs,Last seen"


def reply(workers=(WORKER,), version=1, age=0, worker_count=None, **fields):
    kinds = [{"resources": {"GPU": 1}, "unstarted": 7, "seconds": 1.5}]
    reading = {"scheduler_id": "Scheduler-1", "source": "probe", "kinds": kinds, "workers": workers, **fields}
    head = {"version": version, "age": age, "worker_count": worker_count or len(workers)}
    return json.dumps({**head, "reading": reading}).encode()


def metrics(queued="5.0", workers=1):
    return (
        f'dask_scheduler_workers{{state="idle"}} {workers}.0\n'
        f'dask_scheduler_tasks{{state="queued"}} {queued}\n'
        'dask_scheduler_tasks{state="processing"} 2.0\n'
        'dask_scheduler_tasks{state="no-worker"} 0.0\n'
        'dask_scheduler_tasks_compute_seconds_total{task_prefix_name="inc"} 3.5\n'
        'dask_scheduler_prefix_state_totals_total{state="memory",task_prefix_name="inc"} 7.0\n'
    ).encode()


def row(address="tcp://10.0.0.1:1", name="worker-0", processing=2, seen="1.20 s"):
    cells = [f'<a href="../worker/x.html">{address}</a>', name, 1, "4.00 GiB"]
    cells += ['<progress class="progress" value="100" max="4294967296"></progress>', "500.00 ms"]
    cells += [processing, 3, "", '<a href="../logs/x.html">logs</a>', seen]
    return "<tr >" + "".join(f"<td> {cell} </td>\n" for cell in cells) + "</tr>\n"


def page(rows):
    headings = "".join(f"<th> {heading} </th>" for heading in HEADINGS.split(","))
    return f"<html><table><tr>{headings}</tr>{''.join(rows)}</table></html>".encode()
