"""Plain data: what Kubernetes says (`cluster`), what Dask says (`reading`) and what we decide."""
