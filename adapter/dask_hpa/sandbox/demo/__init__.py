"""What `dask-hpa demo` runs: a job on a CPU and a GPU group, and an account of what scaling did to it."""
