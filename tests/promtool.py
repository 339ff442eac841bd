"""promtool, which conda-forge's Prometheus lacks: the one on PATH, or else Debian's or Ubuntu's."""

import functools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from dask_hpa.sandbox.tools import cache_dir


@functools.cache
def promtool():
    cached = cache_dir() / "tools/promtool"
    if found := shutil.which("promtool") or shutil.which(cached):
        return found
    if not shutil.which("apt-get"):
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up("promtool is not on PATH, and there is no apt-get to fetch it with")
    cached.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cached.parent) as folder:
        _unpack(Path(folder)).replace(cached)
    return cached


def _unpack(folder):
    """With package lists of its own, so it needs no root and installs nothing."""
    (folder / "lists/partial").mkdir(parents=True)
    apt = ["apt-get", "-qq", "-o", f"Dir::State::Lists={folder}/lists", "-o", f"Dir::Cache={folder}"]
    subprocess.run([*apt, "update"], check=True)
    if subprocess.run([*apt, "download", "promtool"], cwd=folder).returncode:  # Newer releases split it off.
        subprocess.run([*apt, "download", "prometheus"], cwd=folder, check=True)
    subprocess.run(["dpkg-deb", "--extract", *folder.glob("*.deb"), folder / "root"], check=True)
    return folder / "root/usr/bin/promtool"
