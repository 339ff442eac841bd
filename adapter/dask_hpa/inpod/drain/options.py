"""The hook's flags."""

import argparse
import math
import os

from dask_hpa.inpod.drain.pod import POD_ENV

TLS_FLAGS = {"--tls-ca-file": "tls_ca_file", "--tls-cert": "tls_worker_cert", "--tls-key": "tls_worker_key"}


def seconds(text: str) -> float:
    value = float(text)
    if not 0 <= value < math.inf:
        raise ValueError(text)
    return value


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description="Drain this pod's Dask workers. Meant as its preStop hook.")
    add = parser.add_argument
    add("--grace", type=seconds, default=600, help="the pod's terminationGracePeriodSeconds (default: 600)")
    add(
        "--recipient-wait",
        type=seconds,
        default=600,
        help="wait for a worker to take the data (default: 600)",
    )
    add("--reserve", type=seconds, help="time kept for the last copy (default: grace / 6, from 4 to 15)")
    add("--startup", type=seconds, default=60, help="age up to which a worker may still join (default: 60)")
    add("--frozen-after", type=seconds, default=30, help="silence that may mean a freeze (default: 30)")
    add("--scheduler", help="the scheduler's address (default: the worker's)")
    for flag, field in TLS_FLAGS.items():
        add(flag, dest=field, metavar="PATH", help="as for `dask worker` (default: the worker's)")
    options = parser.parse_args()
    if not os.environ.get(POD_ENV[0]):
        parser.error(f"{POD_ENV[0]} is not set; give the container it and {POD_ENV[1]} by the downward API")
    return options
