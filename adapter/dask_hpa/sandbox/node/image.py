"""What stands for every container image: this Python environment, and the network shim."""

import json
import os
import shlex
import shutil
import sys
from pathlib import Path

# Skipping the `dask` command's search for plugins saves each pod much of its start-up.
_DASK = """case "$1" in
  worker|scheduler) program=$1; shift; exec {python} -m "distributed.cli.dask_$program" "$@";;
esac
exec {python} -m dask "$@"
"""
_COMMANDS = {
    "python": 'exec {python} "$@"',
    "python3": 'exec {python} "$@"',
    "dask": _DASK,
    "dask-worker": 'exec dask worker "$@"',
    "dask-scheduler": 'exec dask scheduler "$@"',
}


class Image:
    def __init__(self, folder: Path, records: Path) -> None:
        self._bin, self._site, self._records = folder / "bin", folder / "site", records
        self._bin.mkdir(parents=True)
        self._site.mkdir()
        shutil.copy(Path(__file__).with_name("network_shim.py"), self._site / "sitecustomize.py")
        for name, script in _COMMANDS.items():
            (self._bin / name).write_text(f"#!/bin/sh\n{script.format(python=shlex.quote(sys.executable))}\n")
            (self._bin / name).chmod(0o755)

    def defaults(self) -> dict[str, str]:
        path = [str(self._bin), str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)]
        return {"PATH": os.pathsep.join(path), "PYTHONUNBUFFERED": "1", "LANG": "C.UTF-8"}

    def with_network(self, env: dict[str, str], **identity: str) -> dict[str, str]:
        """`identity` is passed to the shim's Network."""
        return env | {
            "PYTHONPATH": os.pathsep.join(filter(None, [str(self._site), env.get("PYTHONPATH")])),
            "SANDBOX_NETWORK": json.dumps({"records": str(self._records), **identity}),
        }
