from dask_hpa.cli import main

main(prog_name="dask-hpa")
